"""From readings to pictures, in one formula for NumPy, for torch and so for the model file."""

import numpy as np
from array_api_compat import array_namespace

from spilift.lifting.channels import joined
from spilift.lifting.factors import Factors, spectral_transform
from spilift.lifting.prior import BAND, Prior, cosines
from spilift.optics import Acquisition
from spilift.optics.arrays import Array, Constant

VIEWS = 2
"""The posterior mean, and one that trusts the readings more and has its fine detail raised."""
_BAND_EDGES = (2, 6, 14, 30)
CONTEXT = (len(_BAND_EDGES) + 1) ** 2 + 1
"""How much of each band of frequencies the readings explain, and their noise level."""
EVIDENCE = 9
"""Figures for the judge, on how well the readings fit the prior and the patterns."""
_NOISE_LEVELS, _TILTS = (
    table.reshape(-1, 1)
    for table in np.meshgrid([0, *np.geomspace(2e-3, 300, 10)], [0.3, 0.15, 0], indexing="ij")
)
"""The candidates for σ² - σ₀², over the readings' mean variance, and for how much flatter than
the prior's this scene's spectrum is. Without the second, fine detail would be taken for noise."""
_BOLDNESS = 8
_GAP_NOISE = 8
"""The candidate under which gaps are filled: about 20 dB."""
_HEADROOM = 1e3
"""A factor common to all candidates, which keeps the smallest precisions within float16."""
_FAINTEST = 3e-4
_NOISE_MARGIN = 3
"""So many times a measured noise power are allowed, since it misses some of a bench's errors."""
_LEAST_LEAK = 1e-5
_TINY = 1e-12


def lifted_length(grid: int) -> int:
    return VIEWS * grid**2 + CONTEXT + EVIDENCE


def unpack(lifted: Array, grid: int) -> tuple[Array, Array, Array]:
    """(B, VIEWS, grid, grid) pictures of unit RMS, their (B, CONTEXT), and the (B, EVIDENCE).

    For several detectors, each of the three holds that of all the `joined` parts in turn.
    """
    end, parts = VIEWS * grid**2, int(lifted.shape[1]) // lifted_length(grid)
    if parts > 1:
        pictures, context, evidence = unpack(lifted.reshape(-1, lifted_length(grid)), grid)
        pictures = pictures.reshape(-1, parts * VIEWS, grid, grid)
        return (
            pictures,
            context.reshape(-1, parts * CONTEXT),
            evidence.reshape(-1, parts * EVIDENCE),
        )
    pictures = lifted[:, :end].reshape(-1, VIEWS, grid, grid)
    return pictures, lifted[:, end : end + CONTEXT], lifted[:, end + CONTEXT :]


def join_channels(lifted: Array, channels: int) -> Array:
    """One row for each capture, from one for each of its channels."""
    lifted = lifted.reshape(-1, channels, int(lifted.shape[1]))
    # The first of the evidence is how much likelier the readings are than noise alone.
    figures, signal = lifted[..., -CONTEXT - EVIDENCE :], lifted[..., -EVIDENCE : 1 - EVIDENCE]
    return joined(lifted[..., : -CONTEXT - EVIDENCE], figures, signal)


def noise_limit(ac: np.ndarray, noise: np.ndarray, count: int) -> np.ndarray:
    """(B,): the highest noise level that suits (B, m) AC readings with this standard deviation.

    `count` is the number of AC patterns that the lift was prepared for.
    """
    # Methods, since mypy takes minutes over the overloads of NumPy's functions here.
    power = ((ac / noise[..., None].clip(1e-100)).astype(np.float64) ** 2).sum(axis=-1)
    signal = (power - (ac != 0).sum(axis=-1)).clip(1e-9)
    return _NOISE_MARGIN * count / signal + 10 * _FAINTEST


def noise_seen(lifted: np.ndarray, grid: int) -> np.ndarray:
    """(B,): the noise level that the lift settled on."""
    return np.exp(5 * lifted[:, lifted_length(grid) - EVIDENCE - 1]) - _FAINTEST


class _Likelihood:
    """Of independent values with an unknown common gain, under each of the candidates."""

    def __init__(self, noise_ratios: np.ndarray, variances: np.ndarray) -> None:
        signal = np.minimum(variances / variances.mean(), 10) ** -_TILTS
        # Half precision is plenty, and keeps a model file small.
        self._precisions = Constant((_HEADROOM / (signal + noise_ratios).T).astype(np.float16))
        self._costs = Constant(np.log((signal + noise_ratios) * variances).T.astype(np.float16))
        noise = np.stack([noise_ratios, noise_ratios / _BOLDNESS], axis=1)
        self.signal_shares = (signal[:, None] / (signal[:, None] + noise)).astype(np.float16)
        """(candidates, VIEWS, values)"""

    def __call__(self, powers: Array, present: Array, count: Array) -> Array:
        gains = powers @ self._precisions.beside(powers) / count + _TINY
        costs = present @ self._costs.beside(powers)
        return -0.5 * (count * array_namespace(powers).log(gains) + costs)


class Lift:
    """The posterior of the scene under one set of patterns, at the noise that the readings show.

    >>> from spilift.lifting import factorise
    >>> prior = Prior.fit(np.random.default_rng(0).random((8, BAND, BAND), np.float32))
    >>> patterns = Acquisition.named("fourier", 48, 100)
    >>> lift = Lift(prior, patterns, factorise(prior, patterns, 32), 32)
    >>> unpack(lift(patterns.measure(np.eye(48)[None])), 32)[0].shape
    (1, 2, 32, 32)
    """

    def __init__(self, prior: Prior, acquisition: Acquisition, factors: Factors, grid: int) -> None:
        self.acquisition, self.grid, self._factors = acquisition, grid, factors
        head, self._rank = len(factors.head), len(factors.spreads)
        self._head, self._tail = (
            Constant(p.astype(np.int64)) for p in (factors.head, factors.tail)
        )
        self._is_ac = Constant(acquisition.is_ac.astype(np.float32))
        is_dc = ~acquisition.is_ac & (acquisition.means > 0.5)
        if acquisition.encoding.leaves_offset:
            is_dc[:] = False
        self._dc = Constant(is_dc[:, None] / max(1, is_dc.sum()))
        leaks = acquisition.means * acquisition.is_ac
        has_leaks = is_dc.any() and np.abs(leaks).max() > _LEAST_LEAK
        self._leaks = Constant(leaks) if has_leaks else None
        self._whitening = Constant(factors.whitening)
        self._pictures = Constant(factors.pictures.reshape(self._rank, -1))
        self._reach = factors.pictures.shape[-1]

        noise, tail_sizes = _NOISE_LEVELS * factors.sizes.mean(), factors.sizes[head:]
        gains = np.einsum("mr,mr->r", factors.whitening, factors.whitening)
        ratios = noise * np.concatenate([gains, 1 / tail_sizes])
        self._correlated = _Likelihood(ratios, np.concatenate([factors.spreads, tail_sizes]))
        self._sizes_alone = _Likelihood(noise / factors.sizes, factors.sizes)
        self._inverse_sizes = Constant(1 / factors.sizes)
        self._trust = self._correlated.signal_shares
        self._trust_by_level = Constant(self._trust.reshape(len(noise), -1))
        self._log_levels = Constant(np.log(_NOISE_LEVELS + _FAINTEST) / 5)

        self._band = grid if len(factors.tail) else self._reach
        if len(factors.tail):
            self._rest = spectral_transform(acquisition.take(factors.tail), grid)
            energies = acquisition.energies[factors.tail] / np.prod(acquisition.size)
            self._inverse_energies = Constant(1 / energies)
            self._widen = Constant(np.eye(self._reach, grid))
        self._explained = Constant(self._explained_shares(prior).astype(np.float16))
        radius = np.hypot(*np.indices((self._band, self._band)))
        self._filters = Constant(np.stack([radius > 0, radius**0.7]))
        self._synthesis = Constant(cosines(self._band, grid))

    def _explained_shares(self, prior: Prior) -> np.ndarray:
        """(innovations, bands): the share of each band's variance that each one accounts for."""
        axis = np.eye(len(_BAND_EDGES) + 1)[np.digitize(np.arange(BAND), _BAND_EDGES)]
        bands = np.einsum("ya,xb->abyx", axis, axis).reshape(-1, BAND, BAND).astype(np.float32)
        bands[:, 0, 0] = 0
        within = bands[:, : self._reach, : self._reach].reshape(len(bands), -1)
        explained = np.square(self._pictures.values) @ within.T
        if len(self._factors.tail):
            spectra = (bands * prior.variances)[:, : self.grid, : self.grid]
            rest = self._rest.squared().forward(spectra) * self._inverse_energies.values
            explained = np.concatenate([explained, rest.T])
        return explained / (bands * prior.variances).sum(axis=(1, 2))

    def __call__(self, readings: Array, noisiest: np.ndarray | None = None) -> Array:
        """(B, M) readings in any unit to (B, `lifted_length`). A missing reading is 0.

        Of the head, readings may be missing only with factors `in_order`. `noisiest` is each
        capture's `noise_limit`, where its noise was measured. (B, C, M) readings of several
        detectors are lifted each alone, and then joined.
        """
        if readings.ndim == 3:
            channels, count = map(int, readings.shape[1:])
            return join_channels(self(readings.reshape(-1, count)), channels)
        xp = array_namespace(readings)

        def total(values: Array) -> Array:
            return xp.sum(values, axis=-1, keepdims=True)

        def largest(values: Array) -> Array:
            return xp.max(values, axis=-1, keepdims=True)

        def fixed(constant: Constant) -> Array:
            return constant.beside(readings)

        ac = readings * fixed(self._is_ac)
        present = xp.astype(ac != 0, ac.dtype)
        dc = readings @ fixed(self._dc)
        if self._leaks is not None:
            # Patterns that are not quite half on let through a bright ground, which DC measures.
            ac = ac - dc * fixed(self._leaks) * present
        if self.acquisition.encoding.leaves_offset:
            ac = (ac - total(ac) / (total(present) + _TINY)) * present
        # Dividing by the peak keeps the squares within float32 in any unit.
        peak = largest(xp.abs(ac)) + 1e-36
        dc = dc / peak
        # The all-on pattern gathers all the light, so it is negative only if the detector inverts.
        ac = ac / xp.where(dc < -0.9, -peak, peak)
        raw, given = ac[:, fixed(self._head)], present[:, fixed(self._head)]
        innovations = raw @ fixed(self._whitening)
        known = given if self._factors.in_order else xp.ones_like(innovations)
        innovations = innovations * known
        powers = innovations * innovations
        if len(self._factors.tail):
            rest, rest_known = ac[:, fixed(self._tail)], present[:, fixed(self._tail)]
            raw, given = xp.concat([raw, rest], axis=1), xp.concat([given, rest_known], axis=1)
        raw_powers = raw * raw * fixed(self._inverse_sizes)
        if len(self._factors.tail):
            powers = xp.concat([powers, raw_powers[:, len(self._factors.head) :]], axis=1)
            known = xp.concat([known, rest_known], axis=1)

        count = total(known) + 1e-3
        likelihoods = self._correlated(powers, known, count)
        best = largest(likelihoods)
        allowed = likelihoods
        if noisiest is not None:
            allowed = xp.where(noisiest[:, None] < _NOISE_LEVELS.T, -np.inf, likelihoods)
        weights = xp.exp(0.5 * (allowed - (best if noisiest is None else largest(allowed))))
        weights = weights / total(weights)
        trust = (weights @ fixed(self._trust_by_level)).reshape(-1, *self._trust.shape[1:])
        trust = trust * known[:, None]

        spectra = (innovations[:, None] * trust[..., : self._rank]) @ fixed(self._pictures)
        spectra = spectra.reshape(-1, self._reach, self._reach)
        if len(self._factors.tail):
            spectra = fixed(self._widen).T @ spectra @ fixed(self._widen)
            expected = self._rest.forward(spectra).reshape(-1, VIEWS, len(self._factors.tail))
            steps = (rest[:, None] - expected) * trust[..., self._rank :]
            steps = (steps * fixed(self._inverse_energies)).reshape(-1, len(self._factors.tail))
            spectra = spectra + self._rest.adjoint(steps)
        spectra = spectra.reshape(-1, VIEWS, self._band, self._band) * fixed(self._filters)
        lengths = xp.sqrt(xp.sum(spectra * spectra, axis=(2, 3), keepdims=True) + _TINY)
        pictures = fixed(self._synthesis).T @ (spectra / lengths) @ fixed(self._synthesis)

        # The noisiest level stands for readings that are noise alone.
        over_noise = best - likelihoods[:, -1:]
        raw_count = total(given) + 1e-3
        sizes_alone = largest(self._sizes_alone(raw_powers, given, raw_count)) / raw_count
        over_sizes = best - count * sizes_alone
        trusted = powers * trust[:, 0]
        power, contrast = total(trusted) / count + _TINY, lengths[:, 0, 0]
        has_dc = xp.astype(dc != 0, dc.dtype)
        figures = [
            trust[:, 0] @ fixed(self._explained),
            weights @ fixed(self._log_levels),
            xp.tanh(over_noise / count),
            xp.tanh(over_noise / 40),
            xp.tanh(over_sizes / count),
            xp.tanh(over_sizes / 20),
            xp.log(count) / 5,
            xp.log(total((trusted / power) ** 2) / count + 0.1) / 2,
            xp.tanh(xp.log(power / contrast**2) / 5),
            xp.tanh(xp.log(xp.sqrt(total(raw * raw) + _TINY) / (xp.abs(dc) + _TINY)) / 5) * has_dc,
            has_dc,
        ]
        return xp.concat([pictures.reshape(-1, VIEWS * self.grid**2), *figures], axis=1)

    def fill(self, readings: np.ndarray, present: np.ndarray) -> np.ndarray:
        """(B, M) readings whose gaps, the same (M,) for all, hold what the others predict.

        That leaves the posterior mean as it would be had those patterns never been shown.
        """
        head, filled = self._factors.head, readings * present
        lost = ~present[head]
        if lost.any():
            whitening = self._factors.whitening * np.sqrt(self._trust[_GAP_NOISE, 0, : self._rank])
            misfit = filled[:, head] @ whitening
            filled[:, head[lost]] = -np.linalg.lstsq(whitening[lost].T, misfit.T)[0].T
        return filled
