// A mask's objects: boxes, numbers and trails over it, and the same in words.
import { counted } from "./dom.js";

const MOST_DRAWN = 12;
const MOST_DESCRIBED = 4;
const LETTERS_A_SIDE = 20;

function shape(kind, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", kind);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function marks({ left, top, right, bottom, track, trail }, letter) {
  const box = { x: left - 0.5, y: top - 0.5, width: right - left + 1, height: bottom - top + 1 };
  return [
    shape("rect", box),
    shape("polyline", { points: trail.join(" ") }),
    shape("text", { x: left + 0.5, y: top + 0.9 * letter, "font-size": letter }, track),
  ];
}

export function drawObjects(svg, objects, [rows, columns]) {
  // Coordinates count from the centre of the top left pixel.
  svg.setAttribute("viewBox", `-0.5 -0.5 ${columns} ${rows}`);
  const letter = columns / LETTERS_A_SIDE;
  svg.replaceChildren(...objects.slice(0, MOST_DRAWN).flatMap((found) => marks(found, letter)));
}

export function describeObjects({ objects, legend }) {
  if (!objects.length) return "";
  const parts = objects.slice(0, MOST_DESCRIBED).map(({ track, class_id, area, x, y }) => {
    const place = `(${x.toFixed(0)}, ${y.toFixed(0)})`;
    return `#${track} ${legend[class_id].name}, ${counted(area, "pixel")} at ${place}`;
  });
  if (objects.length > MOST_DESCRIBED) parts.push("and smaller ones");
  return `${counted(objects.length, "object")}: ${parts.join("; ")}.`;
}
