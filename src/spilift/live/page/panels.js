// Each model's mask, and the figures that go with it.
import { byId, rebuild, setText, showEach, showText } from "./dom.js";
import { describeObjects, drawObjects } from "./objects.js";

// A slow bench's mask is as live as it can be, and yet old. From this age it says so.
const OLD_SECONDS = 1.5;

const isStale = ({ state }) => ["stalled", "failed", "restarting"].includes(state);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const milliseconds = (seconds) => `${(1000 * seconds).toFixed(1)} ms`;
const FIGURES = {
  expected_iou: { format: (value) => value.toFixed(2), isTrouble: (value) => value < 0.6 },
  verdict: { isTrouble: (value) => value !== "sound" && value !== "empty" },
  label: {},
  used: {},
  frame_rate: { format: (value) => `${value < 10 ? value.toPrecision(2) : value.toFixed(0)} /s` },
  latency: { format: milliseconds },
  delay: { format: milliseconds },
  snr: { format: (value) => `${value.toFixed(0)} dB`, isTrouble: (value) => value < 10 },
  drift: { format: percent, isTrouble: (value) => Math.abs(value) > 0.4 },
  saturation: { format: percent, isTrouble: (value) => value > 0 },
};

function showFigures(element, panel) {
  for (const cell of element.querySelectorAll("[data-shows]")) {
    const { format = String, isTrouble = () => false } = FIGURES[cell.dataset.shows];
    const value = panel[cell.dataset.shows] ?? null;
    setText(cell, value === null ? "–" : format(value));
    cell.classList.toggle("trouble", value !== null && isTrouble(value));
    if (cell.parentElement.matches(".optional")) cell.parentElement.hidden = value === null;
  }
}

function showFigureImage(image, source) {
  image.parentElement.hidden = !source;
  if (source) image.src = source;
}

function legendEntry({ name, colour }) {
  const entry = document.createElement("li");
  entry.textContent = name;
  entry.style.setProperty("--colour", colour);
  return entry;
}

function showReason(result, reason) {
  const box = result.querySelector(".reason");
  box.hidden = !reason;
  setText(box.querySelector("strong"), reason?.title ?? "");
  setText(box.querySelector("p"), reason?.text ?? "");
}

function markStale(result, cause) {
  result.classList.add("stale");
  showReason(result, { title: "Not live", text: cause });
  showText(result.querySelector(".age"), "");
}

function ageText({ state, age, mask }) {
  if (state === "ended") return "The last capture";
  return mask && age >= OLD_SECONDS ? `Measured ${age.toFixed(0)} s ago` : "";
}

function showState(result, panel) {
  if (isStale(panel)) {
    markStale(result, panel.cause);
    return;
  }
  result.classList.remove("stale");
  const waiting = { title: "No mask yet", text: panel.cause };
  showReason(result, panel.mask ? null : (panel.refusal ?? waiting));
  showText(result.querySelector(".age"), ageText(panel));
}

function showResult(result, panel) {
  const part = (selector) => result.querySelector(selector);
  result.style.setProperty("--shape", panel.size[1] / panel.size[0]);
  setText(part(".name"), panel.name);
  setText(part(".patterns"), `${panel.patterns} patterns`);
  setText(part(".purpose"), panel.purpose);
  rebuild(part(".legend"), panel.legend, legendEntry);
  // A refused capture must not leave the last mask standing.
  part(".mask").style.visibility = panel.mask ? "visible" : "hidden";
  if (panel.mask) part(".mask").src = panel.mask;
  drawObjects(part(".tracks"), byId("show-objects").checked ? panel.objects : [], panel.size);
  showFigureImage(part(".picture"), panel.picture);
  showFigures(result, panel);
  setText(part(".verdict-meaning"), panel.verdict_meaning ?? "");
  showState(result, panel);
  result.dataset.recorded = panel.recorded ? `${panel.recorded.file} ${panel.recorded.capture}` : "";
}

function showDetail(detail, panel) {
  const part = (selector) => detail.querySelector(selector);
  const readings = panel.readings ?? [];
  detail.classList.toggle("stale", isStale(panel));
  detail.style.setProperty("--shape", panel.size[1] / panel.size[0]);
  setText(part(".name"), panel.name);
  showFigures(detail, panel);
  setText(part(".notes"), panel.notes ?? "");
  part(".readings").setAttribute("viewBox", `0 -1.05 ${Math.max(1, readings.length - 1)} 2.1`);
  part("polyline").setAttribute("points", readings.map((value, at) => `${at},${-value}`).join(" "));
  showFigureImage(part(".backprojection"), panel.backprojection);
  setText(part(".objects"), byId("show-objects").checked ? describeObjects(panel) : "");
}

export function showPanels(panels) {
  showEach(byId("results"), "result", panels, showResult);
  showEach(byId("details"), "detail", panels, showDetail);
}

export function showPanelsAsStale(cause) {
  for (const result of byId("results").children) markStale(result, cause);
  for (const detail of byId("details").children) {
    detail.classList.add("stale");
    setText(detail.querySelector("[data-shows=frame_rate]"), "–");
  }
}
