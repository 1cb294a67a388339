// Talking to the server, and what it last said. Nothing shows as saved before the server has it on disk.

import { button, byId, fill, h } from "./dom.js";

const POLL_MS = 1000;
const TOAST_MS = 4000;
const GONE = "The server is gone, so nothing more can be saved. All that was shown as saved is on disk. " +
  "Start bigclust review again, and open its new link.";

/** It sends "change" when the acts or the classifier have changed. */
export const store = Object.assign(new EventTarget(), { about: null, state: null, user: "" });
const done = [], undone = []; // this tab's acts
let saving = Promise.resolve(), unsaved = 0, refusal = "", refusedAt = 0, fault = "", toastTimer;

export async function ask(endpoint, request = {}) {
  const response = await fetch(`api/${endpoint}`, { method: "POST", body: JSON.stringify(request) })
    .catch(() => null);
  if (!response || response.status === 403) throw new Error(GONE);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export async function start() {
  [store.about, store.state] = await Promise.all([ask("about"), ask("state")]);
  store.user = localStorage.getItem("bigclust user") ?? store.about.user;
  showStatus();
  setTimeout(poll, POLL_MS);
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
}

async function poll() {
  try {
    accept(await ask("state"));
    fault = "";
  } catch (error) {
    fault = error.message;
  }
  showStatus();
  setTimeout(poll, POLL_MS);
}

function accept(state) {
  if (state.n_acts < store.state.n_acts) return; // An act has overtaken this answer.
  const isNew = JSON.stringify(state) !== JSON.stringify(store.state);
  store.state = state;
  if (isNew) store.dispatchEvent(new Event("change"));
}

/** Resolves to what was saved, or null. Acts go out one at a time, in the order in which they were made. */
export function act(request) {
  return inTurn(async () => {
    const saved = await save(request);
    done.push(saved.numbers);
    undone.length = 0;
    return saved;
  });
}

export const undo = () => inTurn(() => reverse("undo", done, undone));
export const redo = () => inTurn(() => reverse("redo", undone, done));

async function reverse(kind, from, to) {
  if (!from.length) return toast(`This tab has nothing to ${kind}. History has every change.`);
  const last = from.pop();
  await save({ kind, numbers: last });
  to.push(last);
}

async function save(request) {
  const saved = await ask("act", { ...request, by: store.user });
  // The next key's success must not hide a failure that nobody has had time to read.
  if (performance.now() - refusedAt > TOAST_MS) refusal = "";
  accept(saved.state);
  toast(saved.text);
  return saved;
}

function inTurn(work) {
  unsaved += 1;
  showStatus();
  saving = saving.then(work).catch((error) => {
    [refusal, refusedAt] = [`Not saved. ${error.message}`, performance.now()];
    return null;
  }).finally(() => {
    unsaved -= 1;
    showStatus();
  });
  return saving;
}

export function complain(error) {
  refusal = error.message;
  showStatus();
}

export function toast(text) {
  fill(byId("toast"), text).hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").hidden = true, TOAST_MS);
}

function showStatus() {
  const problem = store.state?.problem &&
    `Your labels are saved, but the report and the accuracy could not follow them. ${store.state.problem}`;
  const message = refusal || fault || problem, alert = byId("alert");
  alert.hidden = !message;
  if (message && alert.firstChild?.textContent !== message) {
    const dismiss = () => complain({ message: "" });
    fill(alert, h("span", null, message), refusal && button("Dismiss", null, dismiss));
  }
  let [kind, text] = ["saved", "All saved"];
  if (unsaved) [kind, text] = ["busy", "Saving…"];
  else if (fault) [kind, text] = ["failed", fault === GONE ? "No server" : "Cannot save"];
  else if (refusal.startsWith("Not saved")) [kind, text] = ["failed", "Not saved"];
  Object.assign(byId("status"), { className: kind, textContent: text });
  byId("undo").disabled = !done.length;
}

export const classNamed = (name) => store.state.classes.find((each) => each.name === name);

/** A grey for -1. */
export function colour(position) {
  const { palette } = store.about;
  return position < 0 ? "#c4c9d0" : palette[position % palette.length];
}

export const classColour = (name) => colour(store.state.classes.indexOf(classNamed(name)));
