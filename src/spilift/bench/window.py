"""The process that owns the screen modulator's window.

It reads pickled requests from its parent on standard input, and answers each on standard output.
An answer that is text is an error.
"""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO

import numpy as np
import pyglet

from spilift.bench.refresh import Refresh
from spilift.bench.screen import PLANES, plane
from spilift.errors import SpiliftError

_IDLE_SECONDS = 0.1
"""How often a waiting window attends to the desktop, which otherwise takes it for hung."""


class PatternWindow:
    """Copies pictures to the screen bit for bit: nothing is blended, filtered or colour-managed."""

    def __init__(self) -> None:
        self._window: Any = None

    def open(self, number: int | None) -> tuple[tuple[int, int], float, bool]:
        """The screen's width and height, the seconds of a refresh, and whether swaps await it."""
        try:
            self._window = pyglet.window.Window(
                caption="spilift", fullscreen=True, screen=_chosen_screen(number), vsync=True
            )
        except SpiliftError:
            raise
        except Exception as error:  # Each platform and driver has exceptions of its own.
            raise SpiliftError(
                f"No window can be opened ({error}). The screen modulator needs a desktop "
                "session with OpenGL 3.3."
            ) from error
        self._window.set_mouse_visible(False)
        pyglet.gl.glDisable(pyglet.gl.GL_DITHER)
        pyglet.gl.glPixelStorei(pyglet.gl.GL_UNPACK_ALIGNMENT, 1)
        self._refresh = Refresh.measure(self.idle)
        return self._window.get_framebuffer_size(), self._refresh.seconds, self._refresh.is_locked

    def load(
        self,
        pictures: list[np.ndarray],
        planes: int | None,
        corner: tuple[int, int],
        span: tuple[int, int],
    ) -> None:
        """Packed pictures. They are shown whole, or so many `planes` one after another."""
        from pyglet.image.buffer import Framebuffer

        self._pictures, self._planes, self._drawn = pictures, planes, -1
        rows, columns, _ = pictures[0].shape
        self._texture = pyglet.image.Texture.create(columns, rows)
        self._source = Framebuffer()
        self._source.attach_texture(self._texture)
        # OpenGL counts rows from the bottom, so the copy runs downwards.
        top, left = self._window.get_framebuffer_size()[1] - corner[0], corner[1]
        self._boxes = (0, 0, columns, rows, left, top, left + span[1], top - span[0])
        # A driver prepares its code at the first copy, which would make the first frame late.
        self._draw(0)
        pyglet.gl.glFinish()

    def play(self, hold: int) -> int:
        count = self._planes or len(self._pictures)
        return self._refresh.play(self._draw, self._swap, count, hold)

    def idle(self) -> None:
        if self._window is not None:
            self._draw(None)
            self._swap()

    def _draw(self, index: int | None) -> None:
        gl = pyglet.gl
        self._window.dispatch_events()
        if self._window.has_exit:  # Escape, or the desktop, has closed it.
            sys.exit()
        self._window.clear()
        if index is None:
            return
        if index != self._drawn:
            if self._planes is None:
                picture = self._pictures[index]
            else:
                picture = plane(self._pictures[index // PLANES], index % PLANES)
            rows, columns, channels = picture.shape
            layout = gl.GL_RGB if channels == 3 else gl.GL_RGBA, gl.GL_UNSIGNED_BYTE
            gl.glBindTexture(gl.GL_TEXTURE_2D, self._texture.id)
            gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, columns, rows, *layout, picture.tobytes())
            self._drawn = index
        gl.glBindFramebuffer(gl.GL_READ_FRAMEBUFFER, self._source.id)
        gl.glBlitFramebuffer(*self._boxes, gl.GL_COLOR_BUFFER_BIT, gl.GL_NEAREST)

    def _swap(self) -> None:
        self._window.flip()
        # A swap may only be queued. Drawing on the next buffer has to wait until it is done.
        self._window.clear()
        pyglet.gl.glFinish()


def _chosen_screen(number: int | None) -> Any:
    display = pyglet.display.get_display()
    main, screens = display.get_default_screen(), display.get_screens()
    if number is None:
        others = [screen for screen in screens if (screen.x, screen.y) != (main.x, main.y)]
        return others[-1] if others else main
    if number > len(screens):
        sizes = "; ".join(f"{n} ({s.width}x{s.height})" for n, s in enumerate(screens, 1))
        raise SpiliftError(
            f"There is no screen {number}. Extend the desktop to it, or choose from: {sizes}."
        )
    return screens[number - 1]


def _listen(requests: SimpleQueue[Any]) -> None:
    # The stream is its own, since Python cannot shut down while a thread reads sys.stdin.
    with suppress(EOFError, pickle.UnpicklingError), os.fdopen(os.dup(0), "rb") as stream:
        while True:
            requests.put(pickle.load(stream))
    os._exit(0)  # The parent has gone, and nothing else would give the screen back.


def _serve(answers: BinaryIO) -> None:
    window, requests = PatternWindow(), SimpleQueue[Any]()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    while True:
        try:
            name, *arguments = requests.get(timeout=_IDLE_SECONDS)
        except Empty:
            window.idle()
            continue
        try:
            answer = getattr(window, name)(*arguments)
        except SpiliftError as error:
            answer = str(error)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    # Ctrl-C reaches this process too, but the capture in flight is the parent's to end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    pyglet.options.shadow_window = pyglet.options.debug_gl = False
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # What a graphics driver prints must not mix with the answers.
        _serve(pipe)
