// A grid of rows without end, and the bar of acts beneath it. Every view that shows rows has one.

import { classChip, face, verdict } from "./cards.js";
import { askName } from "./dialogs.js";
import { button, counted, fill, go, h, number, percent } from "./dom.js";
import { inspector } from "./inspector.js";
import { Selection } from "./selection.js";
import { act, ask, complain, store, toast } from "./server.js";

export const NUMBERED_CLASSES = 9;
const AHEAD = "900px"; // The next page is fetched this long before it would be seen.
const SEARCH_EXAMPLES = 16;
const SETTLE_MS = 30;

export class Grid {
  cards = [];
  selection = new Selection(() => this.#selectionChanged());
  #list = h(".cards", { role: "listbox", ariaMultiSelectable: true, ariaLabel: "Defects" });
  #end = h(".end");
  #bar = h(".actions");
  #scroller = h(".scroller", null, this.#list, this.#end);
  element = h(".grid", null, this.#scroller, this.#bar);
  #next = {}; // the server's cursor, or null at the end
  #isLoading = false;
  #visible = new Set(); // positions
  #stale = new Set();
  #timer;

  /**
   * `load(cursor)` resolves to a page. `options` may have `empty`, the text for no rows; `onselect()`;
   * `onlabel(rows, labels)`; and `exclude(rows)` and `more(rows)`, which replace those acts.
   */
  constructor(load, options = {}) {
    Object.assign(this, { load, options });
    const margins = { root: this.#scroller, rootMargin: AHEAD };
    this.endWatcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && this.#more(), margins);
    this.cardWatcher = new IntersectionObserver((seen) => this.#scrolled(seen), margins);
    this.#list.classList.toggle("wide", store.about.lacks_pictures);
    this.#drawBar();
    this.#more();
  }

  close() {
    this.endWatcher.disconnect();
    this.cardWatcher.disconnect();
    this.#next = null;
  }

  async #more() {
    if (this.#isLoading || !this.#next) return;
    this.#isLoading = true;
    if (!this.cards.length && !this.#end.firstChild) fill(this.#end, "Loading…");
    try {
      const page = await this.load(this.#next);
      if (!this.#next) return;
      const isFirst = !this.cards.length;
      page.cards.forEach((card) => this.#add(card));
      this.#next = page.next ?? null;
      if (this.#next) {
        fill(this.#end, page.searched ? `Searched ${percent(page.searched)} of the rows…` : "…");
      } else if (this.cards.length) fill(this.#end, `That is all: ${counted(this.cards.length, "row")}.`);
      else fill(this.#end, this.options.empty ?? "No row matches.");
      this.#drawBar();
      if (isFirst) this.#selectionChanged();
      // Observing anew asks again whether the end is in sight.
      this.endWatcher.disconnect();
      this.endWatcher.observe(this.#end);
    } catch (error) {
      fill(this.#end, h("p", null, error.message), button("Try again", null, () => this.#more()));
    } finally {
      this.#isLoading = false;
    }
  }

  #add(card) {
    const at = this.cards.push(card) - 1;
    const open = () => {
      this.selection.moveTo(at);
      inspector.follow(card.row);
    };
    const element = h(
      "figure.card",
      { role: "option", title: card.id, ondblclick: open, position: at },
      h(".face", null, face(card)),
      card.is_unfamiliar && h("span.tag.fresh", { title: "Unlike its cluster's other rows" }, "odd"),
      h("button.open", { onclick: open, tabIndex: -1, title: "Open (O)", ariaLabel: "Open" }, "⤢"),
      h("figcaption"),
    );
    element.dataset.row = card.row;
    this.selection.add(element);
    this.#caption(at);
    this.#list.append(element);
    this.cardWatcher.observe(element);
  }

  #caption(at) {
    const { decision } = this.cards[at], element = this.selection.elements[at];
    element.classList.toggle("labelled", decision.label !== null);
    element.classList.toggle("excluded", decision.is_excluded);
    fill(element.lastChild, verdict(decision));
  }

  /** The labels have changed. Cards that are out of sight catch up when they come into it. */
  refresh() {
    this.#stale = new Set(this.cards.keys());
    this.#drawBar();
    this.#catchUp();
  }

  #scrolled(seen) {
    for (const { target, isIntersecting } of seen) {
      if (isIntersecting) this.#visible.add(target.position);
      else this.#visible.delete(target.position);
    }
    this.#catchUp();
  }

  #catchUp() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(async () => {
      const due = [...this.#visible].filter((at) => this.#stale.delete(at)), { state } = store;
      if (!due.length) return;
      const decisions = await ask("decisions", { rows: this.#rows(due) }).catch(complain);
      if (!decisions || state !== store.state) return; // Then they are stale again.
      due.forEach((at, own) => {
        this.cards[at].decision = decisions[own];
        this.#caption(at);
      });
    }, SETTLE_MS);
  }

  #rows(positions) {
    return positions.map((at) => this.cards[at].row);
  }

  get chosenRows() {
    return this.#rows([...this.selection.chosen]);
  }

  #selectionChanged() {
    this.#drawBar();
    if (inspector.isOpen && this.cards.length) inspector.follow(this.cards[this.selection.cursor].row);
    this.options.onselect?.();
  }

  async #record(positions, request) {
    if (!positions.length) return;
    const elements = positions.map((at) => this.selection.elements[at]), rows = this.#rows(positions);
    elements.forEach((element) => element.classList.add("saving"));
    const saved = await act({ ...request, rows });
    elements.forEach((element) => element.classList.remove("saving"));
    if (!saved && positions.length > 1) this.selection.choose(positions);
    if (!saved || !request.labels) return;
    const labelled = new Set(saved.rows); // Confirming passes over rows that were corrected meanwhile.
    positions.forEach((at, own) => {
      if (!labelled.has(rows[own])) return;
      const label = request.labels[own];
      this.cards[at].decision = { label, class: label, confidence: 1, is_excluded: false };
      this.#caption(at);
    });
    this.options.onlabel?.(rows, positions.map((at) => this.cards[at].decision.label));
  }

  give(name) {
    const positions = this.selection.take();
    this.#record(positions, { kind: "label", labels: positions.map(() => name) });
  }

  async #label() {
    const { length } = this.selection.targets;
    const name = length && await askName(`Label ${counted(length, "row")}`);
    if (name) this.give(name);
  }

  #confirm() {
    const guess = (at) => this.cards[at].decision.class;
    if (this.selection.targets.every((at) => guess(at) === null)) return this.#label();
    const positions = this.selection.take().filter((at) => guess(at) !== null);
    this.#record(positions, { kind: "confirm", labels: positions.map(guess) });
  }

  #exclude() {
    const positions = this.selection.take();
    if (!this.options.exclude) return this.#record(positions, { kind: "exclude" });
    positions.forEach((at) => this.selection.elements[at].classList.add("unlike"));
    this.options.exclude(this.#rows(positions));
  }

  #moreLikeThese() {
    const rows = this.#rows(this.selection.targets);
    if (!rows.length) return toast("Select a row to search with.");
    const liked = spread(rows);
    if (this.options.more) this.options.more(liked);
    else go("similar", { liked });
  }

  #open() {
    if (inspector.isOpen) inspector.close();
    else if (this.cards.length) inspector.follow(this.cards[this.selection.cursor].row);
  }

  get keys() {
    const { keys } = this.selection;
    return {
      ...keys,
      Escape: () => this.selection.chosen.size ? keys.Escape() : inspector.close(),
      Enter: () => this.#confirm(),
      l: () => this.#label(),
      x: () => this.#exclude(),
      m: () => this.#moreLikeThese(),
      o: () => this.#open(),
    };
  }

  #drawBar() {
    const { size } = this.selection.chosen, { keys } = this;
    const classes = store.state.classes.slice(0, NUMBERED_CLASSES).map(({ name }, at) =>
      button(classChip(name), String(at + 1), () => this.give(name))
    );
    fill(
      this.#bar,
      h(
        ".line",
        null,
        h("b.count", null, size ? `${number(size)} selected` : `${number(this.cards.length)} loaded`),
        size ? button("None", "Esc", keys.Escape, ".quiet") : button("Select all", "A", keys.a, ".quiet"),
        h(".gap"),
        button("More like these", "M", keys.m),
        button(this.options.exclude ? "Unlike" : "Exclude", "X", keys.x),
        classes.length > 0 && button("Confirm", "↵", keys.Enter),
        button("Label…", "L", keys.l, ".primary"),
      ),
      classes.length > 0 && h(".line.numbered", null, classes),
    );
  }
}

/** As many of the rows as a search uses, evenly spaced. */
export function spread(rows) {
  const count = Math.min(rows.length, SEARCH_EXAMPLES);
  return Array.from({ length: count }, (_, at) => rows[Math.floor(at * rows.length / count)]);
}
