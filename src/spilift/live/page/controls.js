// The bench's sliders, and the choice of a second model.
import { change } from "./connection.js";
import { byId, rebuild, setText } from "./dom.js";

const SETTLE_MILLISECONDS = 400;

// The patterns slider is logarithmic, since the first few dozen matter most.
const SLIDERS = {
  measurements: { toSetting: (at) => Math.round(2 ** at), toSlider: Math.log2, label: String },
  snr: { label: (value) => `${value} dB` },
  faults: { label: faultsLabel },
  speed: { label: (value) => `${value.toFixed(2)} sides/s` },
};

// The slider whose new value has not been sent yet.
let unsent = null;
// A new rate costs a real bench an upload, and a recording a file. Then only the last one is sent.
let rateIsCostly = false;
let customFaults = "";

function faultsLabel(value) {
  if (customFaults) return `${value.toFixed(1)} × custom`;
  return value ? `${value.toFixed(1)} × ordinary` : "none";
}

function showValue(name, value) {
  const text = SLIDERS[name].label(value);
  setText(byId(name).previousElementSibling, text);
  Object.assign(byId(name), { ariaValueText: text, ariaValueNow: value });
}

function enableSlider(name, { toSetting = Number }) {
  const slider = byId(name);
  let timer;

  function send() {
    unsent = null;
    change({ [name]: toSetting(slider.value) });
  }

  function sendWhenSettled() {
    if (unsent !== name) return;
    clearTimeout(timer);
    timer = setTimeout(send, SETTLE_MILLISECONDS);
  }

  slider.oninput = () => {
    clearTimeout(timer);
    showValue(name, toSetting(slider.value));
    if (name === "measurements" && rateIsCostly) unsent = name;
    else send();
  };
  // A drag that ends where it began fires no change.
  slider.onchange = slider.onpointerup = sendWhenSettled;
}

function showSliders(settings) {
  const { fewest, most } = settings;
  const range = { min: Math.log2(fewest), max: Math.log2(most) };
  Object.assign(byId("measurements"), range, { ariaValueMin: fewest, ariaValueMax: most });
  if (settings.simulated) byId("faults").max = settings.most_faults;
  for (const [name, { toSetting = Number, toSlider = Number }] of Object.entries(SLIDERS)) {
    if (!(name in settings) || name === unsent) continue;
    // Left alone when it agrees, so that small steps from the keyboard can add up.
    if (toSetting(byId(name).value) !== settings[name]) byId(name).value = toSlider(settings[name]);
    showValue(name, settings[name]);
  }
}

function showComparison({ others, compare }) {
  const choice = byId("compare");
  rebuild(choice, ["", ...others], (name) => new Option(name || "nothing", name));
  if (choice.value !== compare) choice.value = compare;
}

export function showControls(settings, isRecording, isCurrent) {
  rateIsCostly = isRecording || !settings.simulated;
  customFaults = settings.custom_faults ?? "";
  setText(byId("custom-faults"), customFaults);
  for (const part of document.querySelectorAll(".simulated")) part.hidden = !settings.simulated;
  for (const control of document.querySelectorAll(".control")) {
    const isFixed = control.id === "measurements" && settings.fewest === settings.most;
    control.disabled = isFixed || !settings.running;
  }
  if (!isCurrent) return;
  showSliders(settings);
  if (settings.simulated) showComparison(settings);
}

export function disableControls() {
  for (const control of document.querySelectorAll(".control")) control.disabled = true;
}

for (const [name, slider] of Object.entries(SLIDERS)) enableSlider(name, slider);
byId("compare").onchange = () => change({ compare: byId("compare").value });
