"""The cards of earlier model files. Nothing else knows an old version."""

from typing import Any


def current_card(entries: dict[str, Any], version: int) -> dict[str, Any]:
    """A card's entries, as this version names them. Those that came later keep their defaults."""
    if version < 3:
        return entries | {"ignores_dc": entries["recipe"]["system"] == "compact"}
    return entries
