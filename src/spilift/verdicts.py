"""What a model's judge can say of a capture."""

from spilift.errors import Refusal

SOUND, EMPTY, UNFAMILIAR = "sound", "empty", "unfamiliar scene"
OTHER_PATTERNS, TOO_NOISY = "other patterns", "too noisy"
VERDICTS = (SOUND, EMPTY, UNFAMILIAR, OTHER_PATTERNS, TOO_NOISY)
"""In the order of a model file's `judgement`."""

NOTES = {
    EMPTY: "The field of view looks empty.",
    UNFAMILIAR: "The scene is unlike those that the model was trained on, so doubt its mask.",
    OTHER_PATTERNS: "The readings do not look like a scene under these patterns.",
    TOO_NOISY: "The readings are mostly noise.",
}
_CAUSES = {
    OTHER_PATTERNS: (
        "The readings do not look like any scene under these patterns. Other patterns were "
        "displayed, or in another order, or a frame slipped.",
        "Check the trigger, and say what was displayed with --patterns and --size. "
        "`spilift inspect` suggests them.",
    ),
    TOO_NOISY: (
        "The readings are only noise, or are of unknown patterns.",
        "Check the light, the trigger and --patterns.",
    ),
}
REFUSED = tuple(_CAUSES)


def refusal(verdict: str, notes: list[str]) -> Refusal:
    cause, remedy = _CAUSES[verdict]
    error = Refusal(" ".join([cause, *notes, remedy]))
    error.verdict, error.cause = verdict, cause
    return error
