const headers = [...document.querySelectorAll("#scores th")];
const rows = document.querySelector("#scores tbody");

headers.forEach((header, column) => header.addEventListener("click", () => {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headers.forEach((other) => other.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const order = (a, b) => {
    if (!a.classList.contains("number")) {
      return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    }
    // A set without a figure comes last either way.
    const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
  };
  rows.append(...[...rows.rows].sort((a, b) => order(a.cells[column], b.cells[column])));
}));

rows.querySelectorAll("a").forEach((link) => link.addEventListener("click", () => {
  document.querySelector(link.hash).open = true;
}));
