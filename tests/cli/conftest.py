import json
import shlex

import pytest

from spilift.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line, *paths, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*shlex.split(line), *map(str, paths)])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return json.loads(out) if "--json" in line else err if status else out

    return command
