// The two questions that the page asks: for a key, and before it destroys something.

import { byId, on } from "./dom.js";
import { state, update, watch } from "./state.js";

const STORED_KEYS = { read: "camn-api-key", write: "camn-admin-key" };
let asking = null;

/** Ask for the `read` or the `write` key, and resolve to whether one was given. Concurrent requests share a dialog. */
export function askForKey(kind, refused) {
  asking ??= readKey(kind, refused).finally(() => (asking = null));
  return asking;
}

async function readKey(kind, refused) {
  update("page", { keyNeeded: true });
  byId("key-title").textContent = kind === "write" ? "Saving a model needs an admin key" : "This server needs an API key";
  byId("key-fault").textContent = refused ? "That key was refused." : "It is kept until you close this tab.";
  byId("key").value = "";
  if (!(await accepted(byId("key-dialog")))) return false;
  const key = byId("key").value.trim();
  sessionStorage.setItem(STORED_KEYS[kind], key);
  update("page", { keys: { ...state.page.keys, [kind]: key } });
  return true;
}

/** Resolve to whether the user pressed the button `verb`. */
export function confirmed(question, detail, verb) {
  byId("question").textContent = question;
  byId("question-detail").textContent = detail;
  byId("agree").textContent = verb;
  return accepted(byId("question-dialog"));
}

function accepted(dialog) {
  return new Promise((resolve) => {
    dialog.returnValue = "";
    dialog.addEventListener("close", () => resolve(Boolean(dialog.returnValue)), { once: true });
    dialog.showModal();
  });
}

update("page", {
  keys: { read: sessionStorage.getItem(STORED_KEYS.read), write: sessionStorage.getItem(STORED_KEYS.write) },
});
on("change-key", "click", () => askForKey("read", false));
watch(({ page }) => [Boolean(page.keyNeeded || page.keys.read)], (needed) => (byId("change-key").hidden = !needed));
