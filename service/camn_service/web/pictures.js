// Canvases: drawing label maps and shapes on them, and reading them back.

const LONGEST_SIDE = 1024;

/** Draw a bitmap with its longer side at LONGEST_SIDE. Nearest-neighbour scaling keeps the class colours exact. */
export function draw(canvas, bitmap) {
  const scale = LONGEST_SIDE / Math.max(bitmap.width, bitmap.height);
  canvas.width = Math.max(1, Math.round(bitmap.width * scale));
  canvas.height = Math.max(1, Math.round(bitmap.height * scale));
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.imageSmoothingEnabled = false;
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
}

export const pixelsOf = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);

export function colorAt(canvas, { x, y }) {
  const { data } = canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1);
  return `#${[...data.slice(0, 3)].map((level) => level.toString(16).padStart(2, "0")).join("")}`;
}

export function shareChanged(before, after) {
  const [one, other] = [before, after].map((pixels) => new Uint32Array(pixels.data.buffer));
  return one.reduce((sum, value, index) => sum + (value !== other[index]), 0) / one.length;
}

/** Give each id of a grey label map a colour, as small ids look black. 255 is unlabelled, and stays white. */
export function colorIds(canvas) {
  const pixels = pixelsOf(canvas);
  const { data } = pixels;
  for (let at = 0; at < data.length; at += 4) {
    const id = data[at];
    if (id !== data[at + 1] || id !== data[at + 2] || (id >= 64 && id < 255)) return;
    if (id && id < 255) data.set([97, 57, 151].map((step) => 60 + ((id * step) % 190)), at);
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

export function fileOf(canvas, name) {
  return new Promise((resolve, reject) => canvas.toBlob((blob) => {
    if (blob) resolve(new File([blob], name, { type: "image/png" }));
    else reject(new Error("The picture is too large for this browser. Use `camn inpaint`."));
  }));
}

/** Return a canvas with a random two-tone blob, and a function from an angle to the point on its outline. */
export function generateShape() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 320, height: 320 });
  const context = canvas.getContext("2d");
  const waves = [2, 3, 5].map((count) => [count, 10 + 12 * Math.random(), 7 * Math.random()]);
  const radius = (angle) => waves.reduce((sum, [count, size, phase]) => sum + size * Math.sin(count * angle + phase), 92);
  const pixels = context.createImageData(320, 320);
  for (let at = 0; at < 320 * 320; at++) {
    const [x, y] = [(at % 320) - 160, Math.floor(at / 320) - 160];
    const level = Math.hypot(x, y) < radius(Math.atan2(y, x)) ? 255 : 0;
    pixels.data.set([level, level, level, 255], 4 * at);
  }
  context.putImageData(pixels, 0, 0);
  const onOutline = (angle) => ({
    x: 0.5 + (radius(angle) * Math.cos(angle)) / 320,
    y: 0.5 + (radius(angle) * Math.sin(angle)) / 320,
  });
  return { canvas, onOutline };
}
