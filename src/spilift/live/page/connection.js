// Talking to the server: requests that change something, and the stream of views.
import { byId, showText } from "./dom.js";

const FRAME_MILLISECONDS = 33;
const SILENCE_MILLISECONDS = 1500;
const RETRY_MILLISECONDS = 1000;
const REQUEST_MILLISECONDS = 20000;

// Requests go one after another, so that the last move of a slider is the one that holds.
let queue = Promise.resolve();
let sent = 0;
let answered = 0;

export function request(method, path, body) {
  sent += 1;
  queue = queue
    .then(() => fetch(path, { method, body, signal: AbortSignal.timeout(REQUEST_MILLISECONDS) }))
    .then((response) => (response.ok ? "" : response.text()))
    .catch(() => "spilift did not answer that request. Try it again.")
    .then((message) => {
      answered += 1;
      showText(byId("message"), message);
    });
  return queue;
}

export const change = (settings) => request("POST", "settings", JSON.stringify(settings));

// Asks for one view at a time. `onView` also learns whether the view is later than every request,
// since an earlier one would pull a slider back. Returns a function that connects afresh.
export function watch({ wish, onView, onLoss }) {
  let socket, timer, answeredWhenAsked;

  function later(action, milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  }

  function expectAnswer() {
    later(() => onLoss("silent"), SILENCE_MILLISECONDS);
  }

  function ask() {
    answeredWhenAsked = answered;
    socket.send(wish());
    expectAnswer();
  }

  function connect() {
    if (socket) {
      socket.onclose = null;
      socket.close();
    }
    socket = new WebSocket(`ws://${location.host}/frames`);
    socket.onopen = ask;
    socket.onmessage = ({ data }) => {
      // The next frame is asked for only once this one is drawn; else the page counts as stale.
      onView(JSON.parse(data), sent === answeredWhenAsked);
      later(ask, FRAME_MILLISECONDS);
    };
    socket.onclose = () => {
      onLoss("closed");
      later(connect, RETRY_MILLISECONDS);
    };
    expectAnswer();
  }

  connect();
  return connect;
}
