// Requests to the REST API, and the API key. URLs are relative, so a proxy may add a path prefix.

import { byId } from "./dom.js";

const STORED_KEY = "camn-api-key";
let asking = null;

export const apiKey = () => sessionStorage.getItem(STORED_KEY);

/** Return a call's URL. A call is {path, query, files}: `files` maps form fields to Files, and makes it a POST. */
export function addressOf({ path, query = {} }) {
  const address = new URL(path, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== "") address.searchParams.set(name, value);
  }
  return address.href;
}

/** Send a call, and resolve to the response body as a Blob. On a 401, ask for a key and retry. */
export async function send(call, task) {
  for (;;) {
    const key = apiKey();
    const { status, response } = await exchange(call, key, task);
    if (status === 200) return response;
    if (status === 401 && (key !== apiKey() || (await askForKey(Boolean(key))))) continue;
    const body = await response.text().then(JSON.parse).catch(() => null);
    throw Object.assign(new Error(body?.error ?? `The server answered ${status}.`), { code: body?.code });
  }
}

export const sendForJson = async (call, task) => JSON.parse(await (await send(call, task)).text());

export function pngOf(base64) {
  return new Blob([Uint8Array.from(atob(base64), (each) => each.charCodeAt(0))], { type: "image/png" });
}

/** Show the API key dialog, and resolve to whether a key was given. Concurrent requests share one dialog. */
export function askForKey(refused) {
  return (asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    byId("reference").hidden = true; // a link cannot carry the key
    byId("change-key").hidden = false;
    byId("key-fault").textContent = refused ? "That key was refused." : "It is kept until you close this tab.";
    byId("key").value = dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem(STORED_KEY, byId("key").value.trim());
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  }));
}

// XMLHttpRequest, because fetch does not report upload progress.
function exchange(call, key, { signal, onUpload }) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    const form = call.files ? new FormData() : null;
    for (const [field, file] of Object.entries(call.files ?? {})) form.append(field, file);
    request.open(form ? "POST" : "GET", addressOf(call));
    request.responseType = "blob";
    if (key) request.setRequestHeader("X-API-Key", key);
    request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Error("The server did not answer. Is it running, and is the file still there?"));
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(form);
  });
}
