// The panel that downloads a view's results.

import { commandPanel } from "./command.js";
import { enable, fromTemplate, saveBlob, setOptions } from "./dom.js";
import { state, update, watch } from "./state.js";
import { run } from "./tasks.js";

/** Return a download's file name: the source's name, with `-ending` in place of its extension. */
export const named = (source, ending) => `${source.replace(/\.[^.]*$/, "")}-${ending}`;

/**
 * Put the panel in `holder`. `offered()` returns the downloads that follow from the state, as {title: item}.
 * An item is {name, make, call}: `make(task)` resolves to the Blob, and `call`, if any, is shown as curl.
 */
export function downloadPanel(holder, view, offered) {
  const [select, button] = holder.appendChild(fromTemplate("downloads")).children;
  const showCommand = commandPanel(holder);

  watch(() => [state[view], state.page.keys], () => {
    const items = offered();
    const titles = Object.keys(items);
    setOptions(select, titles, titles.includes(state[view].download) ? state[view].download : titles[0]);
    const item = items[select.value];
    select.disabled = !item;
    enable(button, item);
    showCommand(item?.call, item?.name);
  });

  function download(title) {
    const item = offered()[title];
    if (!item) return;
    const retry = () => download(title);
    run(`${view}-download-${title.replaceAll(" ", "-")}`, { message: "Preparing the download…", retry }, async (task) => {
      const blob = await item.make(task);
      task.check();
      saveBlob(blob, item.name);
    });
  }

  select.addEventListener("change", () => update(view, { download: select.value }));
  button.addEventListener("click", () => download(select.value));
}
