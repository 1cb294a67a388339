// The small pieces that show a row or a class.

import { h, percent } from "./dom.js";
import { classColour, classNamed } from "./server.js";

export function classChip(name) {
  const isSerious = classNamed(name)?.is_serious;
  return h(
    "span.chip",
    { title: name ?? "" },
    h("i.dot", { style: { background: classColour(name) } }),
    h("span.text", null, name ?? "no class"),
    isSerious && h("i.serious", { title: "Serious" }, "!"),
  );
}

export function picture(row, view = "small") {
  const image = h("img", { loading: "lazy", fetchPriority: "low", draggable: false, alt: `Row ${row}` });
  image.onerror = () => image.replaceWith(h(".missing", null, "Picture not found"));
  image.src = `pictures/${row}/${view}`;
  return image;
}

/** Each value as a dot on its column's scale, over a band for the range that is usual in its cluster. */
export function bars(measurements) {
  const lines = measurements.map(({ column, value, at, low, high }) => {
    const band = h("i.band", { style: { left: `${100 * low}%`, width: `${100 * (high - low)}%` } });
    const isOdd = Math.max(low - at, at - high) > (high - low) / 2;
    const mark = h(isOdd ? "i.mark.odd" : "i.mark", { style: { left: `${100 * at}%` } });
    const name = h("span.text", { title: column }, column);
    return h(".bar", null, name, h("b", null, value), h(".scale", null, band, mark));
  });
  return h(".bars", null, lines);
}

export function face(card) {
  if (card.has_picture) return picture(card.row);
  return card.measurements.length ? bars(card.measurements) : h(".missing", null, card.id);
}

export function verdict({ label, class: guess, confidence, is_excluded }) {
  if (label !== null) return [classChip(label), h("b.tick", { title: "Labelled" }, "✓")];
  if (is_excluded && guess === null) return h("span.soft", null, "excluded");
  if (guess === null) return h("span.soft", null, "no class");
  const title = is_excluded ? "Excluded from its cluster's name. This is a guess." : "A guess";
  return [classChip(guess), h("span.soft", { title }, is_excluded && "✕ ", percent(confidence))];
}
