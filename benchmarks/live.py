"""From raw traces to masks: the rate against the DMD's, and memory over a long recording.

python benchmarks/live.py rate
python benchmarks/live.py memory [MINUTES]
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from common import print_machine
from websockets.sync.client import connect

import spilift
from spilift.bench import TraceBench
from spilift.bench.frames import TOP_FRAME_RATE

SECONDS_A_CASE = 3


class Prepared(TraceBench):
    """Gives the simulated bench's traces without the wait, or the cost of making them."""

    full_scale = 10.0

    def upload(self, acquisition):
        source = spilift.open_bench("simulated", faults="ordinary", hold=0.01, realtime=False)
        source.load(acquisition)
        self.traces = itertools.cycle([source.trace() for _ in range(64)])

    def trace(self):
        return next(self.traces)


def captures_a_second(model, pairs, record):
    """Each is cut, corrected, checked and segmented, and gets its expected IoU."""
    with spilift.Feed(model, Prepared(), pairs, record=record) as feed:
        frames = iter(feed)
        list(itertools.islice(frames, 100))
        start, masks = time.perf_counter(), 0
        for frame in frames:
            masks += frame.result is not None and frame.result.expected_iou >= 0
            if (seconds := time.perf_counter() - start) > SECONDS_A_CASE:
                break
    return masks / seconds


def rate():
    for name, pairs in itertools.product(("digits", "cells", "shapes"), (512, 32)):
        with tempfile.TemporaryDirectory() as folder:
            plain, recording = (
                captures_a_second(spilift.load(name), pairs, record)
                for record in (None, Path(folder, "captures.csv"))
            )
        ratio = plain / (TOP_FRAME_RATE / (2 * pairs))
        print(f"{name}, {pairs} pairs: {plain:.0f}/s, {ratio:.1f}x the DMD; ", end="")
        print(f"{recording:.0f}/s while recording", flush=True)


def memory(minutes="10"):
    """Of `spilift live` while it records and serves one page, as Linux reports it."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "spilift", "live", "shapes", "--measurements", "512"]
        command += ["--port", "0", "--out", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            address = re.search(r"http(://\S+)", server.stdout.readline())[1]
            build_opener(ProxyHandler({})).open(f"http{address}/settings", b'{"recording": true}')
            with connect(f"ws{address}/frames", proxy=None) as page:
                for minute in range(1, int(minutes) + 1):
                    end = time.monotonic() + 60
                    while time.monotonic() < end:
                        page.send("with backprojection")
                        files = json.loads(page.recv())["recordings"]["files"]
                        time.sleep(0.1)
                    captures = sum(file["captures"] for file in files)
                    status = Path(f"/proc/{server.pid}/status").read_text()
                    megabytes = int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024
                    print(f"minute {minute}: {megabytes:.1f} MB, {captures} captures", flush=True)
            server.terminate()


if __name__ == "__main__":
    print_machine()
    {"rate": rate, "memory": memory}[sys.argv[1]](*sys.argv[2:])
