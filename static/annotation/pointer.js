// Mouse, pen and touch input on the stage: select, draw, move, resize, pan and pinch.

import { clamp } from "./stage.js";

const DRAG_THRESHOLD_PIXELS = 3; // pointer movement up to this distance is a click
const HIT_TOLERANCE_PIXELS = { mouse: 6, pen: 9, touch: 16 }; // maximum distance from an edge, by pointer type
const WHEEL_ZOOM_RATE = 1 / 400;
const CURSORS = { 0: "ew", 2: "ew", 1: "ns", 3: "ns", "0,1": "nwse", "2,3": "nwse", "2,1": "nesw", "0,3": "nesw" };

const getArea = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
const normaliseBox = ([x0, y0, x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];

// Translates `box` by (dx, dy), clamped to the photo's bounds. Preserves its size.
export function translateBox(box, dx, dy, photo) {
  const offset = [clamp(dx, -box[0], photo.width - box[2]), clamp(dy, -box[1], photo.height - box[3])];
  return box.map((edge, index) => edge + offset[index % 2]);
}

// `edges` are indices into [x0, y0, x1, y1]. Returns null if the resulting area is zero.
export function resizeBox(box, edges, dx, dy, photo) {
  const moveEdge = (edge, index) => (index % 2 ? clamp(edge + dy, 0, photo.height) : clamp(edge + dx, 0, photo.width));
  const result = normaliseBox(box.map((edge, index) => (edges.includes(index) ? moveEdge(edge, index) : edge)));
  return getArea({ box: result }) ? result : null;
}

export function bindPointerEvents(stage, editor) {
  const { element } = stage;
  const activePointers = new Map();
  let drag = null;

  // Returns the indices of the edges at `point`: an empty array inside the box, null outside it.
  function hitTestEdges(point, box, tolerance) {
    const screenBox = stage.toScreenBox(box);
    if (point.some((coordinate, axis) => coordinate < screenBox[axis] - tolerance || coordinate > screenBox[axis + 2] + tolerance)) return null;
    return point.flatMap((coordinate, axis) => {
      const innerTolerance = Math.min(tolerance, (screenBox[axis + 2] - screenBox[axis]) / 4); // leaves an interior region for moving a small box
      return coordinate < screenBox[axis] + innerTolerance ? [axis] : coordinate > screenBox[axis + 2] - innerTolerance ? [axis + 2] : [];
    });
  }

  // The smallest box has priority, so that a plate is selectable inside its vehicle's box.
  function resolveDragAction(event) {
    const point = stage.getPointerPosition(event);
    if (event.buttons & 6 || event.shiftKey) return { action: "pan" };
    if (editor.isDrawMode) return { action: "draw" };
    const candidates = editor.boxes.map((item) => ({ item, edges: hitTestEdges(point, item.box, HIT_TOLERANCE_PIXELS[event.pointerType] ?? HIT_TOLERANCE_PIXELS.mouse) }));
    const hits = candidates.filter(({ edges }) => edges).sort((first, second) => getArea(first.item) - getArea(second.item));
    const hit = hits.find(({ item, edges }) => item.id === editor.selectedId && edges.length) ?? hits[0];
    const isSelected = hit && hit.item.id === editor.selectedId;
    const isTouch = event.pointerType === "touch";
    if (hit?.edges.length && (isSelected || !isTouch)) return { action: "resize", ...hit };
    if (isSelected || (hit?.item.kind === "plate" && !isTouch)) return { action: "move", ...hit };
    return { action: isTouch ? "pan" : "draw", ...hit };
  }

  function getDraggedBox(point) {
    const { action, item, edges, start, corner } = drag;
    if (action === "draw") {
      const box = normaliseBox([...corner, ...stage.toPhotoPoint(point)]);
      return getArea({ box }) ? box : null;
    }
    const [dx, dy] = [point[0] - stage.x, point[1] - stage.y].map((coordinate, axis) => Math.round(coordinate / stage.scale - start[axis]));
    return action === "move" ? translateBox(item.box, dx, dy, stage.photo) : resizeBox(item.box, edges, dx, dy, stage.photo);
  }

  function resetDrag() {
    drag = null;
    editor.isDragging = false;
    editor.labelDocument.holdBox("drag", null);
    editor.previewDrag(null);
  }

  function applyPinch(previousPoints) {
    const measurePinch = ([a, b]) => ({ midpoint: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], distance: Math.hypot(a[0] - b[0], a[1] - b[1]) || 1 });
    const [from, to] = [measurePinch(previousPoints), measurePinch([...activePointers.values()])];
    stage.panBy(to.midpoint[0] - from.midpoint[0], to.midpoint[1] - from.midpoint[1]);
    stage.zoomBy(to.distance / from.distance, to.midpoint);
  }

  element.addEventListener("pointerdown", (event) => {
    if (!stage.photo) return;
    const point = stage.getPointerPosition(event);
    element.setPointerCapture(event.pointerId);
    activePointers.set(event.pointerId, point);
    if (activePointers.size > 1) return resetDrag();
    const start = [(point[0] - stage.x) / stage.scale, (point[1] - stage.y) / stage.scale];
    drag = { ...resolveDragAction(event), point, start, corner: stage.toPhotoPoint(point), hasMoved: false };
    editor.isDragging = true;
    editor.labelDocument.holdBox("drag", drag.item?.id);
  });

  element.addEventListener("pointermove", (event) => {
    if (!stage.photo) return;
    const [point, previousPoints, previousPoint] = [stage.getPointerPosition(event), [...activePointers.values()], activePointers.get(event.pointerId)];
    if (previousPoint) activePointers.set(event.pointerId, point);
    stage.moveCrosshair(point);
    if (previousPoint && activePointers.size === 2) return applyPinch(previousPoints);
    if (!drag) {
      const { action, edges } = resolveDragAction(event);
      element.style.cursor = action === "resize" ? `${CURSORS[edges]}-resize` : { move: "move", pan: "grab" }[action] ?? "";
    } else if (previousPoint && (drag.hasMoved ||= Math.hypot(point[0] - drag.point[0], point[1] - drag.point[1]) > DRAG_THRESHOLD_PIXELS)) {
      if (drag.action === "pan") stage.panBy(point[0] - previousPoint[0], point[1] - previousPoint[1]);
      else editor.previewDrag(getDraggedBox(point), drag.action === "draw" ? null : drag.item.id);
    }
  });

  element.addEventListener("pointerup", (event) => {
    activePointers.delete(event.pointerId);
    if (!drag) return;
    const { action, item, hasMoved } = drag;
    const box = hasMoved && action !== "pan" && getDraggedBox(stage.getPointerPosition(event));
    resetDrag();
    if (!hasMoved && event.button === 0) editor.selectBox(item?.id);
    else if (box && action === "draw") editor.addBox(box);
    else if (box) editor.updateBox(item.id, { box });
  });

  element.addEventListener("pointercancel", (event) => {
    activePointers.delete(event.pointerId);
    resetDrag();
  });
  element.addEventListener("pointerleave", () => stage.moveCrosshair(null));
  element.addEventListener("contextmenu", (event) => event.preventDefault());
  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      stage.zoomBy(Math.exp(-event.deltaY * WHEEL_ZOOM_RATE * (event.deltaMode ? 30 : 1)), stage.getPointerPosition(event));
    },
    { passive: false },
  );
  editor.addEventListener("interrupt", resetDrag);
}
