"""The hardware side: what a DMD displays, and the benches that give captures."""

from spilift.bench.export import FRAME_FORMATS, export_frames
from spilift.bench.frames import Dmd, Frames
from spilift.bench.interface import Bench, Shot, SpoiltCapture, TraceBench
from spilift.bench.opening import open_bench
from spilift.bench.parts import Detector, Modulator

__all__ = [
    "FRAME_FORMATS",
    "Bench",
    "Detector",
    "Dmd",
    "Frames",
    "Modulator",
    "Shot",
    "SpoiltCapture",
    "TraceBench",
    "export_frames",
    "open_bench",
]
