"""Stands in for a scene, a photodiode and a microcontroller. It knows nothing of spilift.

Arguments: Xvfb's framebuffer file, and a .npy picture of what the scene reflects of each pixel.
It prints the name of a pseudo-terminal, and then writes `microseconds,level` lines to that.
"""

import os
import struct
import sys
import time
import tty

import numpy as np


def screen_in(path):
    """The (height, width, 3) RGB pixels of an XWD file of 32 bits a pixel, as they change."""
    content = np.memmap(path, np.uint8, "r")
    header = struct.unpack(">25I", content[:100].tobytes())
    start, width, height, line = header[0] + 12 * header[19], header[4], header[5], header[12]
    return content[start : start + height * line].reshape(height, -1, 4)[:, :width, 2::-1]


if __name__ == "__main__":
    green, scene = screen_in(sys.argv[1])[..., 1], np.load(sys.argv[2])
    board, port = os.openpty()
    tty.setraw(port)
    print(os.ttyname(port), flush=True)
    while True:
        level = 40 + 900 * (green * scene).sum() / (255 * scene.sum())
        os.write(board, b"%d,%.3f\r\n" % (time.perf_counter() * 1e6 % 2**32, level))
        time.sleep(0.004)
