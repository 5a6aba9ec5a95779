"""Networks: a fixed front, then an encoder, a lift and a decoder. Needs torch."""

from spilift.networks.building import build_network
from spilift.networks.network import Blueprint, Network

__all__ = ["Blueprint", "Network", "build_network"]
