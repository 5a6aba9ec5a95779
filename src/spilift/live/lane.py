"""One model's running feed, and its newest frame as the page shows it."""

import base64
import io
import logging
import threading
from collections import deque
from typing import Any

import numpy as np

from spilift.captures import upright
from spilift.captures.imaging import reconstruct
from spilift.captures.inspection import estimate_snr
from spilift.errors import SpiliftError
from spilift.live.feed import Feed, Frame
from spilift.pictures import as_picture

log = logging.getLogger(__name__)

_PLOTTED_READINGS = 2048


def _png(output: np.ndarray) -> str:
    as_picture(output).save(content := io.BytesIO(), "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def _number(value: float | None) -> float | None:
    """JSON has no NaN."""
    return float(value) if value is not None and np.isfinite(value) else None


class Lane:
    """Keeps only the newest frame, so that no browser can hold the bench back."""

    def __init__(self, name: str, feed: Feed) -> None:
        self.name, self.feed = name, feed
        self._frame: Frame | None = None
        self._stopped: str | None = None
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=32)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            with self.feed:
                for frame in self.feed:
                    self._arrivals.append((frame.index, frame.measured_at))
                    self._frame = frame
            self._stopped = "The captures have ended."
        except Exception as error:  # Shown on the page, which would otherwise just freeze.
            self._stopped = f"The bench has stopped. {error}"
            log.error("%s", self._stopped, exc_info=not isinstance(error, SpiliftError))

    def close(self) -> None:
        self.feed.stop()
        self._thread.join()

    def view(self, with_reconstruction: bool) -> dict[str, Any]:
        frame, model = self._frame, self.feed.model
        view: dict[str, Any] = {
            "name": self.name,
            "error": self._stopped or (frame and frame.error),
        }
        view |= {"patterns": model.acquisition.order, "classes": model.classes}
        if frame is None:
            return view
        (first, start), (last, end) = self._arrivals[0], self._arrivals[-1]
        view |= {"index": frame.index, "latency": frame.latency}
        view["frame_rate"] = (last - first) / (end - start) if end > start else None
        if frame.recorded is not None:
            view["recorded"] = {"file": frame.recorded[0].name, "capture": frame.recorded[1]}
        if (shot := frame.shot) is not None:
            view |= {
                "saturation": shot.saturated,
                "scene": shot.scene is not None and _png(shot.scene),
            }
        if (capture := frame.capture) is not None:
            ac = np.nan_to_num(capture.values[capture.patterns.is_ac][:_PLOTTED_READINGS])
            view["readings"] = (ac / (np.abs(ac).max(initial=0) or 1)).round(3).tolist()
            view |= {"drift": _number(capture.drift), "snr": _number(estimate_snr(capture)[0])}
            if with_reconstruction:
                turned = upright(capture, self.feed.bench.profile)
                view["reconstruction"] = _png(np.nan_to_num(reconstruct(turned)))
        if (result := frame.result) is not None:
            view |= {"mask": _png(result.mask), "used": result.used, "notes": result.notes}
            view["expected_iou"] = _number(result.expected_iou)
        return view
