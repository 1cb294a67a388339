// The classes and how good they are, beside every view.

import { classChip } from "./cards.js";
import { byId, counted, fill, h, link, number, percent } from "./dom.js";
import { NUMBERED_CLASSES } from "./grid.js";
import { store } from "./server.js";

export function drawSidebar() {
  const { state, about } = store, isLearning = state.n_learnt !== state.n_acts && !state.problem;
  const size = (count) =>
    h("small", null, count === null ? "…" : `${state.is_exact ? "" : "≈ "}${number(count)}`);
  const classes = state.classes.map(({ name, predicted }, at) =>
    h(
      "a",
      { href: link("rows", { class: name }) },
      h("kbd", null, at < NUMBERED_CLASSES ? String(at + 1) : ""),
      classChip(name),
      size(predicted),
    )
  );
  fill(
    byId("classes"),
    h(
      ".figure",
      null,
      h("b", null, percent(state.named / about.rows)),
      h("small", null, `of the rows are in named clusters; ${counted(state.labels, "label")} in all`),
    ),
    accuracy(state),
    h("h3", null, "Classes", isLearning && h("span.learning", null, "learning…")),
    h(
      "nav",
      null,
      classes,
      state.unknown > 0 &&
        h("a", { href: link("rows", { class: "" }) }, h("kbd"), classChip(null), size(state.unknown)),
    ),
    !classes.length && h("p", null, "Name a cluster, or label some rows. The other rows follow."),
    classes.length > 0 && !state.classes.some((each) => each.is_serious) &&
      h("p", null, "Click a class to mark it as serious."),
  );
}

function accuracy({ accuracy: measured, classes }) {
  const audit = (text) => h("a", { href: link("queue", { purpose: "audit" }) }, text);
  if (!measured) {
    return classes.length > 1 &&
      h(".figure", null, h("small", null, audit("Audit some rows"), " to measure the accuracy."));
  }
  const [low, high] = measured.interval.map(percent);
  const basis = measured.is_audit
    ? `${number(measured.rows)} random rows`
    : counted(measured.rows, "held-out label");
  const covered = measured.coverage < 0.99 && `, in clusters with ${percent(measured.coverage)} of the rows`;
  return h(
    ".figure",
    null,
    h("b", null, percent(measured.accuracy)),
    h(
      "small",
      null,
      `right (${low} to ${high}) on ${basis}`,
      covered,
      ". ",
      !measured.is_audit && audit("Audit"),
    ),
  );
}
