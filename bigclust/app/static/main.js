// The page's start, its routes and its keys.
//
// A view is a function of the settings in the address. It returns its `elements` and `refresh()`, which is
// called when the labels change, and perhaps its `keys`, `give(class)` and `close()`.

import { clustersView } from "./clusters.js";
import { askName, showKeys } from "./dialogs.js";
import { byId, fill } from "./dom.js";
import { historyView } from "./history.js";
import { inspector } from "./inspector.js";
import { mapView } from "./map.js";
import { queueView } from "./queue.js";
import { rowsView } from "./rows.js";
import { complain, redo, start, store, undo } from "./server.js";
import { drawSidebar } from "./sidebar.js";
import { similarView } from "./similar.js";

const VIEWS = {
  clusters: clustersView,
  rows: rowsView,
  similar: similarView,
  map: mapView,
  queue: queueView,
  history: historyView,
};
const CLICK_MS = 1000, RETRY_MS = 50;
let view, pressedAt = -Infinity, retry;

function route() {
  const [, name, settings] = location.hash.match(/^#(\w+)\/?(.*)/) ?? [null, "clusters"];
  view?.close?.();
  inspector.close();
  try {
    view = VIEWS[name](JSON.parse(decodeURIComponent(settings || "{}")));
  } catch {
    return location.replace("#clusters"); // The address was mistyped, or is of another run.
  }
  fill(byId("view"), view.elements);
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  }
}

/** A button that is drawn anew while it is pressed would lose its click, so this waits for the release. */
function refresh() {
  clearTimeout(retry);
  if (performance.now() - pressedAt < CLICK_MS) {
    retry = setTimeout(refresh, RETRY_MS);
    return;
  }
  drawSidebar();
  view.refresh();
  inspector.refresh();
}

function onKey(event) {
  const { target } = event, key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isPressing = ["Enter", " "].includes(key) && target.closest("a, button");
  if (isPressing || target.closest("input, select") || document.querySelector("dialog[open]")) return;
  if (event.altKey || (event.ctrlKey || event.metaKey) && !["a", "z"].includes(key)) return;
  const numbered = /^[1-9]$/.test(key) && store.state.classes[key - 1];
  const labelled = inspector.isAlone ? inspector : view;
  const keys = { ...view.keys, ...labelled.keys, z: event.shiftKey ? redo : undo, "?": showKeys };
  const work = numbered ? () => labelled.give?.(numbered.name) : keys[key];
  if (!work) return;
  event.preventDefault();
  // A key that is held down must not label what nobody has seen.
  if (!event.repeat || key.startsWith("Arrow")) work(event);
}

/** After a click or a choice the keys go to the grid again, and not to the control. */
function releaseFocus(event) {
  const isDone = event.type === "change" ? event.target.matches("select") : event.detail > 0;
  if (isDone && document.activeElement.matches(event.type === "change" ? "select" : "a, button")) {
    document.activeElement.blur();
  }
}

async function changeUser() {
  const note = "The history gives this name for what you do from now on.";
  store.user = await askName("Your name", { note, value: store.user, isFree: true }) ?? store.user;
  localStorage.setItem("bigclust user", store.user);
  fill(byId("user"), store.user);
}

async function main() {
  await start();
  document.title = `${store.about.name} · bigclust review`;
  fill(byId("name"), store.about.name);
  fill(byId("user"), store.user || "Your name").onclick = changeUser;
  byId("undo").onclick = undo;
  byId("help").onclick = showKeys;
  addEventListener("hashchange", route);
  addEventListener("keydown", onKey);
  addEventListener("click", releaseFocus);
  addEventListener("change", releaseFocus);
  addEventListener("pointerdown", () => pressedAt = performance.now());
  addEventListener("pointerup", () => pressedAt = -Infinity);
  store.addEventListener("change", refresh);
  drawSidebar();
  route();
}

main().catch(complain);
