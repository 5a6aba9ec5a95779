import pytest
from tinted import SIDE, write_discs

import spilift


@pytest.fixture(scope="session")
def tinted_folder(tmp_path_factory):
    return write_discs(tmp_path_factory.mktemp("tinted"), 60)


@pytest.fixture(scope="session")
def colour_run(tinted_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("colour")
    settings = {"size": SIDE, "measurements": 128, "width": 0.5, "batch": 8, "steps": 100}
    spilift.train(tinted_folder, out, colour=True, **settings)
    return out


@pytest.fixture(scope="session")
def colour(colour_run):
    return spilift.load(colour_run)
