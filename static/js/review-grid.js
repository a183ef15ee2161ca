// Editing a plate's text checks its checkbox, so that the correction is submitted.
document.addEventListener("input", ({ target }) => {
  if (target.matches(".plate-input")) target.closest(".card").querySelector("[type=checkbox]").checked = true;
});

// Enter moves to the next plate, and from the last one to the button, so that it never confirms unseen plates.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  if (event.repeat || event.target.matches("input")) event.preventDefault();
  if (event.repeat || !event.target.matches("input")) return;
  const card = event.target.closest(".card");
  (card.nextElementSibling?.querySelector(".plate-input") ?? event.target.form.querySelector("button.primary")).focus();
});
