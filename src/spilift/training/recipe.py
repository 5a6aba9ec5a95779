"""The recipe: every setting that decides what a training run produces."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from spilift.datasets.catalogue import SPLIT_SEED, is_named
from spilift.datasets.framing import Fit
from spilift.datasets.images import COLOUR
from spilift.datasets.recorded import is_recorded
from spilift.networks.lifts import find_lift
from spilift.optics.patterns import order_name
from spilift.optics.sizes import Size, as_size
from spilift.systems import DEFAULT_SYSTEM, System, find_system
from spilift.tasks import TASKS, Task

Share = Annotated[float, Field(ge=0, le=1)]
RECORDED = "recorded"
"""As `patterns`: those that the captures of recorded data hold."""
_PAPER_SIDES = (32, 64, 128, 256, 512)


def _side_or_size(value: Any) -> int | Size:
    height, width = as_size(value)
    return height if height == width else (height, width)


class Recipe(BaseModel):
    """The defaults are those of the default system, and a `System.preset` holds any other's."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    data: str
    split_seed: int = SPLIT_SEED
    group: str | None = None
    size: Annotated[int | Size, BeforeValidator(_side_or_size)] = 128
    fit: Fit = "stretch"
    grey: Literal["luma", "clahe"] | None = None
    colour: bool = False
    """Whether red, green and blue each have a detector. Scenes of other bands always do."""
    labels: bool | None = None
    """Whether to learn the scenes' labels too. None does so where a folder plainly has them."""
    patterns: Annotated[str, AfterValidator(order_name)] = "radial"
    measurements: Annotated[int, Field(ge=2)] | None = None

    system: str = DEFAULT_SYSTEM
    start: str | None = None
    """The model that `--from` names."""
    lift: str | None = None
    width: Annotated[float, Field(gt=0, le=8)] = 1.0
    heads: Literal[1, 2, 4, 8] = 8

    trains_on: Literal["readings", "reconstructions", "scenes"] = "readings"
    augmentation: Literal["affine", "paper", "none"] = "affine"
    compositing: bool | None = None
    """Whether to paste objects on other backgrounds. None does so where that suits the scenes."""
    train_snr: tuple[float, float] | None = (10, 40)
    noisy_share: Share = 0.5
    noise_reference: Literal["ac", "all", "radial"] = "ac"
    subsets: bool = True
    other_patterns: Annotated[float, Field(ge=0, le=0.9)] = 0.3
    faults: Annotated[float, Field(ge=0, le=2)] = 1.0

    loss_grid: PositiveInt | None = 64
    picture_weight: NonNegativeFloat = 0.1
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
    select_by: Literal["foreground_miou", "mixed_miou", "mdice", "psnr"] = "mixed_miou"
    validation_scenes: PositiveInt | None = 512
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 42

    @property
    def shape(self) -> Size:
        return as_size(self.size)

    @property
    def conversion(self) -> str | None:
        """What becomes of colour images: see `read_scene`. None leaves it to the data."""
        return COLOUR if self.colour else self.grey

    @property
    def traits(self) -> System:
        return find_system(self.system)

    @property
    def task(self) -> Task:
        return TASKS[self.traits.task]

    @property
    def reads_captures(self) -> bool:
        """Whether it trains on recorded captures. Other systems, and new patterns, need images."""
        can = self.traits.any_patterns and self.patterns not in ("learned", "variance")
        return can and is_recorded(self.data)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        name, system = self.system, self.traits
        if self.lift is not None and not system.has_lifts:
            raise ValueError(f"{name} has one lift. Leave out --lift, or give --system stsf")
        if self.lift is not None:
            find_lift(self.lift)
        low, high = self.train_snr or (0, 0)
        broken = {
            f"only the default system can start from a model, and not {name}": (
                self.start and not system.any_patterns
            ),
            "only the default system learns labels, and only from images": (
                self.labels and (not system.any_patterns or self.reads_captures)
            ),
            f"only the default system reads several detectors, and not {name}. Drop --colour": (
                self.colour and not system.any_patterns
            ),
            "colour is learned from images, and not from recorded captures. Drop --colour, or "
            "give a folder without captures/": self.colour and self.reads_captures,
            "give colour or grey, not both": self.colour and self.grey,
            "compositing needs the default system and its affine augmentation": (
                self.compositing and not (system.any_patterns and self.augmentation == "affine")
            ),
            "give steps or epochs, not both": self.steps and self.epochs,
            "give steps, epochs or minutes": not (self.steps or self.epochs or self.minutes),
            "the two phases must sum to at most 1": sum(self.phases) > 1,
            "train_snr runs from low to high": low > high,
            "a named dataset has a fixed split, and no group": self.group and is_named(self.data),
            f"{name} takes a size in {_PAPER_SIDES}": (
                not system.any_size and self.size not in _PAPER_SIDES
            ),
            f"{name} needs all its patterns, and no subsets": self.subsets and not system.any_size,
            f"{name} has no auxiliary branch": self.auxiliary != "none"
            and not system.has_auxiliary,
            f"{name} trains on readings": self.trains_on != "readings" and not system.two_stage,
            "training on scenes measures nothing, so it takes no train_snr": (
                self.trains_on == "scenes" and self.train_snr
            ),
            f"{name} selects by {' or '.join(self.task.selectors)}": (
                self.select_by not in self.task.selectors
            ),
        }
        if rules := [rule for rule, is_broken in broken.items() if is_broken]:
            raise ValueError("; ".join(rules))
        return self
