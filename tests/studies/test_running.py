import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import disc, write_folder

import spilift
from spilift import Acquisition, SpiliftError
from spilift.studies import executors, jobs, planning
from spilift.studies.catalogue import STUDIES
from spilift.studies.on_device import DeviceModel, trained_network
from spilift.studies.own_lifts import with_lifts
from spilift.studies.planning import estimate_seconds, plan_jobs
from spilift.studies.records import FLOOR, read_records
from spilift.studies.scales import SCALES
from spilift.training import make_recipe, train_recipe
from spilift.training.folder import RunFolder

# One process, so that these studies share their runs.
pytestmark = pytest.mark.xdist_group("studies")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


def smoke(name, out, data, **options):
    return spilift.run_study(name, out, data=data, scale="smoke", **options)


def forbid_training(monkeypatch):
    monkeypatch.setattr(jobs, "train_recipe", lambda *_, **__: pytest.fail("trained again"))


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_reports_each_arm_in_each_chart(name, results, folder):
    outcome, study = smoke(name, results / name, folder), STUDIES[name]
    page, records = outcome.report.read_text("utf-8"), read_records(outcome.records)
    assert not outcome.failed, page.partition("Failed:")[2][:3000]
    assert "Scale: smoke" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert np.isfinite([record.value for record in records]).all()
    assert page.count("<b>Undecided.</b>") == len(study.claims)
    if study.measure != "gradients":
        assert all(
            r.resamples for r in records if r.metric == study.charts[0].metric != "starved_share"
        )
    for chart in study.charts:
        shown = {record.arm for record in records if chart.shows(record)}
        # Only an arm with failures has a share of them that starved.
        assert shown >= {arm.label for arm in study.arms} or chart.metric == "starved_share"
    assert next(results.glob(f"{name}/figures/*.pdf")).read_bytes()[:4] == b"%PDF"


def test_studies_side_by_side_share_their_runs(results, folder, monkeypatch):
    first = read_records(smoke("order", results / "order", folder).records)
    forbid_training(monkeypatch)
    again = read_records(smoke("order", results / "order again", folder).records)
    assert again == first
    assert sum(record.arm == FLOOR and record.metric == "foreground_miou" for record in again) == 1


def test_a_failed_run_is_reported_stops_no_other_and_is_tried_again(tmp_path, monkeypatch):
    data, train = write_folder(tmp_path / "=&lt;cells", 12), jobs.train_recipe

    def fail_one(recipe, *arguments, **options):
        if "permuted" not in recipe.patterns:
            raise RuntimeError("<script>out of memory")
        return train(recipe, *arguments, **options)

    monkeypatch.setattr(jobs, "train_recipe", fail_one)
    outcome = smoke("order", tmp_path / "out", data)
    page = outcome.report.read_text("utf-8")
    assert outcome.failed == ["STSF+TPLS, 512 patterns, seed 42"]
    assert "&lt;script&gt;out of memory" in page
    assert "&lt;cells" not in page
    assert {row["data"] for row in csv.DictReader(outcome.records.open())} == {"'=&lt;cells"}
    monkeypatch.undo()
    assert not smoke("order", tmp_path / "out", data).failed


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_a_killed_study_resumes_and_repeats_no_finished_run(folder, tmp_path):
    options = ["--data", folder, "--scale", "smoke", "--seeds", "2", "--out", tmp_path]
    command = [sys.executable, "-m", "spilift", "study", "order", *options, "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (done := list(tmp_path.glob("results/[!.]*.csv"))):
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    time.sleep(0.5)
    finished = {
        path: path.stat().st_mtime_ns for path in [*done, *tmp_path.glob("runs/*/model.onnx")]
    }
    outcome = smoke("order", tmp_path, folder, seeds=2)
    assert (outcome.runs, outcome.failed) == (4, [])
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


def test_the_bench_study_takes_real_captures(results, folder, tmp_path):
    (image, truth), natural = disc(7), Acquisition.named("natural", 32, 512)
    Image.fromarray(255 * truth).save(tmp_path / "truth.png")
    readings = spilift.simulate(natural, np.stack([image / 255] * 3), snr=30)
    spilift.save_capture(tmp_path / "c.npy", readings, natural)
    real = {"captures": [tmp_path / "c.npy"], "truth": tmp_path / "truth.png"}
    records = read_records(smoke("bench", results / "real", folder, **real).records)
    assert {record.metric for record in records} >= {"iou", "coverage", "run_to_run_iou"}
    page = (results / "real" / "report.html").read_text("utf-8")
    assert "real captures" in page
    assert "--capture c.npy --truth truth.png" in page
    assert str(tmp_path) not in page


def test_a_folder_in_use_and_bad_names_are_refused(results, folder, tmp_path):
    smoke("amplification", results / "amplification", folder)
    with pytest.raises(SpiliftError, match="another study"):
        smoke("order", results / "amplification", folder)
    with pytest.raises(SpiliftError, match="other files"):
        smoke("order", folder, folder)
    with pytest.raises(SpiliftError, match="no study 'nois'"):
        smoke("nois", tmp_path, folder)
    with pytest.raises(SpiliftError, match="neither a folder"):
        smoke("order", tmp_path, "nowhere")
    assert not list(tmp_path.iterdir())


def test_overwrite_lets_a_study_begin_among_other_files_and_keeps_them(folder, tmp_path):
    for name in ("notes.txt", "report.html"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(SpiliftError, match="--overwrite"):
        smoke("amplification", tmp_path, folder)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert "Scale: smoke" in smoke(
        "amplification", tmp_path, folder, overwrite=True
    ).report.read_text("utf-8")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_runs_keep_the_names_that_stored_studies_know_them_by(tmp_path):
    data = str(write_folder(tmp_path / "scenes", 12))
    planned = plan_jobs(STUDIES["headlines"], SCALES["night"].on(data), data, tmp_path / "out")
    assert [job.run_name for job in planned] == [
        "stsf-1e7b62de171a",
        "ta-hsi-d60253e6424e",
        "spifs-f7a70fb7c43d",
        "ta-hsi-6fb526289c86",
    ]


LIFT = """
from torch import nn

class Mine(nn.Module):
    def __init__(self, plan):
        super().__init__()
        self.dense = nn.Linear(plan.token_width, plan.channels * 256)

    def forward(self, tokens):
        return self.dense(tokens.mean(1)).unflatten(1, (-1, 16, 16))
"""


def test_a_users_lift_joins_the_papers_six_and_is_another_run_once_edited(
    results, folder, tmp_path
):
    (file := tmp_path / "my_file.py").write_text(LIFT)
    outcome = smoke("lifts", results / "own lift", folder, lifts=[f"{file}:Mine"])
    page = outcome.report.read_text("utf-8")
    assert (outcome.runs, outcome.failed) == (7, [])
    assert "my_file.py:Mine beats the best" in page
    assert "--lift my_file.py:Mine" in page
    assert str(tmp_path) not in page

    def names(lift):
        study = with_lifts(STUDIES["lifts"], [lift])
        return [job.run_name for job in plan_jobs(study, SCALES["smoke"], str(folder), tmp_path)]

    before = names(f"{file}:Mine")
    file.write_text(LIFT.replace("mean", "amax"))
    after = names(f"{file}:Mine")
    assert after[:6] == before[:6]
    assert after[6] != before[6]

    def in_a_notebook(source):
        exec(source, cell := {"__name__": "notebook"})
        return names(cell["Mine"])[6]

    assert in_a_notebook(LIFT) == in_a_notebook(LIFT) != in_a_notebook(LIFT.replace("mean", "amax"))
    with pytest.raises(SpiliftError, match="Only the lifts study"):
        smoke("order", tmp_path / "out", folder, lifts=["kan"])
    with pytest.raises(SpiliftError, match="already has"):
        smoke("lifts", tmp_path / "out", folder, lifts=["kan"])


def test_runs_of_the_earlier_default_system_serve_only_their_own_whole_study(tmp_path):
    data = str(write_folder(tmp_path / "scenes", 12))

    def names(out):
        jobs = plan_jobs(STUDIES["choices"], SCALES["smoke"], data, tmp_path / out)
        return [job.run_name for job in jobs]

    def finish(name):
        (run := tmp_path / "old" / "runs" / name).mkdir(parents=True)
        (run / "model.onnx").touch()

    earlier, new = ["compact-8e2b904b699b", "compact-e94e5141a4ff"], names("old")
    assert not set(new) & set(earlier)
    finish(earlier[0])
    assert names("old") == new
    finish(earlier[1])
    assert names("old") == earlier
    assert names("beside") == new


def test_paper_scale_is_the_protocol_and_changed_data_is_another_run(tmp_path):
    data = write_folder(tmp_path / "data", 12)
    planned = plan_jobs(STUDIES["order"], SCALES["paper"], str(data), tmp_path)
    assert [job.recipe.seed for job in planned] == [42, 42, 43, 43, 44, 44]
    assert planned[0].recipe == spilift.training.make_recipe(
        str(data), system="stsf", measurements=512
    )
    assert np.loadtxt(planned[1].recipe.patterns)[125] == 0
    moved = shutil.copytree(data, tmp_path / "moved")
    assert (
        plan_jobs(STUDIES["order"], SCALES["paper"], str(moved), tmp_path)[0].run_name
        == planned[0].run_name
    )
    write_folder(moved, 1, first=50)
    assert (
        plan_jobs(STUDIES["order"], SCALES["paper"], str(moved), tmp_path)[0].run_name
        != planned[0].run_name
    )


def test_the_estimate_grows_with_the_steps(folder, tmp_path, monkeypatch):
    planned = plan_jobs(STUDIES["order"], SCALES["smoke"], str(folder), tmp_path / "out")
    longer = [replace(job, recipe=job.recipe.model_copy(update={"steps": 1002})) for job in planned]
    measured = estimate_seconds(longer) - estimate_seconds(planned)
    assert measured > 2 * 1000 * 1e-4  # No real step is quicker than a tenth of a millisecond.
    monkeypatch.setattr(planning, "_step_seconds", lambda job: 0.5)
    assert estimate_seconds(longer) - estimate_seconds(planned) == 2 * 1000 * 0.5


@pytest.mark.skipif(shutil.which("sbatch") is not None, reason="Slurm is installed")
def test_without_slurm_the_message_says_so(folder, tmp_path):
    planned = plan_jobs(STUDIES["order"], SCALES["smoke"], str(folder), tmp_path)
    with pytest.raises(SpiliftError, match="Slurm took no jobs"):
        next(executors.on_slurm(planned, {}))


@pytest.mark.parametrize("system", ["ta-hsi", "probe-fc"])
def test_a_network_in_torch_gives_the_outputs_of_its_model_file(folder, tmp_path, system):
    small = {"size": 32, "measurements": 64, "width": 1 / 32, "patterns": "radial", "steps": 60}
    recipe = make_recipe(str(folder), system=system, batch=4, learning_rate=0.01, **small)
    model = spilift.load(train_recipe(recipe, tmp_path))
    network = trained_network(recipe, model, RunFolder(tmp_path))
    readings = model.acquisition.measure(np.stack([disc(seed)[0] for seed in range(70)]) / 255)
    ours, files = DeviceModel(model, network, "cpu").run(readings), model.run(readings)
    assert np.ptp(files) > 0
    assert np.abs(ours.astype(float) - files).mean() < 1e-4
