// A click on a column's header sorts a list of runs.

/** An empty cell, such as an unsolved run's evaluations to success, is the largest. */
function parseCell({textContent}) {
  return textContent ? Number(textContent.replaceAll(/[,%]/g, "")) : Infinity;
}

function sortRows(table, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1, [body] = table.tBodies;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const cells = [...body.rows].map(row => row.cells[header.cellIndex]);
  cells.sort((a, b) => sign * (parseCell(a) - parseCell(b) || a.textContent.localeCompare(b.textContent, "en")));
  body.append(...cells.map(cell => cell.parentElement));
}

for (const header of document.querySelectorAll("details th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  button.onclick = () => sortRows(header.closest("table"), header);
  // Chromium would leave a focused button partly under the first column.
  button.onfocus = () => { if (button.matches(":focus-visible")) button.scrollIntoView({block: "nearest"}); };
  header.append(button);
}
