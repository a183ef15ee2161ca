// Client-side state of one photo's labels: the server's version, the pending operations on it, and the undo history.

import { applyCompatibleChanges, applyOperations, findBox, generateId, hasSameLabels, invertOperation, isSameBox, isSameContent } from "./operations.js";
import { deleteOperation, storeOperation, watchOperations } from "./outbox.js";
import { sendRequest, config } from "./server.js";

const SAVE_DEBOUNCE_MS = 300; // measured from the last edit
const RETRY_DELAY_MS = 2000;
const MAX_BOXES_PER_REQUEST = 5000;

export const labelDocuments = new Map();
export const documentEvents = new EventTarget();

const getContent = ({ boxes, boxed, state }) => ({ boxes, boxed, state });

class LabelDocument {
  photo = null; // the server's latest document
  content = null; // as displayed: the content of `photo` with `pending` applied
  pending = []; // unacknowledged operations, oldest first
  undoStack = []; // each step is a list of this tab's operations
  redoStack = [];
  hasConflict = false; // the server rejected pending[0]
  failedResponse = null; // the last response, if it was an error
  isDeleted = false;
  notice = null; // the name of a message
  #heldBoxIds = new Map(); // by interaction; a remote change to these boxes is deferred
  #undoGroup = null;
  #refreshRequest = null;
  #isSaving = false;
  #saveTimer;

  constructor(pk) {
    this.pk = pk;
    this.url = `${config.queue}${pk}/`;
  }

  // The server's version, during a conflict.
  get remote() {
    return this.hasConflict ? this.photo : null;
  }

  get isRejected() {
    return this.failedResponse?.status === 400 && this.pending.length > 0;
  }

  #emitChange() {
    documentEvents.dispatchEvent(new CustomEvent("change", { detail: this }));
  }

  #updateContent() {
    const content = this.photo && applyOperations(getContent(this.photo), this.pending).content;
    const isHeldBoxChanged = (id) => !isSameBox(findBox(content, id), findBox(this.content, id));
    if (content && !(this.content && [...this.#heldBoxIds.values()].some(isHeldBoxChanged))) {
      if (this.content && !isSameContent(content, this.content)) this.notice = "remoteChange";
      this.content = content;
    }
    this.#emitChange();
  }

  // While `interaction` (typing or a drag) holds the box `id`, that box changes only by local edits. Null releases it.
  holdBox(interaction, id) {
    if (id) this.#heldBoxIds.set(interaction, id);
    else if (this.#heldBoxIds.delete(interaction)) queueMicrotask(() => this.#updateContent());
  }

  #removeOperations(ids) {
    ids.forEach(deleteOperation);
    this.pending = this.pending.filter(({ id }) => !ids.includes(id));
  }

  #handleResponse(response) {
    const { status, data } = response;
    this.failedResponse = [200, 409].includes(status) ? null : response;
    if (data.is_deleted) {
      this.#removeOperations(this.pending.map(({ id }) => id));
      Object.assign(this, { isDeleted: true, photo: null, content: null, undoStack: [], redoStack: [], hasConflict: false });
    } else if (!this.failedResponse && !(data.revision < this.photo?.revision)) this.photo = data;
    this.#updateContent();
  }

  // With pending operations, the response to the save is the refresh: only it says which of them the document includes.
  refreshLabels() {
    const hasNewerSource = () => this.photo && this.pending.length;
    if (hasNewerSource() || this.isDeleted) return Promise.resolve();
    this.#refreshRequest ??= sendRequest("GET", `${this.url}labels/`).then((response) => {
      this.#refreshRequest = null;
      const isUnchanged = this.photo && !response.data.is_deleted && !(response.data.revision > this.photo.revision);
      if (!hasNewerSource() && !isUnchanged) this.#handleResponse(response);
    });
    return this.#refreshRequest;
  }

  #enqueueOperation(operation, delayMs) {
    if (operation.supersedes) {
      this.#removeOperations(operation.supersedes);
      this.hasConflict = false;
    }
    this.pending.push(operation);
    this.#scheduleSave(delayMs);
  }

  // Takes over an operation from an earlier page load or another tab. The server applies it only once.
  adoptOperation(operation) {
    this.#enqueueOperation(operation, SAVE_DEBOUNCE_MS);
    this.#updateContent();
  }

  #commitContent(after, fields = {}) {
    const sequence = Math.max(Date.now(), ...this.pending.slice(-1).map((operation) => operation.sequence + 1));
    const operation = { id: generateId(), photo: this.pk, sequence, before: this.content, after, ...fields };
    operation.isStored = storeOperation({ ...operation, isStored: true });
    this.#enqueueOperation(operation, after.state === "draft" ? SAVE_DEBOUNCE_MS : 0);
    Object.assign(this, { content: after, notice: null });
    return operation;
  }

  // Consecutive edits with the same `undoGroup` form one undo step. `state` resets to "draft" unless `change` sets it.
  applyEdit(change, undoGroup = null) {
    const content = { ...this.content, state: "draft", ...change };
    if ((change.state ? isSameContent : hasSameLabels)(content, this.content)) return;
    if (!undoGroup || undoGroup !== this.#undoGroup) this.undoStack.push([]);
    this.undoStack.at(-1).push(this.#commitContent(content));
    this.#undoGroup = undoGroup;
    this.redoStack = [];
    this.#emitChange();
  }

  // Drops the step without reverting it if another user has since changed the same box or verified the photo.
  #revertStep(sourceStack, targetStack) {
    if (!sourceStack.length) return;
    const { content, conflicts } = applyOperations(this.content, sourceStack.pop().reverse().map(invertOperation));
    this.#undoGroup = null;
    if (conflicts.size) this.notice = "undoRefused";
    else targetStack.push([this.#commitContent(content)]);
    this.#emitChange();
  }

  undo() {
    this.#revertStep(this.undoStack, this.redoStack);
  }

  redo() {
    this.#revertStep(this.redoStack, this.undoStack);
  }

  #scheduleSave(milliseconds) {
    clearTimeout(this.#saveTimer);
    this.#saveTimer = setTimeout(() => this.saveOperations(), milliseconds);
  }

  async saveOperations() {
    if (this.#isSaving || !this.pending.length || this.hasConflict) return;
    let boxCount = 0;
    const fitsRequest = ({ before, after }) => (boxCount += before.boxes.length + after.boxes.length) <= MAX_BOXES_PER_REQUEST;
    const operations = this.pending.slice(0, config.maxOperations).filter(fitsRequest);
    this.#isSaving = true;
    const response = await sendRequest("PATCH", `${this.url}labels/?${new URLSearchParams({ owner: config.owner })}`, { operations });
    const appliedIds = response.data.applied ?? [];
    this.#isSaving = false;
    this.#removeOperations(appliedIds);
    this.hasConflict = response.status === 409 && operations[appliedIds.length].id === this.pending[0]?.id;
    this.#handleResponse(response);
    if (this.pending.length) this.#scheduleSave(this.failedResponse ? RETRY_DELAY_MS : 0);
  }

  // Replaces the pending operations with one that is based on the server's version. It can be undone.
  resolveConflict(shouldKeepLocal) {
    if (!this.hasConflict) return;
    const remote = getContent(this.photo);
    const local = applyOperations(remote, this.pending).content;
    const resolved = shouldKeepLocal ? local : applyCompatibleChanges(remote, this.pending);
    this.#commitContent(resolved, { before: remote, supersedes: this.pending.flatMap(({ id, supersedes = [] }) => [id, ...supersedes]) });
    this.undoStack.push([{ before: shouldKeepLocal ? remote : local, after: resolved }]);
    this.#undoGroup = null;
    this.#emitChange();
  }

  discardOperations() {
    this.#removeOperations(this.pending.map(({ id }) => id));
    Object.assign(this, { failedResponse: null, content: null, undoStack: [], redoStack: [] });
    this.#updateContent();
  }
}

export function getLabelDocument(pk) {
  if (!labelDocuments.has(pk)) labelDocuments.set(pk, new LabelDocument(pk));
  return labelDocuments.get(pk);
}

watchOperations((operation) => getLabelDocument(operation.photo).adoptOperation(operation));
