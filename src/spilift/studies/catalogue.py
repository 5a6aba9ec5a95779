"""Every study. A new one is one more entry here."""

from spilift.errors import SpiliftError
from spilift.studies import claims
from spilift.studies.declaration import PERMUTED, Arm, Chart, Study
from spilift.studies.records import USUAL_COUNT
from spilift.systems import SYSTEMS

STSF = Arm("STSF+TPLS", {"system": "stsf"})
SPIFS = Arm("SPIFS", {"system": "spifs"})
TA_HSI = Arm("TA-HSI", {"system": "ta-hsi"})
TA_CS = Arm("TA-CS", {"system": "ta-cs"})
COMPACT = Arm("compact, own patterns")
COMPACT_NATURAL = Arm("compact, natural", {"patterns": "natural"})
COMPACT_RADIAL = Arm("compact, radial", {"patterns": "radial"})
COMPACT_LEARNED = Arm("compact, learned", {"patterns": "learned"})
SPECTRUM = (TA_HSI, SPIFS, STSF)

_PROBES = [name for name, system in SYSTEMS.items() if system.family == "probe"]
_RATES = (64, 128, 256, 512, 1024, 2048)
_SNRS = [{"snr_db": snr} for snr in (20, 40, 30, 10)]
_AT_20_DB = {"snr_db": 20}
_CLEAN_AND_20_DB = [{}, _AT_20_DB]
_EQUAL_LIGHT = [{"radial_snr_db": snr, "radial_count": USUAL_COUNT} for snr in (20, 40, 30, 10)]

_REVERSAL = (
    claims.RECONSTRUCTION_WINS,
    claims.NOISE_REVERSES,
    claims.NOISY_TRAINING_HELPS,
    claims.NOISY_TRAINING_UNDOES,
    claims.STSF_IS_FLAT,
)
_SIGNATURES = (claims.RECONSTRUCTION_COLLAPSES, claims.SPIFS_IMPRINTS, claims.STSF_COARSENS)
_CLEAN = Chart("Accuracy without noise")
_CLEAN_DICE = Chart("Accuracy without noise, by Dice", "foreground_mdice")
_NOISY = Chart("Accuracy at 20 dB", at=_AT_20_DB)
_BY_SNR = Chart("Accuracy under detector noise", x="snr_db")
_BY_LIGHT = Chart("Accuracy at equal light", x="radial_snr_db")
_BY_RATE = Chart("Accuracy and speed without noise", x="measurements")
_SIGNATURE_CHARTS = (
    Chart("Collapse: how often masks fail at 20 dB", "failure_rate", at=_AT_20_DB),
    Chart("Collapse: how the failed masks look", "starved_share", at=_AT_20_DB),
    Chart("Imprinting: how alike the masks are", "self_similarity"),
    Chart("Coarsening: how far masks swell at 20 dB", "area_ratio", at=_AT_20_DB),
)


def _with(arm: Arm, label: str | None = None, **settings: object) -> Arm:
    return Arm(label or arm.label, {**arm.settings, **settings})


_STUDIES = (
    Study(
        "headlines",
        "The paper's three main claims, and Fig. 7's failures, from four trainings",
        "Does image-free segmentation beat reconstruction once there is noise?",
        [claims.BEATS_SPIFS, *_REVERSAL, *_SIGNATURES],
        [STSF, TA_HSI, SPIFS, _with(TA_HSI, "TA-HSI, trained at 20 dB", train_snr=(20, 20))],
        [_CLEAN, _BY_SNR, *_SIGNATURE_CHARTS],
        measure="failures",
        conditions=[{}, *_SNRS],
    ),
    Study(
        "comparison",
        "Fig. 3 and the clean reconstruct-then-segment baselines, with compact",
        "Which system gives the best masks, with and without noise?",
        [
            claims.BEATS_SPIFS,
            claims.RECONSTRUCTION_WINS,
            claims.NOISE_REVERSES,
            claims.OFF_THE_SHELF_FAILS,
        ],
        [
            *(STSF, SPIFS, TA_HSI, TA_CS),
            *(Arm(f"{name.upper()}, off the shelf", {"system": name}) for name in ("hsi", "cs")),
            *(COMPACT_NATURAL, COMPACT),
        ],
        [_CLEAN, _CLEAN_DICE, _NOISY],
        conditions=_CLEAN_AND_20_DB,
    ),
    Study(
        "components",
        "Figs. 2 and 4: SPIFS, no auxiliary loss, a fixed weight and TPLS",
        "Do the auxiliary loss and its schedule each improve STSF?",
        [claims.AUXILIARY_LOSS_HELPS, claims.SCHEDULE_HELPS, claims.BEATS_SPIFS],
        [
            SPIFS,
            _with(STSF, "STSF, no auxiliary loss", auxiliary="none"),
            _with(STSF, "STSF, fixed weight", auxiliary="fixed"),
            STSF,
        ],
        [
            _CLEAN,
            _CLEAN_DICE,
            Chart("Progress of training", "validation_mdice", x="step"),
            Chart("Quality of the auxiliary pictures", "auxiliary_psnr"),
        ],
        measure="components",
    ),
    Study(
        "lifts",
        "Table II: six lifts inside STSF",
        "Which lift gives STSF the best masks?",
        [claims.CROSS_ATTENTION_IS_BEST],
        [
            _with(STSF, "cross-attention"),
            *(_with(STSF, lift, lift=lift) for lift in claims.RIVAL_LIFTS),
        ],
        [_CLEAN, _CLEAN_DICE],
    ),
    Study(
        "encoders",
        "Table I: eight encoders and the physics inverse as reconstructors",
        "Which encoder recovers the most of a scene from its readings?",
        [claims.GRU_IS_BEST],
        [Arm(probe.removeprefix("probe-"), {"system": probe}) for probe in _PROBES],
        [Chart("Error of the pictures", "psnr"), Chart("Structure of the pictures", "ssim")],
        data="mnist",
    ),
    Study(
        "rates",
        "Fig. 6 a-c: 64 to 2,048 patterns",
        "How much accuracy do fewer patterns cost?",
        [claims.FEW_PATTERNS_SUFFICE, claims.SPIFS_PREFERS_FEW],
        [*(_with(arm, measurements=count) for arm in (STSF, SPIFS) for count in _RATES), COMPACT],
        [_BY_RATE, Chart("Accuracy and speed at 20 dB", x="measurements", at=_AT_20_DB)],
        conditions=_CLEAN_AND_20_DB,
        rates=(16, 32, 64, 128, 256),
    ),
    Study(
        "noise",
        "Figs. 5 and 6 d-f, noise-augmented training, and shot noise down to 100 photons",
        "Does noise reverse the ranking of reconstruction and image-free segmentation?",
        [*_REVERSAL, claims.SHOT_NOISE_REVERSES],
        [
            *(STSF, SPIFS, TA_HSI, TA_CS),
            _with(TA_HSI, "TA-HSI, trained at 20 dB", train_snr=(20, 20)),
            _with(TA_HSI, "TA-HSI, trained at 10-40 dB", train_snr=(10, 40)),
            _with(STSF, "STSF+TPLS, trained at 20 dB", train_snr=(20, 20), noise_reference="all"),
            COMPACT,
        ],
        [_BY_SNR, Chart("Accuracy under shot noise", x="photons")],
        conditions=[{}, *_SNRS, *({"photons": 10.0**power} for power in (8, 6, 4, 2))],
    ),
    Study(
        "amplification",
        "Eq. 7, predicted and measured: how much larger noise looks after reconstruction",
        "How much larger does noise look once a picture is reconstructed?",
        [claims.NOISE_IS_AMPLIFIED, claims.EQUATION_7_PREDICTS],
        [Arm(order, {"system": "hsi", "patterns": order}) for order in ("natural", "radial")],
        [
            Chart("The test of “20 to 70 times”", "scaled_amplification", at=_AT_20_DB),
            Chart("What an image-free system reads", "readings_shift", at=_AT_20_DB),
            Chart("What a segmenter of pictures reads", "image_shift", at=_AT_20_DB),
            Chart("The test of Eq. 7: measured", "amplification", at=_AT_20_DB),
            Chart("The test of Eq. 7: predicted", "predicted_amplification", at=_AT_20_DB),
        ],
        measure="amplification",
    ),
    Study(
        "failures",
        "Fig. 7: collapse, imprinting and coarsening",
        "Does each kind of lift fail in its own way?",
        _SIGNATURES,
        [*SPECTRUM, COMPACT],
        [*_SIGNATURE_CHARTS, _BY_SNR],
        data="mnist",
        measure="failures",
        conditions=_CLEAN_AND_20_DB,
    ),
    Study(
        "gradients",
        "Cosine, norm ratio and effective pull of the two losses under TPLS",
        "Do the two losses of STSF pull against each other, and does TPLS settle that?",
        [claims.GRADIENTS_ARE_ORTHOGONAL, claims.PULL_FALLS],
        [STSF],
        [
            Chart("Direction of the two gradients", "cosine", x="step"),
            Chart("How often they are opposed", "negative_share", x="step"),
            Chart("Their lengths", "norm_ratio", x="step"),
            Chart("Their lengths under TPLS", "pull", x="step"),
            Chart("How alike their lengths are", "norm_similarity", x="step"),
        ],
        data="mnist",
        measure="gradients",
    ),
    Study(
        "order",
        "Whether the order of the patterns matters to STSF",
        "Does the order of the patterns matter to STSF?",
        [claims.ORDER_IS_IDLE],
        [STSF, _with(STSF, "STSF+TPLS, permuted", patterns=PERMUTED)],
        [_CLEAN],
        data="mnist",
    ),
    Study(
        "bench",
        "Figs. 8-9: IoU, coverage and run-to-run IoU on repeated captures, yours or simulated",
        "Which system gives the same mask from one capture to the next?",
        [claims.STSF_REPEATS],
        [*SPECTRUM, COMPACT_NATURAL],
        [
            Chart("Steadiness from capture to capture", "run_to_run_iou"),
            Chart("Accuracy on the captures", "iou"),
            Chart("How much of the object is found", "coverage"),
            Chart("Accuracy without faults or noise", "simulated_iou"),
        ],
        data="mnist",
        measure="bench",
    ),
    Study(
        "patterns",
        "Ours: whether the spectrum holds once the patterns can see",
        "Does reconstruction still collapse under noise once the patterns can see?",
        [claims.RADIAL_RESCUES_RECONSTRUCTION],
        [
            *(
                _with(arm, f"{arm.label}, {order}", patterns=order, measurements=count)
                for order in ("natural", "radial", "learned")
                for arm in SPECTRUM
                for count in (64, 512)
            ),
            *(COMPACT_NATURAL, COMPACT_RADIAL, COMPACT_LEARNED),
        ],
        [_BY_LIGHT, Chart("Accuracy at equal SNR, which no one bench has", x="snr_db"), _BY_RATE],
        conditions=[{}, *_EQUAL_LIGHT, *_SNRS],
        rates=(32, 64, 128, 256),
    ),
    Study(
        "choices",
        "Ours, and the quickest: which patterns the default system needs, and how many",
        "Which patterns should my bench show, and how many?",
        [claims.RADIAL_WINS_IN_DIM_LIGHT, claims.LEARNED_WIN_AT_LOW_RATES],
        [COMPACT_RADIAL, COMPACT_LEARNED],
        [
            _BY_LIGHT,
            _BY_RATE,
            *(
                Chart(
                    f"Accuracy and speed at equal light of {snr} dB",
                    x="measurements",
                    at={"radial_snr_db": snr},
                )
                for snr in (20, 10)
            ),
        ],
        conditions=[{}, *_EQUAL_LIGHT],
        rates=(16, 32, 64, 128, 256),
        advises=True,
    ),
)
STUDIES = {study.name: study for study in _STUDIES}


def find_study(name: str) -> Study:
    if name not in STUDIES:
        raise SpiliftError(f"There is no study '{name}'. Use one of: {', '.join(STUDIES)}.")
    return STUDIES[name]
