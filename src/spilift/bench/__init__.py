"""The hardware side: what a DMD displays."""

from spilift.bench.export import FRAME_FORMATS, export_frames
from spilift.bench.frames import Dmd, Frames

__all__ = ["FRAME_FORMATS", "Dmd", "Frames", "export_frames"]
