// Renders the editor's status: save state, conflicts, the filmstrip and the version history.

import { config, formatMessage } from "./server.js";
import { labelDocuments } from "./label-document.js";

const FILMSTRIP_RADIUS = 6; // thumbnails before and after the current photo
const getElement = (id) => document.getElementById(id);
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

function describeFailure({ status, data }) {
  if ([401, 403].includes(status)) return formatMessage("loggedOut", config);
  return data.error ?? formatMessage(data.is_deleted ? "notFound" : "offline");
}

const listUnsavedDocuments = () => [...labelDocuments.values()].filter(({ pending }) => pending.length);

function getSaveStatus(unsaved) {
  const failed = unsaved.find(({ failedResponse }) => failedResponse);
  const isStored = unsaved.every(({ pending }) => pending.every((operation) => operation.isStored));
  if (unsaved.some(({ hasConflict }) => hasConflict)) return ["text-danger", formatMessage("conflict")];
  if (failed) return ["text-danger", formatMessage(isStored ? "storedLocally" : "storageFull", { count: unsaved.length, cause: describeFailure(failed.failedResponse) })];
  return unsaved.length ? ["text-warning", formatMessage("saving")] : ["text-success", formatMessage("saved")];
}

function showNotice(id, text) {
  getElement(id).hidden = !text;
  if (text && getElement(id).textContent !== text) getElement(id).textContent = text;
}

function renderSaveStatus(editor) {
  const unsaved = listUnsavedDocuments();
  const [statusClass, text] = getSaveStatus(unsaved);
  getElement("save-state").className = statusClass;
  showNotice("save-state", text);
  const { remote, notice, photo, isDeleted } = editor.labelDocument;
  const lastChange = photo?.versions[0] ?? { by: config.user, at: "" };
  const otherConflict = unsaved.find((labelDocument) => labelDocument.hasConflict && labelDocument !== editor.labelDocument);
  const rejected = unsaved.find(({ isRejected }) => isRejected);
  getElement("conflict").hidden = !remote;
  if (remote) getElement("conflict").firstElementChild.textContent = formatMessage(remote.state === "draft" ? "conflictDetails" : "finishedConflict", lastChange);
  showNotice("other-conflict", otherConflict && formatMessage("otherConflict", otherConflict.photo));
  getElement("other-conflict").onclick = () => editor.openPhoto(otherConflict.pk);
  Object.assign(getElement("discard"), { hidden: !rejected, onclick: () => rejected.discardOperations() });
  showNotice("remote-change", notice && !remote && !isDeleted && formatMessage(notice, lastChange));
  showNotice("lease-holder", editor.leaseHolder && formatMessage("leaseHolder", { by: editor.leaseHolder }));
  getElement("finished").hidden = !editor.isFinished;
}

function renderPhotoStatus(editor) {
  const { photo, content, failedResponse, undoStack, redoStack } = editor.labelDocument;
  getElement("photo-name").textContent = photo?.name ?? "…";
  getElement("photo-position").textContent = editor.photoIndex < 0 ? "" : formatMessage("position", { position: editor.photoIndex + 1, count: config.order.length });
  getElement("photo-state").textContent = content ? formatMessage(content.state) : "";
  getElement("photo-state").className = `badge ${content?.state === "verified" ? "text-success" : "text-warning"}`;
  Object.assign(getElement("loading-message"), { hidden: editor.isReady, textContent: failedResponse ? describeFailure(failedResponse) : formatMessage("loading") });
  getElement("stage").dataset.photo = editor.isReady ? editor.labelDocument.pk : "";
  getElement("no-boxes").hidden = !editor.isReady || editor.boxes.length > 0;
  getElement("verify").firstElementChild.textContent = formatMessage(editor.isReady && !editor.boxes.length ? "verifyEmpty" : "verify");
  for (const checkbox of document.getElementsByName("boxed")) Object.assign(checkbox, { checked: content?.boxed.includes(checkbox.value), disabled: !editor.isReady });
  const pressed = { toggleDrawMode: editor.isDrawMode, plate: editor.kind === "plate", vehicle: editor.kind === "vehicle" };
  const disabledCommands = { undo: !undoStack.length, redo: !redoStack.length, copyPreviousBoxes: editor.photoIndex < 1, openPreviousPhoto: editor.photoIndex < 1 };
  for (const button of document.querySelectorAll(".toolbar [data-command]")) {
    if (button.dataset.command in pressed) button.setAttribute("aria-pressed", pressed[button.dataset.command]);
    button.disabled = Boolean(disabledCommands[button.dataset.command]);
  }
}

export function bindStatusPanel(editor) {
  const tiles = new Map();
  let versions;

  function renderFilmstrip() {
    const visiblePks = config.order.slice(Math.max(0, editor.photoIndex - FILMSTRIP_RADIUS), editor.photoIndex + FILMSTRIP_RADIUS + 1);
    for (const [pk, tile] of tiles) {
      if (visiblePks.includes(pk)) continue;
      tiles.delete(pk);
      tile.remove();
    }
    for (const [index, pk] of visiblePks.entries()) {
      if (!tiles.has(pk)) {
        tiles.set(pk, createElement("button", { type: "button", onclick: () => editor.openPhoto(pk) }));
        tiles.get(pk).append(createElement("img", { src: config.thumbnail.replace("/0/", `/${pk}/`), alt: config.order.indexOf(pk) + 1 }));
        getElement("filmstrip").insertBefore(tiles.get(pk), getElement("filmstrip").children[index]);
      }
      const [tile, content] = [tiles.get(pk), labelDocuments.get(pk)?.content];
      const image = tile.firstElementChild;
      // Retry a failed thumbnail: it does not exist until the photo has been processed.
      if (content && image.complete && !image.naturalWidth && !image.src.includes("?")) image.src += "?read";
      tile.className = content?.state ?? "";
      tile.setAttribute("aria-current", pk === editor.labelDocument.pk);
    }
    if (getElement("filmstrip").dataset.centredPhoto === String(editor.labelDocument.pk)) return;
    getElement("filmstrip").dataset.centredPhoto = editor.labelDocument.pk;
    requestAnimationFrame(() => (getElement("filmstrip").scrollLeft = (tiles.get(editor.labelDocument.pk)?.offsetLeft ?? 0) - getElement("filmstrip").clientWidth / 2));
  }

  function renderVersions() {
    if (versions === editor.labelDocument.photo?.versions) return;
    versions = editor.labelDocument.photo?.versions;
    const items = (versions ?? []).map((version) => {
      const item = createElement("li", { textContent: formatMessage("version", { ...version, state: formatMessage(version.state), count: version.boxes.length }) });
      item.append(createElement("button", { type: "button", className: "link-button", textContent: formatMessage("restore"), onclick: () => editor.replaceBoxes(version.boxes) }));
      return item;
    });
    getElement("versions").replaceChildren(...items);
    getElement("versions").parentElement.hidden = !items.length;
  }

  editor.addEventListener("update", () => {
    renderSaveStatus(editor);
    renderPhotoStatus(editor);
    renderFilmstrip();
    renderVersions();
  });
  addEventListener("beforeunload", (event) => listUnsavedDocuments().length && event.preventDefault());
}
