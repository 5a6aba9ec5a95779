import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

import spilift
from spilift.live.console import Console
from spilift.live.server import listen, make_server

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
# As in the base install.
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; import spilift.__main__"


@pytest.fixture
def server(tmp_path):
    """`spilift live shapes` in a process of its own."""
    command = [sys.executable, "-c", WITHOUT_TORCH, "live", "shapes", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]
            yield SimpleNamespace(address=address, folder=tmp_path, process=process)
        finally:
            process.kill()


@pytest.fixture
def serve(tmp_path):
    """Starts the same server in a thread, where a test can reach into its bench."""

    def start(*names, bench=None, measurements=None, port=0, **options):
        models = {name: spilift.load(name) for name in names}
        bench = bench or (lambda: spilift.open_bench("simulated", **options))
        held = everything.enter_context(ExitStack())
        listener = held.enter_context(listen("127.0.0.1", port))
        folder = tmp_path / "recordings"
        console = held.enter_context(closing(Console(models, bench, folder, measurements)))
        running = make_server(console)
        (thread := threading.Thread(target=running.run, args=[[listener]])).start()
        held.callback(thread.join)
        held.callback(setattr, running, "should_exit", True)
        port = listener.getsockname()[1]
        address = f"http://127.0.0.1:{port}"
        return SimpleNamespace(address=address, port=port, folder=folder, stop=held.close)

    with ExitStack() as everything:
        yield start


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, serve):
    """Opens a server's page. Its scripts must not fail, or reach for anything else."""
    complaints = []

    def open_page(server, width=1280, height=800):
        own = (server.address, "data:", "blob:")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda sent: sent.url.startswith(own) or complaints.append(sent.url))
        page.goto(server.address)
        expect(page.locator(".result").first).to_be_visible()
        return page

    with browser.new_context() as context:
        yield open_page
    assert not complaints
