// Gives each long table a search box, and sorts it by the heading that is clicked.
const FEWEST_ROWS = 12;

function addSearch(table) {
  const box = Object.assign(document.createElement("input"), {
    type: "search", className: "table-search", placeholder: "Search this table", ariaLabel: "Search this table",
  });
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/);
    for (const row of table.tBodies[0].rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
  (table.closest(".md-typeset__scrollwrap") ?? table).before(box);
}

function addSorting(table) {
  const headings = [...table.tHead.rows[0].cells];
  for (const heading of headings) {
    heading.classList.add("sortable");
    heading.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const text = (row) => row.cells[heading.cellIndex].textContent.replace("−", "-");
      const figure = (row) => parseFloat(text(row));
      // Cells without a figure stay last.
      const order = (a, b) =>
        isNaN(figure(a)) - isNaN(figure(b)) || sign * (figure(a) - figure(b) || text(a).localeCompare(text(b)));
      table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
    });
  }
}

document$.subscribe(() => {
  for (const table of document.querySelectorAll("article table:not([class])")) {
    if (table.tHead && table.tBodies[0].rows.length >= FEWEST_ROWS) {
      addSearch(table);
      addSorting(table);
    }
  }
});
