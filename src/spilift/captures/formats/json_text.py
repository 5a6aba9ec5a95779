"""JSON: `{"readings": [...]}`, a list of records, or one such value on each line."""

import json
import re
from typing import Any

from spilift.captures.formats.contents import Contents, Format, Source, check_value_count
from spilift.captures.formats.lines import first_lines, read_text
from spilift.captures.formats.nested import gather
from spilift.errors import SpiliftError

_START = re.compile(r"""\s*(?:\[\s*)*\{\s*["']""")
_SPACE = re.compile(r"\s*")
_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*")


def _matches(source: Source) -> bool:
    """A list in any other file may be Python's or MATLAB's, and is read as a table."""
    if source.path.suffix.lower() in (".json", ".jsonl"):
        return True
    return bool(_START.match("".join(first_lines(source))))


def _read(source: Source) -> Contents:
    text = read_text(source.path)
    check_value_count(text.count(","))
    decoder, documents, position = json.JSONDecoder(object_pairs_hook=_fields), [], 0
    try:
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            document, position = decoder.raw_decode(text, space.end())
            documents.append(document)
    except json.JSONDecodeError as error:
        raise SpiliftError(
            f"It is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "Correct that, or save it again."
        ) from error
    value = _unquoted(documents[0] if len(documents) == 1 else documents)
    return gather(value if isinstance(value, dict) else {"readings": value})


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(name, value) is not value:
            raise SpiliftError(f"It gives '{name[:40]}' twice. Keep one, or rename the other.")
    return fields


def _unquoted(value: Any) -> Any:
    """A logger that passes on an instrument's replies leaves its numbers as strings."""
    if isinstance(value, dict):
        return {name: _unquoted(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_unquoted, value))
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value)
    return value


JSON = Format("JSON", _matches, _read)
