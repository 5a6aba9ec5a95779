import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

# As in the base install.
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; import spilift.__main__"


@pytest.fixture
def server(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, "live", "shapes", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]
            yield SimpleNamespace(address=address, folder=tmp_path, process=process)
        finally:
            process.terminate()
