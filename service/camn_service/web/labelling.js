// The "Label a photo" tab.

import { pngOf, send, sendForJson } from "./api.js";
import { byId, element, movedBy, onFilePicked, place, pointOf, setOptions, showBlob } from "./dom.js";
import { Exports, named } from "./exports.js";
import { colorAt, draw, pixelsOf, shareChanged } from "./pictures.js";
import { cancel, run } from "./tasks.js";

const exports = new Exports(byId("label-exports"));
let models = [];
let photo = null; // the File that was last chosen
let shown = null; // {file, answer, refine, labels}: what is on the screen
let episode = 0;
let heatmaps = [];
let point = { x: 0.5, y: 0.5 };

export function setModels(listed) {
  models = listed;
  const chosen = byId("model").value || models.find((each) => each.default)?.name;
  setOptions(byId("model"), models.map((each) => each.name), chosen);
  describeModel();
}

export const labelMap = () => shown.labels;

export function openPhoto(file) {
  if (file !== photo) point = { x: 0.5, y: 0.5 };
  photo = file;
  cancel("relabel");
  cancel("attention");
  run("label", "Labelling…", async (task) => {
    const refine = chosenRefine();
    const query = { model: byId("model").value, refine };
    const answer = await sendForJson({ path: "segment", query, files: { image: file } }, task);
    const preview = await send({ path: `results/${answer.id}/preview` }, task);
    await showLabels(file, answer, refine, task);
    showBlob(byId("photo"), preview);
    byId("photo-name").textContent = `${file.name} · ${answer.width}×${answer.height}`;
    byId("label-panel").style.setProperty("--aspect", answer.width / answer.height);
    byId("label-empty").hidden = true;
    byId("label-result").hidden = false;
    cancel("relabel");
    listEpisodes(answer.episodes);
    moveTo(point);
    if (refine !== chosenRefine()) relabel();
  });
}

const chosenRefine = () => (byId("refine").checked ? "crf" : "none");

/** Return a retry handler: post the photo again if its stored result is no longer usable, else call `again`. */
const orPostAgain = (again) => (error) => (/_result$/.test(error.code) ? openPhoto(shown.file) : again());

function relabel() {
  if (!shown) return;
  const [{ file, answer: before }, refine] = [shown, chosenRefine()];
  run("relabel", "Labelling…", async (task) => {
    const query = { episodes: episode || undefined, refine };
    const answer = await sendForJson({ path: `results/${before.id}`, query }, task);
    const pixels = pixelsOf(byId("labels"));
    await showLabels(file, answer, refine, task);
    const changed = perCent(shareChanged(pixels, pixelsOf(byId("labels"))));
    const stepped = answer.episodes !== before.episodes;
    byId("changed").textContent = stepped ? `${changed} of the labels differ from episode ${before.episodes}` : "";
  }, orPostAgain(relabel));
}

async function showLabels(file, answer, refine, task) {
  const labels = new File([pngOf(answer.label_map)], named(file.name, "labels.png"));
  const bitmap = await createImageBitmap(labels);
  task.check();
  shown = { file, answer, refine, labels };
  draw(byId("labels"), bitmap);
  bitmap.close();
  byId("legend").replaceChildren(...answer.classes.map(legendRow));
  describePoint();
}

function legendRow({ name, color, fraction }) {
  const share = element("data", { value: fraction }, perCent(fraction));
  const row = element("li", {}, element("i"), element("span", {}, name), share);
  row.style.setProperty("--color", color);
  row.style.setProperty("--share", `${100 * fraction}%`);
  return row;
}

const perCent = (share) => (share && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

function listEpisodes(count) {
  [episode, heatmaps] = [count, []];
  byId("episodes").hidden = byId("attention-pane").hidden = !count;
  byId("changed").textContent = "";
  for (const image of [byId("attention"), ...thumbnails()]) showBlob(image, null);
  byId("episode-list").replaceChildren(...Array.from({ length: count }, (_, index) => {
    const radio = element("input", { type: "radio", name: "episode", checked: index + 1 === count });
    radio.addEventListener("change", () => {
      episode = index + 1;
      showBlob(byId("attention"), heatmaps[index]);
      relabel();
    });
    return element("label", {}, radio, `Episode ${index + 1}`, element("img", { alt: "" }));
  }));
}

const thumbnails = () => byId("episode-list").querySelectorAll("img");

function pixel() {
  return { x: Math.floor(point.x * shown.answer.width), y: Math.floor(point.y * shown.answer.height) };
}

const attentionCall = (number) => ({ path: "attention", query: { id: shown.answer.id, ...pixel(), episode: number } });

function moveTo(to) {
  point = to;
  place(byId("marker"), point);
  describePoint();
  if (!episode) return cancel("attention");
  run("attention", "Finding the attention…", async (task) => {
    const others = [...thumbnails().keys()].filter((index) => index !== episode - 1);
    for (const index of [episode - 1, ...others]) {
      const heatmap = await send(attentionCall(index + 1), task);
      task.check();
      showBlob(thumbnails()[index], (heatmaps[index] = heatmap));
      if (index === episode - 1) showBlob(byId("attention"), heatmap);
    }
  }, orPostAgain(() => moveTo(point)));
}

function describePoint() {
  const [{ x, y }, color] = [pixel(), colorAt(byId("labels"), point)];
  const name = shown.answer.classes.find((each) => each.color === color)?.name ?? "the point";
  byId("under-point").textContent = `${name} at ${x}, ${y}`;
  offerExports();
}

function offerExports() {
  const { file, answer, refine, labels } = shown;
  const query = { model: answer.model, episodes: answer.episodes || undefined, refine };
  const item = (format, ending) => ({
    name: named(file.name, ending),
    call: { path: "segment", query: { ...query, format }, files: { image: file } },
  });
  const stored = (format) => ({ path: `results/${answer.id}`, query: { ...query, model: undefined, format } });
  const attention = { name: named(file.name, "attention.png"), call: attentionCall(answer.episodes) };
  exports.offer({
    "Label map": { ...item("png", "labels.png"), blob: labels },
    Overlay: item("overlay", "overlay.png"), // posted again: a stored result has only a reduced picture
    Confidence: { ...item("confidence", "confidence.png"), stored: stored("confidence") },
    COCO: item("coco", "coco.json"), // posted again, for the file's name
    JSON: { ...item("json", "result.json"), stored: stored("json") },
    ...(answer.episodes ? { Attention: attention } : {}),
  });
}

function describeModel() {
  const model = models.find((each) => each.name === byId("model").value);
  const names = model?.classes.map((each) => each.name) ?? [];
  byId("known-classes").textContent = model ? `${model.name} knows ${names.length} classes: ${names.join(", ")}.` : "";
}

function setOpacity() {
  byId("labels").style.opacity = byId("opacity").value / 100;
}

onFilePicked(byId("pick-photo"), byId("photo-file"), openPhoto);
byId("label-empty").addEventListener("click", ({ target }) => target.closest("button") ?? byId("photo-file").click());
byId("model").addEventListener("change", () => {
  describeModel();
  if (photo) openPhoto(photo);
});
byId("refine").addEventListener("change", relabel);
byId("opacity").addEventListener("input", setOpacity);
for (const stage of [byId("labels-stage"), byId("attention-stage")]) {
  stage.addEventListener("click", (event) => moveTo(pointOf(event, stage)));
}
byId("labels-stage").addEventListener("keydown", (event) => {
  const to = movedBy(event, point, 1 / 24);
  if (to) moveTo(to);
});
setOpacity();
