// The bar that narrows a grid or the map by class, confidence, time and context.

import { button, fill, h, select } from "./dom.js";
import { store } from "./server.js";

const CONFIDENCES = [
  ["", "Any confidence"],
  ["[0,0.6]", "Up to 60% sure"],
  ["[0,0.9]", "Up to 90% sure"],
  ["[0.9,1]", "90% sure or more"],
];
const LABELLED = [["", "Labelled or not"], ["false", "Without a label"], ["true", "With a label"]];

/** It changes `filter` in place, and then calls `onchange`. Returns the element and how to draw it anew. */
export function filterBar(filter, onchange, ...extras) {
  const element = h(".filters"), { columns, has_pictures, lacks_pictures } = store.about;

  function changed() {
    onchange();
    draw();
  }
  function choice(key, label, options) {
    const value = key in filter ? JSON.stringify(filter[key]) : "";
    const element = select(label, options, value, (text) => {
      if (text) filter[key] = JSON.parse(text);
      else delete filter[key];
      changed();
    });
    element.classList.toggle("set", key in filter);
    return element;
  }
  function add(column) {
    filter.conditions = [...filter.conditions ?? [], { column }];
    draw();
    [...element.querySelectorAll(".condition")].at(-1).querySelector("input").focus();
  }
  function remove(condition) {
    filter.conditions = filter.conditions.filter((each) => each !== condition);
    changed();
  }
  function draw() {
    const classes = store.state.classes.map(({ name }) => [JSON.stringify(name), name]);
    const pictures = [["", "Picture or not"], ["true", "With a picture"]];
    fill(
      element,
      extras,
      choice("class", "Class", [["", "Any class"], ...classes, ['""', "No class"]]),
      choice("confidence", "Confidence", CONFIDENCES),
      choice("labelled", "Label", LABELLED),
      has_pictures && lacks_pictures && choice("has_picture", "Picture", pictures),
      filter.conditions?.map((each) => conditionEditor(each, onchange, () => remove(each))),
      columns.length > 0 &&
        select(
          "Filter by a column",
          [["", "Filter by…"], ...columns.map(({ name }) => [name, name])],
          "",
          add,
        ),
    );
  }
  draw();
  return { element, refresh: () => element.contains(document.activeElement) || draw() };
}

function conditionEditor(condition, onchange, onremove) {
  const column = store.about.columns.find(({ name }) => name === condition.column);
  const isTime = column.kind === "time";
  // A time field's number is UTC, in which the run keeps its times.
  const title = isTime && column.zone ? `${column.name} (UTC)` : column.name;

  function bound(key, label) {
    const input = h("input", { type: isTime ? "datetime-local" : "number", ariaLabel: `${title} ${label}` });
    if (!isTime) Object.assign(input, { step: "any", placeholder: Number(column[key]?.toPrecision(7)) || 0 });
    const start = isTime ? Math[key === "low" ? "floor" : "ceil"](column[key] / 60e3) * 60e3 : NaN;
    input.valueAsNumber = condition[key] ?? start;
    input.onchange = () => {
      condition[key] = Number.isNaN(input.valueAsNumber) ? null : input.valueAsNumber;
      onchange();
    };
    return input;
  }
  function text() {
    const id = `values-${store.about.columns.indexOf(column)}`;
    const input = h("input", { value: condition.equals ?? "", ariaLabel: title, placeholder: "any" });
    input.setAttribute("list", id);
    input.onchange = () => {
      condition.equals = input.value || null;
      onchange();
    };
    return [input, h("datalist", { id }, column.values.map((value) => h("option", { value })))];
  }
  const fields = column.kind === "text" ? text() : [bound("low", "from"), "to", bound("high", "to")];
  const remove = Object.assign(button("✕", null, onremove, ".quiet"), { ariaLabel: `Remove ${title}` });
  return h(".condition", null, h("b", null, title), fields, remove);
}
