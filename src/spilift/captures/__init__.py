"""From the files that benches write to measurements that a model can read."""

from spilift.captures.capture import Capture, Problem
from spilift.captures.imaging import capture_to_show, reconstruct_file
from spilift.captures.inspection import Inspection, inspect_capture
from spilift.captures.matching import identify, match, upright
from spilift.captures.measurements import layout_of
from spilift.captures.patterns import resolve_patterns
from spilift.captures.profile import Profile
from spilift.captures.reading import CaptureFile, open_captures, read_capture
from spilift.captures.writing import save_capture

__all__ = [
    "Capture",
    "CaptureFile",
    "Inspection",
    "Problem",
    "Profile",
    "capture_to_show",
    "identify",
    "inspect_capture",
    "layout_of",
    "match",
    "open_captures",
    "read_capture",
    "reconstruct_file",
    "resolve_patterns",
    "save_capture",
    "upright",
]
