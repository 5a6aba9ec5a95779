"""Models and frames as the JSON that the page draws."""

import base64
from typing import Any

import numpy as np

from spilift.bench import Bench
from spilift.captures import Capture, upright
from spilift.captures.imaging import reconstruct
from spilift.captures.inspection import estimate_snr
from spilift.live import wording
from spilift.live.feed import Frame
from spilift.pictures import as_picture, png_bytes
from spilift.runtime import Model
from spilift.runtime.confidence import Prediction
from spilift.runtime.segmenting import Segmentation

_PLOTTED_READINGS = 2048


def _png(output: np.ndarray) -> str:
    return f"data:image/png;base64,{base64.b64encode(png_bytes(output)).decode()}"


def _number(value: float | None) -> float | None:
    """JSON has no NaN."""
    return float(value) if value is not None and np.isfinite(value) else None


def model_view(model: Model) -> dict[str, Any]:
    ids = np.arange(len(model.classes), dtype=np.uint8)
    colours = np.asarray(as_picture(ids[None]).convert("RGB"))[0] if len(ids) else ()
    return {
        "patterns": model.acquisition.order,
        "size": model.acquisition.size,
        "purpose": wording.purpose(model),
        "legend": [
            {"name": name, "colour": f"#{colour.tobytes().hex()}"}
            for name, colour in zip(model.classes, colours, strict=True)
        ],
    }


def frame_view(frame: Frame, bench: Bench, with_backprojection: bool) -> dict[str, Any]:
    view: dict[str, Any] = {"index": frame.index, "delay": bench.delay}
    if frame.verdict is not None:
        view["verdict"] = frame.verdict
        view["verdict_meaning"] = wording.VERDICT_MEANINGS[frame.verdict]
    if frame.recorded is not None:
        view["recorded"] = {"file": frame.recorded[0].name, "capture": frame.recorded[1]}
    if (shot := frame.shot) is not None:
        view["saturation"] = shot.saturated
        view["scene"] = None if shot.scene is None else _png(shot.scene)
    if (capture := frame.capture) is not None:
        view |= _capture_view(capture)
        if with_backprojection:
            turned = upright(capture, bench.profile)
            view["backprojection"] = _png(np.nan_to_num(reconstruct(turned)))
    if frame.result is None:
        return view | {"refusal": wording.refusal(frame, bench.knows_patterns)}
    return view | {"latency": frame.latency} | _result_view(frame.result, bench.knows_patterns)


def _capture_view(capture: Capture) -> dict[str, Any]:
    ac = np.nan_to_num(capture.clearest.values[capture.patterns.is_ac][:_PLOTTED_READINGS])
    return {
        "readings": (ac / (np.abs(ac).max(initial=0) or 1)).round(3).tolist(),
        "drift": _number(capture.drift),
        "snr": _number(estimate_snr(capture)[0]),
    }


def _label(prediction: Prediction) -> str | None:
    if prediction.label_probabilities is None:
        return None
    if prediction.label is None:
        return "Withheld"
    # Rounded down, since no label is certain.
    return f"{prediction.label} ({min(99, int(100 * prediction.label_probability))}%)"


def _result_view(result: Segmentation, knows_patterns: bool) -> dict[str, Any]:
    picture = result.prediction.picture
    return {
        "label": _label(result.prediction),
        "mask": _png(result.mask),
        "size": result.mask.shape,  # A replayed capture need not have the model's shape.
        "picture": None if picture is None else _png(picture),
        "used": result.used,
        "notes": wording.in_page_terms(" ".join(result.notes), knows_patterns),
        "expected_iou": _number(result.expected_iou),
    }
