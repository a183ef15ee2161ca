// Edits as operations on boxes with stable ids. annotation/labels/operations.py applies the same rules on the server.
// A content is an immutable {boxes, boxed, state}. An operation has the contents `before` and `after` one edit.

const BOX_FIELDS = ["kind", "box", "text", "vehicle_type", "vehicle_colour"];
export const EMPTY_ATTRIBUTES = { text: "", vehicle_type: "", vehicle_colour: "" };

export const generateId = () => [...crypto.getRandomValues(new Uint32Array(3))].map((value) => value.toString(36)).join("-");
export const createBox = (fields) => ({ ...EMPTY_ATTRIBUTES, ...fields, id: generateId() });
export const findBox = (content, id) => content.boxes.find((box) => box.id === id);

const isSameValue = (first, second) => String(first) === String(second);
export const isSameBox = (first, second) => (first && second ? BOX_FIELDS.every((field) => isSameValue(first[field], second[field])) : first === second);
export const hasSameLabels = (first, second) =>
  isSameValue(first.boxed, second.boxed) && first.boxes.length === second.boxes.length && first.boxes.every((box) => isSameBox(box, findBox(second, box.id)));
export const isSameContent = (first, second) => first.state === second.state && hasSameLabels(first, second);
export const invertOperation = ({ before, after }) => ({ before: after, after: before });

function applyOperation(current, { before, after }, conflicts) {
  if (isSameContent(after, before) || isSameContent(after, current)) return current;

  function mergeValue(key, [currentValue, beforeValue, afterValue], isSame = isSameValue) {
    if (isSame(afterValue, beforeValue) || isSame(afterValue, currentValue)) return currentValue;
    if (!isSame(currentValue, beforeValue)) conflicts.add(key);
    return afterValue;
  }

  function mergeBox(id) {
    const versions = [current, before, after].map((content) => findBox(content, id));
    if (isSameBox(versions[1], versions[2]) || !versions.every((box) => box && box.kind === versions[0].kind)) return mergeValue(id, versions, isSameBox);
    return { ...versions[2], ...Object.fromEntries(BOX_FIELDS.map((field) => [field, mergeValue(id, versions.map((box) => box[field]))])) };
  }

  const ids = new Set([...current.boxes, ...after.boxes].map(({ id }) => id));
  const merged = { boxes: [...ids].map(mergeBox).filter(Boolean), boxed: mergeValue("boxed", [current.boxed, before.boxed, after.boxed]), state: after.state };
  if ((current.state !== "draft" && !isSameContent(current, before)) || (after.state !== "draft" && !hasSameLabels(merged, after))) conflicts.add("state");
  return merged;
}

// Returns {content, conflicts}. In a conflict the operation's value is used, and the box's id, "boxed" or "state" is added to `conflicts`.
export function applyOperations(current, operations) {
  const conflicts = new Set();
  return { content: operations.reduce((content, operation) => applyOperation(content, operation, conflicts), current), conflicts };
}

// Returns `remote` with those changes of `operations` that do not conflict with it.
export function applyCompatibleChanges(remote, operations) {
  if (remote.state !== "draft") return remote;
  const { content, conflicts } = applyOperations(remote, operations);
  const ids = new Set([...remote.boxes, ...content.boxes].map(({ id }) => id));
  const boxes = [...ids].map((id) => findBox(conflicts.has(id) ? remote : content, id)).filter(Boolean);
  return { boxes, boxed: (conflicts.has("boxed") ? remote : content).boxed, state: "draft" };
}
