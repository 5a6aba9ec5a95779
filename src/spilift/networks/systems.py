"""The registry of systems."""

from collections.abc import Callable
from functools import partial

from spilift.errors import SpiliftError
from spilift.networks.compact import compact
from spilift.networks.grid_lifts import COMPACT_LIFTS
from spilift.networks.lifts import TOKEN_LIFTS
from spilift.networks.network import Blueprint, Network
from spilift.networks.paper import reconstruct_then_segment, spifs, stsf
from spilift.networks.probes import PROBES

SYSTEMS: dict[str, Callable[[Blueprint], Network]] = {
    "compact": compact,
    "stsf": stsf,
    "spifs": spifs,
    "ta-hsi": partial(reconstruct_then_segment, method="backprojection", quantised=True),
    "ta-cs": partial(reconstruct_then_segment, method="admm", quantised=True),
    "hsi": partial(reconstruct_then_segment, method="backprojection", quantised=False),
    "cs": partial(reconstruct_then_segment, method="admm", quantised=False),
    **PROBES,
}
LIFTS = {"compact": ("auto", *COMPACT_LIFTS), "stsf": tuple(TOKEN_LIFTS)}
"""The systems that offer a choice of lift."""


def check_system(system: str, lift: str | None = None) -> None:
    if system not in SYSTEMS:
        raise SpiliftError(f"Unknown system '{system}'. Use one of: {', '.join(SYSTEMS)}.")
    if lift is not None and lift not in LIFTS.get(system, ()):
        offers = "; ".join(f"{name} takes {', '.join(lifts)}" for name, lifts in LIFTS.items())
        raise SpiliftError(f"The system {system} has no lift '{lift}'. {offers}.")


def build_network(system: str, plan: Blueprint) -> Network:
    check_system(system, plan.lift)
    return SYSTEMS[system](plan)
