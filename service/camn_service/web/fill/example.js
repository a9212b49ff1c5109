// A random two-tone blob to try the fill on.

import { writePng } from "../files/png.js";

const SIDE = 320;

/** Resolve to the shape's File, and to three points on its outline. */
export async function generateShape() {
  const waves = [2, 3, 5].map((count) => [count, 10 + 12 * Math.random(), 7 * Math.random()]);
  const radius = (angle) => waves.reduce((sum, [count, size, phase]) => sum + size * Math.sin(count * angle + phase), 92);
  const values = new Uint8Array(SIDE * SIDE).map((_, at) => {
    const [x, y] = [(at % SIDE) - SIDE / 2, Math.floor(at / SIDE) - SIDE / 2];
    return Math.hypot(x, y) < radius(Math.atan2(y, x)) ? 255 : 0;
  });
  const points = [-0.8, 1.3, 3.4].map((angle) => ({
    x: 0.5 + (radius(angle) * Math.cos(angle)) / SIDE,
    y: 0.5 + (radius(angle) * Math.sin(angle)) / SIDE,
  }));
  return { file: await writePng({ width: SIDE, height: SIDE, values }, "shape.png"), points };
}
