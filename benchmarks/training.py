"""Training speed of the paper's networks on WBC, against plain float32 PyTorch.

python benchmarks/training.py
"""

from functools import partial
from itertools import count

import torch
from common import median_seconds, print_machine

from spilift import Acquisition
from spilift.datasets import load_dataset
from spilift.training import Recipe, make_recipe
from spilift.training.hardware import make_fabric
from spilift.training.losses import AUXILIARY_WEIGHTS, image_loss, segmentation_loss
from spilift.training.presets import network_for
from spilift.training.sources import SimulatedSource
from spilift.training.trainer import Trainer

DATASET, ACQUISITION = load_dataset("wbc"), Acquisition.named("natural", 128, 512)
REPEATS = {"stsf": 8, "ta-hsi": 2}


def plain(recipe: Recipe) -> float:
    """The same network, batches and losses, with every setting left at PyTorch's default."""
    network = network_for(recipe, ACQUISITION, len(DATASET.classes))
    optimizer = torch.optim.AdamW(network.parameters(), recipe.learning_rate)
    batches = SimulatedSource(recipe, DATASET, ACQUISITION, network.front, torch.device("cpu"))

    def step(steps: count) -> None:
        batch = batches.at(next(steps))
        logits, image = network(batch.inputs, with_auxiliary=recipe.auxiliary != "none")
        loss = segmentation_loss(logits, batch.targets, recipe.dice_weight)
        if image is not None:
            loss = (loss + image_loss(image, batch.scenes, AUXILIARY_WEIGHTS)) / 2
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()

    return median_seconds(partial(step, count()), REPEATS[recipe.system], warm_up=1)


def tuned(recipe: Recipe) -> float:
    trainer, steps = Trainer(recipe, DATASET, ACQUISITION, make_fabric("cpu")[0]), count()
    weight = 0.5 if recipe.auxiliary != "none" else 0
    return median_seconds(lambda: trainer.step(next(steps), 1, weight), REPEATS[recipe.system])


print_machine()
print(make_fabric("cpu")[1])
recipes = [make_recipe("wbc", system=system) for system in REPEATS]
# All the plain runs come first, since tuning changes the whole process's allocator.
for recipe, before in zip(recipes, [plain(recipe) for recipe in recipes], strict=True):
    after = tuned(recipe)
    print(f"{recipe.system}: plain {recipe.batch / before:.2f} samples/s; ", end="")
    print(f"tuned {recipe.batch / after:.2f}: {before / after:.2f}x", flush=True)
