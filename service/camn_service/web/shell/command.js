// A request as a curl command, with what the command needs in order to run.

import { addressOf } from "./api.js";
import { element, fromTemplate, saveBlob } from "./dom.js";
import { state } from "./state.js";
import { notify } from "./tasks.js";

/** Put a command panel in `holder`. Return a function that shows a call in it, given the file that curl writes. */
export function commandPanel(holder) {
  const panel = holder.appendChild(fromTemplate("command"));
  const [text, inputs, key, expiry] = ["pre", ".inputs", ".key", ".expiry"].map((each) => panel.querySelector(each));
  panel.querySelector(".copy").addEventListener("click", () => copy(text));
  return (call, output) => {
    panel.hidden = !call;
    if (!call) return;
    const files = (call.files ?? []).map(([, file]) => file);
    const save = (file) => element("button", { className: "link", onclick: () => saveBlob(file, file.name) }, file.name);
    text.textContent = curl(call, output);
    inputs.hidden = !files.length;
    inputs.firstElementChild.replaceChildren(...files.flatMap((file) => [" and ", save(file)]).slice(1));
    key.hidden = !state.page.keys.read;
    expiry.hidden = !call.query?.id;
  };
}

function curl(call, output) {
  const words = ["curl", "--fail"]; // --fail-with-body would save an error under the picture's name
  if (state.page.keys.read) words.push("-H", '"X-API-Key: $API_KEY"');
  for (const [field, { name }] of call.files ?? []) {
    const path = /[;,"\\]|^\s|\s$/.test(name) ? `"${name.replace(/["\\]/g, "\\$&")}"` : name;
    words.push("-F", quoted(`${field}=@${path}`));
  }
  return [...words, quoted(addressOf(call)), "-o", quoted(output.replace(/^-/, "./-"))].join(" ");
}

const quoted = (word) => (/^[\w./=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text.textContent);
  } catch { // the Clipboard API needs HTTPS or localhost
    getSelection().selectAllChildren(text);
    if (!document.execCommand("copy")) return notify("The command is selected: copy it.");
  }
  notify("Copied.");
}
