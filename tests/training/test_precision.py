"""Mixed precision, as a GPU would use it, on the CPU."""

import pytest
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins import MixedPrecision
from torch import nn

from spilift.systems import SYSTEMS
from spilift.training import make_recipe
from spilift.training.hardware import keep_batch_norms_contiguous, make_fabric
from spilift.training.patterns import starting_patterns
from spilift.training.presets import dataset_for
from spilift.training.trainer import Trainer

TINY = {"size": 32, "measurements": 64, "width": 1 / 32, "batch": 2}
TRAINED = [{"system": name} for name in SYSTEMS if name != "probe-physics"]


def trainer_for(folder, fabric, **settings):
    recipe = make_recipe(str(folder), **TINY | settings)
    dataset = dataset_for(recipe)
    return Trainer(recipe, dataset, starting_patterns(recipe, dataset), fabric)


@pytest.mark.parametrize("settings", [*TRAINED, {"patterns": "learned"}], ids=str)
def test_every_system_moves_its_weights_under_a_loss_scaler(folder, settings):
    scaler = torch.GradScaler("cpu", init_scale=16)
    fabric = Fabric(accelerator="cpu", plugins=MixedPrecision("16-mixed", "cpu", scaler))
    trainer = trainer_for(folder, fabric, **settings)
    before = [parameter.detach().clone() for parameter in trainer.network.parameters()]
    # oneDNN has no float16 backward pass on most CPUs. In the second step the patterns rest.
    with torch.backends.mkldnn.flags(enabled=False):
        losses = [trainer.step(step, 1, 0, patterns_learn=not step) for step in range(2)]
    after = list(trainer.network.parameters())
    assert all(values.isfinite().all() for values in (*losses, *after))
    assert not all(map(torch.equal, before, after, strict=True))


@pytest.mark.parametrize("system", ["compact", "stsf"])
def test_bfloat16_gives_nearly_the_gradients_of_float32(folder, system):
    gradients, types = [], []
    for precision in ("float32", "bfloat16"):
        fabric = make_fabric("cpu", precision)[0]
        trainer = trainer_for(folder, fabric, system=system, width=1 / 8, batch=8)
        trainer.network.refiner.register_forward_hook(lambda *call: types.append(call[2].dtype))
        # A new network draws nearly one map for all scenes, so batch norm would magnify rounding.
        trainer.network.eval()
        fabric.backward(trainer.losses(0, False)[0])
        reached = [p.grad for p in trainer.network.parameters() if p.grad is not None]
        gradients.append(torch.cat([gradient.flatten() for gradient in reached]))
    assert types == [torch.float32, torch.bfloat16]
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95


def test_batch_norm_can_be_kept_from_channels_last_in_both_directions():
    network, layouts = nn.Sequential(nn.BatchNorm2d(4)), []
    keep_batch_norms_contiguous(network)
    network[0].register_forward_hook(lambda _, given, __: layouts.append(given[0].is_contiguous()))
    maps = torch.rand(2, 4, 5, 5).to(memory_format=torch.channels_last)
    output = network(maps)
    output.grad_fn.register_prehook(lambda given: layouts.append(given[0].is_contiguous()))
    output.backward(maps)
    assert layouts == [True, True]
