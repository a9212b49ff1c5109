// The tabs, the files that are dropped or pasted, and the lists of models and indexes.

import { apiKey, askForKey, sendForJson } from "./api.js";
import { byId, setOptions } from "./dom.js";
import { openGeneratedShape, openShape } from "./filling.js";
import { labelMap, openPhoto, setModels } from "./labelling.js";
import { run } from "./tasks.js";

const tabs = [byId("label-tab"), byId("fill-tab")];

function select(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  chosen.focus();
}

function open(event, [file]) {
  if (!file) return;
  event.preventDefault();
  if (byId("fill-panel").hidden) openPhoto(file);
  else openShape(file);
}

function loadLists() {
  run("lists", "Connecting…", async (task) => {
    setModels((await sendForJson({ path: "models" }, task)).models);
    const { indexes } = await sendForJson({ path: "indexes" }, task);
    setOptions(byId("index"), indexes.map((each) => each.name));
  });
}

for (const [index, tab] of tabs.entries()) {
  tab.addEventListener("click", () => select(tab));
  tab.addEventListener("keydown", ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") select(tabs[1 - index]);
  });
}
byId("try-shape").addEventListener("click", () => select(tabs[1]));
byId("fill-labels").addEventListener("click", () => {
  select(tabs[1]);
  openShape(labelMap(), "labels");
});
byId("change-key").addEventListener("click", async () => {
  if (await askForKey(false)) loadLists();
});
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  open(event, event.dataTransfer.files);
});
addEventListener("paste", (event) => open(event, event.clipboardData.files));

byId("change-key").hidden = !apiKey();
byId("reference").hidden = Boolean(apiKey());
loadLists();
openGeneratedShape();
