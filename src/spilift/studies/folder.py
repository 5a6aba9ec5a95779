"""The study folder: what it says about itself, so that it is only ever resumed as it began."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from spilift.errors import SpiliftError
from spilift.files import write_text
from spilift.studies.migrations import current_about
from spilift.studies.scales import Scale
from spilift.training.folder import locked

STUDY_VERSION = 2
PERMUTED_FILE = "permuted-rows.txt"
"""Planning writes it, before the folder is claimed."""
_ABOUT_FILE = "study.json"


class About(BaseModel):
    format_version: int = STUDY_VERSION
    study: str
    scale: str
    data: str
    settings: dict[str, dict[str, Any]] | None = None


def scale_of_folder(
    folder: Path, study: str, scale: Scale, data: str, overwrite: bool = False
) -> Scale:
    """`scale` with the settings that the folder began with. Refuses a folder of anything else."""
    path = folder / _ABOUT_FILE
    if not path.is_file():
        names = {entry.name for entry in folder.glob("[!.]*")} - {PERMUTED_FILE}
        if folder.is_file():
            raise SpiliftError(f"{folder} is a file. Give a folder for the study.")
        if names and not overwrite:
            raise SpiliftError(
                f"{folder} holds other files, and no study. Choose a new folder, or replace any "
                "report, records and figures there with --overwrite (in Python, overwrite=True)."
            )
        return scale
    try:
        stored = TypeAdapter(dict[str, Any]).validate_json(path.read_bytes())
        about = About.model_validate(current_about(stored))
    except ValidationError as error:
        raise SpiliftError(
            f"{path} is damaged. Choose a new folder beside it, which will use its finished runs."
        ) from error
    if about.format_version > STUDY_VERSION:
        raise SpiliftError(f"{folder} is from a newer spilift. Upgrade to resume it.")
    if (about.study, about.scale, about.data) != (study, scale.name, Path(data).resolve().name):
        raise SpiliftError(
            f"{folder} holds another study, scale or data; see its {_ABOUT_FILE}. Choose a new "
            "folder beside it, and they will share their runs."
        )
    return replace(scale, by_family=about.settings or scale.by_family)


@contextmanager
def claimed(folder: Path, study: str, scale: Scale, data: str, overwrite: bool) -> Iterator[None]:
    with locked(folder, f"Another study is running in {folder}. Wait for it."):
        scale_of_folder(folder, study, scale, data, overwrite)  # One may have come and gone since.
        settings = {family: dict(values) for family, values in scale.by_family.items()}
        name = Path(data).resolve().name
        about = About(study=study, scale=scale.name, data=name, settings=settings)
        write_text(folder / _ABOUT_FILE, about.model_dump_json(indent=1) + "\n")
        yield
