"""What each metric of the records is called on a page, and what it means."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quantity:
    name: str
    meaning: str
    unit: str = ""
    digits: int = 1

    @property
    def factor(self) -> int:
        """From a record's value to the figure that is shown."""
        return 100 if self.unit == "%" else 1

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def text(self, shown: float) -> str:
        return f"{shown:.{self.digits}f}".replace("-", "−")


_DICE = (
    "Twice the overlap of the predicted and true masks, over the sum of their areas, averaged over "
    "the classes but for the background. Higher is better."
)
_SHIFT = "The root-mean-square change that noise makes to {}, once that is scaled from 0 to 1."

QUANTITIES = {
    "foreground_miou": Quantity(
        "Foreground mIoU",
        "The overlap of the predicted and true masks over their union, summed over all test scenes "
        "and averaged over the classes but for the background. Higher is better.",
        "%",
    ),
    "foreground_mdice": Quantity("Foreground mDice", _DICE, "%"),
    "validation_mdice": Quantity(
        "Validation foreground mDice", f"Taken on the validation scenes. {_DICE}", "%"
    ),
    "psnr": Quantity(
        "PSNR", "The peak signal-to-noise ratio of a picture. Higher is better.", "dB", 2
    ),
    "auxiliary_psnr": Quantity(
        "PSNR of the auxiliary picture",
        "The peak signal-to-noise ratio of the picture that the auxiliary loss trains. An arm "
        "without that loss never learns to draw it.",
        "dB",
    ),
    "ssim": Quantity(
        "SSIM", "The structural similarity of a picture to the scene. 100 is perfect.", "%"
    ),
    "scaled_amplification": Quantity(
        "Ratio of the two shifts",
        "The shift of the reconstructed picture over that of the readings, averaged over scenes. "
        "This is the ratio that the paper puts at 20 to 70.",
    ),
    "amplification": Quantity(
        "Measured δ ratio",
        "δ is the change that noise makes to an input, over that input's range without noise. This "
        "is the picture's δ over the readings' δ, and it tests Eq. 7.",
    ),
    "predicted_amplification": Quantity(
        "Predicted δ ratio",
        "What Eq. 7 gives for the δ ratio, from the number of patterns and the two inputs' ranges.",
    ),
    "readings_shift": Quantity("Shift of the readings", _SHIFT.format("the readings"), "%", 3),
    "image_shift": Quantity("Shift of the picture", _SHIFT.format("the 8-bit picture"), "%", 2),
    "self_similarity": Quantity(
        "IoU between masks of different scenes",
        "A system that reads the scene comes close to the true masks' figure. One that always "
        "draws the same mask scores 100.",
        "%",
    ),
    "failure_rate": Quantity(
        "Failed masks", "The share of test scenes whose mask scores an IoU below 25%.", "%"
    ),
    "starved_share": Quantity(
        "Failed masks that are too small",
        "Of the masks that score an IoU below 25%, the share with under 70% of the true area. An "
        "arm without such masks is left out.",
        "%",
    ),
    "area_ratio": Quantity(
        "Mask area over true area", "The median over scenes. Above 1, masks swell.", digits=2
    ),
    "cosine": Quantity(
        "Cosine between the gradients",
        "At 0 the auxiliary loss and the mask's loss neither help nor hinder each other.",
        digits=2,
    ),
    "negative_share": Quantity(
        "Steps with opposed gradients", "The share of steps at which that cosine is below 0.", "%"
    ),
    "norm_ratio": Quantity(
        "Ratio of gradient lengths",
        "The auxiliary loss's gradient over that of the mask's loss, before TPLS weights them.",
        digits=2,
    ),
    "pull": Quantity(
        "Pull of the auxiliary loss",
        "The ratio of the gradients' lengths after TPLS weights them. Below 1, the mask leads.",
        digits=2,
    ),
    "norm_similarity": Quantity(
        "Similarity of gradient lengths", "It is 1 where both are equally long.", digits=2
    ),
    "simulated_iou": Quantity(
        "IoU in a clean simulation", "Each mask against the truth, without faults or noise.", "%"
    ),
    "iou": Quantity("IoU of the captures", "Each capture's mask against the truth.", "%"),
    "coverage": Quantity("Coverage", "The share of the true object that a mask covers.", "%"),
    "run_to_run_iou": Quantity(
        "IoU between repeated captures",
        "How alike the masks of one scene are from capture to capture, whether right or wrong.",
        "%",
    ),
}
