"""The page's own words for what a model looks for, and for why a capture has no mask."""

import re

from spilift.live.feed import Frame
from spilift.runtime import Model
from spilift.verdicts import EMPTY, OTHER_PATTERNS, SOUND, TOO_NOISY, UNFAMILIAR

_PURPOSES = {
    "mnist": "Finds the strokes of one bright, upright, centred digit.",
    "wbc": "Finds the central white blood cell of a smear, dark on a bright ground.",
    "shapes": "Finds whatever is bright against a darker ground.",
}
VERDICT_MEANINGS = {
    SOUND: "The readings look like a scene that the model knows",
    EMPTY: "Nothing is in view",
    UNFAMILIAR: "Unlike its training scenes, so doubt the mask",
    OTHER_PATTERNS: "The readings do not fit these patterns",
    TOO_NOISY: "The readings are mostly noise",
}
_OPTION = re.compile(r"(?<![\w-])--([a-z][\w-]*)")
_PROFILE_ADVICE = " Such settings go in a bench profile, which spilift live takes as --profile."
_DARK = "Draw something, upload a picture, or press Examples."
_NOISY_SIMULATION = "Raise the SNR, lower the faults, or show a scene with more contrast."
_NOISY_BENCH = "The readings are mostly noise. Check the light, the detector and the trigger."


def purpose(model: Model) -> str:
    if model.card.output != "mask":
        return "Reconstructs a picture, and makes no mask."
    usual = f"Finds {', '.join(model.classes[1:])} in scenes like those it was trained on."
    return _PURPOSES.get(model.card.recipe["data"], usual)


def in_page_terms(message: str, knows_patterns: bool) -> str:
    """A message that was written for `predict`, whose options `live` lacks.

    A lab's own file needs those settings still, and gets them from a profile. Any other bench
    knows its patterns, so advice on them is left out.
    """
    if not _OPTION.search(message):
        return message
    if knows_patterns:
        sentences = re.split(r"(?<=[.?])\s+", message)
        return " ".join(sentence for sentence in sentences if not _OPTION.search(sentence))
    return _OPTION.sub(r"“\1”", message) + _PROFILE_ADVICE


def refusal(frame: Frame, knows_patterns: bool) -> dict[str, str]:
    """A title and an explanation, for a frame with an error."""
    assert frame.error is not None
    if frame.shot is None and knows_patterns:
        # A device's advice is on the bench's own options, which `live` has.
        return {"title": "Capture lost", "text": frame.error}
    scene = None if frame.shot is None else frame.shot.scene  # Only a simulated bench has one.
    if scene is not None and not scene.any():
        return {"title": "The scene is dark", "text": _DARK}
    # A model without a judge has no verdict, and says the same in its message.
    if knows_patterns and (frame.verdict == TOO_NOISY or "only noise" in frame.error):
        advice = _NOISY_BENCH if scene is None else _NOISY_SIMULATION
        return {"title": "Too noisy for a mask", "text": advice}
    return {"title": "No mask", "text": in_page_terms(frame.error, knows_patterns) or frame.error}
