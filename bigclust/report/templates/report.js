const $ = (selector) => document.querySelector(selector);

// Sorting
for (const heading of document.querySelectorAll("table.sortable thead th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) =>
      "value" in a.dataset
        ? (a.dataset.value || -Infinity) - (b.dataset.value || -Infinity) || 0
        : a.textContent.localeCompare(b.textContent);
    const at = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[at], b.cells[at])));
  });
}

// Links. Each entry of the history remembers the link that left it, so that going back restores the focus.
const links = [...document.querySelectorAll("a[href^='#']")];
function arrive() {
  $("#back").hidden = !history.state?.canGoBack;
  const link = links[history.state?.leftBy];
  if (link) return link.focus();
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  if (target.matches(".card")) target.querySelector("details")?.setAttribute("open", "");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}
function follow(hash, link) {
  const state = history.state;
  history.replaceState({ ...state, leftBy: links.indexOf(link) }, "");
  location.hash = hash;
  history.replaceState({ canGoBack: true }, "");
  arrive();
}
for (const link of links) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow(link.getAttribute("href"), link);
  });
}
addEventListener("hashchange", arrive);
addEventListener("load", arrive);
$("#back").addEventListener("click", () => history.back());

// A larger view of a picture. The arrow keys go to the next that can be seen.
let viewed;
function view(button) {
  viewed = button;
  $("#viewer img").src = button.firstChild.src;
  const caption = button.nextSibling;
  $("#viewer p").replaceChildren(caption.querySelector("bdi").cloneNode(true), " ");
  $("#viewer p").append(caption.querySelector("small")?.cloneNode(true) ?? "");
  if (!$("#viewer").open) $("#viewer").showModal();
}
const pictures = [...document.querySelectorAll(".picture")];
for (const button of pictures) button.addEventListener("click", () => view(button));
$("#viewer").addEventListener("click", (event) => event.target === $("#viewer") && $("#viewer").close());
$("#viewer").addEventListener("close", () => viewed.focus());
$("#viewer").addEventListener("keydown", (event) => {
  const seen = pictures.filter((button) => !button.closest("details:not([open])"));
  const next = seen[seen.indexOf(viewed) + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
  if (next) view(next);
});

// The map
if ($("#dots")) {
  const rows = JSON.parse($("#map-rows").textContent).map(([x, y, cluster, kind, id, unfamiliar]) => (
    { x, y, cluster, kind, id, unfamiliar }
  ));
  const svg = $("#dots svg");
  const tip = $("#tip");
  const marked = document.createElementNS(svg.namespaceURI, "path");
  marked.setAttribute("style", "stroke: #1d2530; stroke-width: 5");
  svg.insertBefore(marked, svg.querySelector("a"));

  function mark(test) {
    $("#dots").classList.toggle("marking", Boolean(test));
    marked.setAttribute("d", test ? rows.filter(test).map((row) => `M${row.x},${row.y}h0`).join("") : "");
  }
  function markChosen() {
    const chosen = $("#mark").value;
    mark(chosen && ((row) => (chosen === "unfamiliar" ? row.unfamiliar : row.kind === Number(chosen))));
  }
  $("#mark").addEventListener("change", markChosen);
  for (const entry of document.querySelectorAll(".legend [data-cluster]")) {
    const markOwn = () => mark((row) => row.cluster === Number(entry.dataset.cluster));
    for (const name of ["mouseenter", "focusin"]) entry.addEventListener(name, markOwn);
    for (const name of ["mouseleave", "focusout"]) entry.addEventListener(name, markChosen);
  }

  function rowAt(event) {
    if (event.target.closest("a")) return null;
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const gap = (row) => Math.hypot(row.x - point.x, row.y - point.y);
    const nearest = rows.reduce((best, row) => (gap(row) < gap(best) ? row : best));
    return gap(nearest) < 14 ? nearest : null;
  }
  svg.addEventListener("pointermove", (event) => {
    const row = rowAt(event);
    tip.hidden = !row;
    svg.style.cursor = row ? "pointer" : "";
    if (!row) return;
    const name = $(`#mark option[value="${row.kind}"]`)?.textContent;
    const lines = [row.id, `Cluster ${row.cluster}`, name, row.unfamiliar && "unfamiliar"].filter(Boolean);
    tip.replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("bdi"), { textContent })));
    const [across, down] = [row.x / svg.viewBox.baseVal.width, row.y / svg.viewBox.baseVal.height];
    const side = across < 0.5 ? `left: calc(${100 * across}% + 12px)` : `right: calc(${100 - 100 * across}% + 12px)`;
    tip.style.cssText = `${side}; top: ${Math.min(100 * down, 85)}%`;
  });
  svg.addEventListener("pointerleave", () => (tip.hidden = true));
  svg.addEventListener("click", (event) => {
    const row = rowAt(event);
    if (row) follow(`#cluster-${row.cluster}`, $(`.legend a[href="#cluster-${row.cluster}"]`));
  });
}

// Paper cannot be clicked, so what is folded away is printed too.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)));
