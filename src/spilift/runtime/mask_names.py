"""The names in a folder of masks: new ones that never collide, and old ones that must go."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from spilift.files import Outputs, is_output
from spilift.pictures import has_mask_palette

MASK, PICTURE, OVERLAY = ".png", ".picture.png", ".overlay.png"
PROBABILITIES, MASK_STACK, PICTURE_STACK = ".probabilities.npy", ".masks.npy", ".pictures.npy"
KINDS = {
    PICTURE: "picture",
    OVERLAY: "overlay",
    MASK: "mask",
    PROBABILITIES: "probabilities",
    MASK_STACK: "masks",
    PICTURE_STACK: "pictures",
}
"""What each ending holds. `.png` comes after the endings that contain it."""
_NUMBERED = re.compile(r"(.*)_(\d+)", re.DOTALL)
_SECOND = re.compile(r"(.*)-\d+", re.DOTALL)


class MaskNames:
    """For one run over the capture files `paths`, which writes the `endings` for each capture."""

    def __init__(
        self, folder: Path, paths: Sequence[Path], endings: Sequence[str], outputs: Outputs
    ) -> None:
        self._folder, self._endings, self._outputs = folder, endings, outputs
        self._stems = {path.stem.casefold() for path in paths}
        self._taken: set[str] = set()
        self._earlier: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._existing: set[str] = set()
        for path in folder.iterdir() if folder.is_dir() else ():
            self._existing.add(path.name.casefold())
            for ending in filter(path.name.endswith, KINDS):
                name = path.name.removesuffix(ending)
                for stem in _possible_stems(name):
                    self._earlier[stem].append((name, ending))

    def claim(self, stem: str, captures: int) -> list[str]:
        """A name for each capture of a file: its stem, with a number if there are several."""
        if captures == 1:
            return [self._unique(stem, is_stem=True)]
        digits = len(str(captures - 1))
        return [self._unique(f"{stem}_{n:0{digits}}", is_stem=False) for n in range(captures)]

    def _unique(self, name: str, is_stem: bool) -> str:
        """A made-up name yields to any file's own stem. Case is ignored, as on Windows."""
        for attempt in count(1):
            unique = name if attempt == 1 else f"{name}-{attempt}"
            key = unique.casefold()
            files = {key + ending for ending in self._endings}
            may_use = key not in self._stems or (is_stem and attempt == 1)
            if may_use and self._taken.isdisjoint(files):
                break
        self._taken |= files
        return unique

    def clear(self, stem: str, names: Sequence[str]) -> None:
        """Remove all that earlier runs made from this stem, or refuse and remove nothing.

        `names` are about to be written. A user's file that is not in their way is left alone.
        """
        outdated = set()
        for name, ending in self._earlier[stem]:
            path = self._folder / (name + ending)
            if self._outputs.is_input(path):
                continue
            if is_output(path, KINDS[ending], stem):
                outdated.add(path)
            elif self._is_unsealed_output(stem, name, ending):
                self._outputs.permit(path)
                outdated.add(path)
        for name in names:
            for ending in self._endings:
                if (name + ending).casefold() not in self._existing:
                    continue
                if (path := self._folder / (name + ending)) not in outdated:
                    self._outputs.check(path, KINDS[ending])
        for path in outdated:
            self._outputs.remove(path)
        del self._earlier[stem]

    def _is_unsealed_output(self, stem: str, name: str, ending: str) -> bool:
        """Whether it seems to be this stem's output from spilift 0.3, or one that was edited."""
        if name != stem:
            numbered = _NUMBERED.fullmatch(name)
            if not numbered or numbered[1] != stem or name.casefold() in self._stems:
                return False
            if f"{stem}_{'0' * len(numbered[2])}{ending}".casefold() not in self._existing:
                return False
        path = self._folder / (name + ending)
        if not path.is_file() or any(is_output(path, kind) for kind in KINDS.values()):
            return False
        return has_mask_palette(path) if ending == MASK else ending == PROBABILITIES


def _possible_stems(name: str) -> set[str]:
    """Of the capture file behind a name such as `run_07-2`."""
    stems = {name}
    for pattern in (_SECOND, _NUMBERED):
        stems |= {found[1] for found in map(pattern.fullmatch, stems) if found}
    return stems
