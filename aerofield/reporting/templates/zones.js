// The table of zones: a heading sorts by its column, and a zone's name shows it on the map.

if (byId("zone-table")) {
  const table = byId("zone-table"), body = table.tBodies[0], headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });

  headings.forEach((heading, column) => {
    const isNumber = heading.classList.contains("number");
    const text = (row) => row.cells[column].textContent;
    const number = (row) => Number(text(row).replace(/[^\d.]/g, "") || -1);
    heading.firstElementChild.onclick = () => {
      const wasSorted = heading.getAttribute("aria-sort");
      const isDescending = wasSorted ? wasSorted === "ascending" : isNumber;
      const compare = (one, other) => (isNumber ? number(one) - number(other) : collator.compare(text(one), text(other)));
      body.append(...[...body.rows].sort((one, other) => (isDescending ? compare(other, one) : compare(one, other))));
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
    };
  });
  body.onclick = ({ target }) => {
    if (target.matches("button")) map.showZone(Number(target.closest("tr").dataset.zone));
  };
}
