"""Listing the pictures of a folder or of a stack, under the names by which they pair."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath

from PIL import Image

from spilift.datasets.images import SUFFIXES, decode_all, listing, open_image, reading
from spilift.datasets.stacks import ARRAY_SUFFIXES, TIFF_SUFFIXES, Role, array_pages, tiff_pages
from spilift.errors import SpiliftError
from spilift.optics.sizes import Size

_NOT_PICTURES = frozenset(
    {".txt", ".md", ".csv", ".json", ".xml", ".ini", ".db", ".toml", ".yaml", ".yml", ".cache"}
)


@dataclass(frozen=True)
class Entry:
    """One scene or one mask, not yet decoded."""

    path: Path
    name: str
    """Its path below the folder that was listed, without the suffix."""
    open: Callable[[], Image.Image] = field(default=Image.Image, compare=False)
    """Decodes it. A name that only asks for its mask has no pixels."""
    page: int | None = None
    """Its place in a stack, counted from 1."""
    part: str | None = None
    """Its own name, in a file that names several."""
    shape: Size | None = None
    """Where listing it has already told."""

    @property
    def place(self) -> str:
        """What follows the path, to tell it from the others of its file."""
        within = self.part or self.page
        return f":{within}" if within else ""

    def __str__(self) -> str:
        return f"{self.path}{self.place}"


def folded(name: str) -> str:
    """Names pair whatever their case, and however a system composes their accents."""
    return unicodedata.normalize("NFC", name).casefold()


def counting_order(name: str) -> list[str | int]:
    """Sorts s2 before s10."""
    return [int(p) if index % 2 else p for index, p in enumerate(re.split(r"(\d+)", folded(name)))]


def name_below(folder: PurePath, path: PurePath) -> str:
    return path.relative_to(folder).with_suffix("").as_posix()


def files_below(folder: Path) -> list[Path]:
    """Every file that is not hidden, in linked folders too."""

    def walk(here: Path, above: frozenset[Path]) -> Iterator[Path]:
        if here.resolve() in above:
            return
        with reading(here):
            children = [child for child in here.iterdir() if not child.name.startswith(".")]
        for child in children:
            if child.is_dir():
                yield from walk(child, above | {here.resolve()})
            else:
                yield child

    return sorted(walk(folder, frozenset()))


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES | ARRAY_SUFFIXES


def list_pictures(source: Path, role: Role) -> list[Entry]:
    """Every picture of a file, or under a folder, where any file but a note must be one."""
    if not source.is_dir():
        return _entries(source, "", role)
    files = [path for path in files_below(source) if path.suffix.lower() not in _NOT_PICTURES]
    if unknown := [path for path in files if not is_picture(path)]:
        raise SpiliftError(
            f"Not PNG, JPEG, TIFF, BMP, GIF, NumPy or MATLAB files: {listing(unknown)}. "
            "Convert or move them."
        )
    listed = decode_all(lambda path: _entries(path, name_below(source, path), role), files)
    return [entry for entries in listed for entry in entries]


def _entries(path: Path, name: str, role: Role) -> list[Entry]:
    pages = []
    if path.suffix.lower() in ARRAY_SUFFIXES:
        pages = array_pages(path, role)
    elif path.suffix.lower() in TIFF_SUFFIXES:
        pages = tiff_pages(path, role)
    if not pages:
        return [Entry(path, name, partial(open_image, path))]
    if len(pages) == 1:
        return [Entry(path, name, pages[0].open, shape=pages[0].shape)]
    if pages[0].variable:
        return [Entry(path, str(p.variable), p.open, part=p.variable, shape=p.shape) for p in pages]
    return [Entry(path, name, p.open, number, shape=p.shape) for number, p in enumerate(pages, 1)]


def by_name(entries: Sequence[Entry]) -> dict[tuple[str, int | None], Entry]:
    named: dict[tuple[str, int | None], Entry] = {}
    for entry in entries:
        if (first := named.setdefault((folded(entry.name), entry.page), entry)) is not entry:
            raise SpiliftError(f"{first} and {entry} have the same name. Keep one.")
    return named
