// Review queue with optimistic updates: verdicts are posted sequentially, and a rejected item is requeued.

const MIN_QUEUE_LENGTH = 4;
const IDLE_POLL_MS = 3000;
const form = document.getElementById("verdict");
const container = document.getElementById("review");
const errorMessage = document.getElementById("error-message");
const input = form.elements.text;

const queue = []; // index 0 is displayed
const seenIds = new Set(); // queued, in-flight and skipped items, excluded from fetches
const batch = JSON.parse(document.getElementById("batch").textContent);
const undoStack = batch.undoable;
let returnUrl; // set once the reading that an entry's page opened is reviewed
let requestChain = Promise.resolve();
let pendingRequestCount = 0;
let isFetching = false;

async function postForm(url, fields) {
  const body = new URLSearchParams({ ...fields, csrfmiddlewaretoken: form.elements.csrfmiddlewaretoken.value });
  const response = await (await fetch(url, { method: "POST", body })).json();
  if ("waiting" in response) document.getElementById("pending-count").textContent = response.waiting;
  return response;
}

function removeItem(items, { id }) {
  const index = items.findIndex((other) => other.id === id);
  return index < 0 ? undefined : items.splice(index, 1)[0];
}

// Queued items are hidden in the DOM, so that their images are preloaded.
function insertItem(item, queueIndex = queue.length) {
  removeItem(queue, item)?.node.remove();
  item.node = document.createRange().createContextualFragment(item.html).firstElementChild;
  item.node.hidden = true;
  container.prepend(item.node);
  seenIds.add(item.id);
  queue.splice(queueIndex, 0, item);
  if (queue[0] === item) showCurrentItem();
}

function setPlateText(text) {
  input.value = text;
  input.focus();
  input.select();
}

function showCurrentItem() {
  const [item] = queue;
  for (const other of queue) other.node.hidden = other !== item;
  container.hidden = !item;
  document.getElementById("empty-queue").hidden = Boolean(item);
  if (!item) return;
  const buttons = item.candidates.map((text) =>
    Object.assign(document.createElement("button"), { type: "button", textContent: text, onclick: () => setPlateText(text) }),
  );
  document.getElementById("candidates").replaceChildren(...(buttons.length > 1 || !item.text ? buttons : []));
  setPlateText(item.text);
}

async function refillQueue() {
  if (isFetching || queue.length >= MIN_QUEUE_LENGTH) return;
  isFetching = true;
  try {
    const { items } = await postForm(form.dataset.itemsUrl, { have: [...seenIds].join() });
    for (const item of items) if (!seenIds.has(item.id)) insertItem(item);
  } catch {
    // Retried on the next verdict or poll.
  }
  isFetching = false;
}

function showError(message) {
  errorMessage.textContent = message ?? "";
  errorMessage.hidden = !message;
}

function enqueueRequest(task) {
  pendingRequestCount += 1;
  requestChain = requestChain.then(task).finally(() => {
    pendingRequestCount -= 1;
    if (returnUrl && !pendingRequestCount) location.assign(returnUrl);
  });
}

function postVerdict(item, fields, endpoint = "verdict") {
  const url = form.action.replace("/0/verdict/", `/${item.id}/${endpoint}/`);
  return postForm(url, { seen: item.seen ?? "", ...fields }).catch(() => ({ problem: form.dataset.networkError }));
}

function submitVerdict(outcome) {
  const item = queue.shift();
  if (!item) return;
  const text = input.value;
  item.node.remove();
  showError();
  showCurrentItem();
  refillQueue();
  enqueueRequest(async () => {
    if (undoStack.some((other) => other.id === item.id && other.unsaved)) removeItem(undoStack, item);
    if (outcome === "skip") return undoStack.push({ ...item, unsaved: true });
    const response = await postVerdict(item, { outcome, text });
    if (!response.problem) {
      if (item.id === batch.return_after) returnUrl = response.item.url;
      seenIds.delete(item.id);
      return undoStack.push(response.item);
    }
    showError(response.problem);
    const rejectedItem = response.item ?? { ...item, text };
    undoStack.push({ ...rejectedItem, unsaved: true });
    insertItem(rejectedItem, 1); // not index 0, where it would receive a keystroke intended for the displayed item
  });
}

function undoVerdict() {
  enqueueRequest(async () => {
    const item = undoStack.pop();
    if (!item) return;
    const response = item.unsaved ? { item } : await postVerdict(item, { outcome: "undo", undo: "" }, item.endpoint);
    showError(response.problem);
    if (response.item) insertItem(response.item, 0);
    else if (response.problem === form.dataset.networkError) undoStack.push(item);
  });
}

container.addEventListener("change", ({ target }) => {
  if (!target.closest(".vehicle-fields") || !target.value) return;
  const [item] = queue;
  const fields = { [target.name]: target.value };
  enqueueRequest(async () => {
    const { problem } = await postVerdict(item, fields, "vehicle");
    showError(problem);
    if (!problem) undoStack.push({ id: item.id, endpoint: "vehicle" });
  });
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  submitVerdict("plate");
});
for (const button of document.querySelectorAll("[data-hotkey]")) {
  button.addEventListener("click", () => (button.value === "undo" ? undoVerdict() : submitVerdict(button.value)));
}
input.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) event.preventDefault(); // key auto-repeat must not confirm plates that were never viewed
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const { candidates } = queue[0];
  if (!step || !candidates.length) return;
  event.preventDefault();
  setPlateText(candidates.at((candidates.indexOf(input.value) + step) % candidates.length));
});
addEventListener("beforeunload", (event) => pendingRequestCount && event.preventDefault());
setInterval(refillQueue, IDLE_POLL_MS);

for (const item of batch.items) insertItem(item);
showCurrentItem();
