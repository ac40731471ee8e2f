// Give each cell its column's title, which site.css shows on a phone in place of the header row.
for (const table of document.querySelectorAll(".md-typeset table")) {
  const titles = Array.from(table.querySelectorAll("th"), (header) => header.textContent);
  for (const cell of table.querySelectorAll("td")) {
    const title = titles[cell.cellIndex];
    if (title && title !== "Meaning") {
      cell.dataset.column = title;
    }
  }
}
