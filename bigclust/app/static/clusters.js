// The overview: every cluster as a strip, or the parts that one cluster splits into.

import { bars, classChip, picture } from "./cards.js";
import { askName } from "./dialogs.js";
import { button, counted, fill, go, h, heading, link, number, percent, select } from "./dom.js";
import { inspector } from "./inspector.js";
import { Selection } from "./selection.js";
import { act, ask, classColour, complain, store } from "./server.js";

const PARTS = [2, 3, 4, 6, 8, 12];
const FIRST_SPLIT = 4;

export const split = ({ family }) => go("clusters", { of: { family, parts: FIRST_SPLIT } });

export function giveName(groups, name) {
  return act({ kind: "name", groups: groups.map(({ key }) => key), name });
}

export function askGroupName(groups) {
  const rows = counted(groups.reduce((sum, { size }) => sum + size, 0), "row");
  const title = groups.length > 1
    ? `Merge ${groups.length} into one class`
    : `Name ${groups[0].title.toLowerCase()}`;
  const note = `The name covers ${rows}, but for those that have a label of their own or are excluded.`;
  return askName(title, { note });
}

export function standing({ name, classes, confidence }) {
  if (!classes.length || classes[0].class === null && !name) return h(".verdict.soft", null, "No class yet");
  const top = name ? classes.find((each) => each.class === name) : classes[0];
  const shares = classes.map((each) =>
    h("i", {
      title: `${each.class ?? "no class"}: about ${percent(each.share)}`,
      style: { flexGrow: each.share, background: classColour(each.class) },
    })
  );
  return [
    h(".verdict", null, classChip(name ?? top.class), name ? h("b.tick", { title: "Named" }, "✓") : "?"),
    h(".shares", null, shares),
    h(
      "small",
      null,
      `${top?.share === 1 ? "all sampled rows" : `about ${percent(top?.share ?? 0)} of its rows`}, ${
        percent(confidence)
      } sure`,
    ),
  ];
}

export function clustersView({ of }) {
  const list = h(".groups", { role: "listbox", ariaMultiSelectable: true }), end = h(".end"), top = h("");
  const selection = new Selection(moved), groups = [], offsets = [];
  const scroller = h(".scroller", null, list, end);
  const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && more(), {
    root: scroller,
  });
  const targets = () => selection.targets.map((at) => groups[at]);
  let total = null;

  function moved() {
    inspector.close();
    drawTop();
  }

  function drawTop() {
    const { size } = selection.chosen;
    const tools = size > 0 && [
      button("None", "Esc", selection.keys.Escape, ".quiet"),
      button(size > 1 ? `Merge and name ${size}…` : "Name…", "N", name, ".primary"),
    ];
    if (of) {
      const counts = PARTS.map((count) => [String(count), `${count} parts`]);
      const resplit = (parts) => location.replace(link("clusters", { of: { ...of, parts: Number(parts) } }));
      const note = "Name each part that is of one kind. Split further if a part is still mixed.";
      fill(
        top,
        heading(`Cluster ${of.family}, split`, note, tools, select("Parts", counts, `${of.parts}`, resplit)),
      );
    } else {
      const title = total === null ? "Clusters" : counted(total, "cluster");
      const note = [
        `${counted(store.about.rows, "row")}. Name each cluster that is of one kind, and split the others.`,
        store.about.has_pictures && " Pictures run from typical to odd.",
        !store.about.is_of_images && " A dot is the median, and its band holds 80% of the cluster.",
      ];
      fill(top, heading(title, note, tools));
    }
  }

  async function more() {
    watcher.disconnect();
    const offset = groups.length, page = await ask("groups", { offset, of }).catch(complain);
    if (!page) return;
    offsets.push(offset);
    for (const group of page.groups) {
      const element = strip(group, groups.push(group) - 1);
      selection.add(element);
      list.append(element);
    }
    total = page.total;
    drawTop();
    if (groups.length < total) watcher.observe(end);
  }

  function strip(group, at) {
    const only = (work) => () => {
      selection.choose([]);
      selection.moveTo(at);
      work();
    };
    const pictures = group.pictures.map((row) =>
      h("button.face", { onclick: () => inspector.open(row), tabIndex: -1 }, picture(row))
    );
    return h(
      "section.group",
      { role: "option" },
      h(
        ".about",
        null,
        h(
          "h2",
          null,
          h("a", { href: link("rows", { group: group.key }) }, group.title),
          group.is_new && h("span.tag.fresh", null, "new"),
        ),
        h("small", null, `${number(group.size)} rows · ${percent(group.size / store.about.rows)}`),
        h(".standing", null, standing(group)),
      ),
      h(
        ".look",
        null,
        pictures.length > 0 && h(".strip", null, pictures),
        group.measurements.length > 0 && bars(group.measurements),
        group.traits.length > 0 && h("small", null, group.traits.join(" · ")),
        group.lead && h("small", null, h("b", null, `It ${group.lead}.`)),
      ),
      h(
        ".tools",
        null,
        button("Name…", null, only(name)),
        button("Open", null, only(open), ".quiet"),
        !of && group.can_split && button("Split", null, () => split(group.key), ".quiet"),
      ),
    );
  }

  async function name() {
    const given = groups.length && await askGroupName(targets());
    if (given) give(given);
  }
  function give(given) {
    if (groups.length) giveName(selection.take().map((at) => groups[at]), given);
  }
  function open() {
    if (groups.length) go("rows", { group: groups[selection.cursor].key });
  }
  async function refresh() {
    for (const offset of offsets) {
      const { state } = store, page = await ask("groups", { offset, of }).catch(complain);
      if (!page || state !== store.state) return;
      page.groups.forEach((group, at) =>
        fill(selection.elements[offset + at].querySelector(".standing"), standing(group))
      );
    }
  }

  drawTop();
  more();
  const keys = {
    ...selection.keys,
    Enter: open,
    n: name,
    s: () => groups[selection.cursor]?.can_split && split(groups[selection.cursor].key),
  };
  return { elements: [top, scroller], keys, give, refresh, close: () => watcher.disconnect() };
}
