import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spilift.studies import claims
from spilift.studies.declaration import Above, Claim
from spilift.studies.published import published
from spilift.studies.records import Record, read_records, write_records
from spilift.studies.resampling import bootstrap_mean
from spilift.studies.verdicts import judge

WBC = list(published("wbc"))


def seeds(arm, scores, scale="night", metric="foreground_miou", **fields):
    about = {"arm": arm, "scale": scale, "metric": metric, **fields}
    return [Record(seed=seed, value=score / 100, **about) for seed, score in enumerate(scores)]


def scenes(arm, scores):
    figure = bootstrap_mean(np.asarray(scores) / 100)
    return [Record(arm=arm, scale="night", seed=42, metric="foreground_miou", **figure)]


# The paper's STSF+TPLS scores 52.5 on WBC, and its SPIFS 49.3.
@pytest.mark.parametrize(
    ("stsf", "spifs", "outcome", "reason"),
    [
        ([52, 53], [49, 49.5], "holds", "3.2 in its favour, beyond the spread of 1.5 over seeds"),
        ([50, 50.2], [51.8, 52], "fails", "1.8 against it, beyond the spread of 0.4"),
        ([51, 53], [49, 51], "undecided", "within the spread of 4.0"),
        ([52.5], [49.3], "undecided", "no spread"),
        ([49.4, 49.4], [47, 47], "undecided", "STSF+TPLS is 49.4, over 3 points from the paper's"),
        ([49.6, 49.6], [47, 47], "holds", "2.6 in its favour"),
        ([52, 53], [40, 40], "undecided", "SPIFS is 40.0, over 3 points"),
        ([52, 53], [], "undecided", "not measured"),
    ],
)
def test_a_verdict_needs_faithful_networks_and_a_clear_margin(stsf, spifs, outcome, reason):
    verdict = judge(claims.BEATS_SPIFS, seeds("STSF+TPLS", stsf) + seeds("SPIFS", spifs), WBC)
    assert verdict.outcome == outcome
    assert reason in verdict.reason


def test_smoke_tests_and_other_data_decide_nothing():
    def records(scale):
        return seeds("STSF+TPLS", [52, 53], scale) + seeds("SPIFS", [49, 49], scale)

    assert judge(claims.BEATS_SPIFS, records("smoke"), WBC).outcome == "undecided"
    on_other_data = judge(claims.BEATS_SPIFS, records("paper"), [])
    assert on_other_data.outcome == "undecided"
    assert "3.5 in its favour" in on_other_data.reason


def test_scenes_that_are_hard_for_both_do_not_hide_a_margin(tmp_path):
    rng = np.random.default_rng(0)
    difficulty, luck = rng.normal(0, 15, 60), rng.normal(0, 2, 60)
    spifs = 50 + difficulty - difficulty.mean()
    stsf = spifs + 2 + luck - luck.mean()
    write_records(tmp_path / "r.csv", scenes("STSF+TPLS", stsf) + scenes("SPIFS", spifs))
    paired = judge(claims.BEATS_SPIFS, read_records(tmp_path / "r.csv"), WBC)
    assert paired.outcome == "holds"
    spread = float(paired.reason.partition("spread of ")[2].split()[0])
    assert spread == pytest.approx(2 * luck.std() / np.sqrt(60), abs=0.1)
    unrelated = scenes("STSF+TPLS", rng.permutation(stsf)) + scenes("SPIFS", spifs)
    assert judge(claims.BEATS_SPIFS, unrelated, WBC).outcome == "undecided"


def test_the_reversal_is_judged_against_the_better_reconstruction():
    records = seeds("STSF+TPLS", [52, 52]) + seeds("STSF+TPLS", [52, 52.1], snr_db=20)
    records += seeds("TA-HSI", [54, 54]) + seeds("TA-HSI", [45, 45], snr_db=20)
    assert judge(claims.NOISE_REVERSES, records, WBC).outcome == "holds"
    records += seeds("TA-CS", [54, 54]) + seeds("TA-CS", [53, 53], snr_db=20)
    assert judge(claims.NOISE_REVERSES, records, WBC).outcome == "fails"


def test_an_ablation_is_as_faithful_as_the_system_that_it_varies():
    ablations = seeds("STSF, fixed weight", [48, 48.1]) + seeds("STSF, no auxiliary loss", [46, 46])
    for score, outcome in ((52, "holds"), (48, "undecided")):
        records = ablations + seeds("STSF+TPLS", [score])
        assert judge(claims.AUXILIARY_LOSS_HELPS, records, WBC).outcome == outcome


@pytest.mark.parametrize(
    ("draws", "outcome"),
    [([61, 62], "holds"), ([70.4, 75.8], "undecided"), ([80, 81], "fails"), ([9, 10], "fails")],
)
def test_a_range_is_judged_at_its_nearer_end(draws, outcome):
    about = {"arm": "natural", "scale": "paper", "metric": "scaled_amplification", "snr_db": 20}
    records = [Record(repeat=n, value=value, **about) for n, value in enumerate(draws, 1)]
    assert judge(claims.NOISE_IS_AMPLIFIED, records, WBC).outcome == outcome


def test_a_claim_is_as_good_as_its_weakest_part():
    def pulls(*phases):
        return [
            record
            for step, values in zip((108, 216, 360), phases, strict=True)
            for record in seeds("STSF+TPLS", values, "paper", "pull", step=step)
        ]

    for last, outcome in (([20, 21], "holds"), ([80, 110], "undecided"), ([150, 151], "fails")):
        assert judge(claims.PULL_FALLS, pulls([240, 241], [100, 101], last), WBC).outcome == outcome


@given(*[st.lists(st.floats(49.6, 52.2), min_size=1, max_size=3)] * 2)
def test_the_opposite_claim_gets_the_opposite_verdict(stsf, spifs):
    records = seeds("STSF+TPLS", stsf) + seeds("SPIFS", spifs)
    opposite = Claim("", "", [Above(*reversed(claims.BEATS_SPIFS.checks[0].picks))])
    outcomes = {judge(claim, records, WBC).outcome for claim in (claims.BEATS_SPIFS, opposite)}
    assert outcomes in ({"holds", "fails"}, {"undecided"})


def test_the_table_of_claims_is_what_the_records_give():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "claims_table.py"))
    written = script["PAGE"].read_text("utf-8")
    assert script["table"]() in written, "Run `python docs/claims_table.py`."
