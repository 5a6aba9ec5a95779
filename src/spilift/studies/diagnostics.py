"""Measuring inside a network: its training curve, its auxiliary images and its gradients."""

import json
from functools import partial

import numpy as np
import torch

from spilift.metrics import psnr
from spilift.studies.jobs import Findings, Job, dataset_of
from spilift.studies.on_device import trained_network
from spilift.studies.records import Record
from spilift.studies.scores import GALLERY_SCENES, about, scores
from spilift.training.folder import RunFolder
from spilift.training.hardware import make_fabric
from spilift.training.patterns import starting_patterns
from spilift.training.schedule import Schedule
from spilift.training.trainer import Trainer

_AUXILIARY_SCENES = 60
_PHASE_EPOCHS = (2.7, 5.4, 9)
"""The paper's 108, 216 and 360 steps, in its epochs of 40."""
_PHASE_WEIGHTS = (0.9, 0.5, 0.1)
_SCHEDULE_EPOCHS = 60


def components(job: Job) -> Findings:
    model, found, folder = job.model(), scores(job), RunFolder(job.run)
    record = partial(Record, **about(model))
    found.records += [
        record(metric="validation_mdice", step=entry["step"], value=entry["foreground_mdice"])
        for entry in json.loads(folder.history.read_bytes())
    ]
    network = trained_network(job.recipe, model, folder)
    sample = job.test.thinned(_AUXILIARY_SCENES)
    with torch.no_grad():
        inputs = network.front(torch.from_numpy(model.acquisition.measure(sample.scenes())))
        images = torch.cat([network(part, True)[1][:, 0] for part in inputs.split(8)]).numpy()
    fidelity = float(psnr(sample.scenes(), images).mean())
    found.records.append(record(metric="auxiliary_psnr", value=fidelity))
    shown = sample.sample(GALLERY_SCENES)
    found.pictures["Auxiliary images", "scene"] = sample.scenes(shown)
    found.pictures["Auxiliary images", job.label] = images[shown]
    return found


def compare_gradients(
    task: torch.Tensor, auxiliary: torch.Tensor, weight: float
) -> dict[str, float]:
    """Of the two unweighted gradients, each over all parameters; `weight` is Eq. 5's α."""
    cosine = float(torch.cosine_similarity(task, auxiliary, dim=0, eps=1e-20))
    ratio = float(auxiliary.norm() / task.norm())
    return {
        "cosine": cosine,
        "negative_share": float(cosine < 0),
        "norm_ratio": ratio,
        "pull": weight * ratio / (1 - weight),
        "norm_similarity": 2 * ratio / (1 + ratio**2),
    }


def gradients(job: Job) -> Findings:
    """A short TPLS run on the first epochs of the whole schedule, with means for each phase."""
    recipe, dataset, found = job.recipe, dataset_of(job.recipe), Findings()
    # One precision everywhere: scaled float16 gradients could not be compared.
    fabric = make_fabric(job.device, "float32")[0]
    trainer = Trainer(recipe, dataset, starting_patterns(recipe, dataset), fabric)
    parameters, per_epoch = list(trainer.network.parameters()), job.scale.gradient_steps
    schedule = Schedule(recipe.model_copy(update={"epochs": _SCHEDULE_EPOCHS}), None, None)
    start = 0
    for epochs, weight in zip(_PHASE_EPOCHS, _PHASE_WEIGHTS, strict=True):
        end, steps = round(epochs * per_epoch), []
        for step in range(start, end):
            task, auxiliary = (
                torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
                for loss in trainer.losses(step, with_auxiliary=True)
                if loss is not None
            )
            for parameter, own, other in zip(parameters, task, auxiliary, strict=True):
                parameter.grad = torch.empty_like(parameter).copy_(own.lerp(other, weight))
            flat = (torch.cat([part.flatten() for part in one]) for one in (task, auxiliary))
            steps.append(compare_gradients(next(flat), next(flat), weight))
            trainer.update(schedule.rate_factor(step / per_epoch / _SCHEDULE_EPOCHS))
        found.records += [
            Record(metric=metric, step=end, value=float(np.mean([one[metric] for one in steps])))
            for metric in steps[0]
        ]
        start = end
    return found
