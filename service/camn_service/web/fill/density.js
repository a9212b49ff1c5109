// What the chosen index expects around a 3x3 patch.

import { send } from "../shell/api.js";
import { byId, element, on, showBlob } from "../shell/dom.js";
import { state, update, watch } from "../shell/state.js";
import { cancel, run } from "../shell/tasks.js";

const pixels = Array.from({ length: 9 }, (_, at) =>
  element("button", { ariaLabel: `Row ${Math.floor(at / 3) + 1}, column ${(at % 3) + 1}`, onclick: () => flip(at) }));

function flip(at) {
  update("fill", { patch: [...state.fill.patch].map((bit, each) => (each === at ? 1 - bit : bit)).join("") });
}

function render(shown, index, patch) {
  pixels.forEach((pixel, at) => pixel.setAttribute("aria-pressed", String(patch[at] === "1")));
  if (!shown) return cancel("fill-density");
  run("fill-density", { message: "Looking up…" }, async (task) => {
    const path = `indexes/${encodeURIComponent(index || "default")}/density`;
    const density = await send({ path, query: { patch } }, task).catch((error) => {
      if (!task.signal.aborted) showBlob(byId("density"), null);
      throw error;
    });
    task.check();
    showBlob(byId("density"), density);
  });
}

byId("patch").append(...pixels);
on("learned", "toggle", ({ target }) => update("fill", { showsDensity: target.open }));
watch(({ fill }) => [fill.showsDensity, fill.options.index, fill.patch], render);
