"""Masks from the outlines that labelling tools save: LabelMe, COCO and YOLO.

Each becomes a picture of small numbers, whose `info["labels"]` says what 1, 2... stand for.
"""

import base64
import json
import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from spilift.datasets.entries import Entry, files_below, name_below
from spilift.datasets.images import decode_all, open_image, reading
from spilift.errors import import_extra
from spilift.optics.sizes import LARGEST, Size

EMPTY_LIST = "empty.txt"
_YOLO_NAMES = "classes.txt"
_LINE_WIDTH, _POINT_RADIUS = 10, 5
"""In pixels, as LabelMe's own export draws them."""


class Label(NamedTuple):
    rank: int
    """Classes are ordered by this, and then by name."""
    name: str


def _label(rank: int, text: object) -> Label:
    """A name that prints on one line."""
    printable = "".join(c if c.isprintable() else " " for c in str("" if text is None else text))
    if not printable.strip():
        raise ValueError("an object has no label; give it one")
    return Label(rank, unicodedata.normalize("NFC", " ".join(printable.split())))


class _Outline(NamedTuple):
    area: float
    label: Label
    paint: Callable[[ImageDraw.ImageDraw, int], None]


def _drawn(shape: Size, outlines: Iterable[_Outline]) -> Image.Image:
    """The small lie on top of the large, so that a nucleus shows whichever was outlined first."""
    if not 0 < math.prod(shape) <= (Image.MAX_IMAGE_PIXELS or math.inf):
        raise ValueError(f"it gives an image size of {shape[1]}x{shape[0]}")
    canvas = Image.new("L", (shape[1], shape[0]))
    inks: dict[Label, int] = {}
    for outline in sorted(outlines, key=lambda outline: -outline.area):
        outline.paint(ImageDraw.Draw(canvas), inks.setdefault(outline.label, len(inks) + 1))
    canvas.info["labels"] = list(inks)
    return canvas


def _points(numbers: Any, shape: Size) -> np.ndarray:
    """(n, 2) of x and y. Tools let a corner overhang the image, but not by its whole size."""
    points = np.asarray(numbers, float).reshape(-1, 2)
    if not (np.abs(points / shape[::-1] - 0.5) <= 1.5).all():
        raise ValueError("an outline has a corner that is no number, or is far outside its image")
    return points


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def json_entries(paths: Sequence[Path], folder: Path) -> list[Entry]:
    """From LabelMe and COCO files. Other JSON is a note."""

    def entries(path: Path) -> list[Entry]:
        content = read_json(path)
        if isinstance(content, dict) and "shapes" in content:
            return [Entry(path, name_below(folder, path), partial(_labelme_mask, path))]
        if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
            with reading(path):
                return _coco_entries(path, content)
        return []

    return [entry for listed in decode_all(entries, paths) for entry in listed]


def _labelme_mask(path: Path) -> Image.Image:
    content = read_json(path)
    with reading(path):
        shape = int(content["imageHeight"]), int(content["imageWidth"])
        return _drawn(shape, (_labelme_outline(path, s, shape) for s in content["shapes"]))


def _labelme_outline(path: Path, record: Mapping[str, Any], shape: Size) -> _Outline:
    kind, points = record.get("shape_type") or "polygon", _points(record["points"], shape)
    low, high = points.min(axis=0), points.max(axis=0)
    if kind in ("circle", "point"):
        radius = _POINT_RADIUS if kind == "point" else math.dist(*points)
        low, high = points[0] - radius, points[0] + radius

    def paint(draw: ImageDraw.ImageDraw, ink: int) -> None:
        if kind in ("polygon", "oriented_rectangle"):
            draw.polygon(points.ravel().tolist(), ink)
        elif kind == "rectangle":
            draw.rectangle([*low, *high], ink)
        elif kind in ("circle", "point"):
            draw.ellipse([*low, *high], ink)
        elif kind in ("line", "linestrip"):
            draw.line(points.ravel().tolist(), ink, _LINE_WIDTH)
        elif kind == "mask":
            patch = np.asarray(open_image(path, base64.b64decode(record["mask"])).convert("L"))
            draw.bitmap((int(low[0]), int(low[1])), Image.fromarray(patch > 0), ink)
        else:
            raise ValueError(f"it has a shape of the type '{kind}'; draw that as a polygon")

    return _Outline(float(np.prod(high - low)), _label(0, record["label"]), paint)


def _coco_entries(path: Path, content: Mapping[str, Any]) -> list[Entry]:
    labels = {
        category["id"]: _label(int(category["id"]), category["name"])
        for category in content.get("categories", [])
    }
    objects = defaultdict(list)
    for annotation in content["annotations"]:
        objects[str(annotation["image_id"])].append(annotation)
    identifiers = [str(image["id"]) for image in content["images"]]
    if len(set(identifiers)) < len(identifiers) or objects.keys() - identifiers:
        raise ValueError("its image ids repeat, or some annotations have none of them")

    def mask(image: Mapping[str, Any]) -> Image.Image:
        with reading(f"{path}:{image['file_name']}"):
            shape = int(image["height"]), int(image["width"])
            outlines = (
                _coco_outline(each.get("segmentation"), labels[each["category_id"]], shape)
                for each in objects.get(str(image["id"]), [])
            )
            return _drawn(shape, outlines)

    # A Windows path takes both kinds of slash.
    files = [PureWindowsPath(image["file_name"]) for image in content["images"]]
    return [
        Entry(path, file.with_suffix("").as_posix(), partial(mask, image), part=file.name)
        for file, image in zip(files, content["images"], strict=True)
    ]


def _coco_outline(segmentation: Any, label: Label, shape: Size) -> _Outline:
    """From COCO's polygons, or from its run lengths, plain or compressed."""
    coco = import_extra("pycocotools.mask", "train", "Reading COCO and YOLO outlines")
    if not segmentation:
        raise ValueError("an object has a box but no outline; export the labels as segmentation")
    if isinstance(segmentation, list):
        # pycocotools would take a polygon of two corners for a box.
        polygons = [_points(part, shape).ravel().tolist() for part in segmentation]
        polygons = [polygon for polygon in polygons if len(polygon) >= 6] or [[0.0] * 6]
        runs = coco.merge(coco.frPyObjects(polygons, *shape))
    elif tuple(segmentation["size"]) != shape:
        raise ValueError("an object's run lengths are for another size than its image")
    elif isinstance(segmentation["counts"], list):
        if sum(segmentation["counts"]) != math.prod(shape):
            raise ValueError("an object's run lengths do not fill its image")
        runs = coco.frPyObjects(segmentation, *shape)
    else:
        runs = segmentation

    def paint(draw: ImageDraw.ImageDraw, ink: int) -> None:
        pixels = coco.decode(runs)
        # Where compressed runs end early, pycocotools leaves the rest of the array unwritten.
        if pixels.sum() != coco.area(runs):
            raise ValueError("an object's run lengths do not fill its image")
        draw.bitmap((0, 0), Image.fromarray(pixels > 0), ink)

    return _Outline(float(coco.area(runs)), label, paint)


def read_lines(path: Path) -> list[str]:
    with reading(path):
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def yolo_entries(folder: Path, root: Path) -> list[Entry]:
    """From the text files whose lines start with a number. Other text is a note."""
    files = [
        path
        for path in files_below(folder)
        if path.suffix.lower() == ".txt" and path.name.lower() not in (_YOLO_NAMES, EMPTY_LIST)
    ]
    first_lines = {path: read_lines(path)[:1] for path in files}
    files = [p for p, lines in first_lines.items() if all(s.split()[0].isdigit() for s in lines)]
    names = _yolo_names(folder, root) if files else {}
    return [Entry(p, name_below(folder, p), partial(_yolo_mask, p, names)) for p in files]


def _yolo_names(folder: Path, root: Path) -> dict[int, str]:
    for place in (folder, folder.parent, root):
        if (place / _YOLO_NAMES).is_file():
            return dict(enumerate(read_lines(place / _YOLO_NAMES)))
    return {}


def _yolo_mask(path: Path, names: Mapping[int, str]) -> Image.Image:
    """Corners are fractions of the image's sides, so the mask has no shape of its own."""
    shape, outlines = (LARGEST, LARGEST), []
    lines = read_lines(path)
    with reading(path):
        for line in lines:
            first, *numbers = line.split()
            if len(numbers) < 6 or len(numbers) % 2:
                raise ValueError(
                    f"'{line[:40]}' is no class followed by three or more corners; "
                    "export the labels as segmentation, not as boxes"
                )
            label = _label(int(first), names.get(int(first), f"class {int(first)}"))
            outlines.append(_coco_outline([np.array(numbers, float) * LARGEST], label, shape))
        mask = _drawn(shape, outlines)
    mask.info["any_shape"] = True
    return mask
