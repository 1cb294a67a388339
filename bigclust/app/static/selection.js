// A cursor and a selection over a list of elements, by mouse, touch and keyboard.

export class Selection {
  elements = [];
  chosen = new Set(); // positions
  cursor = 0;
  #anchor = 0;

  constructor(onchange) {
    this.onchange = onchange;
  }

  /** The positions that a key acts on. */
  get targets() {
    if (this.chosen.size) return [...this.chosen].sort((a, b) => a - b);
    return this.elements.length ? [this.cursor] : [];
  }

  add(element) {
    const at = this.elements.push(element) - 1;
    element.addEventListener("click", (event) => {
      if (event.target.closest("a, button")) return;
      if (event.shiftKey) this.extendTo(at);
      else this.toggle(at);
    });
    this.#paint(element, at);
  }

  toggle(at) {
    if (!this.elements[at]) return;
    if (!this.chosen.delete(at)) this.chosen.add(at);
    this.#anchor = this.cursor = at;
    this.#changed();
  }

  extendTo(at) {
    const [low, high] = [Math.min(at, this.#anchor), Math.max(at, this.#anchor)];
    for (let each = low; each <= high; each++) this.chosen.add(each);
    this.cursor = at;
    this.#changed();
  }

  choose(positions) {
    this.chosen = new Set(positions);
    this.#changed();
  }

  moveTo(wanted, isExtending = false) {
    const at = Math.max(0, Math.min(this.elements.length - 1, wanted));
    if (!this.elements[at]) return;
    if (isExtending) {
      const [low, high] = [Math.min(this.cursor, this.#anchor), Math.max(this.cursor, this.#anchor)];
      for (let each = low; each <= high; each++) this.chosen.delete(each);
      this.extendTo(at);
    } else {
      this.#anchor = this.cursor = at;
      this.#changed();
    }
    this.elements[at].scrollIntoView({ block: "nearest" });
  }

  /** Hands over the targets, and moves on to what follows them. */
  take() {
    const { targets } = this;
    this.chosen.clear();
    if (targets.length) this.moveTo(this.cursor + 1);
    return targets;
  }

  get keys() {
    const step = (count) => (event) => this.moveTo(this.cursor + count(), event.shiftKey);
    return {
      ArrowLeft: step(() => -1),
      ArrowRight: step(() => 1),
      ArrowUp: step(() => -this.#across()),
      ArrowDown: step(() => this.#across()),
      " ": () => this.toggle(this.cursor),
      a: () => this.choose(this.elements.keys()),
      Escape: () => this.choose([]),
    };
  }

  #across() {
    const second = this.elements.findIndex((each) => each.offsetTop > this.elements[0].offsetTop);
    return second < 0 ? this.elements.length : second;
  }

  #changed() {
    this.elements.forEach((element, at) => this.#paint(element, at));
    this.onchange();
  }

  #paint(element, at) {
    element.classList.toggle("chosen", this.chosen.has(at));
    element.classList.toggle("cursor", at === this.cursor);
    element.ariaSelected = this.chosen.has(at);
  }
}
