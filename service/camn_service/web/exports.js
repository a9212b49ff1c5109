// The panel that downloads a result and shows the curl command that makes it.

import { addressOf, apiKey, send } from "./api.js";
import { byId, element, setOptions } from "./dom.js";
import { notify, run } from "./tasks.js";

/** Return a download's file name: the source's name, with `-ending` in place of its extension. */
export const named = (source, ending) => `${source.replace(/\.[^.]*$/, "")}-${ending}`;

export class Exports {
  #items = {};

  constructor(holder) {
    holder.append(byId("exports").content.cloneNode(true));
    [this.select, this.download, this.command, this.copy] = holder.querySelectorAll("select, button, pre");
    this.select.addEventListener("change", () => this.offer(this.#items));
    this.download.addEventListener("click", () => this.#save());
    this.copy.addEventListener("click", () => this.#copy());
    this.offer({});
  }

  /**
   * Set the downloads. `items` maps each title to {name, call, blob, stored}. `call` is shown as curl.
   * The download uses `blob` if given, else `stored` (a cheaper call, for a stored result), else `call`.
   */
  offer(items) {
    this.#items = items;
    setOptions(this.select, Object.keys(items));
    const item = items[this.select.value];
    this.select.disabled = this.download.disabled = !item;
    this.command.hidden = this.copy.hidden = !item?.call;
    this.command.textContent = item?.call ? curl(item.call, item.name) : "";
  }

  choose(title) {
    this.select.value = title;
    this.offer(this.#items);
  }

  #save() {
    const { name, blob, call, stored = call } = this.#items[this.select.value];
    run(`download-${this.select.value}`, "Preparing the download…", async (task) => {
      const href = URL.createObjectURL(blob ?? (await send(stored, task)));
      element("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  }

  async #copy() {
    try {
      await navigator.clipboard.writeText(this.command.textContent);
    } catch { // the Clipboard API needs HTTPS or localhost
      getSelection().selectAllChildren(this.command);
      if (!document.execCommand("copy")) return notify("The command is selected: copy it.");
    }
    notify("Copied.");
  }
}

function curl(call, output) {
  const words = ["curl", "--fail-with-body"];
  if (apiKey()) words.push("-H", '"X-API-Key: $API_KEY"');
  for (const [field, { name }] of Object.entries(call.files ?? {})) {
    const path = /[;,"\\]|^\s|\s$/.test(name) ? `"${name.replace(/["\\]/g, "\\$&")}"` : name;
    words.push("-F", quoted(`${field}=@${path}`));
  }
  return [...words, quoted(addressOf(call)), "-o", quoted(output.replace(/^-/, "./-"))].join(" ");
}

const quoted = (word) => (/^[\w./=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
