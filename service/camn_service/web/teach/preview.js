// The labels that the strokes give, asked for again whenever the strokes or the shown picture change.

import { readPng } from "../files/png.js";
import { pngOf, sendForJson } from "../shell/api.js";
import { sameValues, state, update, watch } from "../shell/state.js";
import { cancel, run } from "../shell/tasks.js";
import { canLabel, currentPicture, keysOf, lessonOf, marksOf, paintedPictures } from "./lesson.js";
import { withIds } from "./pictures.js";

/** Resolve to the server's answer for one picture, at the size of its preview unless `fullSize`. */
export async function predict(teach, picture, task, fullSize) {
  const painted = paintedPictures(teach);
  const strokes = await Promise.all(painted.map((each) => marksOf(each, teach.classes).png));
  const classes = keysOf(teach.classes); // keys, so that renaming a class changes nothing
  return withIds([...painted, picture], task, (idOf) => {
    const query = { classes, pictures: painted.map(idOf).join(), show: idOf(picture), full_size: fullSize };
    return sendForJson({ path: "teach/preview", query, files: strokes.map((file) => ["strokes", file]) }, task);
  });
}

/** Return the labels of the shown picture, if there are any. They may be of earlier strokes. */
export const shownLabels = ({ labels, current }) => (labels?.picture === current ? labels : null);

export const areCurrent = (teach) => sameValues(shownLabels(teach)?.lesson ?? [], lessonOf(teach));

function relabel() {
  const { teach } = state;
  if (!canLabel(teach)) update("teach", { labels: null });
  if (!canLabel(teach) || areCurrent(teach) || state.page.tab !== "teach") return cancel("teach-preview");
  run("teach-preview", { retry: relabel }, async (task) => {
    const answer = await predict(teach, currentPicture(teach), task);
    const ids = await readPng(pngOf(answer.label_map));
    const confidence = await readPng(pngOf(answer.confidence));
    task.check();
    const classes = teach.classes.map((each) => each.key);
    update("teach", { labels: { picture: teach.current, lesson: lessonOf(teach), classes, ids, confidence } });
  });
}

watch(({ page, teach }) => [page.tab, teach.current, ...lessonOf(teach)], relabel);
