// Editor entry point: binds keyboard shortcuts and buttons to the same commands.

import { createBoxList } from "./box-list.js";
import { Editor } from "./editor.js";
import { bindPointerEvents } from "./pointer.js";
import { config } from "./server.js";
import { Stage } from "./stage.js";
import { bindStatusPanel } from "./status.js";

const ZOOM_STEP = 1.5;
const LARGE_NUDGE_PIXELS = 10;
const FIELD_SELECTOR = "input[type=text], select";
const stage = new Stage(document.getElementById("stage"));
const editor = new Editor(stage);
const helpDialog = document.getElementById("help");
const brightness = document.getElementById("brightness");

const commands = {
  toggleDrawMode: () => editor.toggleDrawMode(),
  plate: () => editor.setKind("plate"),
  vehicle: () => editor.setKind("vehicle"),
  openPreviousPhoto: () => editor.openAdjacentPhoto(-1),
  openNextPhoto: () => editor.openAdjacentPhoto(1),
  verifyPhoto: () => editor.finishPhoto("verified"),
  setPhotoAside: () => editor.finishPhoto("set_aside"),
  removeBox: () => editor.removeBox(),
  cancelInteraction: () => editor.cancelInteraction(),
  undo: () => editor.labelDocument.undo(),
  redo: () => editor.labelDocument.redo(),
  copyPreviousBoxes: () => editor.copyPreviousBoxes(),
  readPlateText: () => editor.readPlateText(),
  focusTextInput: createBoxList(document.getElementById("boxes"), editor),
  zoomIn: () => stage.zoomBy(ZOOM_STEP),
  zoomOut: () => stage.zoomBy(1 / ZOOM_STEP),
  zoomToBox: () => (editor.selectedBox ?? editor.boxes[0]) && stage.zoomToBox((editor.selectedBox ?? editor.boxes[0]).box),
  fitPhoto: () => stage.fitPhoto(),
  decreaseBrightness: () => adjustBrightness(-1),
  increaseBrightness: () => adjustBrightness(1),
  toggleBoxKind: () => editor.toggleBoxKind(),
  keepLocal: () => editor.labelDocument.resolveConflict(true),
  keepRemote: () => editor.labelDocument.resolveConflict(false),
  showHelp: () => helpDialog.showModal(),
};
const KEY_BINDINGS = {
  w: "toggleDrawMode",
  1: "plate",
  2: "vehicle",
  k: "toggleBoxKind",
  a: "openPreviousPhoto",
  d: "openNextPhoto",
  " ": "verifyPhoto",
  x: "setPhotoAside",
  delete: "removeBox",
  backspace: "removeBox",
  escape: "cancelInteraction",
  c: "copyPreviousBoxes",
  r: "readPlateText",
  enter: "focusTextInput",
  "+": "zoomIn",
  "=": "zoomIn",
  "-": "zoomOut",
  z: "zoomToBox",
  f: "fitPhoto",
  "[": "decreaseBrightness",
  "]": "increaseBrightness",
  "?": "showHelp",
};
const CONTROL_KEY_BINDINGS = { z: "undo", y: "redo", v: "copyPreviousBoxes" };
const ARROW_DIRECTIONS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const NON_REPEATING_COMMANDS = ["verifyPhoto", "setPhotoAside", "toggleDrawMode", "toggleBoxKind"]; // auto-repeat or a double click must not verify photos that were never viewed

function adjustBrightness(steps) {
  brightness.stepUp(steps);
  stage.canvas.style.filter = `brightness(${2 ** brightness.value})`;
}

function handleArrowKey([dx, dy], { shiftKey, altKey }) {
  const pixels = shiftKey ? LARGE_NUDGE_PIXELS : 1;
  if (editor.selectedBox) editor.nudgeBox(dx * pixels, dy * pixels, altKey);
  else editor.openAdjacentPhoto(dx + dy);
}

// Returns true if the event was handled.
function handleKeyDown(event) {
  const { target } = event;
  const key = event.key.toLowerCase();
  if (target.matches(FIELD_SELECTOR)) {
    const exitsInput = ["enter", "escape"].includes(key);
    if (exitsInput) stage.element.focus({ preventScroll: true });
    return exitsInput;
  }
  editor.isTypingInterrupted &&= key.length === 1 || key === "shift";
  if (editor.isTypingInterrupted) return true;
  const isFormControl = target.matches("a, button, input, summary");
  if (isFormControl && ([" ", "enter"].includes(key) || (key in ARROW_DIRECTIONS && target === brightness))) return false;
  if (key === "tab") return target === stage.element && editor.selectAdjacentBox(event.shiftKey ? -1 : 1);
  const hasControlModifier = event.ctrlKey || event.metaKey;
  if (key in ARROW_DIRECTIONS && !hasControlModifier && (editor.selectedBox || !event.altKey)) return handleArrowKey(ARROW_DIRECTIONS[key], event), true;
  const command = hasControlModifier ? (key === "z" && event.shiftKey ? "redo" : CONTROL_KEY_BINDINGS[key]) : !event.altKey && KEY_BINDINGS[key];
  if (command && !(event.repeat && NON_REPEATING_COMMANDS.includes(command))) commands[command]();
  return Boolean(command);
}

document.addEventListener("keydown", (event) => {
  if (!helpDialog.open && handleKeyDown(event)) event.preventDefault();
});
document.getElementById("editor").addEventListener("click", (event) => {
  editor.isTypingInterrupted = false;
  const command = event.target.closest("[data-command]")?.dataset.command;
  if (event.detail < 2 || !NON_REPEATING_COMMANDS.includes(command)) commands[command]?.();
  // Refocus the stage after a mouse click, so that Space verifies instead of activating the button.
  if (event.detail && !helpDialog.open && !event.target.closest(FIELD_SELECTOR)) stage.element.focus({ preventScroll: true });
});
for (const checkbox of document.getElementsByName("boxed")) {
  checkbox.addEventListener("change", () => editor.setBoxed([...document.querySelectorAll("[name=boxed]:checked")].map(({ value }) => value)));
}
brightness.addEventListener("input", () => adjustBrightness(0));
stage.addEventListener("viewportchange", () => (document.getElementById("zoom").textContent = stage.photo ? `${Math.round(stage.scale * 100)}%` : ""));

bindPointerEvents(stage, editor);
bindStatusPanel(editor);
editor.openPhoto(config.photo);
stage.element.focus({ preventScroll: true });
