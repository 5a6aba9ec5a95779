"""Which system, patterns and rate to use, from what studies measured. Needs no torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spilift.bench.frames import TOP_FRAME_RATE
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.studies.records import FLOOR, RECORDS_FILE, Record, read_records
from spilift.system_names import TWO_STAGE

_CLOSE_TO_FLOOR = 0.03
_ALTERNATIVES = 4
_FAILURES = {
    **dict.fromkeys(
        TWO_STAGE,
        "Collapse: under noise that it was not trained for, masks thin out, break up or vanish.",
    ),
    "spifs": "Imprinting: it draws much the same template whatever the scene.",
    "stsf": "Coarsening: masks stay in place, but swell and lose their outline.",
    "compact": "Coarsening: outlines round off and fine parts go, and the expected IoU falls.",
}

Curve = dict[float, float]
"""Mean score by SNR in dB; no noise is infinity."""


@dataclass(frozen=True)
class Option:
    arm: str
    system: str
    patterns: str
    measurements: int
    foreground_miou: float
    """The worst over the asked SNRs."""
    frame_rate: float


@dataclass(frozen=True)
class Advice:
    best: Option | None
    """None where nothing measured answers the question."""
    meets_needs: bool
    fails_by: str | None = None
    alternatives: list[Option] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def recommend(
    folder: PathLike,
    *,
    snr: float | tuple[float, float] | None = None,
    accuracy: float | None = None,
    frame_rate: float | None = None,
    dmd_rate: float = TOP_FRAME_RATE,
) -> Advice:
    """The best worst case over `snr` that is fast enough; with `accuracy`, the fastest to reach it.

    `folder` holds a study, or several beside each other. Without `snr` there is no noise.
    """
    ends = (np.inf,) if snr is None else np.atleast_1d(snr).tolist()
    low, high = min(ends), max(ends)
    if np.isnan(ends).any() or not (0 < dmd_rate < np.inf and (frame_rate or 0) >= 0):
        raise SpiliftError("The SNR must be a number, and rates must lie above 0.")
    if accuracy is not None and not 0 <= accuracy <= 1:
        raise SpiliftError(f"Give the accuracy as a fraction of 1, such as 0.85; not {accuracy:g}.")
    records = _records(Path(folder))
    options, cautions = _options(records, low, high, dmd_rate)
    if not options:
        return Advice(None, False, cautions=cautions)
    if (scale := records[0].scale) != "paper":
        meaning = "mean nothing" if scale == "smoke" else "understate fully trained networks"
        cautions.append(f"These records are at {scale} scale, and {meaning}.")

    fast = [option for option in options if option.frame_rate >= (frame_rate or 0)]
    if not fast:
        top = max(option.frame_rate for option in options)
        cautions.append(f"That frame rate lies outside what was measured: the most is {top:.0f}/s.")
    pool = fast or [option for option in options if option.frame_rate == top]
    ranked = sorted(pool, key=lambda option: (-option.foreground_miou, option.measurements))
    enough = [option for option in ranked if option.foreground_miou >= (accuracy or 0)]
    if not enough:
        cautions.append(f"Nothing measured reaches {accuracy:g} there. This comes closest.")
    elif accuracy is not None:
        ranked = sorted(enough, key=lambda option: option.measurements)
    best, *others = ranked
    floor = next((record.value for record in records if record.arm == FLOOR), 0)
    if best.foreground_miou < floor + _CLOSE_TO_FLOOR:
        cautions.append(f"One constant mask, which ignores the readings, scores {floor:.3f}.")
    if best.patterns == "learned" and low < np.inf:
        cautions.append(
            "That SNR is of its own readings. On one bench, learned patterns give about 6 dB less "
            "than radial ones."
        )
    met = bool(fast and enough)
    return Advice(best, met, _FAILURES.get(best.system), others[:_ALTERNATIVES], cautions)


def _records(folder: Path) -> list[Record]:
    own = folder if folder.is_file() else folder / RECORDS_FILE
    files = [own] if own.is_file() else sorted(folder.glob(f"*/{RECORDS_FILE}"))
    if not files:
        raise SpiliftError(
            f"{folder} holds no {RECORDS_FILE}. Make one with `spilift study choices`."
        )
    records = [
        record
        for file in files
        for record in read_records(file)
        if record.metric == "foreground_miou" and record.photons is record.radial_snr_db is None
    ]
    kinds = sorted({f"{record.data} at {record.scale} scale" for record in records})
    if len(kinds) > 1:
        raise SpiliftError(f"{folder} mixes {' and '.join(kinds)}. Name one study's folder.")
    if not kinds:
        raise SpiliftError(f"{folder} scores no masks. Run the choices study.")
    return list(dict.fromkeys(replace(record, study="") for record in records))


def _options(
    records: Sequence[Record], low: float, high: float, dmd_rate: float
) -> tuple[list[Option], list[str]]:
    """Those that were measured over the whole range, and a word on the rest."""
    scores: dict[tuple[str, str, str, int], dict[float, list[float]]] = defaultdict(dict)
    for r in records:
        if r.system and r.patterns and r.measurements:
            snr = np.inf if r.snr_db is None else r.snr_db
            scores[r.arm, r.system, r.patterns, r.measurements].setdefault(snr, []).append(r.value)
    options = []
    for key, by_snr in scores.items():
        curve = {snr: float(np.mean(by_snr[snr])) for snr in sorted(by_snr)}
        if min(curve) <= low and high <= max(curve):
            options.append(Option(*key, _worst(curve, low, high), dmd_rate / (2 * key[3])))
    if len(options) == len(scores):
        return options, []
    if options:
        return options, [
            f"Not measured at that SNR: {len(scores) - len(options)} of {len(scores)} options."
        ]
    lowest = min((min(by_snr) for by_snr in scores.values()), default=np.inf)
    reach = "only without noise" if lowest == np.inf else f"down to {lowest:g} dB"
    return [], [f"That SNR lies outside what was measured, which is {reach}."]


def _worst(curve: Curve, low: float, high: float) -> float:
    """Between measured SNRs, scores are taken as linear in the noise's amplitude."""
    inner = [snr for snr in curve if low < snr < high]
    asked, known = (-(10 ** (-np.array(snrs) / 20)) for snrs in ([low, high, *inner], list(curve)))
    return float(np.interp(asked, known, list(curve.values())).min())
