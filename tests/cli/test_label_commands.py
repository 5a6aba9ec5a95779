import shutil

from support import DIGIT_FILES


def test_predict_prints_a_label(run):
    run("simulate digits --out two.npz", DIGIT_FILES[0])
    assert ": 2, with probability 0.9" in run("predict digits two.npz")
    assert run("predict digits two.npz --json")[0]["label"] == "2"


def test_evaluate_prints_a_confusion_matrix(run, tmp_path):
    for label, file in zip("25", DIGIT_FILES, strict=True):
        (tmp_path / "new" / label).mkdir(parents=True)
        shutil.copy(file, tmp_path / "new" / label)
    lines = [line.split() for line in run("evaluate digits new --split all").splitlines()]
    assert ["accuracy", "1"] in lines
    assert list("50000010000") in lines
