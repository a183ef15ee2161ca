// Shared by all pages: the current navigation link, the offline notice, and behaviours bound by data attributes.

const isCurrentPage = ({ pathname }) => (pathname === "/" ? location.pathname === "/" : location.pathname.startsWith(pathname));
[...document.querySelectorAll(".site-header nav a")].find(isCurrentPage)?.setAttribute("aria-current", "page");

const notice = document.getElementById("offline");
const defaultOfflineMessage = notice.textContent;
function showOffline(isOffline, message = defaultOfflineMessage) {
  if (notice.textContent !== message) notice.textContent = message;
  notice.hidden = !isOffline;
  document.body.classList.toggle("is-stale", isOffline);
}
for (const eventName of ["htmx:sendError", "htmx:timeout"]) document.body.addEventListener(eventName, () => showOffline(true));
document.body.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr } }) => {
  const hasErrorDetail = xhr.status === 503 && xhr.getResponseHeader("Content-Type") === "application/json";
  const isRefused = [401, 403, 404].includes(xhr.status);
  const message = hasErrorDetail ? JSON.parse(xhr.responseText).detail : isRefused ? notice.dataset.refused : defaultOfflineMessage;
  showOffline(xhr.status >= 500 || isRefused, message);
});

// A view with data-stale-ms is marked as stale after that time without an answer, long before the request times out.
document.body.addEventListener("htmx:beforeSend", ({ detail: { elt, xhr } }) => {
  if (!elt.dataset.staleMs) return;
  const timer = setTimeout(() => showOffline(true), Number(elt.dataset.staleMs));
  xhr.addEventListener("loadend", () => clearTimeout(timer));
});

// Writes a search form's filters to the URL, so that it can be bookmarked and shared.
document.body.addEventListener("htmx:configRequest", ({ detail }) => {
  if (!("syncUrl" in detail.elt.dataset)) return;
  for (const [name, value] of [...detail.formData]) if (!value) detail.formData.delete(name);
  history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(detail.formData)}`);
});

document.addEventListener("click", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
if (document.querySelector("[data-print-on-load]")) {
  const url = new URL(location);
  url.searchParams.delete("print"); // or a reload would print again
  history.replaceState(null, "", url);
  addEventListener("load", () => print());
}
document.addEventListener("change", (event) => "autoSubmit" in event.target.dataset && event.target.form.submit());

// data-key applies outside text inputs only. data-hotkey, for non-plate characters, also applies inside them.
document.addEventListener("keydown", (event) => {
  if (event.metaKey || (event.ctrlKey && !event.altKey) || event.repeat) return;
  const key = CSS.escape(event.key.toLowerCase());
  const isTextInput = event.target.matches("input, textarea, select");
  const helpDialog = document.getElementById("shortcuts");
  const control = document.querySelector(`[data-hotkey="${key}"]`) ?? (isTextInput ? null : document.querySelector(`[data-key="${key}"]`));
  if (event.key === "?" && helpDialog.querySelector("dt")) helpDialog.open ? helpDialog.close() : helpDialog.showModal();
  else if (control && !helpDialog.open) control.click();
  else return;
  event.preventDefault();
});
