"""The families of patterns. A new one is a file here, and a line in FAMILIES."""

from collections.abc import Callable
from dataclasses import dataclass

from spilift.optics.patterns.base import Patterns, check_count
from spilift.optics.patterns.fourier import Fourier
from spilift.optics.patterns.haar import Haar
from spilift.optics.patterns.hadamard import Hadamard
from spilift.optics.patterns.orders import FIXED_ORDERS
from spilift.optics.patterns.pixels import Pixels
from spilift.optics.patterns.s_matrix import s_matrix
from spilift.optics.patterns.separable import Cosine, Raster, Separable, outwards, table_keys
from spilift.optics.sizes import Size

__all__ = [
    "FAMILIES",
    "FIXED_ORDERS",
    "Cosine",
    "Fourier",
    "Haar",
    "Hadamard",
    "Patterns",
    "Pixels",
    "Raster",
    "Separable",
    "order_name",
]


@dataclass(frozen=True)
class Family:
    kind: type[Patterns]
    first: Callable[[Size, int | None], Patterns]
    """From a size to so many patterns, or to all."""
    encoding: str = "pairs"


def _basis(
    kind: type[Patterns], whole: Callable[[Size], Patterns], encoding: str = "pairs"
) -> Family:
    def first(size: Size, count: int | None) -> Patterns:
        patterns = whole(size)
        return patterns.take(slice(check_count(count, len(patterns))))

    return Family(kind, first, encoding)


FAMILIES = {
    **{name: _basis(Hadamard, order) for name, order in FIXED_ORDERS.items()},
    "fourier": _basis(Fourier, Fourier.half_plane, "four-step"),
    "cosine": _basis(Cosine, lambda size: Cosine(size, outwards(table_keys(size)))),
    "haar": _basis(Haar, Haar.coarse_to_fine),
    "raster": _basis(Raster, lambda size: Raster(size, table_keys(size)), "single"),
    "s-matrix": Family(Pixels, s_matrix, "single"),
}


def order_name(typed: str) -> str:
    """A built-in name however it is capitalised or joined; anything else, as it was."""
    name = typed.strip().lower().replace("_", "-").replace(" ", "-")
    return name if name in (*FAMILIES, "variance", "learned") else typed
