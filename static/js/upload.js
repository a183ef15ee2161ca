// Uploads one photo per request, so that an invalid file or a network error affects only that photo. Videos are chunked.

import { deleteUnsentPhoto, listUnsentPhotos, storeUnsentPhoto } from "./unsent-photos.js";

const MAX_CONCURRENT_UPLOADS = 3;
const CHUNK_BYTES = 2 * 2 ** 20; // below Django's DATA_UPLOAD_MAX_MEMORY_SIZE
const form = document.getElementById("upload");
const statusPanel = form.querySelector(".upload-status");
const queue = [];
let batch = [];
let activeUploadCount = 0;

function renderProgress() {
  const countItems = (state) => batch.filter((item) => item.state === state).length;
  const counts = { total: batch.length, sent: countItems("sent") + countItems("duplicate"), duplicate: countItems("duplicate"), rejected: countItems("rejected") };
  const progressBar = statusPanel.querySelector("progress");
  progressBar.max = batch.length;
  progressBar.value = batch.reduce((sum, item) => sum + item.progress, 0);
  statusPanel.hidden = false;
  statusPanel.querySelector("[role=status]").textContent = form.dataset.summary.replace(/{(\w+)}/g, (_, name) => counts[name]);
  form.elements.again.hidden = !countItems("failed");
}

const isVideo = ({ file }) => (form.dataset.videoSuffixes ?? "").split(" ").includes(file.name.toLowerCase().match(/\.\w+$/)?.[0]);
const getCsrfToken = () => form.elements.csrfmiddlewaretoken.value;

function finishUpload(item, state, errorMessage) {
  Object.assign(item, { state, progress: 1 });
  if (state !== "failed") deleteUnsentPhoto(item);
  else if (!isVideo(item)) storeUnsentPhoto(item);
  if (errorMessage) {
    item.errorElement = Object.assign(document.createElement("li"), { textContent: `${item.file.name}: ${errorMessage}` });
    statusPanel.querySelector("ul").append(item.errorElement);
  }
  activeUploadCount -= 1;
  document.body.dispatchEvent(new Event("uploaded"));
  processQueue();
}

async function sendVideoRequest(requestUrl, options) {
  const response = await fetch(requestUrl, { ...options, headers: { "X-CSRFToken": getCsrfToken() } });
  const data = await response.json();
  if (data.error) throw new RangeError(data.error);
  return data;
}

// A training video becomes a dataset import, which takes its distinct frames. A retry resumes from `item.offset`.
async function uploadVideo(item) {
  const { file, fields } = item;
  const { name, size } = file;
  const [createUrl, details] =
    fields.purpose === "training"
      ? [form.dataset.importsUrl, { size, dataset: name.replace(/(.)\.\w+$/, "$1").slice(0, 100) }]
      : [form.dataset.videosUrl, { size, name, camera_id: fields.camera_id }];
  try {
    item.urls ??= await sendVideoRequest(createUrl, { method: "POST", body: new URLSearchParams(details) });
    for (item.offset ??= 0; item.offset < size; item.offset += CHUNK_BYTES) {
      item.progress = item.offset / size;
      renderProgress();
      const query = new URLSearchParams({ name, offset: item.offset });
      await sendVideoRequest(`${item.urls.piece ?? item.urls.url}?${query}`, { method: "PUT", body: file.slice(item.offset, item.offset + CHUNK_BYTES) });
    }
    if (item.urls.start && !(await fetch(item.urls.start, { method: "POST", headers: { "X-CSRFToken": getCsrfToken() } })).ok) throw new Error("The import did not start.");
  } catch (error) {
    return error instanceof RangeError ? finishUpload(item, "rejected", error.message) : finishUpload(item, "failed", form.dataset.networkError);
  }
  finishUpload(item, "sent");
}

function uploadFile(item) {
  if (isVideo(item)) return uploadVideo(item);
  if (item.file.size > Number(form.dataset.maxBytes)) return finishUpload(item, "rejected", form.dataset.tooLarge);
  const body = new FormData();
  for (const [name, value] of Object.entries(item.fields)) body.set(name, value);
  body.set("csrfmiddlewaretoken", getCsrfToken());
  body.set("image", item.file);
  const request = new XMLHttpRequest(); // fetch() cannot report an upload's progress
  request.open("POST", form.action);
  request.responseType = "json";
  request.upload.onprogress = (event) => {
    item.progress = event.loaded / event.total;
    renderProgress();
  };
  request.onloadend = () => {
    if (request.status === 201) finishUpload(item, "sent");
    else if (request.status === 200) finishUpload(item, "duplicate");
    else if (request.status === 400 && request.response) finishUpload(item, "rejected", Object.values(request.response).flat().join(" "));
    else finishUpload(item, "failed", form.dataset.networkError);
  };
  request.send(body);
}

function processQueue() {
  while (activeUploadCount < MAX_CONCURRENT_UPLOADS && queue.length) {
    activeUploadCount += 1;
    uploadFile(queue.shift());
  }
  renderProgress();
}

// `takenAt` is the time of a photo that the page's camera button has just taken.
function enqueueFiles(files, overrides = {}, takenAt = undefined) {
  if (!files.length) return;
  if (!activeUploadCount) {
    for (const item of batch) if (item.state !== "failed") item.errorElement?.remove();
    batch = batch.filter((item) => item.state === "failed");
  }
  const fields = { ...Object.fromEntries(new FormData(form)), live: files.length === 1, ...overrides };
  delete fields.csrfmiddlewaretoken;
  for (const file of files) {
    const item = { file, fields, takenAt, progress: 0 };
    if (files.length === 1 && !isVideo(item)) storeUnsentPhoto(item); // a batch's files are still on the disk
    batch.push(item);
    queue.push(item);
  }
  processQueue();
}

async function listFilesRecursively(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader();
  const files = [];
  for (let entries; (entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    for (const child of entries) if (!child.name.startsWith(".")) files.push(...(await listFilesRecursively(child)));
  }
  return files;
}

for (const input of form.querySelectorAll("[type=file]")) {
  input.addEventListener("change", () => {
    enqueueFiles([...input.files], {}, input.hasAttribute("capture") ? new Date().toISOString() : undefined);
    input.value = "";
  });
}

document.addEventListener("dragover", (event) => {
  event.preventDefault();
  form.classList.add("dragging");
});
document.addEventListener("dragleave", () => form.classList.remove("dragging"));
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  form.classList.remove("dragging");
  const dropped = [...event.dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => (item.webkitGetAsEntry()?.isDirectory ? listFilesRecursively(item.webkitGetAsEntry()) : [item.getAsFile()]));
  enqueueFiles((await Promise.all(dropped)).flat());
});

document.addEventListener("click", async (event) => {
  const sampleUrls = event.target.dataset.samples?.trim().split(" ");
  if (!sampleUrls) return;
  const fetched = sampleUrls.map(async (requestUrl) => new File([await (await fetch(requestUrl)).blob()], `rendered-${requestUrl.split("/").pop()}`));
  enqueueFiles(await Promise.all(fetched), { camera_id: "", purpose: "sample" });
});

// A late photo keeps the time at which it was taken, and opens no barrier.
function resendItems(items) {
  for (const item of items) {
    item.errorElement?.remove();
    const fields = { ...item.fields, live: false, ...(item.takenAt && { captured_at: item.takenAt }) };
    queue.push(Object.assign(item, { fields, state: undefined, progress: 0 }));
  }
  if (items.length) processQueue();
}

const getFailedItems = () => batch.filter((item) => item.state === "failed");
form.elements.again.addEventListener("click", () => resendItems(getFailedItems()));
listUnsentPhotos().then((items) => {
  batch.push(...items);
  resendItems(items);
});

// Persist the choice of camera, because a device normally uploads for one gate.
const cameraSelect = form.querySelector("select[name=camera_id]");
if (cameraSelect) {
  const option = [...cameraSelect.options].find(({ value, text }) => [value, text].includes(localStorage.getItem("camera")));
  if (option) option.selected = true;
  cameraSelect.addEventListener("change", () => localStorage.setItem("camera", cameraSelect.value));
}
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("beforeunload", (event) => (activeUploadCount || getFailedItems().some((item) => !item.isStored)) && event.preventDefault());
