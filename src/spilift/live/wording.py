"""The page's own words for what a model looks for, and for why a capture has no mask."""

import re

from spilift.live.feed import Frame
from spilift.runtime import Model

_PURPOSES = {
    "mnist": "Finds the strokes of one bright, upright, centred digit.",
    "wbc": "Finds the central white blood cell of a smear, dark on a bright ground.",
    "shapes": "Finds whatever is bright against a darker ground.",
}
_OPTION = re.compile(r"(?<![\w-])--[a-z]|`spilift ")
_PROFILE_ADVICE = "State how the file was measured in a bench profile, and start again with it."
_DARK = "Draw something, upload a picture, or press Examples."
_NOISY = "Raise the SNR, lower the faults, or show a scene with more contrast."


def purpose(model: Model) -> str:
    if model.card.output != "mask":
        return "Reconstructs a picture, and makes no mask."
    usual = f"Finds {', '.join(model.classes[1:])} in scenes like those it was trained on."
    return _PURPOSES.get(model.card.recipe["data"], usual)


def without_options(message: str) -> str:
    """The sentences that send nobody to the command line, which `predict`'s messages do."""
    sentences = re.split(r"(?<=[.?])\s+", message)
    return " ".join(sentence for sentence in sentences if not _OPTION.search(sentence))


def refusal(frame: Frame, knows_patterns: bool) -> dict[str, str]:
    """A title and an explanation, for a frame with an error."""
    assert frame.error is not None
    cause = without_options(frame.error)
    if frame.shot is None:
        return {"title": "Capture lost", "text": cause or frame.error}
    if frame.shot.scene is not None:  # On a simulated bench the page holds every remedy.
        if not frame.shot.scene.any():
            return {"title": "The scene is dark", "text": _DARK}
        if "noise" in frame.error:
            return {"title": "Too noisy for a mask", "text": _NOISY}
    if cause != frame.error and not knows_patterns:
        cause = f"{cause} {_PROFILE_ADVICE}"
    return {"title": "No mask", "text": cause or frame.error}
