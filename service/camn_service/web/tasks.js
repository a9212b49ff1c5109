// Asynchronous tasks: showing their progress and errors, and discarding stale responses.

import { byId } from "./dom.js";

const running = new Map();
let failedSlot = null;
let noticeTimer;

/**
 * Run `work(task)`, and abort whatever ran in the same slot. `work` calls `task.check()` after its
 * last `await` and before it changes the page. The error's retry button calls `retry(error)`.
 */
export async function run(slot, message, work, retry = () => run(slot, message, work)) {
  cancel(slot);
  const controller = new AbortController();
  const entry = { controller, message, uploaded: 1 };
  const { signal } = controller;
  const onUpload = (share) => {
    entry.uploaded = share;
    showProgress();
  };
  running.set(slot, entry);
  if (failedSlot === slot) byId("error").hidden = true;
  showProgress();
  try {
    await work({ signal, onUpload, check: () => signal.throwIfAborted() });
  } catch (error) {
    if (!signal.aborted) showError(slot, error, retry);
  } finally {
    if (running.get(slot) === entry) cancel(slot);
  }
}

export function cancel(slot) {
  running.get(slot)?.controller.abort();
  running.delete(slot);
  showProgress();
}

export function notify(message) {
  byId("status").textContent = message;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(showProgress, 2000);
}

function showProgress() {
  const [entry] = running.values();
  const bar = byId("working").firstElementChild;
  const uploading = entry?.uploaded < 1;
  document.body.dataset.tasks = [...running.keys()].join(" ");
  byId("working").hidden = !entry;
  byId("status").textContent = uploading ? "Uploading…" : entry?.message ?? "";
  if (uploading) bar.value = entry.uploaded;
  else bar.removeAttribute("value");
}

function showError(slot, error, retry) {
  failedSlot = slot;
  byId("error").hidden = false;
  byId("error-text").textContent = error.message;
  byId("dismiss").onclick = () => (byId("error").hidden = true);
  byId("retry").onclick = () => {
    byId("error").hidden = true;
    retry(error);
  };
}
