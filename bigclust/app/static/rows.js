// The rows of a cluster, of a class or of the whole run, from typical to odd.

import { askGroupName, giveName, split, standing } from "./clusters.js";
import { askName } from "./dialogs.js";
import { button, counted, fill, go, h, heading, link, number, select } from "./dom.js";
import { filterBar } from "./filters.js";
import { Grid } from "./grid.js";
import { act, ask, classNamed, complain, store } from "./server.js";

const ORDERS = [["", "Typical first"], ["odd", "Odd first"]];

export function rowsView({ odd_first = false, ...filter }) {
  const top = h(""), holder = h(".holder");
  let grid, group;
  const order = select("Order", ORDERS, odd_first ? "odd" : "", (value) => {
    odd_first = Boolean(value);
    restart();
  });
  const filters = filterBar(filter, restart, order);

  function restart() {
    history.replaceState(null, "", link("rows", { ...filter, odd_first }));
    grid?.close();
    const request = structuredClone({ filter, odd_first });
    grid = new Grid((cursor) => ask("grid", { ...request, cursor }));
    fill(holder, grid.element);
    drawTop();
  }

  async function name() {
    const given = group && await askGroupName([group]);
    if (given) giveName([group], given);
  }

  async function rename(old) {
    const note = "To merge it into another class, give that one's name.";
    const given = await askName(`Rename ${old}`, { note, value: old });
    if (given && given !== old && await act({ kind: "rename", class: old, name: given })) {
      go("rows", { class: given });
    }
  }

  function drawTop() {
    const { about } = store, own = classNamed(filter.class);
    const beyond = about.is_sorted_whole ? "" : " A sample comes first, and then the rest.";
    if (filter.group) {
      if (!group) return;
      const note = [counted(group.size, "row"), ...group.traits].join(" · ");
      const tools = [
        h(".standing", null, standing(group)),
        group.can_split && button("Split", "S", () => split(group.key)),
        button("Name…", "N", name, ".primary"),
      ];
      fill(top, heading(group.title, `${note}.${beyond}`, tools));
    } else if (own) {
      const mark = () => act({ kind: "serious", class: own.name, is_serious: !own.is_serious });
      const size = own.predicted === null
        ? ""
        : `${store.state.is_exact ? "" : "About "}${number(own.predicted)} rows.`;
      fill(
        top,
        heading(
          [own.name, own.is_serious && h("span.tag.grave", null, "serious")],
          size + beyond,
          button(own.is_serious ? "Mark as not serious" : "Mark as serious", null, mark),
          button("Rename or merge…", null, () => rename(own.name)),
        ),
      );
    } else {
      fill(top, heading("Defects", `${counted(about.rows, "row")} in all.${beyond}`));
    }
  }

  async function loadGroup() {
    if (!filter.group) return;
    const page = await ask("groups", { of: filter.group, offset: filter.group.part }).catch(complain);
    group = page?.groups[0] ?? group;
    drawTop();
  }

  restart();
  loadGroup();
  return {
    elements: [top, filters.element, holder],
    get keys() {
      return { ...grid.keys, n: name, s: () => group?.can_split && split(group.key) };
    },
    give: (given) => grid.give(given),
    close: () => grid.close(),
    refresh() {
      grid.refresh();
      filters.refresh();
      drawTop();
      loadGroup();
    },
  };
}
