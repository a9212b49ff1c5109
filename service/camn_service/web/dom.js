// Small DOM helpers. Text from the server or the user only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function setOptions(select, names, chosen = select.value) {
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

export function showBlob(image, blob) {
  URL.revokeObjectURL(image.src);
  if (blob) image.src = URL.createObjectURL(blob);
  else image.removeAttribute("src");
}

export function onFilePicked(button, input, handle) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be picked again
    if (file) handle(file);
  });
}

// A point is {x, y}, each from 0 to 1 across the picture.

const clamp = (value) => Math.min(Math.max(value, 0), 0.99999);

export function pointOf(event, stage) {
  const box = stage.getBoundingClientRect();
  return { x: clamp((event.clientX - box.left) / box.width), y: clamp((event.clientY - box.top) / box.height) };
}

/** Return the point moved by an arrow key, or null for any other key. Shift takes longer steps. */
export function movedBy(event, { x, y }, step) {
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!way || event.altKey || event.metaKey) return null;
  event.preventDefault();
  const length = event.shiftKey ? 4 * step : step;
  return { x: clamp(x + way[0] * length), y: clamp(y + way[1] * length) };
}

export function place(marker, { x, y }) {
  Object.assign(marker.style, { left: `${100 * x}%`, top: `${100 * y}%` });
}
