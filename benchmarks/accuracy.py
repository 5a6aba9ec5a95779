"""Score trained runs on their test splits: rates, noise, faults, early stopping and confidence.

spilift train wbc --out runs/wbc-42 --steps 10000 --seed 42
python benchmarks/accuracy.py runs/wbc-42 runs/wbc-43 runs/wbc-44
"""

import argparse

import numpy as np
from scipy.stats import spearmanr

import spilift
from spilift.metrics import confusion_matrices, per_image_iou, pooled_scores
from spilift.runtime.evaluation import dataset_for

CONDITIONS = {
    "no noise": {},
    "20 dB": {"snr": 20},
    "10 dB": {"snr": 10},
    "first 64": {"measurements": 64},
    "first 32": {"measurements": 32},
    "first 16": {"measurements": 16},
    "drift and DC": {"faults": spilift.Faults(drift=0.3, dc_error=0.25)},
    "all faults": {"faults": spilift.Faults.parse("ordinary")},
}
RATES, SNRS = (16, 32, 64, 128, 256, 512), (None, 30, 20, 10)
MIXED_CAPTURES = 1200


def early_stopping(model, split):
    masks, used = [], []
    for readings in model.acquisition.measure(split.scenes()):
        stream = model.stream()
        stream.push(readings)
        masks.append(stream.prediction.mask)
        used.append(stream.prediction.used)
    confusion = confusion_matrices(split.masks, np.stack(masks), len(model.classes)).sum(axis=0)
    score = 100 * pooled_scores(confusion)["foreground_miou"]
    return {"stopping early": score, "patterns used": np.mean(used)}


def confidence(model, split):
    rng, expected, masks = np.random.default_rng(1), [], []
    chosen = np.resize(split.sample(MIXED_CAPTURES), MIXED_CAPTURES)
    for index in chosen:
        shown, snr = model.acquisition.first(rng.choice(RATES)), rng.choice(SNRS)
        prediction = model.assess(spilift.simulate(shown, split.scenes(index), snr=snr, seed=rng))
        expected.append(prediction.expected_iou)
        masks.append(prediction.mask)
    true = per_image_iou(confusion_matrices(split.masks[chosen], masks, len(model.classes)))
    return {
        "expected IoU, error": np.abs(expected - true).mean(),
        "rank correlation": spearmanr(expected, true).statistic,
    }


def figures(model, split_name):
    dataset = dataset_for(model, model.card.recipe["data"])
    found = {
        name: 100 * spilift.evaluate(model, dataset, split=split_name, **how)["foreground_miou"]
        for name, how in CONDITIONS.items()
        if model.reads_subsets or "measurements" not in how
    }
    if model.reads_subsets:
        split = getattr(dataset, split_name)
        found |= early_stopping(model, split) | confidence(model, split)
    return found | {"training, seconds": model.card.training["seconds"]}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("runs", nargs="+", help="Seeds of one recipe.")
parser.add_argument("--split", default="test")
arguments = parser.parse_args()

results = [figures(spilift.load(run), arguments.split) for run in arguments.runs]
for name in results[0]:
    values = [result[name] for result in results]
    print(f"{name:20} {np.mean(values):8.3f}   ", *(f"{value:.3f}" for value in values))
