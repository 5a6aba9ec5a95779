// Joins the parts of the page, and says at its top whenever what it shows is not live.
import { request, watch } from "./connection.js";
import { disableControls, showControls } from "./controls.js";
import { byId, setText, showText } from "./dom.js";
import { showPanels, showPanelsAsStale } from "./panels.js";
import { showRecordings } from "./recordings.js";
import { showScene } from "./scene.js";

const RESTART = "Restart the bench";
const STATES = {
  waiting: { title: "Waiting.", button: RESTART },
  stalled: { title: "Not live.", button: RESTART },
  failed: { title: "Not live.", button: RESTART },
  restarting: { title: "Not live." },
  ended: { title: "Finished.", button: "Start again" },
};
const LOSSES = {
  silent: "spilift does not answer. It may be suspended, or the network may be down.",
  closed: "The connection to spilift is closed. If it has stopped, run spilift live again.",
};

function showStatus(status) {
  byId("status").hidden = !status;
  setText(byId("state"), status?.title ?? "");
  if (!status) return;
  setText(byId("cause"), status.cause);
  showText(byId("restart"), status.button ?? "");
  byId("restart").onclick = status.action ?? (() => request("POST", "restart"));
}

function onView({ settings, recordings, panels }, isCurrent) {
  const troubled = panels.find(({ state }) => state in STATES);
  showStatus(troubled && { ...STATES[troubled.state], cause: troubled.cause });
  showControls(settings, recordings.on, isCurrent);
  showRecordings(recordings, settings);
  showScene(settings, panels[0]);
  showPanels(panels);
}

function onLoss(kind) {
  showStatus({ title: "Not live.", cause: LOSSES[kind], button: "Reconnect", action: reconnect });
  showPanelsAsStale(LOSSES[kind]);
  disableControls();
}

const wish = () => (byId("backproject").checked ? "with backprojection" : "plain");
const reconnect = watch({ wish, onView, onLoss });
