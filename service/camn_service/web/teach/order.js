// Orders the pictures as the server suggests. Painted ones keep their places, and nothing moves while the list is in use.

import { sendForJson } from "../shell/api.js";
import { state, update, watch } from "../shell/state.js";
import { cancel, run } from "../shell/tasks.js";
import { paintedPictures } from "./lesson.js";
import { withIds } from "./pictures.js";

const MAX_PICTURES = 48; // all must be in the server's store at once, which holds about 60

function suggest() {
  const taught = paintedPictures(state.teach);
  const others = state.teach.pictures.filter((each) => !taught.includes(each));
  const candidates = others.slice(0, Math.max(0, MAX_PICTURES - taught.length));
  update("teach", { suggested: null });
  if (candidates.length < 2) return cancel("teach-order");
  run("teach-order", { retry: suggest }, async (task) => {
    const suggested = await withIds([...taught, ...candidates], task, async (idOf) => {
      const keys = new Map(candidates.map((each) => [idOf(each), each.key]));
      const query = { pictures: [...keys.keys()].join(), taught: taught.map(idOf).join() };
      return (await sendForJson({ path: "teach/suggest", query }, task)).pictures.map((id) => keys.get(id));
    });
    task.check();
    update("teach", { suggested });
  });
}

function reorder(suggested) {
  const byKey = new Map(state.teach.pictures.map((each) => [each.key, each]));
  const queue = suggested.filter((key) => byKey.has(key));
  const pictures = state.teach.pictures.map((each) => (suggested.includes(each.key) ? byKey.get(queue.shift()) : each));
  update("teach", { pictures, suggested: null });
}

const keySet = (pictures) => pictures.map((each) => each.key).sort().join();

watch(
  ({ page, teach }) => [page.tab === "teach" && !teach.waiting.length, keySet(teach.pictures), keySet(paintedPictures(teach))],
  (ready) => (ready ? suggest() : cancel("teach-order")),
);
watch(({ teach }) => [teach.suggested, teach.listInUse], (suggested, inUse) => suggested && !inUse && reorder(suggested));
