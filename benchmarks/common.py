"""Timing and running commands, for the benchmarks beside this file."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Finished(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def all_seconds(action: Callable[[], object], repeats: int, warm_up: int = 2) -> list[float]:
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return times[warm_up:]


def median_seconds(action: Callable[[], object], repeats: int, warm_up: int = 2) -> float:
    return float(np.median(all_seconds(action, repeats, warm_up)))


def python(*arguments: object, quiet: bool = False) -> Finished:
    """Run a fresh interpreter. Peak memory is read as Linux reports it."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    errors = subprocess.STDOUT if quiet else None
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)[:300]}\n{output[-1000:]}")
    return Finished(output, time.perf_counter() - start, usage.ru_maxrss / 1024)


def spilift_json(*arguments: object) -> Any:
    return json.loads(python("-m", "spilift", *arguments, "--json").output)


def print_machine() -> None:
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
