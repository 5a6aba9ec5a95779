"""From a system and a blueprint to a network."""

from spilift import plugins
from spilift.networks.fronts import UnitAC
from spilift.networks.network import Blueprint, Network
from spilift.systems import find_system


def build_network(system: str, plan: Blueprint) -> Network:
    """A plain torch module is given (B, M) readings of unit length, without DC.

    It returns (B, plan.outputs, H, W) logits.
    """
    found = find_system(system)
    build = found.build if callable(found.build) else plugins.find("system", found.build, {})
    built = build(plan, **found.options)
    return built if isinstance(built, Network) else Network(UnitAC(plan.acquisition), decoder=built)
