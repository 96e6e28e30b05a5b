const rows = [...document.querySelectorAll("tr[data-row]")];
const filters = document.querySelector("#filters");

// A row has the values that are filtered by. Whatever else shows its set names the row in data-set.
function applyFilters() {
  const chosen = [...filters.querySelectorAll("select")].filter((select) => select.value !== "");
  const matches = (element) => chosen.every((select) => element.dataset[select.name] === select.value);
  const shown = new Set(rows.filter(matches).map((row) => row.dataset.row));
  const show = (element, isShown) => element.toggleAttribute("hidden", !isShown);

  document.querySelectorAll("tr[data-benchmark]").forEach((row) => show(row, matches(row)));
  document.querySelectorAll("[data-set]").forEach((element) => {
    show(element, element.dataset.set.split(" ").every((id) => shown.has(id)));
  });
  document.querySelectorAll(".board, #histories").forEach((section) => {
    show(section, section.querySelector("tr[data-benchmark]:not([hidden])") !== null);
  });
  document.querySelectorAll("#failures").forEach((section) => {
    show(section, section.querySelector(":scope > ul > li:not([hidden])") !== null);
  });
  document.querySelectorAll("#winners").forEach((section) => show(section, chosen.length === 0));
  filters.querySelector("output").textContent = chosen.length ? `${shown.size} of ${rows.length} results` : "";
}

function sortBy(header) {
  const table = header.closest("table");
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  table.querySelectorAll("th").forEach((other) => other.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const order = (a, b) => {
    if (!a.classList.contains("number")) {
      return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    }
    // A set without a figure comes last either way.
    const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
  };
  const body = table.tBodies[0];
  const column = header.cellIndex;
  body.append(...[...body.rows].sort((a, b) => order(a.cells[column], b.cells[column])));
}

function unfold(element) {
  for (let details = element.closest("details"); details; details = details.parentElement.closest("details")) {
    details.open = true;
  }
}

filters.addEventListener("change", applyFilters);
// A browser may restore the choices when the page is loaded again.
addEventListener("pageshow", applyFilters);
document.querySelectorAll("th button").forEach((button) => {
  button.addEventListener("click", () => sortBy(button.closest("th")));
});
document.querySelectorAll('a[href^="#set-"]').forEach((link) => {
  link.addEventListener("click", () => unfold(document.querySelector(link.hash)));
});
