"""The words of the reports. A report defines those that it uses."""

import re

_TERMS = {
    "arm": "One system with one set of settings. A study sets arms side by side.",
    "auxiliary loss": "A second aim during training: the network must also draw the scene.",
    "back-projection": "The sum of the patterns, each weighted by its reading.",
    "compact": "spilift's default system: a linear lift, then a small U-Net.",
    "constant mask": "The best single mask for the training scenes, given whatever the readings. "
    "A system that scores no more has learned nothing about the scene before it.",
    "cross-attention": "The paper's lift. Each cell of a grid learns which readings to look at.",
    "DC": "The reading of the pattern that is on everywhere: the scene's total light.",
    "DMD": "A digital micromirror device, which shows the patterns.",
    "encoder": "The first part of a network, which takes in the sequence of readings.",
    "equal light": "All patterns get the same detector noise, as on one bench. The level is named "
    "by the SNR that radial patterns have under it.",
    "fc": "Table I's encoders are dense (fc), convolutional (cnn, unet), on a graph (gcn), a "
    "transformer, or recurrent (rnn, lstm, gru). The physics row is back-projection alone.",
    "image-free": "Going from readings to a mask without reconstructing a picture between them.",
    "implicit-field": "A lift that computes each cell from its position and a summary of the "
    "readings.",
    "IoU": "Intersection over union: the area that two masks share, over the area of either.",
    "kan": "A lift through a Kolmogorov–Arnold layer, whose weights are curves.",
    "learned": "Binary patterns that were fitted to the training scenes.",
    "lift": "The step that turns a list of readings into a two-dimensional map.",
    "natural": "The paper's patterns: Hadamard rows in Sylvester's order. At 128×128 the first 512 "
    "measure only sums along columns, so they cannot see an object's height.",
    "off the shelf": "A segmenter that was trained on true scenes, and is then given pictures from "
    "back-projection (HSI) or compressed sensing (CS).",
    "own patterns": "Those that the system trains on by default.",
    "pair": "A pattern and its complement, shown one after the other. Their difference is one "
    "reading.",
    "permuted": "The same patterns, shown in a shuffled order.",
    "phase": "One of the three stages of TPLS. A chart names it by its last training step.",
    "points": "The difference between two percentages.",
    "radial": "Hadamard patterns in order from the coarsest to the finest, in both directions.",
    "recurrent-broadcast": "A lift that spreads a summary of the readings over the grid by one "
    "dense layer.",
    "seed": "The number that fixes a training's random draws. Each seed is another training.",
    "SNR": "The signal-to-noise ratio: the standard deviation of a capture's readings, without DC, "
    "over that of the noise. At 20 dB the noise is a tenth of the signal.",
    "SPIFS": "The earlier image-free system that the paper compares with. Its lift is one dense "
    "layer, the same for every scene.",
    "state-space": "A lift that runs Mamba blocks along the readings.",
    "STSF": "The paper's image-free system: a recurrent encoder, a cross-attention lift and a "
    "U-Net++ segmenter.",
    "sub-pixel": "A lift that grows a coarse grid by sub-pixel convolution.",
    "TA-CS": "Task-adapted reconstruction by compressed sensing: a U-Net++ segmenter that is "
    "trained on those pictures.",
    "TA-HSI": "Task-adapted reconstruction by back-projection of the Hadamard patterns: a U-Net++ "
    "segmenter that is trained on those pictures.",
    "TPLS": "The paper's schedule, which weights the auxiliary loss by 0.9, 0.5 and then 0.1.",
    "Carvana": "A dataset of cars in a studio.",
    "MNIST": "A dataset of handwritten digits.",
    "WBC": "A dataset of white blood cells under a microscope, with cytoplasm and nucleus marked.",
}
_SPELLINGS = {"learned": "learned(?! nothing)", "SNR": r"SNR|\d dB(?! on)"}


def terms_in(text: str) -> dict[str, str]:
    """The terms that `text` uses, and those that their definitions use, in alphabetical order."""
    found: dict[str, str] = {}
    while text:
        new = {t: meaning for t, meaning in _TERMS.items() if t not in found and _uses(text, t)}
        found |= new
        text = " ".join(new.values())
    return dict(sorted(found.items(), key=lambda entry: entry[0].lower()))


def _uses(text: str, term: str) -> bool:
    pattern = _SPELLINGS.get(term, re.escape(term))
    return re.search(rf"(?<![a-z])({pattern})s?\b", text, re.IGNORECASE) is not None
