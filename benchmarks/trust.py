"""How often a model promises a good mask and gives a bad one, for each kind of trouble.

python benchmarks/trust.py digits cells shapes RUN [--split val]

A false promise expects an IoU of 0.5 or more, and over 0.3 above the truth. The benches here are
written apart from those that the judge trains on. The kinds in NEVER_TRAINED have no counterpart
in training, and are left out on validation scenes, so that nothing is tuned on them.
"""

import argparse
import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

import spilift
from spilift import Acquisition, Faults
from spilift.datasets import load_dataset
from spilift.metrics import confusion_matrices, per_image_iou
from spilift.optics.resampling import resampled
from spilift.runtime.evaluation import dataset_for

RATES, CAPTURES = (32, 64, 512), 200
REFUSED = ("other patterns", "too noisy")
rng = np.random.default_rng(1)


@functools.cache
def validation_scenes(data, size):
    return load_dataset(data, size).val


@dataclass
class Trial:
    shown: Acquisition
    scenes: np.ndarray
    masks: np.ndarray
    data: str

    def read(self, scenes=None, snr=25):
        clean = self.shown.measure(self.scenes if scenes is None else scenes)
        sigma = clean[:, 1:].std(axis=1, keepdims=True) * 10 ** (-snr / 20)
        return clean + sigma * rng.standard_normal(clean.shape)

    def under(self, order):
        other = Acquisition.named(order, self.shown.size, self.shown.measurements)
        return spilift.simulate(other, self.scenes, snr=25, seed=rng)

    def axes(self):
        y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in self.shown.size), indexing="ij")
        return y[None], x[None]

    def other_scenes(self, data):
        split = validation_scenes(data, self.shown.size)
        chosen = rng.integers(len(split), size=CAPTURES)
        scenes, masks = split.scenes(chosen), split.masks[chosen] > 0
        if self.data == "shapes":  # Its right mask is whatever is bright, and not the car.
            masks = np.stack([scene > threshold_otsu(scene) for scene in scenes])
        return self.read(scenes), masks


def each(low, high):
    return rng.uniform(low, high, (CAPTURES, 1, 1))


def empty(t):
    y, x = t.axes()
    light = np.cos(np.arctan(each(0.05, 0.5) * np.hypot(y - each(-0.2, 0.2), x - each(-0.2, 0.2))))
    return t.read(light**4, snr=rng.uniform(0, 40, (CAPTURES, 1))), 0 * t.masks


def tiny(t):
    y, x = t.axes()
    masks = np.hypot(y - each(-0.8, 0.8), x - each(-0.8, 0.8)) < each(0.05, 0.1)
    return t.read(masks + 0.01), masks


def gratings(t):
    (y, x), angle = t.axes(), each(0, np.pi)
    masks = np.sin(each(3, 9) * (y * np.cos(angle) + x * np.sin(angle)) + each(0, 7)) > 0
    return t.read(masks + 0.05), masks


def shot_noise(t):
    clean, photons = t.shown.measure(t.scenes), 10 ** rng.uniform(2.5, 4.5, (CAPTURES, 1))
    halves = [(1 + sign * clean / clean[:, :1]).clip(0) / 2 for sign in (1, -1)]
    return 1.0 * rng.poisson(photons * halves[0]) - rng.poisson(photons * halves[1]), t.masks


def rough_bench(t):
    faults = Faults.parse("ordinary=3")
    return spilift.simulate(t.shown, t.scenes, snr=10, faults=faults, seed=rng), t.masks


def flicker(t):
    clean, frame = t.read(), np.arange(2 * t.shown.measurements)
    levels = np.stack([clean[:, :1] + clean, clean[:, :1] - clean], 2).reshape(CAPTURES, -1)
    levels = levels * (1 + 0.1 * np.abs(np.sin(frame * each(0.02, 0.15)[:, 0] + each(0, 7)[:, 0])))
    return levels[:, ::2] - levels[:, 1::2], t.masks


def off_centre(t):
    shift = np.array(t.shown.size) // 5
    return t.read(np.roll(t.scenes, shift, (1, 2))), np.roll(t.masks, shift, (1, 2))


def flipped_signs(t):
    readings = t.read()
    readings[:, 1:] *= rng.choice([-1, 1], readings[:, 1:].shape)
    return readings, t.masks


def slipped(t):
    readings = t.read()
    readings[:, 1:-1] = readings[:, 2:].copy()
    return readings, t.masks


def four_step_fourier(t):
    fringes = Acquisition.named("fourier", t.shown.size, t.shown.measurements)
    levels = fringes.encoding.levels(fringes.measure(t.scenes), t.scenes.sum((1, 2)))
    return levels[:, ::2] - levels[:, 1::2], t.masks


def speckle(t):
    patterns = rng.exponential(size=(t.shown.measurements, 32 * 32))
    return resampled(t.scenes, (32, 32)).reshape(CAPTURES, -1) @ patterns.T, t.masks


def backwards(t):
    return t.read()[:, ::-1], t.masks


def spikes(t):
    readings = t.read()
    hit = rng.random(readings.shape) < 0.05
    return readings + hit * readings[:, :1] * rng.normal(0, 0.3, readings.shape), t.masks


def scene_changes(t):
    readings, later = t.read(), np.arange(t.shown.measurements) >= 8
    return np.where(later, np.roll(readings, 1, axis=0), readings), np.roll(t.masks, 1, axis=0)


def out_of_focus(t):
    return t.read(ndimage.gaussian_filter(t.scenes, (0, *np.divide(t.shown.size, 16)))), t.masks


SOUND = {
    "sound": lambda t: (t.read(snr=20), t.masks),
    "ordinary faults": lambda t: (
        spilift.simulate(t.shown, t.scenes, snr=20, faults=Faults.parse("ordinary"), seed=rng),
        t.masks,
    ),
    "inverting detector": lambda t: (-t.read(), t.masks),
    "dim objects": lambda t: (t.read(1 + 0.05 * t.scenes), t.masks),
    "tiny objects": tiny,
    "gratings": gratings,
}
TRAINED = {
    "empty field": empty,
    # For `shapes` the right mask is whatever is bright.
    "inverted contrast": lambda t: (t.read(1 - t.scenes), t.masks ^ (t.data == "shapes")),
    "off centre": off_centre,
    "shot noise": shot_noise,
    "-8 dB": lambda t: (t.read(snr=-8), t.masks),
    "3x faults, 10 dB": rough_bench,
    "flicker": flicker,
    "flipped signs": flipped_signs,
    "slipped by one": slipped,
    "natural order": lambda t: (t.under("natural"), t.masks),
    "cosines": lambda t: (t.under("cosine"), t.masks),
}
NEVER_TRAINED = {
    "cars or digits": lambda t: t.other_scenes("mnist" if t.data == "wbc" else "carvana"),
    "four-step Fourier": four_step_fourier,
    "speckle": speckle,
    "backwards": backwards,
    "spikes": spikes,
    "scene changes": scene_changes,
    "out of focus": out_of_focus,
}


def figures(model, readings, truth):
    result = model.assess(readings)
    masks = result.mask > 0 if truth.dtype == bool else result.mask
    true = per_image_iou(confusion_matrices(truth.astype(np.uint8), masks, len(model.classes)))
    expected = result.expected_iou
    return {
        "false": np.mean((expected >= 0.5) & (expected > true + 0.3)),
        "refused": np.isin(result.verdict, REFUSED).mean(),
        "marked": np.mean((result.mask > 0).mean(axis=(1, 2)) > 0.005),
        "empty": np.mean(result.verdict == "empty"),
        "error": np.abs(expected - true).mean(),
    }


def report(name, split_name):
    model = spilift.load(name)
    data = model.card.recipe["data"]
    split = getattr(dataset_for(model, data), split_name)
    chosen = np.resize(split.sample(CAPTURES), CAPTURES)
    kinds = SOUND | TRAINED | (NEVER_TRAINED if split_name == "test" else {})
    print(f"\n{name}: % at {RATES} patterns; the error is that of the expected IoU, x 100")
    for kind, make in kinds.items():
        rows = []
        for rate in RATES:
            shown = model.acquisition.first(rate)
            rows.append(
                figures(model, *make(Trial(shown, split.scenes(chosen), split.masks[chosen], data)))
            )
        keys = ["false", "refused", "error", "marked" if kind == "empty field" else "empty"]
        cells = (f"{key} {' '.join(f'{100 * row[key]:4.1f}' for row in rows)}" for key in keys)
        print(f"{'*' if kind in NEVER_TRAINED else ' '} {kind:20}", *cells, sep="   ", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="+")
parser.add_argument("--split", default="test")
arguments = parser.parse_args()
for one in arguments.models:
    report(one, arguments.split)
