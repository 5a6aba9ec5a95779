"""A run's history for TensorBoard.

Torch's SummaryWriter writes from a thread, where a full disk ends in a traceback.
"""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from spilift.files import writing


class TensorBoardLog:
    """Starts afresh from `history`, so that steps which a resumed run repeats are shown once."""

    def __init__(self, folder: Path, history: Iterable[Mapping[str, float]]) -> None:
        self._path = folder / f"events.out.tfevents.{time.time():.0f}"
        with writing(self._path):
            for old in folder.glob("events.out.tfevents.*"):
                old.unlink()
        for record in history:
            self.add(record)

    def add(self, record: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in record.items()]
        event = Event(
            wall_time=time.time(), step=int(record["step"]), summary=Summary(value=values)
        )
        with writing(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
