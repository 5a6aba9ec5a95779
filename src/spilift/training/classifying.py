"""Training the classifier on simulated captures, and calibrating it on validation scenes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spilift.datasets import Dataset, Split
from spilift.lifting import Lift
from spilift.networks.classifier import Classifier
from spilift.optics.arrays import like
from spilift.optics.channels import for_channels
from spilift.optics.noise import add_gaussian_noise
from spilift.optics.resampling import resampled
from spilift.training.augmentation import (
    AffineAugmentation,
    Augmentation,
    Rng,
    augmentation_for,
    unchanged,
)
from spilift.training.calibration import best_factor
from spilift.training.conditions import FEWEST_IN_SUBSET, draw_readings, never_zero, through_optics
from spilift.training.other_patterns import OtherPatterns
from spilift.training.recipe import Recipe
from spilift.training.sources import shrunk

_CAPTURES_A_STEP, _CAPTURES_A_SCENE = 25, 300
_FEWEST_CAPTURES, _MOST_CAPTURES, _MOST_HELD_OUT = 3000, 600_000, 12_000
_GROUP, _LOOKS = 64, 3
"""So many scenes share a set of patterns, and each is read at so many rates and noise levels."""
_WHOLE_SHARE, _DIM_SHARE, _DIM_DB = 0.1, 0.04, 12
_BATCH, _EPOCHS, _RATE, _DECAY = 256, 6, 4e-3, 0.1


@dataclass(frozen=True)
class Benches:
    """The patterns that a run of so many `steps` has met: its `own`, and `others`."""

    recipe: Recipe
    own: Lift
    others: OtherPatterns
    steps: int

    def looks(self, scenes: Tensor, augment: Augmentation, rng: Rng) -> Iterator[Tensor]:
        """Several lifted captures of each of the (B, C, H, W) scenes."""
        recipe, lift, shown = self.recipe, self.own, shrunk(self.own.acquisition)
        scenes = resampled(scenes, shown.size)
        seen = through_optics(recipe, augment(scenes, scenes[:, :0], rng)[0].squeeze(1), rng)
        fewest, looks = shown.measurements, _LOOKS
        if recipe.subsets and rng.random() < recipe.other_patterns:
            lift, looks = self.others.draw(self.steps, rng), 1
            shown, fewest = lift.acquisition, lift.acquisition.measurements
        elif recipe.subsets:
            fewest = min(fewest, FEWEST_IN_SUBSET)
        quiet = recipe.model_copy(update={"train_snr": None})
        readings = draw_readings(quiet, shown, resampled(seen, shown.size), rng, whole=True)[0]
        count, most = len(readings), readings.shape[-1]
        for _ in range(looks):
            # Most looks are short, since that is where a label is hard, and where it is wanted.
            lengths = fewest * (most / fewest) ** (rng.random(count) ** 2.5)
            lengths[rng.random(count) < _WHOLE_SHARE] = most
            present, noisy = np.arange(most) < lengths.round()[:, None], readings
            if recipe.train_snr is not None:
                snr = rng.uniform(*recipe.train_snr, count)
                snr[rng.random(count) < _DIM_SHARE] -= _DIM_DB
                noisy = add_gaussian_noise(readings, snr, present & shown.is_ac, rng)
            yield lift(never_zero(noisy) * like(for_channels(present, noisy), noisy))


def fit_classifier(benches: Benches, dataset: Dataset) -> tuple[Classifier, float]:
    """The classifier, and its validation accuracy under the conditions of training."""
    recipe = benches.recipe
    rng = np.random.default_rng([recipe.seed, 7])
    torch.manual_seed(recipe.seed)
    classifier = Classifier(benches.own.grid, len(dataset.labels), dataset.channels)
    split = dataset.more_labelled() if dataset.more_labelled else dataset.train
    most = _MOST_CAPTURES // dataset.channels
    count = min(_CAPTURES_A_STEP * benches.steps, _CAPTURES_A_SCENE * len(split), most)
    count, augment = max(count, _FEWEST_CAPTURES), label_keeping(recipe.augmentation, split)
    _train(classifier, *_captures(classifier, benches, split, augment, count, rng))

    count = min(count // 4, _MOST_HELD_OUT)
    features, truth = _captures(classifier, benches, dataset.val, unchanged, count, rng)
    with torch.no_grad():
        logits = classifier.logits(features.float())
        # A few scenes that are all named rightly are no proof of certainty: Laplace's rule.
        doubt = 1 / (len(dataset.val) + 2)
        temperature = best_factor(
            lambda t: float(functional.cross_entropy(logits / t, truth, label_smoothing=doubt))
        )
        classifier.last.weight.div_(temperature)
        classifier.last.bias.div_(temperature)
        for weights in classifier.parameters():
            weights.copy_(weights.half())  # So that the file can store them in 16 bits.
    return classifier, float((logits.argmax(dim=1) == truth).float().mean())


def label_keeping(name: str, split: Split) -> Augmentation:
    """With only those flips that each label shows by itself, or "left" would become "right"."""
    assert split.labels is not None
    if name == "none":
        return unchanged
    usual = augmentation_for("affine", split)
    assert isinstance(usual, AffineAugmentation)
    each = [
        AffineAugmentation.suited_to(split.take(np.flatnonzero(split.labels == label)))
        for label in np.unique(split.labels)
    ]
    return replace(
        usual,
        mirror=all(one.mirror for one in each),
        upside_down=all(one.upside_down for one in each),
        any_angle=all(one.any_angle for one in each),
    )


@torch.no_grad()
def _captures(
    classifier: Classifier,
    benches: Benches,
    split: Split,
    augment: Augmentation,
    count: int,
    rng: Rng,
) -> tuple[Tensor, Tensor]:
    """The features and the labels of `count` captures."""
    assert split.labels is not None
    features = torch.empty(count + _LOOKS * _GROUP, classifier.feature_count, dtype=torch.float16)
    truth, done = torch.empty(len(features), dtype=torch.int64), 0
    queue = np.resize(rng.permutation(len(split)), len(features))
    for start in range(0, count, _GROUP):
        chosen = queue[start : start + _GROUP]
        for lifted in benches.looks(torch.from_numpy(split.planes(chosen)), augment, rng):
            features[done : done + _GROUP] = classifier.features(lifted)
            truth[done : done + _GROUP] = torch.from_numpy(split.labels[chosen])
            done += _GROUP
        if done >= count:
            break
    return features[:count], truth[:count]


def _train(classifier: Classifier, features: Tensor, truth: Tensor) -> None:
    steps = len(truth) // _BATCH
    optimizer = torch.optim.AdamW(classifier.parameters(), _RATE, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, _EPOCHS * steps, pct_start=0.1)
    for _ in range(_EPOCHS):
        for chosen in torch.randperm(len(truth))[: steps * _BATCH].view(steps, _BATCH):
            logits = classifier.logits(features[chosen].float())
            optimizer.zero_grad()
            functional.cross_entropy(logits, truth[chosen]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
    classifier.eval()
