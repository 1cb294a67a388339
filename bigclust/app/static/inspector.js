// One defect, large: its frame, context, measurements and nearest neighbours.

import { bars, face, picture, verdict } from "./cards.js";
import { askName, modal } from "./dialogs.js";
import { button, byId, fill, go, h, link } from "./dom.js";
import { act, ask, complain, store } from "./server.js";

let shown = null, isAlone = false, isFramed = false, drawn = null;

export const inspector = {
  get isOpen() {
    return shown !== null;
  },
  /** A row that is not the grid's cursor. Then the keys label what is shown here, and nothing else. */
  get isAlone() {
    return isAlone;
  },
  open(row) {
    isAlone = true;
    show(row);
  },
  /** Show the row that the grid's cursor is on. */
  follow(row) {
    isAlone = false;
    show(row);
  },
  give: (name) => act({ kind: "label", rows: [shown], labels: [name] }),
  keys: {
    l: label,
    Enter: confirmGuess,
    x: () => act({ kind: "exclude", rows: [shown] }),
    m: () => go("similar", { liked: [shown] }),
    o: () => inspector.close(),
    Escape: () => inspector.close(),
  },
  close() {
    shown = null;
    isAlone = false;
    byId("inspector").hidden = true;
  },
  async refresh() {
    const row = shown;
    const detail = row !== null && await ask("detail", { number: row }).catch(complain);
    if (detail && row === shown) draw(detail);
  },
};

function show(row) {
  if (row === shown) return;
  shown = row;
  inspector.refresh();
}

async function label() {
  const row = shown, name = await askName("Label this row"); // A grid that loads meanwhile shows another.
  if (name) act({ kind: "label", rows: [row], labels: [name] });
}

function confirmGuess() {
  const guess = drawn?.row === shown && drawn.decision.class;
  return guess ? act({ kind: "confirm", rows: [shown], labels: [guess] }) : label();
}

function draw(detail) {
  drawn = detail.card;
  const { card, context, measurements, neighbours } = detail, { about } = store;
  const entries = Object.entries(context).map(([name, value]) => [h("dt", null, name), h("dd", null, value)]);
  const near = neighbours.map((each) =>
    h(
      "figure.card",
      { title: each.id, onclick: () => inspector.open(each.row) },
      h(".face", null, face(each)),
      h("figcaption", null, verdict(each.decision)),
    )
  );
  const hasMeasurements = measurements.length > 0 && !(card.has_picture && about.is_of_images);
  fill(
    byId("inspector"),
    h(
      ".top",
      null,
      h("h2", null, about.has_ids ? card.id : `Row ${card.id}`),
      button("Close", "O", inspector.close, ".quiet"),
    ),
    card.has_picture && large(detail),
    h(
      ".verdict",
      null,
      verdict(card.decision),
      detail.labelled_by && h("span.soft", null, `by ${detail.labelled_by}`),
      h(".gap"),
      card.family >= 0 && h("a", { href: link("rows", { group: { family: card.family } }) }, detail.group),
    ),
    h(".tools", null, button("Label this…", null, label), button("More like this", null, inspector.keys.m)),
    entries.length > 0 && h("dl", null, entries),
    hasMeasurements && [h("h3", null, "Against its cluster"), bars(measurements)],
    near.length > 0 && [
      h("h3", null, about.kept < about.rows ? "Nearest in the sample" : "Nearest"),
      h(about.lacks_pictures ? ".cards.wide" : ".cards", null, near),
    ],
  ).hidden = false;
}

function large(detail) {
  const { row } = detail.card, view = isFramed && detail.has_frame ? "frame" : "large";
  const toggle = () => {
    isFramed = !isFramed;
    draw(detail);
  };
  return [
    h(
      ".large",
      { title: "Fill the window", onclick: () => modal("zoom", picture(row, view)) },
      picture(row, view),
    ),
    detail.has_frame && button(isFramed ? "Show the defect alone" : "Show it in its frame", null, toggle),
  ];
}
