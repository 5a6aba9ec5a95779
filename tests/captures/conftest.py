import numpy as np
import pytest


@pytest.fixture
def saved(tmp_path):
    def save(readings):
        np.save(tmp_path / "c.npy", readings)
        return tmp_path / "c.npy"

    return save
