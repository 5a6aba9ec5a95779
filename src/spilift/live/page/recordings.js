// The Record button, and the files that it has made.
import { change } from "./connection.js";
import { byId, counted, setText, showEach, showText } from "./dom.js";

const button = byId("record");

function showFile(item, { name, captures, patterns }) {
  const link = item.querySelector("a");
  link.href = `recordings/${encodeURIComponent(name)}`;
  setText(link, name);
  setText(item.querySelector("small"), `${counted(captures, "capture")} of ${patterns} patterns`);
}

export function showRecordings({ on, failure, folder, files }, settings) {
  button.hidden = settings.replay;
  button.classList.toggle("on", on);
  setText(button, on ? "Stop" : "Record");
  showText(byId("recording-failure"), failure ? `The recording has ended. ${failure}` : "");

  const captures = files.reduce((sum, file) => sum + file.captures, 0);
  byId("recordings").hidden = !files.length;
  setText(byId("recorded"), `${counted(captures, "capture")} recorded in ${folder}`);
  showEach(byId("files"), "file", files.toReversed(), showFile);
}

button.onclick = () => change({ recording: !button.classList.contains("on") });
