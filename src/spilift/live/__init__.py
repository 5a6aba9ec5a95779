"""Masks as they are measured: a Python iterator, and the page that shows it. Needs no torch."""

from spilift.live.feed import Feed, Frame

__all__ = ["Feed", "Frame"]
