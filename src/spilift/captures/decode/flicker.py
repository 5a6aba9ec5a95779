"""Mains flicker: steady ripples in the pair sums, and their share in the differences."""

from dataclasses import dataclass

import numpy as np

from spilift.captures.robust import fit_curve, median, quantile, spread

_FEWEST_PAIRS = 24
_FEWEST_CYCLES = 2.5
"""A slower ripple is followed as drift."""
_MOST_LINES = 4
"""Lamps flicker with harmonics."""
_LINE_POWER = 20.0
"""Times the mean power of the noise. Noise alone reaches it once in e²⁰ frequencies."""
_EXPLAINED = 0.4
"""The least share of the sums' variance that the lines must hold together."""
_UNSTEADY = 0.4
"""By how much of its amplitude a line may differ between the two halves of the run."""
_PADDING = 4


@dataclass(frozen=True)
class Line:
    frequency: float
    """Cycles a pair."""
    wave: np.ndarray
    """(M,) complex. Its real part is the ripple in the sums."""


def find_flicker(ripple: np.ndarray) -> list[Line]:
    """The steady lines in (M,) pair sums from which the lamp's slow change has been taken."""
    if len(ripple) < _FEWEST_PAIRS:
        return []
    # A sinusoid stays within 1.1 times this quantile, so only wild pairs are cut.
    limit = 2 * quantile(np.abs(ripple), 0.8)
    rest = np.minimum(np.maximum(ripple, -limit), limit)
    rest -= rest.sum() / len(rest)
    before, lines = rest @ rest, list[Line]()
    while len(lines) < _MOST_LINES and (line := _strongest_line(rest)) is not None:
        lines.append(line)
        rest = rest - line.wave.real
    return lines if rest @ rest < (1 - _EXPLAINED) * before else []


def in_sums(lines: list[Line]) -> np.ndarray | float:
    return sum((line.wave.real for line in lines), 0.0)


def without_flicker(differences: np.ndarray, lines: list[Line], layout: str) -> np.ndarray:
    """The differences less each line's share, wherever that makes them smaller.

    A ripple of v cycles a frame reaches the differences a quarter of a cycle from the sums, and
    tan(πv·d) times as strong, where d frames part the halves of a pair.
    """
    for line in lines:
        quadrature = line.wave.imag
        if layout == "interleaved":
            # The sums cannot tell v from its alias, 1/2 - v.
            ratio = np.tan(np.pi * line.frequency / 2)
            shares = [ratio, -1 / ratio]
        else:
            shares = [fit_curve(quadrature[:, None], differences)[0]]
        tried = [differences, *(differences - share * quadrature for share in shares)]
        scale = min(spread(values) for values in tried) + 1e-6 * np.abs(differences).max()
        differences = min(tried, key=lambda values: np.log(values**2 + scale**2).sum())
    return differences


def _strongest_line(rest: np.ndarray) -> Line | None:
    count = len(rest)
    power = np.abs(np.fft.rfft(rest, _PADDING * count)) ** 2
    peak = int(power.argmax())
    if peak < _FEWEST_CYCLES * _PADDING or not power[peak] > _LINE_POWER * median(power):
        return None
    # The median of a noise spectrum is ln 2 of its mean. A lamp's wander lifts the low end, so the
    # peak must also stand above the frequencies around it.
    around = power[max(0, peak // 2 - 8 * _PADDING) : 2 * peak + 8 * _PADDING]
    floor = max(median(power), median(around)) / np.log(2)
    if not power[peak] > _LINE_POWER * floor:
        return None
    frequency, step = peak / (_PADDING * count), 1 / (_PADDING * count)
    for _ in range(3):
        nearby = frequency + step * np.linspace(-1, 1, 7)
        frequency = max(nearby[nearby <= 0.5], key=lambda tried: _fit(rest, tried).real @ rest)
        step /= 3
    wave = _fit(rest, frequency)
    early, late = (
        np.vdot(part, left) / np.vdot(part, part)
        for part, left in zip(np.array_split(wave, 2), np.array_split(rest, 2), strict=True)
    )
    if not abs(early - late) < _UNSTEADY * abs(early + late) / 2:
        return None
    return Line(float(frequency), wave)


def _fit(values: np.ndarray, frequency: float) -> np.ndarray:
    turning = np.exp(2j * np.pi * frequency * np.arange(len(values)))
    design = np.stack([turning.real, -turning.imag], axis=1)
    cosine, sine = np.linalg.lstsq(design.T @ design, values @ design, rcond=1e-4)[0]
    return (cosine + 1j * sine) * turning
