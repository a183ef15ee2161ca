// The sidebar's list of boxes, with a text input for each plate and the type and colour of each vehicle.

import { getCloseUpUrl } from "./images.js";
import { sendRequest, config, formatMessage } from "./server.js";

const CLOSE_UP_DEBOUNCE_MS = 250; // repeated nudges request only the final close-up
const descriptions = new Map();

// Returns upper-case letters and digits, with at most one "/" as the row separator.
function normalisePlateText(rawText) {
  const [first = "", ...rest] = rawText.toUpperCase().replace(/[^0-9A-Z/]/g, "").split("/").filter(Boolean);
  const topRow = first.slice(0, config.maxCharacters);
  return [topRow, rest.join("").slice(0, config.maxCharacters - topRow.length)].filter(Boolean).join("/");
}

async function showPlateDescription(row, text) {
  const [chip, descriptionElement] = [row.querySelector(".plate"), row.querySelector(".plate-description")];
  row.dataset.text = text;
  if (text && !descriptions.has(text)) {
    const { status, data } = await sendRequest("GET", `${config.queue}check-text/?${new URLSearchParams({ text })}`);
    if (status === 200) descriptions.set(text, data);
  }
  if (row.dataset.text !== text) return;
  const description = descriptions.get(text);
  Object.assign(chip, { hidden: !description?.summary, textContent: description?.display, className: `plate ${description?.colours}` });
  descriptionElement.textContent = description ? description.summary || formatMessage("noFormat") : "";
  descriptionElement.classList.toggle("text-warning", !description?.summary);
}

function showCloseUp(image, url) {
  if (image.dataset.pendingUrl === url) return;
  image.dataset.pendingUrl = url;
  if (!image.src) image.src = url;
  else setTimeout(() => image.dataset.pendingUrl === url && (image.src = url), CLOSE_UP_DEBOUNCE_MS);
}

export function createBoxList(list, editor) {
  const rows = new Map();
  let renderedDocument;

  function createRow(id) {
    const row = document.getElementById("box-row").content.firstElementChild.cloneNode(true);
    const [input, { labelDocument }] = [row.querySelector("input"), editor];
    row.addEventListener("click", () => editor.selectBox(id));
    row.addEventListener("focusin", () => editor.selectBox(id));
    for (const field of row.querySelectorAll("input, select")) {
      field.addEventListener("focus", () => labelDocument.holdBox("input", id));
      field.addEventListener("blur", () => labelDocument.holdBox("input", null));
    }
    for (const select of row.querySelectorAll("select")) select.addEventListener("change", () => editor.updateBox(id, { [select.name]: select.value }));
    input.addEventListener("input", () => editor.updateBox(id, { text: normalisePlateText(input.value) }, `type ${id}`));
    input.addEventListener("blur", () => (input.value = row.dataset.text));
    rows.set(id, row);
    return row;
  }

  editor.addEventListener("update", () => {
    for (const [id, row] of rows) {
      // Suggestions at the same position in two photos have the same id.
      if (renderedDocument === editor.labelDocument && editor.boxes.some((item) => item.id === id)) continue;
      editor.isTypingInterrupted ||= document.activeElement === row.querySelector("input");
      rows.delete(id);
      row.remove();
    }
    renderedDocument = editor.labelDocument;
    editor.boxes.forEach((item, index) => {
      const { id, kind, box, text, by } = item;
      const row = rows.get(id) ?? createRow(id);
      const input = row.querySelector("input");
      if (!row.isConnected) list.insertBefore(row, list.children[index]); // moving a row would blur its input
      row.className = `is-${kind}`;
      row.setAttribute("aria-current", id === editor.selectedId);
      row.querySelector(".kind").textContent = formatMessage(kind);
      row.querySelector(".box-details").textContent = `${box.join(", ")} · ${by}`;
      row.querySelector("[data-command=toggleBoxKind]").textContent = formatMessage(kind === "plate" ? "toVehicle" : "toPlate");
      for (const select of row.querySelectorAll("select")) select.value = item[select.name];
      if (document.activeElement !== input) input.value = text;
      else if (normalisePlateText(input.value) !== text) input.setRangeText(text, 0, input.value.length, "select"); // typing replaces a read
      if (kind === "plate") showCloseUp(row.querySelector("img"), getCloseUpUrl(editor.labelDocument, box));
      if (row.dataset.text !== text) showPlateDescription(row, text);
    });
  });

  return function focusTextInput() {
    const item = editor.selectedBox ?? editor.boxes.find(({ kind }) => kind === "plate");
    const field = rows.get(item?.id)?.querySelector(item.kind === "plate" ? "input" : "select");
    field?.focus();
    field?.select?.();
  };
}
