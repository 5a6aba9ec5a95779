"""Commands about a model: demo, evaluate, simulate and info."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import spilift
from spilift.cli.output import (
    AsJson,
    Data,
    Encoding,
    First,
    ModelName,
    OtherPatterns,
    OtherSize,
    Overwrite,
    pattern_files,
    report,
    say,
)
from spilift.errors import import_extra
from spilift.files import Outputs
from spilift.systems import SYSTEMS

Snr = Annotated[
    float | None, Option(metavar="DB", help="Gaussian noise, in dB of the AC readings.")
]
Photons = Annotated[float | None, Option(help="Shot noise: the mean photons of one pair.")]
FaultList = Annotated[
    str | None, Option(metavar="LIST", help="Bench faults: ordinary, or as drift=0.3,lag=0.02.")
]
NoiseSeed = Annotated[int, Option(min=0, help="Seed of the noise.")]


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the files go.")] = Path("spilift-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Run the whole chain on bundled examples, offline."""
    from spilift.runtime.demo import run_demo

    examples, picture = run_demo(out, overwrite)
    for example in examples:
        say(f"{example.scene} -> {example.capture} -> {example.mask} (model: {example.model})")
    say(f"Picture: {picture}")


def evaluate(
    model: ModelName,
    data: Data,
    snr: Snr = None,
    photons: Photons = None,
    faults: FaultList = None,
    patterns: OtherPatterns = None,
    size: OtherSize = None,
    measurements: First = None,
    encoding: Encoding = None,
    split: Annotated[
        str | None, Option(help="test (default), val, train, or all for new data.")
    ] = None,
    seed: NoiseSeed = 1,
    as_json: AsJson = False,
) -> None:
    """Score a model on a dataset's test split, or on recorded captures."""
    from spilift.runtime.simulation import choose_patterns

    loaded = spilift.load(model)
    if patterns or size or encoding:
        shown = choose_patterns(loaded, patterns, size, measurements, encoding)
        loaded = loaded.with_patterns(shown)
    scores = spilift.evaluate(
        loaded,
        data,
        snr=snr,
        photons=photons,
        faults=spilift.Faults.parse(faults) if faults else None,
        measurements=measurements,
        split=split,
        seed=seed,
    )
    if "labels" in scores and not as_json:
        rows = scores["labels"].pop("confusion")
        width = max(len(str(cell)) for name in rows for cell in (name, *rows[name]))
        scores["labels"]["confusion"] = {
            name: " ".join(f"{cell:>{width}}" for cell in row)
            for name, row in [("true \\ likeliest", list(rows)), *rows.items()]
        }
    report(scores, as_json, hide=("per_image", "seed"))


def simulate(
    model: ModelName,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Scenes, of any size.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .npy, .npz, .mat, .csv or .txt file.")],
    snr: Snr = None,
    photons: Photons = None,
    faults: FaultList = None,
    seed: NoiseSeed = 1,
    patterns: OtherPatterns = None,
    size: OtherSize = None,
    measurements: First = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the readings that a bench would give."""
    from spilift.captures.writing import SIMULATION, write_capture
    from spilift.optics import Detector
    from spilift.runtime.simulation import choose_patterns, simulate_files

    outputs = Outputs(overwrite, [model, *images, *pattern_files(patterns)])
    outputs.check(out, SIMULATION)
    loaded = spilift.load(model)
    acquisition = choose_patterns(loaded, patterns, size, measurements, encoding)
    bench = spilift.Faults.parse(faults) if faults else None
    detector = Detector(snr=snr, photons=photons, faults=bench)
    readings = simulate_files(loaded, acquisition, images, detector, seed)
    if len(images) == 1:
        readings = readings[0]
    write_capture(out, readings, acquisition, outputs, SIMULATION, loaded.channels)
    say(f"{out}: {len(images)} x {acquisition}")


def info(
    name: Annotated[
        str, Argument(metavar="MODEL_OR_SYSTEM", help="A model, or a system such as stsf.")
    ],
    lift: Annotated[str | None, Option(help="For a system: its lift.")] = None,
    width: Annotated[float | None, Option(help="For a system: its width.")] = None,
    measurements: Annotated[int | None, Option(help="For a system: its patterns.")] = None,
    classes: Annotated[int, Option(min=2, max=32, help="For a system, with background.")] = 2,
    as_json: AsJson = False,
) -> None:
    """Show parameters, acquisition, classes, recipe and scores."""
    if name in SYSTEMS and not Path(name).is_dir():
        settings = {"lift": lift, "width": width, "measurements": measurements}
        given = {key: value for key, value in settings.items() if value is not None}
        training = import_extra("spilift.training", "train", "Building a system")
        report(training.describe_system(name, classes, **given), as_json)
    else:
        report(spilift.load(name).card.summary(), as_json)
