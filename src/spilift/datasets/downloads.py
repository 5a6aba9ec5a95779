"""Finding the public datasets on disk, and fetching them when they are absent."""

import gzip
import hashlib
import io
import logging
import os
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from spilift.errors import SpiliftError
from spilift.files import atomic, cache_folder

log = logging.getLogger(__name__)

IDX_FILES = ("train-images-idx3-ubyte.gz", "t10k-images-idx3-ubyte.gz")
IDX_LABEL_FILES = ("train-labels-idx1-ubyte.gz", "t10k-labels-idx1-ubyte.gz")
WBC_IMAGES = tuple(
    f"Dataset {source}/{number:03}.bmp"
    for source, count in ((1, 300), (2, 100))
    for number in range(1, count + 1)
)
_WBC_FILES = tuple(name[:-3] + suffix for name in WBC_IMAGES for suffix in ("bmp", "png"))
_MAX_DOWNLOAD = 200 * 2**20


def _fetch_idx(fetch: Callable[[str], bytes]) -> dict[str, bytes]:
    return {name: fetch(name) for name in IDX_FILES}


def _fetch_idx_labels(fetch: Callable[[str], bytes]) -> dict[str, bytes]:
    return {name: fetch(name) for name in IDX_LABEL_FILES}


def _fetch_wbc(fetch: Callable[[str], bytes]) -> dict[str, bytes]:
    archive = zipfile.ZipFile(io.BytesIO(fetch("HEAD.zip")))
    members = {name.partition("/")[2]: name for name in archive.namelist()}
    return {name: archive.read(members[name]) for name in _WBC_FILES}


@dataclass(frozen=True)
class Source:
    url: str
    files: Callable[[Callable[[str], bytes]], dict[str, bytes]]
    sha256: str
    """Of the unpacked files, in order: mirrors and GitHub compress the same content anew."""


SOURCES = {
    "mnist": Source(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        _fetch_idx,
        "626406b879f816a1a33f889ac0273780bee64e9fe8de6a2e9686114d049e77d8",
    ),
    "fashion-mnist": Source(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        _fetch_idx,
        "ece903fe722556775ff12ebafb1f5a149c59ea7a517ceb58794471682179b2ad",
    ),
    "wbc": Source(
        "https://github.com/zxaoyou/segmentation_WBC/archive",
        _fetch_wbc,
        "473c2d2845b2677c5543f1ee7987fb36e4e45cbcaed36f87ff6213d58d8b74b4",
    ),
}
# Labels are fetched apart, and only when they are wanted.
SOURCES["mnist-labels"] = Source(
    SOURCES["mnist"].url,
    _fetch_idx_labels,
    "1793e3d6c9c0ae074e4b71bc56a705320869f09874bc598aa07b50faa179a7fd",
)


def locate(name: str) -> Path:
    """The dataset's folder: under SPILIFT_DATA, in the cache, from Debian, or newly downloaded."""
    roots = [os.environ.get("SPILIFT_DATA"), cache_folder(), "/usr/share/datasets"]
    for root in filter(None, roots):
        if (folder := Path(root, name)).is_dir():
            return folder
    if name not in SOURCES:
        raise SpiliftError(
            f"The {name} data was not found, and its terms allow no download. Get train/ and "
            f"train_masks/ from Kaggle, put them in a folder '{name}', and set SPILIFT_DATA to "
            "the folder above it."
        )
    return download(name, cache_folder() / name)


def download(name: str, folder: Path) -> Path:
    source = SOURCES[name]
    mirror = os.environ.get("SPILIFT_MIRROR")
    base = f"{mirror.rstrip('/')}/{name}" if mirror else source.url

    def fetch(file: str) -> bytes:
        log.info("Downloading %s/%s", base, file)
        with urlopen(f"{base}/{file}", timeout=60) as response:
            return bytes(response.read(_MAX_DOWNLOAD))

    remedy = f"Try again, or put the files in {folder}."
    digest = hashlib.sha256()
    try:
        files = source.files(fetch)
        for file, content in files.items():
            digest.update(gzip.decompress(content) if file.endswith(".gz") else content)
    except (OSError, EOFError, KeyError, HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise SpiliftError(f"Cannot download {name} from {base}: {error}. {remedy}") from error
    if digest.hexdigest() != source.sha256:
        raise SpiliftError(f"The download of {name} from {base} has a wrong checksum. {remedy}")
    with atomic(folder) as scratch:
        for file, content in files.items():
            (scratch / file).parent.mkdir(parents=True, exist_ok=True)
            (scratch / file).write_bytes(content)
    return folder
