for (const heading of document.querySelectorAll("table.sortable th")) {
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
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#cluster-']");
  if (link) document.getElementById(link.hash.slice(1)).open = true;
});
