"""Run the notebooks and store their outputs: `python docs/examples/refresh.py [NOTEBOOK ...]`."""

import base64
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).parent
README_FIGURE = HERE.parent / "readings-to-mask.png"


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as scratch:
        client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
        client.execute(cwd=scratch)
    nbformat.write(notebook, path)
    for cell in notebook.cells:
        if "readme" in cell.metadata.get("tags", []):
            README_FIGURE.write_bytes(base64.b64decode(cell.outputs[-1].data["image/png"]))


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(HERE.glob("*.ipynb"))):
        refresh(path)
