// The list of classes in the Teach view.

import { byId, fromTemplate, on, setOptions, setRows } from "../shell/dom.js";
import { state, watch } from "../shell/state.js";
import { addClass, changeClass, chooseClass, removeClass, renameClass } from "./classes.js";
import { markedIds } from "./lesson.js";

function createRow({ key }) {
  const row = fromTemplate("class-row");
  const [radio, color, name, remove] = row.querySelectorAll("input, button");
  radio.addEventListener("click", () => chooseClass(key));
  color.addEventListener("input", () => changeClass(key, { color: color.value }));
  name.addEventListener("click", () => chooseClass(key));
  name.addEventListener("change", () => {
    renameClass(key, name.value);
    name.value = state.teach.classes.find((each) => each.key === key).name;
  });
  remove.addEventListener("click", () => removeClass(key));
  return row;
}

function render(classes, active) {
  const marked = markedIds(state.teach);
  setOptions(byId("class-choice"), classes.map((each) => each.name), classes.find((each) => each.key === active)?.name);
  setRows(byId("class-list"), classes, createRow, (row, each, id) => {
    const [radio, color, name, remove] = row.querySelectorAll("input, button");
    row.querySelector(".id").textContent = id;
    row.querySelector(".hint").hidden = marked.has(id);
    radio.checked = each.key === active;
    color.value = each.color;
    if (name !== document.activeElement) name.value = each.name;
    radio.setAttribute("aria-label", `Paint ${each.name}`);
    color.setAttribute("aria-label", `Colour of ${each.name}`);
    name.setAttribute("aria-label", `Rename ${each.name}`);
    remove.setAttribute("aria-label", `Remove ${each.name}`);
  });
}

watch(({ teach }) => [teach.classes, teach.active, teach.pictures], render);

on("class-choice", "change", ({ target }) => chooseClass(state.teach.classes[target.selectedIndex].key));
on("class-form", "submit", (event) => {
  event.preventDefault();
  if (addClass(byId("new-class").value)) byId("new-class").value = "";
});
