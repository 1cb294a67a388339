// Questions and the list of keys, as modal dialogs.

import { classChip } from "./cards.js";
import { button, fill, h } from "./dom.js";
import { store } from "./server.js";

const SUGGESTIONS = 30;
const KEYS = [
  ["← → ↑ ↓", "Move; with Shift, select on the way"],
  ["Click, Space", "Select or deselect; Shift-click selects a range"],
  ["A, Esc", "Select all that are loaded, or none"],
  ["1 … 9", "Give the class with that number"],
  ["L", "Give any class, or a new one"],
  ["Enter", "Confirm the guess; on a cluster, open it"],
  ["X", "Exclude from the cluster's name; in a search, mark as unlike"],
  ["M", "More like these"],
  ["R", "Search again, or take a queue's next rows"],
  ["O", "Open large, with context and neighbours"],
  ["N", "Name the cluster; several selected ones are merged"],
  ["S", "Split the cluster"],
  ["Z, Shift-Z", "Undo, redo"],
];

export function modal(kind, ...children) {
  const dialog = h(`dialog.${kind}`, { onclose: () => dialog.remove() }, children);
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  // Else the focus would come back to a button that was clicked, and Enter would press it again.
  if (!document.activeElement.matches(":focus-visible")) document.activeElement.blur();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Resolves to the text, or to null. Known classes that hold what is typed are offered, unless `isFree`. */
export function askName(title, { note, value = "", isFree = false } = {}) {
  const input = h("input", { value, maxLength: 200, ariaLabel: title, autocomplete: "off", oninput: offer });
  const list = h(".choices"), { promise, resolve } = Promise.withResolvers();
  let choices = [], at = 0;

  function answer(name) {
    resolve(name);
    dialog.close();
  }
  function offer() {
    const typed = input.value.trim(), lower = typed.toLowerCase();
    const known = isFree ? [] : store.state.classes.map(({ name }) => name);
    choices = known.filter((name) => name.toLowerCase().includes(lower)).slice(0, SUGGESTIONS);
    // What was typed comes first, so that Enter never swaps "scratch" for "scratch, deep".
    // A known class keeps its spelling, unless it is the one that is being renamed.
    const same = known.find((name) => name !== value && name.toLowerCase() === lower);
    if (typed) choices = [...new Set([same ?? typed, ...choices])];
    at = typed ? 0 : -1;
    draw(known);
  }
  function draw(known = store.state.classes.map(({ name }) => name)) {
    const lines = choices.map((name, own) => {
      const text = known.includes(name) ? classChip(name) : ["New class: ", h("b", null, name)];
      return button(text, null, () => answer(name), own === at ? ".current" : "");
    });
    fill(list, !isFree && lines).querySelector(".current")?.scrollIntoView({ block: "nearest" });
  }
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) at = Math.max(0, Math.min(choices.length - 1, at + step));
    if (event.key === "Enter" && !event.isComposing && choices[at]) answer(choices[at]);
    else if (step) draw();
    else return;
    event.preventDefault();
  };

  const dialog = modal(
    "question",
    h(
      "",
      null,
      h("h2", null, title),
      note && h("p", null, note),
      input,
      list,
      h(
        ".tools",
        null,
        button("Cancel", "Esc", () => dialog.close()),
        button("Save", "↵", () => choices[at] && answer(choices[at]), ".primary"),
      ),
    ),
  );
  dialog.addEventListener("close", () => resolve(null));
  offer();
  input.select();
  return promise;
}

export function showKeys() {
  const lines = KEYS.map(([key, text]) => [h("dt", null, h("kbd", null, key)), h("dd", null, text)]);
  const note = "A key acts on the selection or, without one, on what has the blue outline.";
  modal("keys", h("", null, h("h2", null, "Keys"), h("p", null, note), h("dl", null, lines)));
}
