// "More like these": a search through all rows, which learns from what is labelled and marked as unlike.

import { face } from "./cards.js";
import { button, counted, fill, go, h, heading, select } from "./dom.js";
import { Grid, spread } from "./grid.js";
import { ask, complain, store } from "./server.js";

const PAGE_ROWS = 60; // The hits lie all over the run, so each costs a read.

export function similarView({ liked = [], unliked = [], outside }) {
  const progress = h("progress", { max: 1, value: 0, ariaLabel: "Rows searched" }), examples = h(".examples");
  const top = h(""), given = new Map(), rejected = [];
  let hits, growing = outside, isClosed = false;

  async function search() {
    const started = await ask("search", { liked, unliked, outside });
    while (!isClosed) {
      const { searched, rows } = await ask("progress", started);
      progress.value = searched;
      progress.hidden = Boolean(rows);
      if (rows) return rows;
    }
    await ask("cancel", started);
    return [];
  }

  async function load({ offset = 0 }) {
    hits ??= await search();
    const { cards } = await ask("cards", { rows: hits.slice(offset, offset + PAGE_ROWS) });
    return { cards, next: offset + PAGE_ROWS < hits.length ? { offset: offset + PAGE_ROWS } : null };
  }

  /** Rows that were given the class that is being grown count as liked, and the others as unlike. */
  function again(more = [], passedOver = outside) {
    const having = (wanted) =>
      [...given].filter(([, name]) => (name === growing) === wanted).map(([row]) => row);
    const all = (...lists) => spread([...new Set(lists.flat())]);
    go("similar", {
      liked: all(liked, more, having(true)),
      unliked: all(unliked, rejected, having(false)),
      outside: passedOver,
      round: Date.now(),
    });
  }

  const grid = new Grid(load, {
    empty: "No row without a label is left.",
    more: again,
    exclude: (rows) => rejected.push(...rows),
    onlabel(rows, labels) {
      growing ??= labels.find(Boolean);
      rows.forEach((row, at) => given.set(row, labels[at]));
    },
  });

  function drawTop() {
    const classes = store.state.classes.map(({ name }) => [name, `Outside clusters named ${name}`]);
    const note = `The nearest of ${counted(store.about.rows, "row")} that have no label. Label those that ` +
      "belong, mark some that do not, and search again.";
    fill(
      top,
      heading(
        "More like these",
        note,
        classes.length > 0 &&
          select(
            "Where",
            [["", "In all clusters"], ...classes],
            outside ?? "",
            (name) => again([], name || null),
          ),
        button("Search again", "R", () => again(), ".primary"),
      ),
    );
  }

  ask("cards", { rows: [...liked, ...unliked] }).then(({ cards }) => {
    growing ??= cards[0]?.decision.label;
    const small = (card) =>
      card.has_picture ? h(".face", { title: card.id }, face(card)) : h("span.tag", null, card.id);
    fill(
      examples,
      h("small", null, "Like"),
      cards.slice(0, liked.length).map(small),
      unliked.length > 0 && [h("small", null, "Unlike"), cards.slice(liked.length).map(small)],
    );
  }, complain);
  drawTop();
  return {
    elements: [top, examples, progress, grid.element],
    keys: { ...grid.keys, r: () => again() },
    give: (name) => grid.give(name),
    refresh() {
      grid.refresh();
      drawTop();
    },
    close() {
      isClosed = true;
      grid.close();
    },
  };
}
