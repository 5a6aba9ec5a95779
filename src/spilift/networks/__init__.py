"""Networks: a fixed front, then an encoder, a lift and a decoder. Needs torch."""

from spilift.networks.network import Blueprint, Network
from spilift.networks.systems import LIFTS, SYSTEMS, build_network

__all__ = ["LIFTS", "SYSTEMS", "Blueprint", "Network", "build_network"]
