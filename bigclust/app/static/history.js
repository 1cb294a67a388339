// Every act in the folder, by anyone and from any program. Each can be undone and brought back.

import { button, counted, fill, h, heading } from "./dom.js";
import { act, ask, complain, store } from "./server.js";

const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function historyView() {
  const top = h(""), body = h("tbody"), end = h(".end");
  let shown = [];

  function line({ number, text, by, time, source, is_undone, is_undo }) {
    const reverse = () => act({ kind: is_undone ? "redo" : "undo", numbers: [number] });
    const cells = [text, by, time && WHEN.format(new Date(time)), source].map((own) => h("td", null, own));
    const tool = !is_undo && button(is_undone ? "Redo" : "Undo", null, reverse, ".quiet");
    return h(is_undone ? "tr.undone" : "tr", null, cells, h("td", null, tool));
  }

  async function load(earlier) {
    const { state } = store, lines = await ask("history", { number: earlier.length }).catch(complain);
    if (!lines || state !== store.state) return;
    shown = [...earlier, ...lines];
    const note = `${counted(state.n_acts, "change")}, the latest first. None is ever erased.`;
    fill(top, heading("History", note));
    fill(body, shown.map(line));
    if (!shown.length) fill(end, "Nobody has labelled anything here yet.");
    else fill(end, shown.at(-1).number > 0 && button("Earlier changes", null, () => load(shown)));
  }

  load([]);
  const titles = h("tr", null, ["What", "Who", "When", "From", ""].map((title) => h("th", null, title)));
  return {
    elements: [top, h(".scroller", null, h("table", null, h("thead", null, titles), body), end)],
    refresh: () => load([]),
  };
}
