import numpy as np
import pytest
import torch
from scipy import ndimage
from support import disc

from spilift import Acquisition, SpiliftError
from spilift.datasets import Dataset, Split
from spilift.networks.fronts import UnitAC
from spilift.training import make_recipe
from spilift.training.compositing import backgrounds, composite, suits
from spilift.training.sources import SimulatedSource

MASKS = np.stack([disc(seed, 64)[1] for seed in range(60)]).astype(np.uint8)
TONES = np.random.default_rng(1).uniform(0.3, 0.7, (60, 1, 1))
OBJECTS = torch.tensor(MASKS[:, None]).float()


def split_of(scenes):
    return Split(tuple(map(str, range(60))), (255 * scenes.clip(0, 1)).astype(np.uint8), MASKS)


def varied():
    noise = np.random.default_rng(0).standard_normal(MASKS.shape)
    return split_of(np.where(MASKS, TONES, 0.5 + 3 * ndimage.gaussian_filter(noise, (0, 4, 4))))


def shadowed():
    return split_of(np.where(MASKS, TONES, np.where(np.roll(MASKS, 10, axis=2), 0.1, 0.5)))


@pytest.mark.parametrize("channels", [1, 3])
def test_an_object_is_painted_over_by_the_light_around_it(channels):
    light = torch.linspace(0.3, 0.5, 64).expand(60, channels, 64, 64)
    found = backgrounds(torch.maximum(light, OBJECTS), OBJECTS)
    assert (found - light).abs().max() < 0.1


def test_pasting_changes_the_backgrounds_and_keeps_the_masks_true():
    stripes = 0.1 + 0.1 * (torch.arange(64) % 2) * (torch.arange(60) % 2)[:, None, None, None]
    scenes = torch.maximum(stripes, OBJECTS)
    found = composite(scenes, OBJECTS, np.random.default_rng(0))
    assert torch.equal(found > 0.6, OBJECTS > 0)
    was_striped, is_striped = (s[:, 0, 0].diff().abs().mean(1) > 0.02 for s in (scenes, found))
    assert 10 < (was_striped != is_striped).sum() < 35


def test_scenes_are_pasted_only_if_their_backgrounds_say_nothing_of_the_object():
    assert suits(varied(), 2)
    assert not suits(shadowed(), 2)
    assert not suits(split_of(0.3 * varied().scenes() + 0.7 * MASKS), 2)


@pytest.mark.parametrize(
    ("scenes", "stated", "expected"),
    [(varied, None, True), (varied, False, False), (shadowed, None, False), (shadowed, True, True)],
)
def test_a_stated_choice_is_obeyed(scenes, stated, expected):
    dataset, shown = Dataset("d", *[scenes()] * 3, ("a", "b")), Acquisition.named("radial", 64, 32)

    def batch(compositing):
        recipe = make_recipe("shapes", size=64, compositing=compositing)
        return SimulatedSource(recipe, dataset, shown, UnitAC(shown), torch.device("cpu")).at(0)

    assert torch.equal(batch(stated).scenes, batch(False).scenes) != expected


def test_the_papers_systems_refuse_compositing():
    with pytest.raises(SpiliftError, match="compositing needs the default system"):
        make_recipe("wbc", system="stsf", compositing=True)
