"""Every study. A new one is one more entry here."""

from spilift.errors import SpiliftError
from spilift.studies.declaration import PERMUTED, Arm, Chart, Study
from spilift.system_names import PROBES

STSF = Arm("STSF+TPLS", {"system": "stsf"})
SPIFS = Arm("SPIFS", {"system": "spifs"})
TA_HSI = Arm("TA-HSI", {"system": "ta-hsi"})
TA_CS = Arm("TA-CS", {"system": "ta-cs"})
COMPACT = Arm("compact, own patterns")
COMPACT_NATURAL = Arm("compact, natural", {"patterns": "natural"})
COMPACT_RADIAL = Arm("compact, radial", {"patterns": "radial"})
COMPACT_LEARNED = Arm("compact, learned", {"patterns": "learned"})
SPECTRUM = (TA_HSI, SPIFS, STSF)

_RIVAL_LIFTS = ("recurrent-broadcast", "sub-pixel", "implicit-field", "kan", "state-space")
_RATES = (64, 128, 256, 512, 1024, 2048)
_SNRS = [{"snr_db": snr} for snr in (20, 40, 30, 10)]
_AT_20_DB = {"snr_db": 20}
_CLEAN_AND_20_DB = [{}, _AT_20_DB]
_BOTH_NOISES = [{}, *_SNRS, *({"radial_snr_db": snr} for snr in (30, 20, 10))]


def _with(arm: Arm, label: str | None = None, **settings: object) -> Arm:
    return Arm(label or arm.label, {**arm.settings, **settings})


_STUDIES = (
    Study(
        "headlines",
        "The paper's three main claims, and Fig. 7's failures, from four trainings",
        [STSF, TA_HSI, SPIFS, _with(TA_HSI, "TA-HSI, trained at 20 dB", train_snr=(20, 20))],
        [
            Chart("No noise"),
            Chart("20 dB", at=_AT_20_DB),
            Chart("Imprinting", "self_similarity"),
            Chart("Failures at 20 dB", "failure_rate", at=_AT_20_DB),
        ],
        measure="failures",
        conditions=[{}, *_SNRS],
    ),
    Study(
        "comparison",
        "Fig. 3 and the clean reconstruct-then-segment baselines, with compact",
        [
            *(STSF, SPIFS, TA_HSI, TA_CS),
            *(Arm(f"{name.upper()}, off the shelf", {"system": name}) for name in ("hsi", "cs")),
            *(COMPACT_NATURAL, COMPACT),
        ],
        [Chart("No noise"), Chart("No noise", "foreground_mdice"), Chart("20 dB", at=_AT_20_DB)],
        conditions=_CLEAN_AND_20_DB,
    ),
    Study(
        "components",
        "Figs. 2 and 4: SPIFS, no auxiliary loss, a fixed weight and TPLS",
        [
            SPIFS,
            _with(STSF, "STSF, no auxiliary loss", auxiliary="none"),
            _with(STSF, "STSF, fixed weight", auxiliary="fixed"),
            STSF,
        ],
        [
            Chart("Components"),
            Chart("Components", "foreground_mdice"),
            Chart("Training", "validation_mdice", x="step"),
            Chart("Auxiliary images", "auxiliary_psnr"),
        ],
        measure="components",
    ),
    Study(
        "lifts",
        "Table II: six lifts inside STSF",
        [_with(STSF, "cross-attention"), *(_with(STSF, lift, lift=lift) for lift in _RIVAL_LIFTS)],
        [Chart("Lifts"), Chart("Lifts", "foreground_mdice")],
    ),
    Study(
        "encoders",
        "Table I: eight encoders and the physics inverse as reconstructors",
        [Arm(probe.removeprefix("probe-"), {"system": probe}) for probe in PROBES],
        [Chart("Encoders", "psnr"), Chart("Encoders", "ssim")],
        data="mnist",
    ),
    Study(
        "rates",
        "Fig. 6 a-c: 64 to 2,048 patterns",
        [*(_with(arm, measurements=count) for arm in (STSF, SPIFS) for count in _RATES), COMPACT],
        [Chart("No noise", x="measurements"), Chart("20 dB", x="measurements", at=_AT_20_DB)],
        conditions=_CLEAN_AND_20_DB,
        rates=(16, 32, 64, 128, 256),
    ),
    Study(
        "noise",
        "Figs. 5 and 6 d-f, noise-augmented training, and shot noise down to 100 photons",
        [
            *(STSF, SPIFS, TA_HSI, TA_CS),
            _with(TA_HSI, "TA-HSI, trained at 20 dB", train_snr=(20, 20)),
            _with(TA_HSI, "TA-HSI, trained at 10-40 dB", train_snr=(10, 40)),
            _with(STSF, "STSF+TPLS, trained at 20 dB", train_snr=(20, 20), noise_reference="all"),
            COMPACT,
        ],
        [Chart("Detector noise", x="snr_db"), Chart("Shot noise", x="photons")],
        conditions=[{}, *_SNRS, *({"photons": 10.0**power} for power in (8, 6, 4, 2))],
    ),
    Study(
        "amplification",
        "Eq. 7, predicted and measured: how much larger noise looks after reconstruction",
        [Arm(order, {"system": "hsi", "patterns": order}) for order in ("natural", "radial")],
        [
            Chart("Measured", "amplification", at=_AT_20_DB),
            Chart("Predicted by Eq. 7", "predicted_amplification", at=_AT_20_DB),
            Chart("After min-max scaling", "scaled_amplification", at=_AT_20_DB),
            Chart("Image-free input", "readings_shift", at=_AT_20_DB),
            Chart("Reconstructed input", "image_shift", at=_AT_20_DB),
        ],
        measure="amplification",
    ),
    Study(
        "failures",
        "Fig. 7: collapse, imprinting and coarsening",
        [*SPECTRUM, COMPACT],
        [
            Chart("Imprinting", "self_similarity"),
            Chart("Failures at 20 dB", "failure_rate", at=_AT_20_DB),
            Chart("Collapse at 20 dB", "starved_share", at=_AT_20_DB),
            Chart("Coarsening at 20 dB", "area_ratio", at=_AT_20_DB),
            Chart("Accuracy", x="snr_db"),
        ],
        data="mnist",
        measure="failures",
        conditions=_CLEAN_AND_20_DB,
    ),
    Study(
        "gradients",
        "Cosine, norm ratio and effective pull of the two losses under TPLS",
        [STSF],
        [
            Chart("By phase", metric, x="step")
            for metric in ("cosine", "negative_share", "norm_ratio", "pull", "norm_similarity")
        ],
        data="mnist",
        measure="gradients",
    ),
    Study(
        "order",
        "Whether the order of the patterns matters to STSF",
        [STSF, _with(STSF, "STSF+TPLS, permuted", patterns=PERMUTED)],
        [Chart("Order")],
        data="mnist",
    ),
    Study(
        "bench",
        "Figs. 8-9: IoU, coverage and run-to-run IoU on repeated captures, yours or simulated",
        [*SPECTRUM, COMPACT_NATURAL],
        [
            Chart("Clean simulation", "simulated_iou"),
            Chart("Captures", "iou"),
            Chart("Captures", "coverage"),
            Chart("Between captures", "run_to_run_iou"),
        ],
        data="mnist",
        measure="bench",
    ),
    Study(
        "patterns",
        "Ours: whether the spectrum holds once the patterns can see",
        [
            *(
                _with(arm, f"{arm.label}, {order}", patterns=order, measurements=count)
                for order in ("natural", "radial", "learned")
                for arm in SPECTRUM
                for count in (64, 512)
            ),
            *(COMPACT_NATURAL, COMPACT_RADIAL, COMPACT_LEARNED),
        ],
        [
            Chart("No noise"),
            Chart("Equal SNR", x="snr_db"),
            Chart("Equal absolute noise", x="radial_snr_db"),
            Chart("No noise", x="measurements"),
        ],
        conditions=_BOTH_NOISES,
        rates=(32, 64, 128, 256),
    ),
    Study(
        "choices",
        "Ours, and the quickest: which patterns the default system needs, and how many",
        [COMPACT_RADIAL, COMPACT_LEARNED],
        [
            Chart("No noise", x="measurements"),
            Chart("20 dB", x="measurements", at=_AT_20_DB),
            Chart("Equal SNR", x="snr_db"),
            Chart("Equal absolute noise", x="radial_snr_db"),
        ],
        conditions=_BOTH_NOISES,
        rates=(16, 32, 64, 128, 256),
    ),
)
STUDIES = {study.name: study for study in _STUDIES}


def find_study(name: str) -> Study:
    if name not in STUDIES:
        raise SpiliftError(f"There is no study '{name}'. Use one of: {', '.join(STUDIES)}.")
    return STUDIES[name]
