"""What the paper claims, and what we ask ourselves, as comparisons between records."""

import math

from spilift.studies.declaration import Above, Between, Claim, Close, Pick, Ratio
from spilift.studies.published import PHASE_ENDS

RIVAL_LIFTS = ("recurrent-broadcast", "sub-pixel", "implicit-field", "kan", "state-space")
_RIVAL_ENCODERS = ("fc", "cnn", "unet", "gcn", "transformer", "rnn", "lstm")
_STSF, _TASK_ADAPTED = "STSF+TPLS", ("TA-HSI", "TA-CS")
_NOISE_TRAINED = "TA-HSI, trained at 20 dB"


def _score(*arms: str, metric: str = "foreground_miou") -> Pick:
    return Pick(arms, metric)


def _at_20_db(*arms: str, metric: str = "foreground_miou") -> Pick:
    return Pick(arms, metric, (("snr_db", 20),), "{arm}, tested at 20 dB")


def _with(count: int, arm: str) -> Pick:
    return Pick((arm,), at=(("measurements", count),), label=f"{{arm}}, {count} patterns")


def _in_dim_light(arm: str) -> Pick:
    return Pick((arm,), at=(("radial_snr_db", 10),))


def _in_phase(number: int, metric: str) -> Pick:
    return Pick((_STSF,), metric, (("step", PHASE_ENDS[number - 1]),), f"phase {number}")


def _ratio(metric: str, label: str, stated: str = "") -> Pick:
    return Pick(("natural",), metric, (("snr_db", 20),), label, untrained=True, stated=stated)


BEATS_SPIFS = Claim(
    "STSF+TPLS beats SPIFS.",
    "It leads by 5.6 points on Carvana, 9.9 on MNIST and 3.2 on WBC.",
    [Above(_score(_STSF), _score("SPIFS"))],
)
RECONSTRUCTION_WINS = Claim(
    "Without noise, task-adapted reconstruction beats STSF+TPLS.",
    "The better of TA-HSI and TA-CS leads by 13.3 points on Carvana, 1.5 on MNIST and 1.8 on WBC.",
    [Above(_score(*_TASK_ADAPTED), _score(_STSF))],
)
NOISE_REVERSES = Claim(
    "At 20 dB, STSF+TPLS beats task-adapted reconstruction.",
    "It leads the better of TA-HSI and TA-CS by 4.7 points on Carvana, 21.7 on MNIST and 3.1 on "
    "WBC.",
    [Above(_at_20_db(_STSF), _at_20_db(*_TASK_ADAPTED))],
)
NOISY_TRAINING_HELPS = Claim(
    "Training with noise raises TA-HSI's score at 20 dB.",
    "It is stated for MNIST, with figures in the supplement only.",
    [Above(_at_20_db(_NOISE_TRAINED), _at_20_db("TA-HSI"))],
)
NOISY_TRAINING_UNDOES = Claim(
    "Trained with noise, TA-HSI beats STSF+TPLS at 20 dB again.",
    "This follows from its statement that such training restores TA-HSI's accuracy.",
    [Above(_at_20_db(_NOISE_TRAINED), _at_20_db(_STSF))],
    variants_of=("TA-HSI",),
)
STSF_IS_FLAT = Claim(
    "Noise of 20 dB moves the score of STSF+TPLS by less than a point.",
    "It moves by at most 0.3 points on all three datasets.",
    [Close(_at_20_db(_STSF), _score(_STSF), 1)],
)
SHOT_NOISE_REVERSES = Claim(
    "At 100 photons a pair, STSF+TPLS beats task-adapted reconstruction.",
    "It is stated, with figures in the supplement only.",
    [Above(*(Pick(arms, at=(("photons", 100),)) for arms in ((_STSF,), _TASK_ADAPTED)))],
)
OFF_THE_SHELF_FAILS = Claim(
    "At 20 dB, a segmenter trained on true scenes does worse on reconstructions than TA-HSI.",
    "It scores 29.8 on Carvana, 27.6 on MNIST and 21.3 on WBC.",
    [Above(_at_20_db("TA-HSI"), _at_20_db("HSI, off the shelf"))],
)
AUXILIARY_LOSS_HELPS = Claim(
    "An auxiliary loss of fixed weight improves STSF.",
    "It adds 2.8 points on Carvana, the only dataset tried.",
    [Above(_score("STSF, fixed weight"), _score("STSF, no auxiliary loss"))],
    variants_of=(_STSF,),
)
SCHEDULE_HELPS = Claim(
    "TPLS beats a fixed weight.",
    "It adds 1.4 points on Carvana, the only dataset tried.",
    [Above(_score(_STSF), _score("STSF, fixed weight"))],
)
CROSS_ATTENTION_IS_BEST = Claim(
    "Cross-attention is the best of the six lifts.",
    "It leads the next by 1.6 points on WBC, the only dataset tried.",
    [Above(_score("cross-attention"), _score(*RIVAL_LIFTS))],
)
GRU_IS_BEST = Claim(
    "The GRU is the best of the eight encoders.",
    "It leads the LSTM by 0.27 dB on MNIST and by 0.12 dB on Fashion-MNIST.",
    [Above(_score("gru", metric="psnr"), _score(*_RIVAL_ENCODERS, metric="psnr"))],
    scored_by="ssim",
)
FEW_PATTERNS_SUFFICE = Claim(
    "STSF+TPLS scores within 6 points with 64 patterns of what it does with 512.",
    "It loses 5.7 points on Carvana, 2.0 on MNIST and 3.4 on WBC.",
    [Close(_with(64, _STSF), _with(512, _STSF), 6)],
)
SPIFS_PREFERS_FEW = Claim(
    "SPIFS does better with 64 patterns than with 512.",
    "It scores 52.9 against 46.4 on MNIST, the only dataset with both figures.",
    [Above(_with(64, "SPIFS"), _with(512, "SPIFS"))],
)
SPIFS_IMPRINTS = Claim(
    "SPIFS draws more alike masks for different scenes than STSF+TPLS does.",
    "Their masks agree by 82% and by 50% on MNIST, the only dataset tried.",
    [Above(*(_score(arm, metric="self_similarity") for arm in ("SPIFS", _STSF)))],
)
RECONSTRUCTION_COLLAPSES = Claim(
    "At 20 dB, more masks fail with TA-HSI than with STSF+TPLS.",
    "23.9% fail against 0.3% on MNIST, the only dataset tried.",
    [Above(*(_at_20_db(arm, metric="failure_rate") for arm in ("TA-HSI", _STSF)))],
)
STSF_COARSENS = Claim(
    "At 20 dB, the masks of STSF+TPLS are larger than the true ones.",
    "It describes them as dilated on MNIST, and gives no figure for all scenes.",
    [Between(_at_20_db(_STSF, metric="area_ratio"), 1, math.inf)],
)
NOISE_IS_AMPLIFIED = Claim(
    "The same noise shifts a reconstructed picture 20 to 70 times as much as the readings.",
    "At 20 dB, the picture shifts by 3.5 to 6.7% and the readings by at most 0.4%.",
    [Between(_ratio("scaled_amplification", "natural patterns", "20 to 70"), 20, 70)],
    needs="the paper's data",
)
EQUATION_7_PREDICTS = Claim(
    "Eq. 7 predicts the δ ratio to within 5%.",
    "It is derived to first order. The 5% is our reading of that.",
    [
        Ratio(
            _ratio("amplification", "δ ratio, measured"),
            _ratio("predicted_amplification", "δ ratio, predicted"),
            5,
        )
    ],
    needs="nothing",
)
GRADIENTS_ARE_ORTHOGONAL = Claim(
    "The cosine between the two losses' gradients stays within 0.1 of zero.",
    "It is about 0 throughout. The 0.1 is our reading of that.",
    [Between(_in_phase(number, "cosine"), -0.1, 0.1) for number in (1, 2, 3)],
    needs="the paper's scale",
)
PULL_FALLS = Claim(
    "Under TPLS, the pull of the auxiliary loss falls from phase to phase.",
    "It falls from about 2.4 to 1.0 and 0.2.",
    [Above(_in_phase(number, "pull"), _in_phase(number + 1, "pull")) for number in (1, 2)],
    needs="the paper's scale",
)
ORDER_IS_IDLE = Claim(
    "Shuffling the patterns moves the score of STSF+TPLS by less than a point.",
    "It finds no loss on MNIST, with figures in the supplement only. The point is our reading.",
    [Close(_score("STSF+TPLS, permuted"), _score(_STSF), 1)],
)
STSF_REPEATS = Claim(
    "Repeated captures give STSF+TPLS steadier masks than TA-HSI.",
    "The masks agree by 99% and by 47%, on two real captures of one digit.",
    [Above(*(_score(arm, metric="run_to_run_iou") for arm in (_STSF, "TA-HSI")))],
)

# Ours. They rest on no score of the paper, so the spread alone decides them.
RADIAL_RESCUES_RECONSTRUCTION = Claim(
    "At equal light of 10 dB, TA-HSI does better with radial patterns than with natural ones.",
    None,
    [Above(_in_dim_light("TA-HSI, radial"), _in_dim_light("TA-HSI, natural"))],
    needs="nothing",
)
RADIAL_WINS_IN_DIM_LIGHT = Claim(
    "At equal light of 10 dB, 512 radial patterns beat 512 learned ones.",
    None,
    [Above(_in_dim_light("compact, radial"), _in_dim_light("compact, learned"))],
    needs="nothing",
)
LEARNED_WIN_AT_LOW_RATES = Claim(
    "Without noise, 32 learned patterns beat 32 radial ones.",
    None,
    [Above(_with(32, "compact, learned"), _with(32, "compact, radial"))],
    needs="nothing",
)
