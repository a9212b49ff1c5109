// The "Fill a hole" tab.

import { pngOf, send, sendForJson } from "./api.js";
import { Brush } from "./brush.js";
import { byId, onFilePicked } from "./dom.js";
import { Exports, named } from "./exports.js";
import { colorIds, draw, fileOf, generateShape } from "./pictures.js";
import { cancel, run } from "./tasks.js";

const exports = new Exports(byId("fill-exports"));
const brush = new Brush(forgetFill);
let source = null; // {file, kind, width, height}

/** Open a shape or label map. `kind` is /inpaint's option, and `dabs` are points where the hole starts painted. */
export function openShape(file, kind, dabs) {
  cancel("fill");
  return run("shape", "Opening…", async (task) => {
    // If the browser cannot decode the file, a one-pixel fill makes the server convert it to PNG.
    const asPng = { path: "inpaint", query: { box: "0,0,1,1", format: "png" }, files: { image: file } };
    const bitmap = await createImageBitmap(file).catch(async () => createImageBitmap(await send(asPng, task)));
    task.check();
    source = { file, kind, width: bitmap.width, height: bitmap.height };
    byId("shape-name").textContent = `${file.name} · ${source.width}×${source.height}`;
    byId("fill-panel").style.setProperty("--aspect", source.width / source.height);
    show([byId("before"), byId("original")], bitmap);
    brush.reset(byId("before"), dabs);
  });
}

export async function openGeneratedShape() {
  const { canvas, onOutline } = generateShape();
  await openShape(await fileOf(canvas, "shape.png"), undefined, [-0.8, 1.3, 3.4].map(onOutline));
}

function show(canvases, bitmap) {
  for (const canvas of canvases) {
    draw(canvas, bitmap);
    colorIds(canvas);
  }
  bitmap.close();
}

function forgetFill() {
  cancel("fill");
  byId("after-empty").hidden = false;
  byId("wipe").disabled = true;
  byId("fill-facts").textContent = "";
  exports.offer(source ? { Original: { name: source.file.name, blob: source.file } } : {});
}

function fill() {
  if (!source || brush.empty) return;
  const { file, kind, width, height } = source;
  run("fill", "Filling…", async (task) => {
    const files = { image: file, mask: await brush.mask(width, height) };
    const query = { index: byId("index").value, method: byId("method").value, kind };
    const as = (format) => ({ path: "inpaint", query: { ...query, format }, files });
    const answer = await sendForJson(as("json"), task);
    const blob = pngOf(answer.image);
    const bitmap = await createImageBitmap(blob);
    task.check();
    show([byId("after")], bitmap);
    byId("after-empty").hidden = true;
    Object.assign(byId("wipe"), { disabled: false, value: 100 });
    wipe();
    const pixels = answer.hole_pixels.toLocaleString("en");
    byId("fill-facts").textContent = `${pixels} pixels in ${Math.round(answer.timings_ms.total)} ms`;
    exports.offer({
      Filled: { name: named(file.name, "filled.png"), call: as("png"), blob },
      Confidence: { name: named(file.name, "fill-confidence.png"), call: as("confidence") },
      Mask: { name: files.mask.name, blob: files.mask },
      Original: { name: file.name, blob: file },
    });
    exports.choose("Filled");
  });
}

function wipe() {
  byId("original").style.clipPath = `inset(0 0 0 ${byId("wipe").value}%)`;
}

onFilePicked(byId("pick-shape"), byId("shape-file"), (file) => openShape(file));
byId("new-shape").addEventListener("click", openGeneratedShape);
byId("fill").addEventListener("click", fill);
byId("index").addEventListener("change", fill);
byId("method").addEventListener("change", fill);
byId("wipe").addEventListener("input", wipe);
