"""A whole run: from a recipe to a folder with a model, its history and its pictures."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lightning_fabric import Fabric

from spilift.datasets import Dataset
from spilift.datasets.recorded import is_recorded
from spilift.errors import SpiliftError
from spilift.files import PathLike, atomic, write_text
from spilift.networks import Network
from spilift.networks.fronts import Posterior, UnitAC
from spilift.optics.unknown import UNKNOWN
from spilift.pictures import save_curves
from spilift.runtime import Model, ModelCard, load
from spilift.training.adapting import BenchTrainer
from spilift.training.calibration import fit_confidence
from spilift.training.classifying import Benches, fit_classifier
from spilift.training.conditions import FEWEST_IN_SUBSET
from spilift.training.distributed import is_leader
from spilift.training.export import export_graph, open_model, write_model
from spilift.training.folder import RunFolder, RunState, save_tensors
from spilift.training.hardware import make_fabric
from spilift.training.judging import fit_judge
from spilift.training.loop import Progress, best_record, fit
from spilift.training.patterns import starting_patterns
from spilift.training.presets import labelled_dataset_for, make_recipe
from spilift.training.recipe import Recipe
from spilift.training.recorded_data import BenchData
from spilift.training.schedule import Schedule
from spilift.training.starting import Start
from spilift.training.trainer import Tensors, Trainer, network_weights
from spilift.training.unknown import train_unknown

log = logging.getLogger(__name__)

_FINISHING_SECONDS = 3.0
_CALIBRATING_SHARE, _JUDGING_SHARE, _CLASSIFYING_SHARE = 0.015, 0.12, 0.15
_CALIBRATION_SCENES = 512
_NOT_SCORES = ("step", "seconds", "learning_rate", "loss")


def train(
    data: PathLike,
    out: PathLike,
    *,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
    recipe: PathLike | None = None,
    **settings: Any,
) -> Model:
    """Train on a named dataset or a folder, as the command does, and return the model.

    `settings` are keys of the recipe, and override those of a `recipe` file. For example,
    `train("my-scenes", "runs/mine", minutes=2, patterns="zigzag")`.
    """
    whole = make_recipe(str(data), None if recipe is None else Path(recipe), **settings)
    return load(train_recipe(whole, out, overwrite=overwrite, device=device, precision=precision))


def train_recipe(
    recipe: Recipe,
    out: PathLike,
    *,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
    report: Callable[[Progress], None] = lambda _: None,
    started: float | None = None,
) -> Path:
    """Run or resume `recipe` in the folder `out`, and return the model's path.

    `started` is the `time.monotonic()` from which the recipe's minutes count; by default, now.
    """
    started = time.monotonic() if started is None else started
    folder = RunFolder(Path(out))
    if is_leader():
        folder.check(recipe, overwrite)
    if recipe.patterns == UNKNOWN:
        if is_leader():
            train_unknown(recipe, folder, overwrite)
        return folder.model
    fabric, hardware = make_fabric(device, precision)
    trainer, inputs = _trainer(recipe, fabric)
    dataset = trainer.dataset
    log.info(
        "Training %s on %d scenes with %s (%s, %s)",
        *(recipe.system, len(dataset.train), trainer.acquisition),
        *(hardware["device"], hardware["precision"]),
    )
    if trainer.source.composites:
        log.info("Objects are also pasted on the backgrounds of other scenes.")
    if is_leader() and not folder.checkpoint.exists():
        # A network that cannot be exported must say so before it has trained for hours.
        untrained = _fresh_network(trainer, trainer.weights())
        export_graph(untrained, trainer.acquisition, recipe.task)
    # Learned patterns are part of the checkpoint.
    patterns = "learned" if trainer.learned else trainer.acquisition.fingerprint
    state = RunState(f"{inputs}:{patterns}:{hardware['device']}")
    with folder.claimed(recipe, overwrite, state.inputs) if is_leader() else nullcontext():
        # Also holds the others back until the folder is ready for them to resume from.
        spent = fabric.broadcast(time.monotonic() - started)
        if trainer.network.parameter_count():
            schedule = _schedule(recipe, trainer, spent)
            state, best = fit(trainer, schedule, folder, state, report)
        else:
            state.history, best = [{"step": 0} | trainer.validate()], {}
        if is_leader():
            _finish(trainer, dataset, folder, state, best, hardware)
    fabric.barrier()
    return folder.model


def _trainer(recipe: Recipe, fabric: Fabric) -> tuple[Trainer, str]:
    """With a checksum of its data."""
    start = Start.open(recipe.start) if recipe.start else None
    if recipe.reads_captures:
        data = BenchData.read(recipe, start)
        bench = BenchTrainer(recipe, data, fabric, start)
        for line in (*data.scenes.describe(), *bench.describe()):
            log.info("%s", line)
        return bench, f"{bench.dataset.checksum()}:{data.checksum()}"
    if is_recorded(recipe.data):
        log.info("Note: This system or these patterns train on images/, and not on the captures.")
    dataset = labelled_dataset_for(recipe, start.model.classes if start else None)
    if dataset.channels > 1 and not recipe.traits.any_patterns:
        raise SpiliftError(
            f"The scenes of {recipe.data} have {dataset.channels} bands, and {recipe.system} reads "
            "one detector. Drop --system, or save the scenes as grey."
        )
    for line in dataset.describe():
        log.info("%s", line)
    patterns = starting_patterns(recipe, dataset)
    return Trainer(recipe, dataset, patterns, fabric, start), str(dataset.checksum())


def _schedule(recipe: Recipe, trainer: Trainer, spent: float) -> Schedule:
    steps = recipe.epochs * trainer.source.per_epoch if recipe.epochs else recipe.steps
    if recipe.minutes is None:
        return Schedule(recipe, steps, None)
    # Loading counts against the time, but slow loading must not leave an untrained model.
    whole = 60 * recipe.minutes
    left = (1 - _CALIBRATING_SHARE) * whole - spent - _FINISHING_SECONDS
    if recipe.traits.any_patterns:
        left -= _JUDGING_SHARE * whole
    if trainer.dataset.labels:
        left -= _CLASSIFYING_SHARE * whole
    return Schedule(recipe, steps, max(left, whole / 2))


def _fresh_network(trainer: Trainer, weights: Tensors) -> Network:
    """On the CPU, and without the arrangements that make training fast."""
    network = trainer.build_network(trainer.acquisition)
    network.load_state_dict(network_weights(weights))
    if trainer.prior is not None:
        network.front = trainer.network.front
    return network.eval()


def _finish(
    trainer: Trainer,
    dataset: Dataset,
    folder: RunFolder,
    state: RunState,
    best: Tensors,
    hardware: dict[str, Any],
) -> None:
    """Write the results. The model comes last, since it marks the run as finished."""
    trainer.load_weights(best)
    recipe, acquisition, shown = trainer.recipe, trainer.acquisition, trainer.validation
    kept = best_record(state.history, recipe.select_by)
    trainer.save_samples(folder.samples)
    save_curves(folder.curves, state.history, recipe.select_by)
    write_text(folder.history, json.dumps(state.history, indent=1) + "\n")
    save_tensors(folder.weights, best)

    network, count = _fresh_network(trainer, best), acquisition.measurements
    fewest = min(count, FEWEST_IN_SUBSET) if recipe.subsets else count
    calibration, judge = None, None
    if recipe.task.needs_masks:
        # A short run must not spend its time here, nor a slow system more than a validation's.
        most = _CALIBRATION_SCENES if recipe.traits.any_patterns else min(len(shown), 128)
        scenes = min(most, max(16, state.step // 10))
        calibration = fit_confidence(trainer, len(dataset.classes), fewest, scenes)
        if recipe.traits.any_patterns:
            judge, calibration = fit_judge(trainer, dataset, calibration, state.step)
    scores = {name: value for name, value in kept.items() if name not in _NOT_SCORES}
    classifier = None
    if dataset.labels:
        assert isinstance(network.front, Posterior)
        assert trainer.source.others is not None
        benches = Benches(recipe, network.front.lift, trainer.source.others, state.step)
        classifier, scores["label_accuracy"] = fit_classifier(benches, dataset)
    graph, parts = export_graph(network, acquisition, recipe.task, judge, classifier)
    card = ModelCard(
        acquisition=acquisition,
        output=recipe.task.name,
        classes=list(dataset.classes),
        grey=dataset.grey,
        channels=dataset.channels,
        fit=recipe.fit,
        ignores_dc=isinstance(network.front, UnitAC | Posterior),
        fewest_measurements=fewest,
        parameters=network.parameter_count(),
        recipe=recipe.model_dump(mode="json"),
        scores=scores,
        training={
            "steps": state.step,
            "kept_step": kept["step"],
            "seconds": round(state.seconds, 1),
        }
        | hardware
        | trainer.facts(),
        calibration=vars(calibration) if calibration else None,
        prior=trainer.prior.to_record() if trainer.prior else None,
        parts=parts,
        labels=list(dataset.labels),
    )
    if calibration is not None:
        calibration = trainer.recalibrated(partial(open_model, graph, card), calibration)
        card = replace(card, calibration=vars(calibration))
    _write_the_better(trainer, graph, card, folder)
    folder.checkpoint.unlink(missing_ok=True)


def _write_the_better(trainer: Trainer, graph: bytes, card: ModelCard, folder: RunFolder) -> None:
    """The new model, or the starting one if that scores higher on the validation split."""
    if trainer.start is not None and trainer.can_keep_start():
        models = trainer.start.model, open_model(graph, card)
        before, after = map(trainer.held_out_score, models)
        log.info("Foreground mIoU on the validation split: %.3f before, %.3f after.", before, after)
        if after < before:
            log.warning("Training made it worse, so %s is the starting model.", folder.model)
            folder.weights.unlink()
            with atomic(folder.model) as scratch:
                scratch.write_bytes(trainer.start.content)
            return
        card = replace(card, scores=card.scores | {"starting_model": before})
    write_model(graph, card, folder.model)
