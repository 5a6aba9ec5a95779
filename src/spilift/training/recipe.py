"""The recipe: every setting that decides what a training run produces."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from spilift.datasets.catalogue import SPLIT_SEED, is_named
from spilift.networks.systems import check_system
from spilift.optics.acquisition import check_side
from spilift.optics.orders import order_name
from spilift.system_names import PROBES, TWO_STAGE

Share = Annotated[float, Field(ge=0, le=1)]


def completed(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's stored settings, with the keys that came after it. Any others stay as they are."""
    if not {"data", "split_seed", "noise_reference", "validation_scenes"} <= settings.keys():
        return settings
    return {name: field.default for name, field in Recipe.model_fields.items()} | settings


class Recipe(BaseModel):
    """`presets.py` holds each system's defaults. A new key's default here changes nothing, so
    that the recipe of an older run still describes that run.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    data: str
    split_seed: int = SPLIT_SEED
    group: str | None = None
    size: int = 128
    patterns: Annotated[str, AfterValidator(order_name)] = "radial"
    measurements: Annotated[int, Field(ge=2)] | None = None

    system: str = "compact"
    lift: str | None = None
    width: Annotated[float, Field(gt=0, le=8)] = 1.0
    heads: Literal[1, 2, 4, 8] = 8

    trains_on: Literal["readings", "reconstructions", "scenes"] = "readings"
    augmentation: Literal["affine", "paper", "none"] = "affine"
    train_snr: tuple[float, float] | None = (10, 40)
    noisy_share: Share = 0.5
    noise_reference: Literal["ac", "all"] = "ac"
    subsets: bool = False
    faults: Annotated[float, Field(ge=0, le=2)] = 0.0

    loss_grid: PositiveInt | None = None
    dice_weight: Share = 0.5
    auxiliary: Literal["none", "fixed", "tpls"] = "none"
    phases: tuple[Share, Share] = (0.3, 0.3)

    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = 6e-3
    weight_decay: NonNegativeFloat = 0.02
    schedule: Literal["trapezoid", "cosine", "half-cosine"] = "trapezoid"
    gradient_clip: PositiveFloat | None = None
    batch: Annotated[int, Field(ge=2)] = 16

    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    select_by: Literal["foreground_miou", "mixed_miou", "mdice", "psnr"] = "foreground_miou"
    validation_scenes: PositiveInt | None = 512
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 42

    @property
    def reconstructs(self) -> bool:
        """Whether the system gives images, not masks."""
        return self.system in PROBES

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_system(self.system, self.lift)
        check_side(self.size)
        two_stage = self.system in TWO_STAGE
        rules = {
            "give steps or epochs, not both": not (self.steps and self.epochs),
            "give steps, epochs or minutes": bool(self.steps or self.epochs or self.minutes),
            "the two phases must sum to at most 1": sum(self.phases) <= 1,
            "train_snr runs from low to high": sorted(self.train_snr or ())
            == list(self.train_snr or ()),
            "a named dataset has a fixed split, and no group": not (
                self.group and is_named(self.data)
            ),
            "only compact trains on subsets": not self.subsets or self.system == "compact",
            f"{self.system} has no auxiliary branch": self.auxiliary == "none"
            or not (two_stage or self.reconstructs),
            f"{self.system} trains on readings": two_stage or self.trains_on == "readings",
            "training on scenes measures nothing, so it takes no train_snr": self.trains_on
            != "scenes"
            or self.train_snr is None,
            "probes select by psnr, and only they": self.reconstructs == (self.select_by == "psnr"),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError("; ".join(broken))
        return self
