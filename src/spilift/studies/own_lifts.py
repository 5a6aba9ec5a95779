"""A user's own lifts, as further arms of the `lifts` study."""

import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spilift import plugins
from spilift.errors import SpiliftError
from spilift.networks.lifts import find_lift
from spilift.studies.claims import RIVAL_LIFTS
from spilift.studies.declaration import Above, Arm, Claim, Pick, Study

PAPERS_LIFTS = ("cross-attention", *RIVAL_LIFTS)


def with_lifts(study: Study, lifts: Sequence[str | type]) -> Study:
    """The study with an arm for each lift, and the claim that it beats the paper's six."""
    if not lifts:
        return study
    if study.name != "lifts":
        raise SpiliftError(f"Only the lifts study takes --lift, and not {study.name}.")
    arms, claims = list(study.arms), []
    for lift in lifts:
        reference = lift if isinstance(lift, str) else plugins.reference_to(lift)
        label = _label(reference)
        if any(arm.label == label for arm in arms):
            raise SpiliftError(f"The study already has a lift named {label}. Give each once.")
        arms.append(Arm(label, {"system": "stsf", "lift": reference}))
        check = Above(Pick((label,)), Pick(PAPERS_LIFTS))
        text = f"{label} beats the best of the paper's six lifts, trained alike."
        claims.append(Claim(text, None, [check], needs="nothing"))
    return replace(study, arms=arms, claims=[*claims, *study.claims])


def _label(reference: str) -> str:
    """Without the path to its file."""
    source, colon, name = reference.rpartition(":")
    return f"{Path(source).name}{colon}{name}"


def fingerprint(reference: str) -> str:
    """Changes when the lift's source does, so that an edited lift is trained again."""
    lift = find_lift(reference)
    file = getattr(inspect.getmodule(lift), "__file__", None)
    if file is not None:
        content = Path(file).read_bytes()
    else:
        # A notebook's class has no file.
        functions = [lift, *vars(lift).values()]
        codes = [function.__code__ for function in functions if inspect.isfunction(function)]
        content = repr([(code.co_code, code.co_consts, code.co_names) for code in codes]).encode()
    return f"{_label(reference)} {hashlib.sha256(content).hexdigest()}"
