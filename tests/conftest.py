import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import RELEASED, write_folder

import spilift

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path_factory):
    """No test may download into the user's cache, or from anywhere but this machine."""
    monkeypatch.setenv("SPILIFT_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("SPILIFT_MIRROR", (tmp_path_factory.getbasetemp() / "no-mirror").as_uri())


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SPILIFT_DATA"):
        pytest.skip("SPILIFT_DATA is not set")
    return Path(os.environ["SPILIFT_DATA"])


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """24 small scenes with masks."""
    return write_folder(tmp_path_factory.mktemp("scenes"), 24)


@pytest.fixture(scope="session")
def radial_digits():
    """A model that needs all of its 512 Hadamard rows."""
    return spilift.load(RELEASED / "digits.onnx")


@pytest.fixture(scope="session")
def shapes():
    return spilift.load("shapes")
