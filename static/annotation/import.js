// Uploads a zip or a directory in chunks, retrying transient failures, then starts the import.

import { sendRequest, isTransientStatus, sleep, config, formatMessage } from "./server.js";

const MAX_CONCURRENT_UPLOADS = 3;
const RETRY_DELAY_MS = 2000;
const CHUNK_TIMEOUT_MS = 300_000; // allows for a slow connection
const form = document.getElementById("import");
const [progressBar, statusElement] = [form.querySelector("progress"), form.querySelector("[role=status]")];
let selectedFiles = [];
let isUploading = false;

const getRelativePath = (file) => file.webkitRelativePath || file.name;

function showStatus(text, isError = false) {
  Object.assign(statusElement, { textContent: text, className: isError ? "text-danger" : "" });
}

async function requestWithRetry(method, url, body) {
  for (;;) {
    const { status, data } = await sendRequest(method, url, body, CHUNK_TIMEOUT_MS);
    if (status === 200) return data;
    if (!isTransientStatus(status)) throw new Error(data.error ?? formatMessage("rejected"));
    showStatus(formatMessage("offline"), true);
    await sleep(RETRY_DELAY_MS);
  }
}

async function uploadFiles(pendingFiles, url) {
  for (let file; isUploading && (file = pendingFiles.pop()); ) {
    for (let offset = 0; isUploading && (offset === 0 || offset < file.size); offset += config.chunkBytes) {
      const chunk = await file.slice(offset, offset + config.chunkBytes).arrayBuffer();
      await requestWithRetry("PUT", `${url}?${new URLSearchParams({ name: getRelativePath(file), offset })}`, chunk);
      progressBar.value += chunk.byteLength;
      if (isUploading) showStatus(formatMessage("sending"));
    }
  }
}

async function startImport() {
  const size = selectedFiles.reduce((sum, file) => sum + file.size, 0);
  if (!selectedFiles.length) throw new Error(formatMessage("noFiles"));
  if (size > config.bytes || selectedFiles.length > config.files) throw new Error(formatMessage("tooLarge"));
  Object.assign(progressBar, { max: size, value: 0, hidden: false });
  const fields = new FormData(form);
  fields.set("size", size);
  const urls = await requestWithRetry("POST", form.action, fields);
  const pendingFiles = [...selectedFiles];
  await Promise.all(Array.from({ length: MAX_CONCURRENT_UPLOADS }, () => uploadFiles(pendingFiles, urls.piece)));
  isUploading = false;
  form.action = urls.start;
  form.submit();
}

for (const input of form.querySelectorAll("[type=file]")) {
  input.addEventListener("change", () => {
    selectedFiles = [...input.files];
    if (selectedFiles.length) form.elements.dataset.value ||= getRelativePath(selectedFiles[0]).replace(/\.\w+$/, "").split("/")[0].slice(0, 100);
    showStatus(formatMessage("filesSelected", { count: selectedFiles.length }));
  });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (isUploading) return;
  isUploading = true;
  startImport().catch((error) => {
    isUploading = false;
    progressBar.hidden = true;
    showStatus(error.message, true);
  });
});
addEventListener("beforeunload", (event) => isUploading && event.preventDefault());
