// The simulated bench's scene. The server keeps the drawing; the canvas shows only new strokes.
import { request } from "./connection.js";
import { byId, setText } from "./dom.js";

const canvas = byId("sketch");
const pen = canvas.getContext("2d");
let stroke = null;
let brush = 0;
let showsExamples = true;

export function showScene(settings, { scene, size: [rows, columns] }) {
  document.querySelector("main").classList.toggle("with-scene", settings.simulated);
  if (!settings.simulated) return;
  brush = settings.brush;
  showsExamples = Boolean(settings.examples);
  setText(byId("examples"), settings.examples);
  byId("scene-card").style.setProperty("--shape", columns / rows);
  if (scene) byId("scene").src = scene;
}

function lineTo({ offsetX, offsetY }) {
  const withinReach = (share) => Math.min(Math.max(share, -1), 2);
  stroke.push([offsetX / canvas.clientWidth, offsetY / canvas.clientHeight].map(withinReach));
  Object.assign(pen, { strokeStyle: "white", lineCap: "round", lineWidth: brush * canvas.width });
  pen.beginPath();
  for (const [x, y] of [stroke.at(-2) ?? stroke[0], stroke.at(-1)]) {
    pen.lineTo(x * canvas.width, y * canvas.height);
  }
  pen.stroke();
}

canvas.onpointerdown = (event) => {
  if (byId("clear").disabled) return;
  canvas.setPointerCapture(event.pointerId);
  // A drawing takes the place of the examples, and is added to anything else.
  if (showsExamples) pen.fillRect(0, 0, canvas.width, canvas.height);
  stroke = [];
  lineTo(event);
};
canvas.onpointermove = (event) => {
  if (stroke) lineTo(event);
};
canvas.onlostpointercapture = async () => {
  if (!stroke) return;
  const sending = request("POST", "scene/stroke", JSON.stringify(stroke));
  stroke = null;
  await sending;
  if (!stroke) pen.clearRect(0, 0, canvas.width, canvas.height);
};

byId("clear").onclick = () => request("POST", "scene/clear");
byId("reset").onclick = () => request("DELETE", "scene");
byId("choose").onclick = () => byId("upload").click();
byId("upload").onchange = ({ target }) => {
  if (target.files.length) request("PUT", "scene", target.files[0]);
  target.value = "";
};
