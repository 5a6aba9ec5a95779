"""The paper's own figures (Han et al., arXiv:2607.22077), to show beside ours.

Scores are percentages here, as printed. Those that follow from a printed margin are included.
"""

from collections.abc import Iterator
from typing import Any

from spilift.studies.records import USUAL_COUNT, Record

_MIOU, _MDICE = "foreground_miou", "foreground_mdice"
_Row = tuple[str, str, dict[str, Any], float | None, float | None, float | None]

# Arm, metric, conditions, then Carvana, MNIST and WBC.
_PERCENTAGES: list[_Row] = [
    ("STSF+TPLS", _MIOU, {}, 74.4, 56.3, 52.5),
    ("STSF+TPLS", _MDICE, {}, 85.3, 72.0, 68.6),
    ("SPIFS", _MIOU, {}, 68.8, 46.4, 49.3),
    ("SPIFS", _MDICE, {}, 81.5, 63.3, 65.6),
    # The paper prints only the better of the two.
    *((arm, _MIOU, dict[str, Any](), 87.7, 57.8, 54.3) for arm in ("TA-HSI", "TA-CS")),
    ("cross-attention", _MIOU, {}, 74.4, 56.3, None),
    ("STSF, no auxiliary loss", _MIOU, {}, 70.2, None, None),
    ("STSF, fixed weight", _MIOU, {}, 73.0, None, None),
    ("STSF+TPLS", _MIOU, {"measurements": 64}, 68.7, 54.3, 49.1),
    ("STSF+TPLS", _MIOU, {"measurements": 128}, None, 57.0, 53.5),
    ("SPIFS", _MIOU, {"measurements": 64}, None, 52.9, None),
    ("STSF+TPLS", _MIOU, {"snr_db": 40}, 74.4, None, None),
    ("STSF+TPLS", _MIOU, {"snr_db": 30}, 74.4, None, None),
    ("STSF+TPLS", _MIOU, {"snr_db": 20}, 74.3, 56.5, 52.8),
    ("STSF+TPLS", _MIOU, {"snr_db": 10}, 70.2, None, None),
    ("SPIFS", _MIOU, {"snr_db": 20}, 69.7, 42.6, 49.1),
    ("TA-HSI", _MIOU, {"snr_db": 40}, 87.5, None, None),
    ("TA-HSI", _MIOU, {"snr_db": 20}, 69.6, 35.9, 47.9),
    ("TA-HSI", _MIOU, {"snr_db": 10}, 51.0, None, None),
    ("HSI, off the shelf", _MIOU, {"snr_db": 20}, 29.8, 27.6, 21.3),
    *(
        (lift, metric, dict[str, Any](), None, None, value)
        for lift, values in {
            "cross-attention": (52.50, 68.59),
            "recurrent-broadcast": (50.86, 67.11),
            "sub-pixel": (50.52, 66.84),
            "implicit-field": (49.92, 66.23),
            "kan": (49.46, 65.84),
            "state-space": (48.20, 64.64),
        }.items()
        for metric, value in zip((_MIOU, _MDICE), values, strict=True)
    ),
    ("TA-HSI", "self_similarity", {}, None, 42, None),
    ("SPIFS", "self_similarity", {}, None, 82, None),
    ("STSF+TPLS", "self_similarity", {}, None, 50, None),
    ("true masks", "self_similarity", {}, None, 30, None),
    ("TA-HSI", "failure_rate", {"snr_db": 20}, None, 23.9, None),
    ("SPIFS", "failure_rate", {"snr_db": 20}, None, 0.4, None),
    ("STSF+TPLS", "failure_rate", {"snr_db": 20}, None, 0.3, None),
    ("TA-HSI", "starved_share", {"snr_db": 20}, None, 94, None),
    ("TA-HSI", "simulated_iou", {}, None, 70, None),
    ("TA-HSI", "iou", {}, None, 49, None),
    ("SPIFS", "iou", {}, None, 33, None),
    ("STSF+TPLS", "iou", {}, None, 56, None),
    ("TA-HSI", "coverage", {}, None, 52, None),
    ("STSF+TPLS", "coverage", {}, None, 99, None),
    ("TA-HSI", "run_to_run_iou", {}, None, 47, None),
    ("STSF+TPLS", "run_to_run_iou", {}, None, 99, None),
]
# Table I at 512 patterns: PSNR and SSIM on MNIST, then on Fashion-MNIST.
_PROBES = {
    "physics": (9.02, 0.431, 10.06, 0.378),
    "fc": (13.88, 0.699, 15.94, 0.611),
    "cnn": (13.37, 0.697, 15.40, 0.606),
    "unet": (13.29, 0.686, 15.25, 0.604),
    "gcn": (13.15, 0.679, 14.02, 0.545),
    "transformer": (14.50, 0.722, 15.75, 0.610),
    "rnn": (13.06, 0.675, 15.72, 0.601),
    "lstm": (16.05, 0.765, 18.25, 0.684),
    "gru": (16.32, 0.768, 18.37, 0.686),
}
_BY_PHASE = {"pull": (2.4, 1.0, 0.2), "norm_ratio": (0.3, 1.0, 1.7), "cosine": (0, 0, 0)}
PHASE_ENDS = (108, 216, 360)


def published(data: str) -> Iterator[Record]:
    """The paper's figures on one of its datasets."""
    for arm, metric, conditions, *values in _PERCENTAGES:
        value = dict(zip(("carvana", "mnist", "wbc"), values, strict=True)).get(data)
        if value is not None:
            held = {"measurements": USUAL_COUNT} | conditions
            yield Record(arm=arm, metric=metric, value=value / 100, **held)  # type: ignore[arg-type]
    if data in ("mnist", "fashion-mnist"):
        for arm, scores in _PROBES.items():
            psnr, ssim = scores[:2] if data == "mnist" else scores[2:]
            yield Record(arm=arm, metric="psnr", value=psnr)
            yield Record(arm=arm, metric="ssim", value=ssim)
    if data == "mnist":
        for metric, phases in _BY_PHASE.items():
            for step, mean in zip(PHASE_ENDS, phases, strict=True):
                yield Record(arm="STSF+TPLS", metric=metric, step=step, value=mean)
