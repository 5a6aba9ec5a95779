"""Which system, patterns and rate to use, from what studies measured. Needs no torch."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spilift.bench.frames import TOP_FRAME_RATE
from spilift.errors import SpiliftError
from spilift.files import PathLike
from spilift.studies.records import FLOOR, RECORDS_FILE, USUAL_COUNT, Record, read_records
from spilift.systems import SYSTEMS

NOISE_BY_RATE = (
    "In these records the noise grows as patterns get fewer, which understates low rates. On one "
    "bench it stays the same. Repeat the study's command to measure that, without training."
)
_CLOSE_TO_FLOOR = 0.03
_ALTERNATIVES = 4
_FAILURES = {
    **dict.fromkeys(
        (name for name, system in SYSTEMS.items() if system.two_stage),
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

    `folder` holds a study, or several beside each other. Patterns are compared at equal light:
    `snr`, in dB, is what 512 radial patterns have on the bench. Without it there is no noise.

    >>> recommend("results/wbc/choices", snr=10).best.patterns
    'radial'
    """
    records = _records(Path(folder))
    return advise(records, snr=snr, accuracy=accuracy, frame_rate=frame_rate, dmd_rate=dmd_rate)


def masks_a_second(measurements: float, dmd_rate: float = TOP_FRAME_RATE) -> float:
    """Each pattern takes a pair of frames."""
    return dmd_rate / (2 * measurements)


def follows_the_rate(records: Sequence[Record]) -> bool:
    """Whether equal light was set anew for each number of patterns."""
    return any(record.radial_count not in (None, USUAL_COUNT) for record in records)


def advise(
    records: Sequence[Record],
    *,
    snr: float | tuple[float, float] | None = None,
    accuracy: float | None = None,
    frame_rate: float | None = None,
    dmd_rate: float = TOP_FRAME_RATE,
) -> Advice:
    """As `recommend`, from the records of one dataset and scale."""
    ends = (np.inf,) if snr is None else np.atleast_1d(snr).tolist()
    low, high = min(ends), max(ends)
    if np.isnan(ends).any() or not (0 < dmd_rate < np.inf and (frame_rate or 0) >= 0):
        raise SpiliftError("The SNR must be a number, and rates must lie above 0.")
    if accuracy is not None and not 0 <= accuracy <= 1:
        raise SpiliftError(f"Give the accuracy as a fraction of 1, such as 0.85; not {accuracy:g}.")
    records = [r for r in records if r.metric == "foreground_miou" and r.photons is None]
    comparable, remarks = _at_equal_light(records)
    options, cautions = _options(comparable, low, high, dmd_rate)
    if not options:
        return Advice(None, False, cautions=cautions)
    if low < np.inf:
        cautions += remarks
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
        if record.metric == "foreground_miou"
    ]
    kinds = sorted({f"{record.data} at {record.scale} scale" for record in records})
    if len(kinds) > 1:
        raise SpiliftError(f"{folder} mixes {' and '.join(kinds)}. Name one study's folder.")
    if not kinds:
        raise SpiliftError(f"{folder} scores no masks. Run the choices study.")
    return list(dict.fromkeys(replace(record, study="") for record in records))


def _at_equal_light(records: Sequence[Record]) -> tuple[list[Record], list[str]]:
    """Those that one bench could give, with its SNR as `snr_db`, and a word on that SNR.

    Noise that follows each set's own readings flatters the sets that gather less signal.
    """
    if any(record.radial_snr_db is not None for record in records):
        kept = [replace(r, snr_db=r.radial_snr_db) for r in records if r.snr_db is None]
        return kept, [NOISE_BY_RATE] if follows_the_rate(records) else []
    noisy = Counter(record.patterns for record in records if record.snr_db is not None)
    if not noisy:
        return list(records), []
    [(usual, _)] = noisy.most_common(1)
    remarks = []
    if len(noisy) > 1:
        remarks.append(
            f"Only {usual} patterns are compared, at the SNR of their own readings, since these "
            "records hold nothing at equal light. The choices study compares sets of patterns."
        )
    return [r for r in records if r.snr_db is None or r.patterns == usual], remarks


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
            rate = masks_a_second(key[3], dmd_rate)
            options.append(Option(*key, _worst(curve, low, high), rate))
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
