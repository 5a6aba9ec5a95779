"""No command destroys a user's file, and nothing outdated passes for new."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import DIGIT_FILES, RELEASED, disc, frame_levels, iou, scene, write_folder

import spilift
from spilift import Acquisition
from spilift.pictures import as_picture

SMALL = "--measurements 16 --dmd 128x128"


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def names(folder="masks"):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.fixture
def capture(run, shapes):
    def save(name, *seeds, spoilt=()):
        readings = shapes.acquisition.measure(np.stack([disc(seed, 128)[0] for seed in seeds]))
        readings[list(spoilt)] = 0
        spilift.save_capture(name, readings, shapes.acquisition)

    return save


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("predict shapes c.npy", "masks/c.png"),
        ("predict shapes c.npy --probabilities", "masks/c.probabilities.npy"),
        ("predict shapes c.npy --stack", "masks/c.masks.npy"),
        ("predict shapes c.npy --objects", "masks/objects.csv"),
        ("reconstruct c.npy --out x.png --method backprojection", "x.png"),
        ("simulate shapes s.png --out x.csv", "x.csv"),
        ("inspect c.npy --picture x.png", "x.png"),
        ("inspect c.npy --save-profile x.toml", "x.toml"),
        (f"patterns shapes --out x.npy {SMALL}", "x.npy"),
        (f"patterns shapes --out x.bin {SMALL}", "x.bin.manifest.json"),
        (f"patterns shapes --out frames {SMALL}", "frames/0003.png"),
    ],
)
def test_a_users_file_needs_overwrite_and_own_output_does_not(run, capture, line, target):
    capture("c.npy", 0)
    shutil.copy(DIGIT_FILES[0], "s.png")
    Path(target).parent.mkdir(exist_ok=True)
    Path(target).write_text("mine")
    before = contents()
    assert "--overwrite" in run(line, status=2)
    assert contents() == before
    run(f"{line} --overwrite")
    assert Path(target).read_bytes() != b"mine"
    run(line)


@pytest.mark.parametrize(
    "line",
    [
        "reconstruct c.npy --out c.npy",
        "inspect c.npy --save-profile c.npy",
        "inspect c.npy --profile b.toml --picture b.toml",
        "reconstruct c.npy --profile b.toml --out b.toml",
        "simulate shapes s.png --patterns rows.txt --out ./rows.txt",
        "patterns --patterns p.npy --out p.npy",
        "predict shapes c.npy c.masks.npy --stack --out .",
    ],
)
def test_an_input_is_never_replaced(run, capture, line):
    capture("c.npy", 0)
    capture("c.masks.npy", 1)
    shutil.copy(DIGIT_FILES[0], "s.png")
    Path("b.toml").write_text('flip = "vertical"')
    np.savetxt("rows.txt", np.arange(64))
    np.save("p.npy", np.random.default_rng(0).integers(0, 2, (20, 16, 16)))
    before = contents()
    assert "is an input" in run(f"{line} --overwrite", status=2)
    assert before.items() <= contents().items()


def test_the_demo_writes_nothing_where_a_users_file_is_in_its_way(run):
    Path("shapes.csv").write_text("mine")
    assert "--overwrite" in run("demo --out .", status=2)
    assert contents() == {Path("shapes.csv"): b"mine"}


def test_a_simulation_replaces_no_readings_that_a_lab_saved(run, capture):
    capture("saved.csv", 0)
    run("acquire shapes --out recorded.csv --set realtime=false")
    for name in ("saved.csv", "recorded.csv"):
        assert "--overwrite" in run(f"simulate shapes --out {name}", DIGIT_FILES[0], status=2)


def test_true_and_corrected_masks_are_kept_while_the_rest_go_on(run, capture):
    write_folder(Path(), 1)
    for name in ("s000", "fixed", "new"):
        capture(f"{name}.npy", 0)
    run("predict shapes fixed.npy")
    with Image.open("masks/fixed.png") as mask:
        mask.putpixel((0, 0), 1)
        mask.save("masks/fixed.png")
    before = contents()
    records = run("predict shapes s000.npy fixed.npy new.npy --json", status=2)
    assert [record["error"] is None for record in records] == [False, False, True]
    assert before.items() <= contents().items()


def test_all_that_bears_a_captures_name_is_from_the_last_run(run, capture):
    capture("c.npy", 0, 1, 2)
    capture("c_7.npy", 3)
    run("predict shapes c.npy c_7.npy --probabilities --objects")
    Image.new("L", (4, 4)).save("masks/c_9.png")
    others = [".objects.csv.seal", "c_7.png", "c_7.probabilities.npy", "c_9.png", "objects.csv"]

    capture("c.npy", 0, 1, spoilt=[0])
    run("predict shapes c.npy", status=2)
    assert names() == sorted([*others, "c_1.png"])
    assert {row["capture"] for row in table()} == {"c_7.npy"}
    run("predict shapes c.npy --stack", status=2)
    run("predict shapes c.mistyped", status=2)
    assert names() == sorted([*others, "c.masks.npy"])
    Path("c.npy").write_text("no longer a capture")
    run("predict shapes c.npy --overwrite", status=2)
    assert names() == others
    run("predict shapes c_7.npy")
    assert names() == ["c_7.png", "c_9.png"]


def test_masks_from_before_the_seal_need_overwrite_once(run, capture):
    Path("masks").mkdir()
    for index in range(3):
        as_picture(np.eye(8, dtype=np.uint8)).save(f"masks/c_{index}.png")
        np.save(f"masks/c_{index}.probabilities.npy", np.ones((2, 8, 8)))
    capture("c.npy", 0, 1)
    assert "--overwrite" in run("predict shapes c.npy", status=2)
    assert len(names()) == 6
    run("predict shapes c.npy --overwrite")
    assert names() == ["c_0.png", "c_1.png"]


def test_saving_a_profile_keeps_its_other_keys_and_its_comments(run):
    np.savetxt("c.txt", frame_levels(Acquisition.named("natural", 32), scene(0, 32)))
    mine = ["# Bench 2, µW", "flip = 'vertical'  # the mirror", "transpose = true", "dark = 0.1"]
    Path("b.toml").write_text("\r\n".join([*mine, '"turn" = 90']), encoding="utf-8-sig")
    run("inspect c.txt --turn 180 --save-profile b.toml")
    saved = Path("b.toml").read_text("utf-8")
    assert saved.splitlines()[:5] == [*mine, '# "turn" = 90']
    expected = {"flip": "vertical", "transpose": True, "dark": 0.1, "turn": 180}
    expected |= {"layout": "interleaved", "patterns": "natural", "size": 32}
    assert spilift.Profile.load("b.toml").stated() == expected
    run("inspect c.txt --profile b.toml --save-profile b.toml")
    assert Path("b.toml").read_text("utf-8") == saved


def test_a_stack_holds_what_the_single_files_do(run, capture):
    capture("c.npy", *range(40), spoilt=[0, 33, 39])
    run("predict shapes c.npy --probabilities", status=2)
    records = run("predict shapes c.npy --probabilities --stack --out s --json", status=2)
    assert names("s") == ["c.masks.npy", "c.probabilities.npy"]
    masks, chances = np.load("s/c.masks.npy"), np.load("s/c.probabilities.npy")
    assert len(masks) == len(chances) == 40
    for index, record in enumerate(records):
        if index in (0, 33, 39):
            assert (masks[index] == 255).all()
            assert np.isnan(chances[index]).all()
        else:
            assert record["layer"] == index
            assert np.array_equal(masks[index], Image.open(f"masks/c_{index:02}.png"))
            assert np.array_equal(chances[index], np.load(f"masks/c_{index:02}.probabilities.npy"))


def table():
    with Path("masks/objects.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def discs(side, *centres, radius):
    y, x = np.ogrid[:side, :side]
    return 0.05 + 0.8 * np.any([abs(x + 1j * y - centre) < radius for centre in centres], axis=0)


def test_objects_are_placed_and_tracked_within_each_file(run, shapes):
    path = [(20.4 + 3 * step + 30j, 100 - 2 * step + 90.7j) for step in range(12)]
    readings = shapes.acquisition.measure(np.stack([discs(128, *at, radius=12) for at in path]))
    spilift.save_capture("a.npy", readings, shapes.acquisition)
    spilift.save_capture("b.npy", readings[-1], shapes.acquisition)
    run("predict shapes a.npy b.npy --objects")
    rows = [row for row in table() if int(row["area"]) > 50]
    assert len(rows) == 26
    assert len({row["track"] for row in rows}) == 4
    assert len({(row["track"], float(row["y"]) < 64) for row in rows[:24]}) == 2
    for row in rows[:24]:
        assert row["capture"] == f"a.npy, capture {row['index']}"
        place = complex(float(row["x"]), float(row["y"]))
        assert min(abs(place - centre) for centre in path[int(row["index"])]) < 0.7
        assert int(row["area"]) == pytest.approx(np.pi * 12**2, rel=0.15)
        assert 0.5 < float(row["confidence"]) <= 1


def test_physical_sizes_count_the_captures_pixels_and_not_the_masks(run):
    patterns = Acquisition.named("zigzag", 64, 1024)
    spilift.save_capture("c.npy", patterns.measure(discs(64, 20 + 40j, radius=10)), patterns)
    run("predict shapes c.npy --objects --pixel-size 0.5")
    row = table()[0]
    measured = [float(row[name]) for name in ("x_mm", "y_mm", "width_mm", "area_mm2")]
    np.testing.assert_allclose(measured, [10, 20, 10, 25 * np.pi], rtol=0.08)


@pytest.mark.parametrize("patterns", ["", "--patterns zigzag", "--patterns rows.txt"])
def test_millimetres_never_rest_on_a_guessed_size(run, patterns):
    shown = Acquisition.named("zigzag", 64, 1024)
    np.savetxt("c.txt", frame_levels(shown, 0.1 + discs(64, 20 + 40j, radius=10)))
    np.savetxt("rows.txt", shown.rows, "%d")
    command = f"predict shapes c.txt --objects --pixel-size 0.5 {patterns}"
    assert "Give --size" in run(command, status=2)
    run(f"{command} --size 64")
    assert float(table()[0]["area_mm2"]) == pytest.approx(25 * np.pi, rel=0.08)


@pytest.mark.parametrize("file", ["p.npy", "f.bin.manifest.json"])
def test_a_pattern_file_can_give_the_size_for_millimetres(run, file):
    shown = Acquisition.named("zigzag", 32, 400)
    np.savetxt("c.txt", frame_levels(shown, 0.1 + discs(32, 12 + 18j, radius=8)))
    np.save("p.npy", shown.matrix())
    spilift.export_frames(shown, "f.bin", "32x32")
    run(f"predict shapes c.txt --objects --pixel-size 1 --patterns {file}")
    assert float(table()[0]["area_mm2"]) == pytest.approx(64 * np.pi, rel=0.1)


@pytest.mark.parametrize("patterns", ["", "--patterns zigzag"])
def test_a_tied_size_is_not_saved(run, patterns):
    np.savetxt("c.txt", frame_levels(Acquisition.named("zigzag", 64, 1024), scene(0, 64)))
    found = run(f"inspect c.txt --save-profile b.toml --json {patterns}")
    assert {"64", "128"} <= set(found["tied_sizes"])
    assert spilift.Profile.load("b.toml").stated() == {
        "layout": "interleaved",
        "patterns": "zigzag",
    }


@pytest.mark.parametrize(
    ("stated", "advice"),
    [(64, "zigzag --size 64."), (256, "zigzag --size 256."), (32, "may be 64 or 128")],
)
def test_advice_on_the_order_keeps_a_size_that_fits(run, stated, advice):
    np.savetxt("c.txt", frame_levels(Acquisition.named("zigzag", 64, 1024), scene(0, 64)))
    assert advice in run(f"predict shapes c.txt --patterns natural --size {stated}", status=2)


@pytest.mark.parametrize(
    ("shown", "options"), [("zigzag", "--patterns natural --size 64"), ("cosine", "")]
)
def test_a_mask_forced_past_the_order_check_promises_nothing(run, shown, options):
    np.savetxt("c.txt", frame_levels(Acquisition.named(shown, 64, 1024), scene(0, 64)))
    run(f"predict shapes c.txt {options}", status=2)
    (forced,) = run(f"predict shapes c.txt {options} --force --json")
    assert (forced["expected_iou"], forced["verdict"]) == (0, "other patterns")
    assert "was forced" in forced["notes"][0]


def test_force_changes_nothing_for_a_sound_capture(run):
    np.savetxt("c.txt", frame_levels(Acquisition.named("zigzag", 64, 1024), scene(0, 64)))
    command = "predict shapes c.txt --patterns zigzag --size 64 --json"
    assert run(f"{command} --force") == run(command)


@pytest.mark.parametrize("name", ["=1+1.txt", "@a.txt", "-1.txt", "2024.10", "µ, b;c.txt"])
def test_file_names_stay_text_in_the_table(run, shapes, name):
    spilift.save_capture("c.txt", shapes.acquisition.measure(disc(0, 128)[0]), shapes.acquisition)
    Path("c.txt").rename(name)
    run("predict shapes --objects --", name)
    cell = table()[0]["capture"]
    assert Path(cell).samefile(name)
    assert cell.startswith(("./", "µ"))
    assert Path("masks/objects.csv").read_bytes().startswith(b"\xef\xbb\xbf") == (name[0] == "µ")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--patterns Fourier --size 24x32 --encoding three-step", ("fourier", "24x32", 512)),
        ("--patterns raster --size 32", ("raster", 32, None)),
        ("--patterns haar --size 16 --measurements 50", ("haar", 16, 50)),
    ],
)
def test_simulate_takes_other_patterns(run, options, expected):
    patterns = Acquisition.named(*expected)
    image = np.random.default_rng(0).integers(0, 256, patterns.size, np.uint8)
    Image.fromarray(image).save("s.png")
    run(f"simulate {options} --out c.npy", RELEASED / "digits.onnx", "s.png")
    truth = patterns.matrix() @ image.ravel() / 255
    np.testing.assert_allclose(np.load("c.npy"), truth, atol=1e-3)


def test_the_picture_shows_the_scene_and_the_overlay_marks_just_the_mask(run, capture):
    capture("c.npy", 0)
    run("predict shapes c.npy --picture")
    mask, grey, overlay = (
        np.asarray(Image.open(f"masks/c{end}.png")) for end in ("", ".picture", ".overlay")
    )
    assert np.corrcoef(grey.ravel(), disc(0, 128)[0].ravel())[0, 1] > 0.9
    assert np.array_equal((overlay != grey[..., None]).any(axis=2), mask > 0)
    run("predict shapes c.npy --picture --stack")
    assert names() == ["c.masks.npy", "c.pictures.npy"]
    np.testing.assert_allclose(255 * np.load("masks/c.pictures.npy")[0], grey, atol=0.51)
    assert "reconstruct" in run("predict --picture", RELEASED / "digits.onnx", "c.npy", status=2)


def test_the_judges_verdict_is_in_the_json(run, shapes):
    readings = shapes.acquisition.measure(np.stack([disc(0, 128)[0]] * 2))
    readings[1, 1:] = readings[1, 0] * np.random.default_rng(0).normal(0, 0.1, len(readings.T) - 1)
    spilift.save_capture("c.npy", readings, shapes.acquisition)
    sound, noise = run("predict shapes c.npy --json", status=2)
    assert sound["verdict"] == "sound"
    assert noise["verdict"] in ("too noisy", "other patterns")
    assert noise["mask"] is None


def test_evaluate_scores_under_other_patterns(run, folder):
    scores = run("evaluate shapes --patterns cosine --size 32 --measurements 99 --json", folder)
    assert scores["measurements"] == 99
    assert scores["foreground_miou"] > 0.8


def test_dark_objects_are_found_on_request(run, shapes):
    image, truth = disc(0, 128)
    spilift.save_capture("c.npy", shapes.acquisition.measure(255 - image), shapes.acquisition)
    run("predict shapes c.npy --dark-objects")
    assert iou(np.asarray(Image.open("masks/c.png")), truth) > 0.9


def test_the_default_picture_is_nearer_the_scene_than_back_projection(run):
    image, patterns = scene(3, 64)[8:-8], Acquisition.named("cosine", "48x64", 200)
    spilift.save_capture("c.npy", spilift.simulate(patterns, image, snr=15), patterns)
    run("reconstruct c.npy --out learned.npy")
    run("reconstruct c.npy --out plain.npy --method backprojection")
    learned, plain = (np.load(f"{name}.npy").ravel() for name in ("learned", "plain"))
    likeness = np.corrcoef([image.ravel(), learned, plain])[0]
    assert likeness[1] > likeness[2] > 0.8


def test_a_picture_is_the_same_in_each_format(run, capture):
    capture("c.npy", 0)
    for options in ("p.npy", "8.png", "16.png --bits 16", "16.tif", "16.tif"):
        run(f"reconstruct c.npy --out {options}")
    assert len(names(".")) == 5
    picture = np.load("p.npy")
    assert np.corrcoef(picture.ravel(), disc(0, 128)[0].ravel())[0, 1] > 0.9
    for name, top in (("8.png", 255), ("16.png", 65535), ("16.tif", 65535)):
        np.testing.assert_allclose(Image.open(name), top * picture.clip(0, 1), atol=0.51)
