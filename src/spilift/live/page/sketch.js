// White strokes on black, about as wide as those of a handwritten digit.
const BRUSH = 0.09;

export function enableSketching(canvas, onPicture) {
  const pen = canvas.getContext("2d");
  Object.assign(pen, { strokeStyle: "white", lineCap: "round", lineWidth: BRUSH * canvas.width });
  const clear = () => pen.fillRect(0, 0, canvas.width, canvas.height);
  const send = () => canvas.toBlob(onPicture);
  let last = null;

  function lineTo({ offsetX, offsetY }) {
    const here = [offsetX, offsetY].map((pixels) => (pixels * canvas.width) / canvas.clientWidth);
    pen.beginPath();
    pen.moveTo(...(last ?? here));
    pen.lineTo(...here);
    pen.stroke();
    last = here;
  }

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    canvas.classList.add("drawing");
    lineTo(event);
  };
  canvas.onpointermove = (event) => last && lineTo(event);
  canvas.onlostpointercapture = () => {
    last = null;
    canvas.classList.remove("drawing");
    send();
  };
  clear();
  return { clear, send };
}
