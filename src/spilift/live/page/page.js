import { enableSketching } from "./sketch.js";

const FRAME_MILLISECONDS = 33;
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

const FORMATS = {
  expected_iou: (value) => value.toFixed(2),
  used: String,
  frame_rate: (value) => `${value.toFixed(value < 10 ? 1 : 0)} /s`,
  latency: (value) => `${(1000 * value).toFixed(1)} ms`,
  snr: (value) => `${value.toFixed(0)} dB`,
  drift: percent,
  saturation: percent,
};
const TROUBLE = {
  expected_iou: (value) => value < 0.6,
  snr: (value) => value < 10,
  drift: (value) => Math.abs(value) > 0.4,
  saturation: (value) => value > 0,
};
// The patterns slider is logarithmic, since the first few dozen matter most.
const SLIDERS = {
  measurements: { toSetting: (at) => Math.round(2 ** at), toSlider: Math.log2, label: String },
  snr: { label: (value) => `${value} dB` },
  faults: { label: (value) => `${value.toFixed(1)} × ordinary` },
  speed: { label: (value) => `${value.toFixed(2)} sides/s` },
};

function tell(message) {
  byId("message").textContent = message;
  byId("message").hidden = !message;
}

// Requests go one after another, so that the last move of a slider is the one that holds.
let requests = Promise.resolve();
let unanswered = 0;

function request(method, path, body) {
  unanswered += 1;
  requests = requests
    .then(() => fetch(path, { method, body }))
    .then(async (response) => tell(response.ok ? "" : await response.text()))
    .catch(() => tell("The request did not reach spilift."))
    .finally(() => (unanswered -= 1));
}

const change = (settings) => request("POST", "settings", JSON.stringify(settings));

function showSettings(settings) {
  for (const part of document.querySelectorAll(".simulated")) part.hidden = !settings.simulated;
  const { fewest, most, recording } = settings;
  Object.assign(byId("measurements"), {
    min: Math.log2(fewest),
    max: Math.log2(most),
    disabled: fewest === most,
  });
  for (const [name, { toSlider = Number, label }] of Object.entries(SLIDERS)) {
    if (!(name in settings)) continue;
    if (!unanswered && !byId(name).matches(":active")) byId(name).value = toSlider(settings[name]);
    byId(name).previousElementSibling.value = label(settings[name]);
  }
  if (settings.simulated) {
    const choice = byId("compare");
    if (choice.length === 1) choice.append(...settings.others.map((name) => new Option(name)));
    if (!unanswered && !choice.matches(":focus")) choice.value = settings.compare;
  }
  byId("record").ariaPressed = String(Boolean(recording));
  byId("record").textContent = recording ? "Stop" : "Record";
  if (recording) byId("recorded").textContent = `${recording.captures} captures in ${recording.folder}`;
}

function showLane(element, lane) {
  const part = (selector) => element.querySelector(selector);
  part(".name").textContent = lane.name;
  part(".patterns").textContent = `${lane.patterns} patterns`;
  // A refused capture must not leave the last mask standing.
  part(".mask").style.visibility = lane.mask ? "visible" : "hidden";
  if (lane.mask) part(".mask").src = lane.mask;
  part(".reconstruction").parentElement.hidden = !lane.reconstruction;
  if (lane.reconstruction) part(".reconstruction").src = lane.reconstruction;
  for (const cell of element.querySelectorAll("dd")) {
    const name = cell.dataset.shows;
    const known = typeof lane[name] === "number";
    cell.textContent = known ? FORMATS[name](lane[name]) : "–";
    cell.classList.toggle("trouble", known && Boolean(TROUBLE[name]?.(lane[name])));
  }
  const readings = lane.readings ?? [];
  part(".readings").setAttribute("viewBox", `0 -1.05 ${Math.max(1, readings.length - 1)} 2.1`);
  part("polyline").setAttribute("points", readings.map((value, at) => `${at},${-value}`).join(" "));
  part(".notes").textContent = lane.error || (lane.notes ?? []).join(" ");
  part(".notes").classList.toggle("trouble", Boolean(lane.error));
  element.dataset.recorded = lane.recorded ? `${lane.recorded.file} ${lane.recorded.capture}` : "";
}

function show({ settings, lanes }) {
  showSettings(settings);
  const holder = byId("lanes");
  while (holder.children.length > lanes.length) holder.lastElementChild.remove();
  while (holder.children.length < lanes.length) holder.append(byId("lane").content.cloneNode(true));
  lanes.forEach((lane, index) => showLane(holder.children[index], lane));
  if (lanes[0].scene) byId("scene").src = lanes[0].scene;
}

function connect() {
  const socket = new WebSocket(`ws://${location.host}/frames`);
  const ask = () => socket.send(byId("reconstruct").checked ? "with reconstruction" : "plain");
  socket.onopen = () => {
    tell("");
    ask();
  };
  socket.onmessage = (event) => {
    show(JSON.parse(event.data));
    setTimeout(ask, FRAME_MILLISECONDS);
  };
  socket.onclose = () => {
    tell("No connection to spilift. What is shown is not live.");
    setTimeout(connect, 1000);
  };
}

for (const [name, { toSetting = Number }] of Object.entries(SLIDERS)) {
  byId(name).oninput = () => change({ [name]: toSetting(byId(name).value) });
}
byId("compare").onchange = () => change({ compare: byId("compare").value });
byId("record").onclick = () => change({ recording: byId("record").ariaPressed !== "true" });

const showScene = (picture) => request("PUT", "scene", picture);
const sketch = enableSketching(byId("sketch"), showScene);
byId("clear").onclick = () => {
  sketch.clear();
  sketch.send();
};
byId("reset").onclick = () => {
  sketch.clear();
  request("DELETE", "scene");
};
byId("choose").onclick = () => byId("upload").click();
byId("upload").onchange = ({ target }) => {
  sketch.clear();
  if (target.files.length) showScene(target.files[0]);
  target.value = "";
};

connect();
