"""What every system must do, and the paper's parameter counts."""

import numpy as np
import pytest
import torch

import spilift
from spilift import Acquisition
from spilift.datasets import Dataset, Split
from spilift.lifting import Prior
from spilift.networks import Blueprint, build_network
from spilift.networks.compact import cell_detail
from spilift.networks.encoders import token_count
from spilift.networks.lifts import TOKEN_LIFTS
from spilift.networks.network import decide
from spilift.runtime import ModelCard
from spilift.systems import SYSTEMS
from spilift.training import make_recipe
from spilift.training.export import export_graph, write_model
from spilift.training.hardware import make_fabric
from spilift.training.presets import network_for
from spilift.training.trainer import Trainer

VARIANTS = [
    (name, lift)
    for name, one in SYSTEMS.items()
    for lift in (TOKEN_LIFTS if one.has_lifts else [None])
]
PRIOR = Prior.fit(np.random.default_rng(0).random((16, 64, 64), np.float32))


def count(system, classes=2, measurements=512, lift=None):
    plan = Blueprint(Acquisition.named("natural", 128, measurements), classes, lift=lift)
    with torch.device("meta"):
        return build_network(system, plan).parameter_count()


@pytest.mark.parametrize(
    ("system", "binary", "three_classes", "at_1024"),
    [
        ("stsf", 36_847_970, 36_848_100, 36_847_970 + 256 * 8),
        ("spifs", 30_227_665, 30_227_795, 30_227_665 + 1024 * 512),
        *((name, 29_362_497, 29_362_627, 29_362_497) for name in ("ta-hsi", "ta-cs", "hsi", "cs")),
    ],
)
def test_segmenter_counts(system, binary, three_classes, at_1024):
    assert (count(system), count(system, 3), count(system, 2, 1024)) == (
        binary,
        three_classes,
        at_1024,
    )


@pytest.mark.parametrize(
    ("lift", "total"),
    [
        ("cross-attention", 36_848_100),
        ("recurrent-broadcast", 36_925_571),
        ("sub-pixel", 36_615_124),
        ("implicit-field", 36_838_468),
        ("kan", 36_823_619),
        ("state-space", 36_868_547),
    ],
)
def test_lift_counts(lift, total):
    assert count("stsf", 3, lift=lift) == total


@pytest.mark.parametrize(
    ("probe", "total", "each_extra"),
    [
        ("physics", 0, 0),
        ("fc", 136_392_704, 4096),
        ("cnn", 141_114_439, 7500),
        ("unet", 132_524_161, 16_384),
        ("gcn", 136_372_347, 16),
        ("transformer", 146_878_587, 16),
        ("rnn", 135_309_179, 8),
        ("lstm", 138_464_123, 8),
        ("gru", 137_412_475, 8),
    ],
)
def test_probe_counts(probe, total, each_extra):
    assert count(f"probe-{probe}") == total
    assert count(f"probe-{probe}", measurements=1024) == total + 512 * each_extra


def test_token_shapes():
    expected = {64: 8, 128: 16, 256: 32, 512: 64, 2048: 64, 96: 8, 100: 100, 300: 100, 131: 1}
    assert {measurements: token_count(measurements) for measurements in expected} == expected


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_decisions_are_the_argmax(classes):
    logits = torch.randint(-2, 3, (2, 1 if classes == 2 else classes, 8, 8)).float()
    expected = logits[:, 0] > 0 if classes == 2 else logits.argmax(dim=1)
    assert torch.equal(decide(logits), expected.to(torch.uint8))


@pytest.mark.parametrize(("system", "lift"), VARIANTS)
def test_contract(system, lift, tmp_path):
    masks = np.zeros((3, 32, 32), np.uint8)
    masks[0, 2:14, 2:14] = masks[1, 18:30, 4:20] = masks[2, 6:22, 20:30] = 1
    images = 20 + 215 * masks
    probe = system.startswith("probe-")
    split = Split(("a", "b", "c"), images, None if probe else masks)
    dataset = Dataset("boxes", split, split, split, () if probe else ("ground", "box"))
    settings = {"size": 32, "width": 1 / 16, "augmentation": "none", "train_snr": None}
    if system in ("compact", "stsf", "spifs"):
        settings |= {"auxiliary": "fixed", "subsets": False, "faults": 0}
    rate = 1e-3 if probe else 3e-3 if system == "stsf" else 1e-2
    rate = 1e-3 if lift == "state-space" else rate
    recipe = make_recipe("boxes", system=system, lift=lift, learning_rate=rate, **settings)
    # Without DC, min-max scaling does not bury the signal, and a few steps are enough.
    acquisition = Acquisition.named("radial", 32, 65).take(slice(1, None))
    trainer = Trainer(recipe, dataset, acquisition, make_fabric("cpu", "float32")[0])
    network, readings = trainer.network, acquisition.measure(split.scenes())

    reached = set()
    for name, parameter in network.named_parameters():
        parameter.register_hook(lambda grad, name=name: reached.add(name) if grad.any() else None)
    # Stop once it tells the scenes apart better than one answer for all could: 11.2 dB, or 0.33.
    score, enough = ("psnr", 14) if probe else ("foreground_miou", 0.85)
    for step in range(800 if network.parameter_count() else 0):
        trainer.step(step, 1, 0.1 if "auxiliary" in settings else 0)
        if step % 10 == 9 and trainer.validate()[score] > enough:
            break
    assert trainer.validate()[score] > enough
    # A bias just before a batch norm has a gradient of zero, so weights alone are required.
    assert {name for name, p in network.named_parameters() if "bias" not in name} <= reached

    fresh = build_network(system, Blueprint(acquisition, 2, 1 / 16, lift, prior=trainer.prior))
    fresh.load_state_dict(trainer.weights())
    graph, parts = export_graph(fresh, acquisition, recipe.task)
    described = recipe.task.name, list(dataset.classes), "luma", 64, 0, {}, {}, {}
    write_model(graph, ModelCard(acquisition, *described, parts=parts), tmp_path / "model.onnx")
    assert system == "compact" or b"auxiliary" not in graph
    model = spilift.load(tmp_path)
    with torch.no_grad():
        expected = network.eval().infer(torch.from_numpy(readings))
    assert expected.shape == (3, 1, 32, 32)
    for batch in (slice(0, 3), slice(1, 2)):
        predicted = model.predict(readings[batch])
        if probe:
            np.testing.assert_allclose(predicted, expected[batch, 0], atol=1e-3)
        else:
            assert np.mean(predicted != decide(expected[batch]).numpy()) < 0.002


@pytest.mark.parametrize("system", ["compact", "stsf", "spifs", "ta-cs", "probe-gru"])
@pytest.mark.parametrize(
    "acquisition",
    [
        Acquisition.named("natural", 64, 100),
        Acquisition.named("cake-cutting", 256, 1000),
        Acquisition.from_patterns(np.random.default_rng(0).choice([-1, 1], (17, 32, 32))),
    ],
    ids=str,
)
def test_any_patterns_rate_and_size(system, acquisition):
    network = build_network(system, Blueprint(acquisition, 3, width=1 / 16, prior=PRIOR)).eval()
    with torch.no_grad():
        output = network.infer(acquisition.measure(torch.rand(1, *acquisition.size)))
    assert output.shape == (1, 1 if system == "probe-gru" else 3, *acquisition.size)
    assert output.isfinite().all()


def test_heads_split_the_same_attention_weights():
    patterns, networks = Acquisition.named("natural", 32, 64), []
    for heads in (1, 8):
        torch.manual_seed(0)
        recipe = make_recipe("x", system="stsf", width=1 / 8, heads=heads)
        networks.append(network_for(recipe, patterns, 2).eval())
    assert networks[0].parameter_count() == networks[1].parameter_count()
    readings = torch.rand(2, 64)
    assert not torch.allclose(networks[0].infer(readings), networks[1].infer(readings))


def test_the_default_system_keeps_the_columns_that_the_papers_patterns_resolve():
    details = [cell_detail(Acquisition.named(order, 128, 512)) for order in ("natural", "radial")]
    assert details == [2, 1]
