// The verification grid: typing checks a photo, and only photos that have been on the screen are submitted.

const MIN_VIEW_MS = 600; // an earlier submission is a double press that belongs to the previous screen
const form = document.getElementById("tiles");
const unseenTiles = new Set(form?.querySelectorAll(".card"));
let loadedAt = Infinity;

const observer = new IntersectionObserver((entries) => entries.forEach((entry) => entry.isIntersecting && unseenTiles.delete(entry.target)), { rootMargin: "0px 0px -100px" });
unseenTiles.forEach((tile) => observer.observe(tile));

addEventListener("load", () => (loadedAt = performance.now()));
document.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
document.getElementById("check-all")?.addEventListener("click", () => {
  for (const checkbox of form.querySelectorAll("[type=checkbox]")) checkbox.checked = true;
  document.getElementById("verify-grid").focus();
});
form?.addEventListener("input", ({ target }) => {
  if (target.type === "text") target.closest(".card").querySelector("[type=checkbox]").checked = true;
});
form?.addEventListener("submit", (event) => {
  if (performance.now() - loadedAt < MIN_VIEW_MS) return event.preventDefault();
  for (const tile of unseenTiles) for (const input of tile.querySelectorAll("input")) input.disabled = true; // they return on the next screen
});
