"""Text files as a stream of lines, in bounded memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import webencodings

from spilift.captures.formats.contents import Source
from spilift.errors import SpiliftError

_CHUNK_BYTES = 2**20


def _decoded(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as file:
            yield from webencodings.iter_decode(
                iter(partial(file.read, _CHUNK_BYTES), b""), "utf-8"
            )[0]
    except OSError as error:
        raise SpiliftError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    return "".join(_decoded(path))


def first_lines(source: Source) -> list[str]:
    """Enough of a file's start to tell its format. The last line may be cut."""
    return webencodings.decode(source.head, "utf-8")[0].splitlines()


def line_blocks(path: Path) -> Iterator[list[str]]:
    """Whole lines, about a megabyte at a time. CR, LF and CRLF all end a line."""
    unfinished: list[str] = []
    after_cr = False
    for chunk in _decoded(path):
        if "\0" in chunk:
            raise SpiliftError(
                "It is not text, nor a known format. For raw binary, state the type, such as "
                "--dtype float64."
            )
        text = chunk.removeprefix("\n") if after_cr else chunk
        after_cr = chunk.endswith("\r")
        first, *rest = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        unfinished.append(first)
        if rest:
            lines, unfinished = ["".join(unfinished), *rest[:-1]], [rest[-1]]
            yield lines
    lines, unfinished = ["".join(unfinished)], []
    yield lines
