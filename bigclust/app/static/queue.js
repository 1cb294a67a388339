// The rows that are most worth a look, each with a guess that one key confirms.

import { button, fill, h, heading, link } from "./dom.js";
import { Grid } from "./grid.js";
import { inspector } from "./inspector.js";
import { ask } from "./server.js";

const QUEUES = {
  teach: ["Teach", "Typical rows of the regions that the classifier knows least.", "Every row has a label."],
  doubt: ["Doubtful", "The rows whose class is least sure.", "Every row has a label."],
  serious: [
    "Serious",
    "The likeliest to be of a serious class.",
    "None. To mark a class as serious, open it.",
  ],
  new: ["New", "Rows that are unlike all that the run knows.", "No unfamiliar row is left."],
  audit: [
    "Audit",
    "Rows drawn at random. Label them in order, and skip none, for an honest accuracy.",
    "The audit is complete.",
  ],
  suspects: ["Suspects", "Labels that the other labels contradict.", "No label is in doubt."],
};
const ROOM_FOR_INSPECTOR = "(min-width: 1100px)";

export function queueView({ purpose = "teach" }) {
  const [, note, empty] = QUEUES[purpose], holder = h(".holder"), answered = new Set();
  const tabs = Object.entries(QUEUES).map(([own, [title]]) =>
    h("a", { href: link("queue", { purpose: own }), ariaCurrent: own === purpose ? "page" : null }, title)
  );
  let grid;

  async function load() {
    const page = await ask("queue", { purpose });
    if (page.cards.length && holder.isConnected && matchMedia(ROOM_FOR_INSPECTOR).matches) {
      inspector.follow(page.cards[0].row);
    }
    return page;
  }
  function onlabel(rows) {
    rows.forEach((row) => answered.add(row));
    if (grid.cards.every(({ row }) => answered.has(row))) restart();
  }
  function restart() {
    grid?.close();
    answered.clear();
    grid = new Grid(load, { empty, onlabel });
    fill(holder, grid.element);
  }

  restart();
  const top = heading("Queues", `${note} Enter confirms the guess.`, button("Next rows", "R", restart));
  return {
    elements: [top, h("nav.tabs", { ariaLabel: "Queues" }, tabs), holder],
    get keys() {
      return { ...grid.keys, r: restart };
    },
    give: (name) => grid.give(name),
    refresh: () => grid.refresh(),
    close: () => grid.close(),
  };
}
