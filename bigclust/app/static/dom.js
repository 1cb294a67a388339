// Building elements. Text only ever goes in as text nodes, so nothing that users typed becomes markup.

/** `h("a.tag.grave", { href }, "text", child)`. Children that are null or false are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const { style, ...rest } = properties ?? {};
  Object.assign(element, rest);
  Object.assign(element.style, style);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const byId = (id) => document.getElementById(id);

export function button(text, key, onclick, kind = "") {
  return h(`button${kind}`, { type: "button", onclick }, text, key && h("kbd", null, key));
}

/** `options` are pairs of a value and its text. */
export function select(label, options, value, onchange) {
  const choices = options.map(([own, text]) => h("option", { value: own, selected: own === value }, text));
  return h("select", { ariaLabel: label, onchange: (event) => onchange(event.target.value) }, choices);
}

export function heading(title, note, ...tools) {
  return h(".heading", null, h("", null, h("h1", null, title), h("p", null, note)), h(".tools", null, tools));
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Never rounded to none or all. */
export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return share >= 0.995 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
}

/** The address of a view. Its settings are JSON, so a reload or a bookmark brings it back. */
export function link(view, settings) {
  return `#${view}${settings ? `/${encodeURIComponent(JSON.stringify(settings))}` : ""}`;
}

export function go(view, settings) {
  location.hash = link(view, settings);
}
