"""Training the judge against a finished network, and setting its threshold on validation scenes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spilift.datasets import Dataset
from spilift.metrics import confusion_matrices, per_image_iou
from spilift.networks.judge import Judge, exhibits
from spilift.networks.network import decide
from spilift.optics.resampling import resampled
from spilift.runtime.confidence import Calibration, class_probabilities, implied_iou
from spilift.training.trainer import Trainer
from spilift.training.troubles import GROUP, Case, Troubles
from spilift.verdicts import REFUSED, SOUND, VERDICTS

_CAPTURES_A_STEP, _MOST_CAPTURES = 3, 70_000
_BATCH, _EPOCHS, _RATE = 96, 6, 4e-3
_SCORED = (64, 64)
_TOLERATED, _PROMISE_COST = 0.15, 5
"""An expected IoU that is more than this too high costs so many times more than other errors."""
_FALSE_REFUSALS = 0.007
_FULLY_TRUSTED, _LEAST_FULL_TRUST = 0.4, 0.85
"""Sound captures above this quantile of trust keep all their expected IoU."""
_REFUSAL_RANGE = (0.7, 0.995)
_FEWEST_STEPS = 200
"""A judge from a shorter run is too unsure to refuse anything."""


@dataclass(frozen=True)
class _Docket:
    maps: Tensor
    figures: Tensor
    verdicts: Tensor
    true_iou: Tensor
    promised_iou: Tensor


@torch.no_grad()
def _heard(trainer: Trainer, case: Case, rule: Calibration) -> _Docket:
    logits = trainer.run(case.lifted).float()
    maps, figures = exhibits(case.lifted, logits, trainer.network.grid)  # type: ignore[arg-type]
    coarse = resampled(logits, _SCORED).cpu()
    masks, classes = decide(coarse).numpy(), max(2, logits.shape[1])
    promised = implied_iou(class_probabilities(coarse.numpy(), rule.temperature), masks)
    true_iou = np.zeros(len(masks))
    if case.targets is not None:
        shares = resampled(case.targets, _SCORED).cpu()
        truth = decide(torch.cat([1 - shares.sum(dim=1, keepdim=True), shares], dim=1)).numpy()
        true_iou = per_image_iou(confusion_matrices(truth, masks, classes))
    is_harmless = true_iou >= case.harmless_from
    verdicts = np.where(is_harmless, VERDICTS.index(SOUND), VERDICTS.index(case.verdict))
    ious = (torch.tensor(values).float() for values in (true_iou, promised**rule.power))
    return _Docket(maps.half().cpu(), figures.cpu(), torch.from_numpy(verdicts), *ious)


def _joined(dockets: list[_Docket]) -> _Docket:
    return _Docket(*map(torch.cat, zip(*(vars(one).values() for one in dockets), strict=True)))


def fit_judge(
    trainer: Trainer, dataset: Dataset, rule: Calibration, steps: int
) -> tuple[Judge, Calibration]:
    """The judge, and the calibration with its threshold. Its budget follows the run's `steps`."""
    rng, classes = np.random.default_rng([trainer.recipe.seed, 3]), len(dataset.classes)
    torch.manual_seed(trainer.recipe.seed)
    judge = Judge(dataset.channels)
    if steps < _FEWEST_STEPS:
        return judge.eval(), rule
    troubles = Troubles(trainer, dataset.train, classes, steps, rng)
    kinds, shares = list(troubles.kinds), np.array(list(troubles.kinds.values()))
    groups = min(_MOST_CAPTURES // dataset.channels, _CAPTURES_A_STEP * steps) // GROUP
    chosen = rng.choice(len(kinds), groups, p=shares / shares.sum())
    _train(judge, _joined([_heard(trainer, kinds[kind](), rule) for kind in chosen]))

    held = Troubles(trainer, dataset.val, classes, steps, rng)
    threshold, trusts = _REFUSAL_RANGE[0], []
    for kind in (held.sound, held.odd):
        docket = _joined([_heard(trainer, kind(), rule) for _ in range(4 + groups // 40)])
        with torch.no_grad():
            outputs = judge(docket.maps.float(), docket.figures)
        odds = outputs[:, :-1].softmax(dim=1)
        against = odds[:, [VERDICTS.index(verdict) for verdict in REFUSED]].sum(dim=1)
        threshold = max(threshold, float(against.quantile(1 - _FALSE_REFUSALS)))
        trusts.append(outputs[:, -1].sigmoid())
    # Caution has its price on sound captures, which the probabilities alone already judge well.
    full_trust = max(_LEAST_FULL_TRUST, float(trusts[0].quantile(_FULLY_TRUSTED)))
    refuse_from = round(min(threshold, _REFUSAL_RANGE[1]), 4)
    return judge, replace(rule, refuse_from=refuse_from, full_trust=round(full_trust, 3))


def _train(judge: Judge, docket: _Docket) -> None:
    count = len(docket.verdicts)
    steps = _EPOCHS * count // _BATCH
    optimizer = torch.optim.AdamW(judge.parameters(), _RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, steps, pct_start=0.1)
    judge.to(memory_format=torch.channels_last)
    for chosen in torch.randint(count, (steps, _BATCH)):
        maps = docket.maps[chosen].to(torch.float32, memory_format=torch.channels_last)
        outputs, verdicts = judge(maps, docket.figures[chosen]), docket.verdicts[chosen]
        excess = docket.promised_iou[chosen] * outputs[:, -1].sigmoid() - docket.true_iou[chosen]
        errors = excess.abs() + _PROMISE_COST * (excess - _TOLERATED).relu()
        loss = functional.cross_entropy(outputs[:, :-1], verdicts) + 2 * errors.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    judge.eval()
