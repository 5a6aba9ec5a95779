from pathlib import Path

import pytest

import spilift
from spilift import SpiliftError
from spilift.studies.records import FLOOR, Record, write_records

CURVES = {
    ("ta-hsi", 512): {None: 0.88, 30: 0.86, 10: 0.50},
    ("stsf", 512): {None: 0.74, 30: 0.74, 10: 0.70},
    ("stsf", 64): {None: 0.68, 30: 0.67, 10: 0.61},
}


def write_study(folder, data="cars"):
    about = {"scale": "paper", "data": data, "metric": "foreground_miou"}
    records = [Record(arm=FLOOR, value=0.6, **about)]
    for (system, count), curve in CURVES.items():
        arm = {"arm": system, "system": system, "patterns": "natural", "measurements": count}
        for snr, mean in curve.items():
            records += [Record(snr_db=snr, value=mean + d, **arm, **about) for d in (-0.01, 0.01)]
        records.append(Record(photons=100, value=0, **arm, **about))
    write_records(folder / "records.csv", records)


@pytest.mark.parametrize(
    ("needs", "system", "count", "score", "is_met"),
    [
        ({}, "ta-hsi", 512, 0.88, True),
        ({"snr": 30}, "ta-hsi", 512, 0.86, True),
        ({"snr": (40, 10)}, "stsf", 512, 0.70, True),
        # A tenth lies 24% of the way from the amplitude of 30 dB to that of 10 dB.
        ({"snr": 20}, "ta-hsi", 512, 0.86 - 0.36 * 0.2403, True),
        ({"accuracy": 0.65}, "stsf", 64, 0.68, True),
        ({"frame_rate": 100}, "stsf", 64, 0.68, True),
        ({"frame_rate": 100, "dmd_rate": 200_000}, "ta-hsi", 512, 0.88, True),
        ({"accuracy": 0.95}, "ta-hsi", 512, 0.88, False),
        ({"frame_rate": 1000}, "stsf", 64, 0.68, False),
    ],
)
def test_the_choice_follows_the_needs(tmp_path, needs, system, count, score, is_met):
    write_study(tmp_path)
    advice = spilift.recommend(tmp_path, **needs)
    assert (advice.best.system, advice.best.measurements) == (system, count)
    assert advice.best.foreground_miou == pytest.approx(score, abs=1e-3)
    assert advice.meets_needs == is_met != bool(advice.cautions)
    assert advice.fails_by.startswith("Collapse" if system == "ta-hsi" else "Coarsening")


def test_what_was_not_measured_gets_no_answer_and_the_floor_a_warning(tmp_path):
    write_study(tmp_path / "noise")
    advice = spilift.recommend(tmp_path, snr=(5, 20))
    assert (advice.best, advice.meets_needs) == (None, False)
    assert "outside what was measured, which is down to 10 dB" in advice.cautions[0]
    assert "constant mask" in spilift.recommend(tmp_path, snr=10, frame_rate=100).cautions[0]


def write_two_sets(folder, lights=("snr_db", "radial_snr_db")):
    """Learned patterns look better at their own SNR, and are worse under one noise."""
    records = []
    for patterns, clean, own, equal in (("radial", 0.85, 0.80, 0.80), ("learned", 0.87, 0.83, 0.7)):
        arm = {"arm": patterns, "system": "compact", "patterns": patterns, "measurements": 512}
        arm |= {"scale": "paper", "metric": "foreground_miou"}
        records.append(Record(value=clean, **arm))
        for light, value in zip(lights, (own, equal), strict=False):
            records.append(Record(value=value, **{light: 10}, **arm))
    write_records(folder / "records.csv", records)


def test_patterns_are_compared_at_equal_light(tmp_path):
    write_two_sets(tmp_path)
    advice = spilift.recommend(tmp_path, snr=10)
    scores = [(o.patterns, o.foreground_miou) for o in (advice.best, *advice.alternatives)]
    assert scores == [("radial", 0.8), ("learned", 0.7)]
    assert spilift.recommend(tmp_path).best.patterns == "learned"


def test_sets_that_never_met_one_noise_are_not_compared(tmp_path):
    write_two_sets(tmp_path, lights=["snr_db"])
    advice = spilift.recommend(tmp_path, snr=10)
    assert (advice.best.patterns, advice.alternatives) == ("radial", [])
    assert "nothing at equal light" in advice.cautions[-1]


def test_the_recorded_choices_name_radial_patterns_for_a_dim_bench():
    advice = spilift.recommend(Path(__file__).parents[2] / "results/wbc/choices", snr=10)
    assert (advice.best.patterns, advice.best.measurements) == ("radial", 512)


def test_older_records_say_that_their_noise_followed_the_rate(tmp_path):
    header = "scale,arm,system,patterns,measurements,radial_snr_db,metric,value"
    rows = [f"paper,a,compact,radial,64,{snr},foreground_miou,0.7" for snr in ("", 10)]
    (tmp_path / "records.csv").write_text("\n".join([header, *rows]))
    assert "understates low rates" in spilift.recommend(tmp_path, snr=10).cautions[0]


def test_bad_questions_and_records_are_refused(tmp_path):
    with pytest.raises(SpiliftError, match="holds no records"):
        spilift.recommend(tmp_path)
    write_study(tmp_path / "a")
    with pytest.raises(SpiliftError, match="fraction of 1"):
        spilift.recommend(tmp_path, accuracy=85)
    write_study(tmp_path / "b", data="cells")
    with pytest.raises(SpiliftError, match="mixes"):
        spilift.recommend(tmp_path)
    (tmp_path / "records.csv").write_text("arm;value\nx;0,5\n")
    with pytest.raises(SpiliftError, match="not as a study wrote it"):
        spilift.recommend(tmp_path)
