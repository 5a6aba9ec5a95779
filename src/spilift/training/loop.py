"""The training loop that every system shares."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from spilift.errors import SpiliftError
from spilift.training.distributed import is_leader
from spilift.training.folder import RunFolder, RunState
from spilift.training.schedule import Schedule
from spilift.training.tensorboard_log import TensorBoardLog
from spilift.training.trainer import Tensors, Trainer

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 5.0
_CHECKPOINT_SHARE = 0.015
"""Large networks are saved less often, so that saving takes no more of the time than this."""


@dataclass(frozen=True)
class Progress:
    fraction: float
    step: int
    best: float | None
    """The best validation score so far."""


def best_record(history: list[dict[str, float]], select_by: str) -> dict[str, float]:
    """On a tie the later one, which has trained for longer."""
    return max(reversed(history), key=lambda record: record[select_by])


def fit(
    trainer: Trainer,
    schedule: Schedule,
    folder: RunFolder,
    state: RunState,
    report: Callable[[Progress], None],
) -> tuple[RunState, Tensors]:
    """Train to the schedule's end, from the folder's checkpoint if any; return the best weights."""
    select_by, best = trainer.recipe.select_by, trainer.weights()
    if folder.checkpoint.exists():
        state, best = _resume(trainer, folder, state.inputs)
    origin = time.monotonic() - state.seconds
    save_at = state.seconds + _CHECKPOINT_SECONDS
    progress, validating = schedule.progress(state.step, state.seconds), 0.0
    board = TensorBoardLog(folder.logs, state.history) if is_leader() else None
    while progress < 1:
        period, pattern_round = schedule.period(progress), schedule.pattern_round(progress)
        rate, weight = schedule.rate_factor(progress), schedule.auxiliary_weight(progress)
        loss = trainer.step(state.step, rate, weight, pattern_round is not None)
        state.loss_sum, state.step = state.loss_sum + float(loss), state.step + 1
        if not math.isfinite(state.loss_sum):
            raise SpiliftError(
                f"The loss is no longer finite at step {state.step}. Lower learning_rate, or "
                "use --precision float32, and add --overwrite."
            )
        state.seconds = trainer.fabric.broadcast(time.monotonic() - origin)
        progress = schedule.progress(state.step, state.seconds)
        if schedule.pattern_round(progress) != pattern_round:
            trainer.redither()
        if schedule.validates(period, progress, validating / (state.seconds + 1e-9)):
            record = _record(state, trainer.validate(), rate * trainer.recipe.learning_rate)
            validating += trainer.fabric.broadcast(time.monotonic() - origin) - state.seconds
            if board is not None:
                board.add(record)
            if best_record(state.history, select_by) is record:
                best = trainer.weights()
        if state.seconds >= save_at and progress < 1 and is_leader():
            folder.save_checkpoint(state, trainer.weights(), best, trainer.optimizer_state())
            spent = time.monotonic() - origin - state.seconds
            save_at = state.seconds + max(_CHECKPOINT_SECONDS, min(spent / _CHECKPOINT_SHARE, 300))
        top = best_record(state.history, select_by)[select_by] if state.history else None
        report(Progress(progress, state.step, top))
    return state, best


def _resume(trainer: Trainer, folder: RunFolder, inputs: str) -> tuple[RunState, Tensors]:
    state, (weights, best, optimizer_state) = folder.load_checkpoint()
    if state.inputs != inputs:
        raise SpiliftError(
            f"The data, patterns or device of the run in {folder.path} have changed. Restore "
            "them to resume it, or restart with --overwrite."
        )
    trainer.restore(weights, optimizer_state)
    log.info("Resuming at step %d", state.step)
    return state, best


def _record(state: RunState, scores: dict[str, float], rate: float) -> dict[str, float]:
    steps = state.step - (state.history[-1]["step"] if state.history else 0)
    record = {"step": state.step, "seconds": state.seconds, "learning_rate": rate}
    record |= {"loss": state.loss_sum / steps} | scores
    state.history.append(record)
    state.loss_sum = 0.0
    return record
