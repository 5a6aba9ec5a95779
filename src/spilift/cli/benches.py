"""Commands for a bench: predict, inspect, reconstruct and patterns."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Exit, Option

import spilift
from spilift.cli.output import (
    BAD_INPUT,
    AsJson,
    Encoding,
    ModelName,
    OtherPatterns,
    OtherSize,
    Overwrite,
    pattern_files,
    report,
    say,
    tell,
)
from spilift.cli.output import First as First
from spilift.cli.profile_options import with_profile
from spilift.errors import SpiliftError
from spilift.files import Outputs

if TYPE_CHECKING:
    from spilift.captures import Profile

CapturePath = Annotated[Path, Argument(metavar="CAPTURE", help="The file that the bench wrote.")]
Index = Annotated[int, Option(help="Which capture of a file with many, from 0.")]


def _inputs(context: Context, profile: Profile) -> list[str | Path | None]:
    """The files that a command's bench options name."""
    return [context.params["profile"], *pattern_files(profile.patterns)]


@with_profile
def predict(
    context: Context,
    model: ModelName,
    captures: Annotated[list[Path], Argument(metavar="CAPTURE...", help="The bench's files.")],
    profile: Profile,
    out: Annotated[Path, Option(metavar="DIR", help="Gets <stem>.png for each.")] = Path("masks"),
    measurements: First = None,
    dark_objects: Annotated[
        bool, Option("--dark-objects", help="Find dark objects on a bright ground.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Give a mask even where the judge refuses one.")
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also save <stem>.probabilities.npy.")
    ] = False,
    picture: Annotated[
        bool, Option("--picture", help="Also save <stem>.picture.png and <stem>.overlay.png.")
    ] = False,
    objects: Annotated[
        bool, Option("--objects", help="Also save objects.csv: sizes, places and tracks.")
    ] = False,
    stack: Annotated[
        bool, Option("--stack", help="Save one <stem>.masks.npy for all captures of a file.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Turn captures into masks: palette PNGs whose values are class ids."""
    from spilift.runtime.mask_folder import Wanted, segment_to_folder

    loaded = spilift.load(model)
    if dark_objects:
        loaded = loaded.with_dark_objects()
    wanted = Wanted(probabilities=probabilities, picture=picture, objects=objects, stack=stack)
    outputs = Outputs(overwrite, [model, *captures, *_inputs(context, profile)])
    records, failed, guesses = [], False, set()
    for outcome in segment_to_folder(
        loaded, captures, out, profile, wanted, outputs, measurements, force
    ):
        for note in outcome.notes:
            if not note.startswith("Guessed:"):
                tell(f"{outcome.capture}: {note}")
            elif (guess := f"{outcome.file}: {note}") not in guesses:
                guesses.add(guess)
                tell(guess)
        if outcome.error is not None:
            failed = True
            tell(f"Error: {outcome.error}")
        if as_json:
            records.append(vars(outcome))
        elif outcome.mask is not None:
            expected = outcome.expected_iou
            sureness = "" if expected is None else f", expected IoU {expected:.2f}"
            place = outcome.mask if outcome.layer is None else f"{outcome.mask}[{outcome.layer}]"
            line = f"{outcome.capture} -> {place} ({outcome.used} measurements{sureness})"
            if outcome.label is not None:
                likely = min(outcome.label_probability or 0, 0.999)  # No label is certain.
                line += f": {outcome.label}, with probability {likely:.3f}"
            elif loaded.labels:
                line += ": label withheld"
            say(line)
    if as_json:
        print(json.dumps(records))
    if failed:
        raise Exit(BAD_INPUT)


@with_profile
def inspect(
    context: Context,
    capture: CapturePath,
    profile: Profile,
    picture: Annotated[
        Path | None, Option("--picture", "--out", metavar="PNG", help="Draw trace and candidates.")
    ] = None,
    save_profile: Annotated[
        Path | None, Option(metavar="TOML", help="Save the options and findings in a profile.")
    ] = None,
    index: Index = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Say what a file holds, and what is wrong with it."""
    from spilift.captures.profile_update import check_profile_path, update_profile

    # The profile is not among these, since adding findings to it is what --save-profile is for.
    outputs = Outputs(overwrite, [capture, *pattern_files(profile.patterns)])
    if save_profile is not None:
        check_profile_path(save_profile, outputs)
    if picture is not None:
        inputs = [capture, save_profile, *_inputs(context, profile)]
        Outputs(overwrite, inputs).check(picture, "inspection")
    inspection = spilift.inspect_capture(capture, profile, index)
    if picture is not None:
        inspection.save_picture(picture, overwrite=overwrite)
    if save_profile is not None:
        for line in update_profile(save_profile, inspection.profile(), outputs):
            tell(f"{save_profile}: this line has a new value, and is now a comment: {line}")
        if inspection.tied_sizes:
            tell(f"{save_profile}: no size was saved, since several fit alike. Give --size.")
    summary = inspection.summary()
    if not as_json:
        summary["candidates"] = {
            f"{entry['patterns']}, {entry['size']}": f"evidence {entry['evidence']:.0f}"
            for entry in summary["candidates"]
        }
        summary["problems"] = {p["kind"]: p["message"] for p in summary["problems"]} or "none"
    report(summary, as_json)


@with_profile
def reconstruct(
    context: Context,
    capture: CapturePath,
    out: Annotated[Path, Option(metavar="FILE", help="The picture: .png, .tif or .npy.")],
    profile: Profile,
    method: Annotated[
        str, Option(help="learned, a model's estimate; or the classical backprojection or admm.")
    ] = "learned",
    model: Annotated[
        str | None, Option(help="Whose estimate to use; by default that of shapes.")
    ] = None,
    bits: Annotated[
        Literal["8", "16"] | None, Option(help="By default 8 in a PNG, and 16 in a TIFF.")
    ] = None,
    measurements: First = None,
    index: Index = 0,
    overwrite: Overwrite = False,
) -> None:
    """Make a picture of the scene, to look at or to align a bench."""
    from spilift.pictures import picture_bytes
    from spilift.runtime.picturing import picture_of_file

    outputs = Outputs(overwrite, [capture, model, *_inputs(context, profile)])
    outputs.check(out, "picture")
    if bits and out.suffix.lower() == ".npy":
        raise SpiliftError("An .npy picture holds floating-point numbers. Drop --bits.")
    image, notes = picture_of_file(capture, profile, index, method, measurements, model)
    for note in notes:
        tell(f"{capture}: {note}")
    outputs.write(out, "picture", picture_bytes(image, out.suffix, int(bits) if bits else None))
    say(f"{capture} -> {out}")


def patterns(
    out: Annotated[Path, Option(metavar="PATH", help="A folder, or a .bin, .npy or .mat file.")],
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help="Whose patterns to write, if not --patterns.")
    ] = None,
    name: OtherPatterns = None,
    size: OtherSize = None,
    encoding: Encoding = None,
    dmd: Annotated[str, Option(help="dlp7000, dlp6500, dlp4500, or WIDTHxHEIGHT.")] = "dlp7000",
    kind: Annotated[
        str | None, Option("--format", help="png, bmp, bin, npy or mat; by default from PATH.")
    ] = None,
    grey: Annotated[
        bool, Option("--grey", help="Write 8-bit frames, in which no shade is dithered.")
    ] = False,
    measurements: First = None,
    transpose: Annotated[
        bool, Option("--transpose", help="For a bench whose scenes need transposing.")
    ] = False,
    flip: Annotated[
        Literal["horizontal", "vertical"] | None, Option(help="And then mirroring.")
    ] = None,
    turn: Annotated[int, Option(help="And then turning counter-clockwise, in degrees.")] = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write frames for the DMD, with their manifest: a model's own, or any family's."""
    from spilift.runtime.simulation import choose_patterns

    loaded = None if model is None else spilift.load(model)
    acquisition = choose_patterns(loaded, name, size, measurements, encoding)
    profile = spilift.Profile(transpose=transpose, flip=flip, turn=turn)
    manifest = spilift.export_frames(
        acquisition,
        out,
        dmd,
        kind,
        profile,
        grey=grey,
        overwrite=overwrite,
        inputs=[model, *pattern_files(name)],
    )
    summary = {"path": str(out)} | manifest | {"acquisition": acquisition.summary()}
    report(summary, as_json, hide=("format_version", "seal", "checksum"))
