// The map of the sample, beside a grid of what its lasso and the filters hold.

import { askName } from "./dialogs.js";
import { button, counted, fill, h, heading, link, number, select } from "./dom.js";
import { filterBar } from "./filters.js";
import { Grid } from "./grid.js";
import { inspector } from "./inspector.js";
import { Scatter } from "./scatter.js";
import { act, ask, classColour, colour, complain, store } from "./server.js";

const COLOURINGS = [["class", "Colour by class"], ["cluster", "Colour by cluster"], [
  "doubt",
  "Colour by doubt",
]];
const DRAGS = [["", "Drag to lasso"], ["pan", "Drag to move"]];
const NO_CLASS = "#8f98a5"; // darker than the dots that a filter dims
const MOST_LABELS = 24, LONGEST_LABEL = 24;

export function mapView(filter) {
  const top = h(""), holder = h(".holder"), waiting = h(".end", null, "Drawing the map…");
  let grid, map, lassoed = null, asked = 0, colouring = store.state.classes.length ? "class" : "cluster";
  const scatter = new Scatter((positions) => {
    lassoed = positions;
    restartGrid();
    drawTop();
  }, (at) => inspector.open(map.rows[at]));
  const colourChoice = select("Colour", COLOURINGS, colouring, (value) => {
    colouring = value;
    paint();
  });
  const filters = filterBar(filter, () => {
    history.replaceState(null, "", link("map", filter));
    restartGrid();
    load();
  }, colourChoice);
  const caught = () => lassoed.filter((at) => map.meets_filter[at]).map((at) => map.rows[at]);

  function restartGrid() {
    grid?.close();
    const wanted = structuredClone({ ...filter, rows: lassoed?.map((at) => map.rows[at]) });
    grid = new Grid((cursor) => ask("grid", { filter: wanted, cursor }), { onselect: ring });
    fill(holder, grid.element);
  }

  function ring() {
    if (!map || !grid) return;
    const chosen = new Set(grid.chosenRows);
    scatter.show({ ringed: [...map.rows.keys()].filter((at) => chosen.has(map.rows[at])) });
  }

  async function load() {
    const own = ++asked, answer = await ask("map", filter).catch(complain);
    if (!answer || own !== asked) return;
    map = answer;
    waiting.remove();
    paint();
    drawTop();
  }

  function paint() {
    if (!map) return;
    const ofClasses = map.names.map(classColour);
    const colourOf = {
      class: (at) => ofClasses[map.classes[at]] ?? NO_CLASS,
      cluster: (at) => colour(map.families[at]),
      doubt: (at) => `hsl(8 ${85 * (1 - map.confidence[at]) ** 0.5}% ${45 + 35 * map.confidence[at] ** 2}%)`,
    }[colouring];
    const textOf = (at) => colouring === "cluster" ? String(map.families[at]) : map.names[map.classes[at]];
    const lit = [...map.rows.keys()].filter((at) => map.meets_filter[at] && textOf(at));
    const largest = [...Map.groupBy(lit, textOf)].sort((a, b) => b[1].length - a[1].length);
    scatter.show({
      points: map.points,
      colours: map.meets_filter.map((meets, at) => meets ? colourOf(at) : null),
      labels: largest.slice(0, MOST_LABELS).map(([text, own]) => ({
        text: text.slice(0, LONGEST_LABEL),
        point: middle(own.map((at) => map.points[at])),
      })),
    });
  }

  async function labelAll() {
    const rows = caught(), name = await askName(`Label the ${counted(rows.length, "row")} in the lasso`);
    if (name) act({ kind: "label", rows, labels: rows.map(() => name) });
  }

  function drawTop() {
    const { kept, rows } = store.about;
    const shown = kept < rows
      ? `A sample of ${number(kept)} rows that favours rare kinds`
      : counted(rows, "row");
    fill(
      top,
      heading(
        "Map",
        `${shown}. Neighbours are alike; far distances mean little.`,
        lassoed && button("Clear the lasso", null, () => scatter.clearLasso(), ".quiet"),
        lassoed && caught().length > 0 &&
          button(`Label all ${number(caught().length)}…`, null, labelAll, ".primary"),
      ),
    );
  }

  const controls = h(
    ".tools",
    null,
    select("Dragging", DRAGS, "", (value) => scatter.isPanning = Boolean(value)),
    Object.assign(button("+", null, () => scatter.zoom(1.6)), { ariaLabel: "Zoom in" }),
    Object.assign(button("−", null, () => scatter.zoom(1 / 1.6)), { ariaLabel: "Zoom out" }),
    button("Fit", null, () => scatter.fit()),
  );
  restartGrid();
  drawTop();
  load();
  return {
    elements: [
      top,
      filters.element,
      h(".beside", null, h(".plot", null, scatter.canvas, controls, waiting), holder),
    ],
    get keys() {
      return grid.keys;
    },
    give: (name) => grid.give(name),
    close: () => grid.close(),
    refresh() {
      grid.refresh();
      filters.refresh();
      load();
    },
  };
}

/** The point that is nearest to the medians, which themselves may lie between two islands. */
function middle(points) {
  const [x, y] = [0, 1].map((axis) => points.map((at) => at[axis]).sort((a, b) => a - b)[points.length >> 1]);
  const gap = (at) => Math.hypot(at[0] - x, at[1] - y);
  return points.reduce((best, at) => gap(at) < gap(best) ? at : best);
}
