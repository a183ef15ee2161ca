// Editor state: box editing operations on the current photo, and navigation between photos.

import { getCloseUpUrl, getCachedPreview, loadPreview } from "./images.js";
import { translateBox, resizeBox } from "./pointer.js";
import { sendRequest, sleep, config } from "./server.js";
import { documentEvents, getLabelDocument } from "./label-document.js";
import { createBox, findBox, isSameBox, EMPTY_ATTRIBUTES } from "./operations.js";

const PREFETCH_COUNT = 2; // number of subsequent photos to prefetch
const POLL_INTERVAL_MS = 3000; // polls for other users' changes
const RETRY_DELAY_MS = 1000;
const PAINT_DELAY_MS = 50;
const LEASE_RENEWAL_MS = 60_000;
const MIN_VIEW_MS = 350; // a second Verify within this time of the next photo's display is a double press

const hasSamePosition = (first, second) => first.kind === second.kind && String(first.box) === String(second.box);

export class Editor extends EventTarget {
  labelDocument = null;
  selectedId = null;
  kind = "plate";
  isDrawMode = false; // the next drag creates a box, even over an existing one
  isDragging = false;
  isTypingInterrupted = false; // the focused input was removed, so the next characters are not commands
  isFinished = false;
  leaseHolder = ""; // the name of another user who holds the current photo
  #navigationId = 0;
  #isAutoAdvanced = false;
  #shownAt = 0;

  constructor(stage) {
    super();
    this.stage = stage;
    documentEvents.addEventListener("change", () => (this.labelDocument.isDeleted && stage.photo ? this.#showPhoto() : this.#emitUpdate()));
    setInterval(() => document.hidden || this.#leasePhotos(), LEASE_RENEWAL_MS);
    setInterval(() => document.hidden || this.labelDocument.refreshLabels(), POLL_INTERVAL_MS);
  }

  // Editing and verification are disabled until the photo is displayed.
  get isReady() {
    return Boolean(this.stage.photo && this.labelDocument.content);
  }

  get boxes() {
    return this.isReady ? this.labelDocument.content.boxes : [];
  }

  get selectedBox() {
    return this.boxes.find(({ id }) => id === this.selectedId);
  }

  get photoIndex() {
    return config.order.indexOf(this.labelDocument.pk);
  }

  #drawBoxes(boxes, selectedId) {
    const { remote, content } = this.labelDocument;
    const differingBoxes = remote?.boxes.filter((box) => !isSameBox(box, findBox(content, box.id)));
    this.stage.drawBoxes({ boxes, selectedId, remote: differingBoxes, unverified: content?.state !== "verified" });
  }

  #emitUpdate() {
    if (!this.isDragging) this.#drawBoxes(this.boxes, this.selectedId);
    this.dispatchEvent(new Event("update"));
  }

  #showPhoto() {
    const { photo, url } = this.labelDocument;
    const preview = photo && getCachedPreview(photo);
    this.stage.showPhoto(preview ? photo : null, preview, `${url}full/`);
    this.#shownAt = performance.now();
    this.#emitUpdate();
  }

  // Leases the current and the next photos, and removes those that other users hold or have finished from the order.
  async #leasePhotos() {
    const { labelDocument, photoIndex } = this;
    const photos = [labelDocument.pk, ...config.order.slice(photoIndex + 1, photoIndex + config.maxLeaseCandidates)];
    const { status, data } = await sendRequest("POST", `${config.queue}lease/`, { photos, skip_finished: config.skipFinished });
    if (status !== 200 || labelDocument !== this.labelDocument) return;
    const isEditedHere = (pk) => getLabelDocument(pk).undoStack.length > 0;
    config.order = config.order.filter((pk) => !data.skipped.includes(pk) || isEditedHere(pk));
    this.leaseHolder = data.holder;
    this.#emitUpdate();
  }

  // A prefetched photo is painted before any history update or network request.
  async openPhoto(pk) {
    const [labelDocument, navigationId] = [getLabelDocument(pk), ++this.#navigationId];
    if (this.labelDocument) this.dispatchEvent(new Event("interrupt"));
    Object.assign(this, { labelDocument, selectedId: null, isDrawMode: false, isFinished: false, leaseHolder: "" });
    this.#isAutoAdvanced = false;
    this.#showPhoto();
    if (this.isReady) await sleep(PAINT_DELAY_MS);
    if (navigationId !== this.#navigationId) return;
    history.replaceState(null, "", labelDocument.url + location.search);
    const leaseRequest = this.#leasePhotos();
    if (this.isReady) labelDocument.refreshLabels();
    while (navigationId === this.#navigationId && !this.isReady && !labelDocument.isDeleted) {
      const refreshRequest = labelDocument.refreshLabels();
      if (!labelDocument.content) await refreshRequest;
      if (!labelDocument.content || !(await loadPreview(labelDocument.photo))) await sleep(RETRY_DELAY_MS);
      else if (navigationId === this.#navigationId) this.#showPhoto();
    }
    await leaseRequest;
    for (const next of config.order.slice(this.photoIndex + 1, this.photoIndex + 1 + PREFETCH_COUNT).map(getLabelDocument)) {
      if (navigationId === this.#navigationId && !next.content) await next.refreshLabels();
      if (navigationId !== this.#navigationId || !next.content) return;
      await loadPreview(next.photo);
      const plate = next.content.boxes.find(({ kind }) => kind === "plate");
      if (plate) new Image().src = getCloseUpUrl(next, plate.box);
    }
  }

  openAdjacentPhoto(offset) {
    const pk = config.order[this.photoIndex + offset];
    if (pk) this.openPhoto(pk);
    return Boolean(pk);
  }

  finishPhoto(state) {
    if (!this.isReady || this.labelDocument.hasConflict) return;
    if (this.#isAutoAdvanced && performance.now() - this.#shownAt < MIN_VIEW_MS) return;
    this.labelDocument.applyEdit({ state });
    this.#isAutoAdvanced = this.openAdjacentPhoto(1);
    this.isFinished = !this.#isAutoAdvanced;
    this.#emitUpdate();
  }

  selectBox(id) {
    Object.assign(this, { selectedId: id ?? null, isDrawMode: false });
    this.#emitUpdate();
  }

  // Returns false past the first or last box, so that Tab moves focus out of the stage.
  selectAdjacentBox(offset) {
    const startIndex = this.selectedBox ? this.boxes.indexOf(this.selectedBox) : -1;
    this.selectBox(this.boxes[startIndex + offset]?.id);
    return Boolean(this.selectedBox);
  }

  toggleDrawMode() {
    Object.assign(this, { selectedId: null, isDrawMode: !this.isDrawMode });
    this.#emitUpdate();
  }

  cancelInteraction() {
    this.dispatchEvent(new Event("interrupt"));
    this.selectBox(null);
  }

  // Renders an uncommitted drag of the box `id`, or of a new box if `id` is null.
  previewDrag(box, id) {
    if (!box) return this.#drawBoxes(this.boxes, this.selectedId);
    const boxes = id ? this.boxes.map((item) => (item.id === id ? { ...item, box } : item)) : [...this.boxes, { kind: this.kind, box }];
    this.#drawBoxes(boxes, id ?? 0);
  }

  #setBoxes(boxes, extraFields = {}, undoGroup = null) {
    if (this.isReady && boxes.length <= config.maxBoxes) this.labelDocument.applyEdit({ boxes, ...extraFields }, undoGroup);
    this.#emitUpdate();
  }

  addBox(box) {
    const item = createBox({ kind: this.kind, box, by: config.user });
    Object.assign(this, { selectedId: item.id, isDrawMode: false });
    this.#setBoxes([...this.boxes, item], {}, `add ${item.id}`);
    this.readPlateText(item, `add ${item.id}`);
  }

  // Discards the response if the box's text, the photo's state or the current photo changed during the request.
  async readPlateText(item = this.selectedBox, undoGroup = null) {
    if (item?.kind !== "plate") return;
    const { labelDocument } = this;
    const { state } = labelDocument.content;
    const { data } = await sendRequest("POST", `${labelDocument.url}read/`, { kind: item.kind, box: item.box });
    const latestBox = labelDocument === this.labelDocument && this.boxes.find(({ id }) => id === item.id);
    if (data.text && latestBox?.kind === "plate" && latestBox.text === item.text && labelDocument.content.state === state) {
      this.#setBoxes(this.boxes.map((box) => (box === latestBox ? { ...box, text: data.text } : box)), {}, undoGroup);
    }
  }

  updateBox(id, fields, undoGroup) {
    this.selectedId = id;
    const applyFields = (item) => (item.id === id ? { ...item, ...fields, by: config.user, suggested: false } : item);
    this.#setBoxes(this.boxes.map(applyFields), {}, undoGroup);
  }

  // Applies only to new boxes, because the selection is usually the box that was just completed.
  setKind(kind) {
    Object.assign(this, { kind, selectedId: null });
    this.#emitUpdate();
  }

  toggleBoxKind() {
    if (!this.selectedBox) return;
    const kind = this.selectedBox.kind === "plate" ? "vehicle" : "plate";
    const undoGroup = `kind ${this.selectedId} ${kind}`;
    this.updateBox(this.selectedId, { kind, ...EMPTY_ATTRIBUTES }, undoGroup);
    this.readPlateText(this.selectedBox, undoGroup);
  }

  nudgeBox(dx, dy, resize) {
    const { id, box } = this.selectedBox;
    const nudgedBox = resize ? resizeBox(box, [2, 3], dx, dy, this.labelDocument.photo) : translateBox(box, dx, dy, this.labelDocument.photo);
    if (nudgedBox) this.updateBox(id, { box: nudgedBox }, `nudge ${id}`);
  }

  removeBox(id = this.selectedId) {
    this.#setBoxes(this.boxes.filter((item) => item.id !== id));
  }

  replaceBoxes(boxes) {
    this.#setBoxes(boxes.map((box) => createBox({ ...box, by: config.user })));
  }

  // Adding a class that has no boxes to `boxed` inserts the model's suggestions for that class.
  setBoxed(boxed) {
    const { content, photo } = this.labelDocument;
    const needsSuggestions = (kind) => boxed.includes(kind) && !content.boxed.includes(kind) && !this.boxes.some((box) => box.kind === kind);
    const suggestions = photo.suggestions.filter(({ kind }) => needsSuggestions(kind)).map(createBox);
    this.#setBoxes([...this.boxes, ...suggestions], { boxed: boxed.length ? boxed : content.boxed });
  }

  // The copied boxes replace unverified suggestions; manually drawn boxes are preserved.
  async copyPreviousBoxes() {
    if (!this.isReady || this.photoIndex < 1) return;
    const [labelDocument, previous] = [this.labelDocument, getLabelDocument(config.order[this.photoIndex - 1])];
    if (!previous.content) await previous.refreshLabels();
    if (labelDocument !== this.labelDocument || !previous.content?.boxes.length) return;
    const ratios = [labelDocument.photo.width / previous.photo.width, labelDocument.photo.height / previous.photo.height];
    const scaleBox = (box) => box.map((edge, index) => Math.round(edge * ratios[index % 2]));
    const manualBoxes = this.boxes.filter(({ suggested }) => !suggested || labelDocument.content.state === "verified");
    const copies = previous.content.boxes
      .map((item) => createBox({ ...item, box: scaleBox(item.box), by: config.user, suggested: false }))
      .filter((copy) => copy.box[2] > copy.box[0] && copy.box[3] > copy.box[1] && !manualBoxes.some((box) => hasSamePosition(box, copy)));
    this.#setBoxes([...manualBoxes, ...copies]);
  }
}
