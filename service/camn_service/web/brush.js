// Painting a hole by pointer or keyboard. Strokes are kept as points, so the mask can be drawn at full size.

import { byId, movedBy, place, pointOf } from "./dom.js";
import { fileOf } from "./pictures.js";

export class Brush {
  #strokes = [];
  #down = false;
  #point = { x: 0.5, y: 0.5 };
  #canvas = byId("hole");

  constructor(onChange) {
    this.onChange = onChange;
    const stage = byId("brush-stage");
    stage.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      stage.setPointerCapture(event.pointerId);
      this.#down = false;
      this.#moveTo(pointOf(event, stage));
      this.#lower();
    });
    stage.addEventListener("pointermove", (event) => this.#moveTo(pointOf(event, stage)));
    for (const name of ["pointerup", "pointercancel", "blur"]) stage.addEventListener(name, () => (this.#down = false));
    stage.addEventListener("keydown", (event) => this.#onKey(event));
    byId("brush-size").addEventListener("input", () => this.#moveTo(this.#point));
    byId("undo").addEventListener("click", () => this.#set(this.#strokes.slice(0, -1)));
    byId("clear").addEventListener("click", () => this.#set([]));
  }

  get empty() {
    return !this.#strokes.length;
  }

  /** Clear the strokes, resize the canvas, and paint a dot at each of `points`. */
  reset({ width, height }, points = []) {
    Object.assign(this.#canvas, { width, height });
    this.#set(points.map((point) => ({ size: this.#size, points: [point] })));
    this.#moveTo(this.#point);
  }

  /** Resolve to the mask as a PNG File: the hole is white, and the rest black. */
  mask(width, height) {
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    canvas.getContext("2d").fillRect(0, 0, width, height);
    this.#paint(canvas, "#fff");
    return fileOf(canvas, "hole.png");
  }

  /** The brush's diameter, as a fraction of the picture's longer side. */
  get #size() {
    return byId("brush-size").value / 100;
  }

  #onKey(event) {
    const point = movedBy(event, this.#point, 0.02);
    if (point) this.#moveTo(point);
    if (event.key === " ") {
      event.preventDefault();
      if (event.repeat) return;
      if (this.#down) this.#down = false;
      else this.#lower();
    }
    if (event.key === "Enter") {
      this.#down = false;
      byId("fill").click();
    }
  }

  #lower() {
    this.#set([...this.#strokes, { size: this.#size, points: [this.#point] }]);
    this.#down = true;
  }

  #moveTo(point) {
    const { width, height } = this.#canvas;
    this.#point = point;
    place(byId("brush"), point);
    byId("brush").style.width = `${(100 * this.#size * Math.max(width, height)) / width}%`;
    if (this.#down) {
      this.#strokes.at(-1).points.push(point);
      this.#redraw();
    }
  }

  #set(strokes) {
    [this.#strokes, this.#down] = [strokes, false];
    byId("undo").disabled = byId("clear").disabled = byId("fill").disabled = this.empty;
    this.#redraw();
  }

  #redraw() {
    this.#canvas.getContext("2d").reset();
    this.#paint(this.#canvas, getComputedStyle(this.#canvas).getPropertyValue("--hole"));
    this.onChange();
  }

  #paint(canvas, color) {
    const context = Object.assign(canvas.getContext("2d"), { strokeStyle: color, lineCap: "round", lineJoin: "round" });
    for (const { size, points } of this.#strokes) {
      context.lineWidth = size * Math.max(canvas.width, canvas.height);
      context.beginPath();
      context.moveTo(points[0].x * canvas.width + 0.01, points[0].y * canvas.height); // a zero-length line would not be drawn
      for (const { x, y } of points) context.lineTo(x * canvas.width, y * canvas.height);
      context.stroke();
    }
  }
}
