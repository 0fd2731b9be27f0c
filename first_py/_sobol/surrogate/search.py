"""The choice of a transform and a structure for one output, by the marginal likelihood."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._sobol.surrogate.composite_fit import (
    CompositeFit,
    start_composite_fit,
    start_jump_fit,
)
from first_py._sobol.surrogate.dictionary import BasisKind, BasisSystem
from first_py._sobol.surrogate.inequality_fit import fit_boundary, fit_inequalities
from first_py._sobol.surrogate.smooth_fit import (
    PilotRegression,
    SmoothFit,
    build_smooth_surface,
    fit_smooth_expansion,
)
from first_py._sobol.surrogate.structure_screening import StructureScreen, StructureStart
from first_py._sobol.surrogate.structures import Structure, StructureName
from first_py._sobol.surrogate.surface import ResponseTransform, Surface, SurfaceFit

# The Box-Cox powers that are tried on a y of one sign, besides 1.
_POWERS = 0.0, 0.5, -1.0, 2.0
# The search ends at a fit whose leave-one-out error is this fraction of the variance of y.
_SUFFICIENT_LOO_ERROR = 2e-5
# Beyond so many runs that fraction grows with their square root. Residuals average out of the
# indices at that rate, and a structure would only add the error of sampling them.
_BASE_RUN_COUNT = 120
# The bounded basis cannot reproduce a line, so it is tried only above this leave-one-out error.
_MIN_ROUGH_LOO_ERROR = 0.005
# A fit other than the plain expansion must gain this much log evidence, having been selected.
_MIN_EVIDENCE_GAIN = 5.0
# Indices depend on squared errors in y itself, so a fit is rejected, whatever its evidence, if its
# leave-one-out error exceeds the smallest by this factor.
_MAX_LOO_ERROR_RATIO = 3.0
# The structures that are screened, with their numbers of functions besides f0.
_SCREENED_STRUCTURES: tuple[tuple[StructureName, int], ...] = (
    ("exponential", 1),
    ("exponential", 2),
    ("hinge", 1),
    ("hinge", 2),
    ("sigmoid", 2),
)
_MAX_REFINED_COUNT = 3
# A gap in the sorted y of this many standard deviations suggests two regimes.
_MIN_REGIME_GAP = 0.4
# A jump that opens a gap is at least as high. A fit with less than this fraction of that height has
# only given the sparse tail of a continuous y a function of its own.
_MIN_HEIGHT_PER_GAP = 0.5
# A sigmoid suggests a jump if its argument has this standard deviation.
_MIN_JUMP_SHARPNESS = 4.0
# y is clipped at an extreme value that this many rows have, and so many times more than is typical.
_MIN_PLATEAU_SIZE = 3
# Relative to the largest response, this exceeds the rounding error of single precision.
_PLATEAU_MARGIN = 2e-7
# The noise of an indicator whose classes are separated.
_SHARP_WIDTH = 1e-12


class SurfaceSearch:
    """Fits outputs in `systems`. `suggested_terms` are as in `PilotRegression`."""

    def __init__(
        self,
        systems: Mapping[BasisKind, BasisSystem],
        suggested_terms: Sequence[dict[int, NDArray]],
    ) -> None:
        self._value_system = systems["value"]
        self._log_system = systems.get("log", self._value_system)
        pilots = {
            kind: PilotRegression(system, suggested_terms) for kind, system in systems.items()
        }
        self._bounded_pilot = pilots.pop("bounded", None)
        self._pilots = list(pilots.values())

    def fit_smooth(self, y: NDArray, can_transform: bool) -> list[SmoothFit]:
        """Return the plain expansion of `y`, and any that its pilot fit finds more promising."""
        has_one_sign = y.min() > 0 or y.max() < 0
        powers = (1.0, *_POWERS) if can_transform and has_one_sign else (1.0,)
        plain, *others = (
            pilot.fit_response(y, power) for power in powers for pilot in self._pilots
        )
        pilots = [plain]
        best_other = max(others, key=lambda pilot: pilot.log_evidence, default=plain)
        if best_other.log_evidence > plain.log_evidence:
            pilots.append(best_other)
        return [fit_smooth_expansion(pilot, y) for pilot in pilots]

    def fit_surface(self, y: NDArray, rng: np.random.Generator) -> SurfaceFit:
        """Return the best surface of `y`."""
        is_binary = len(np.unique(y)) == 2
        smooth_fits = self.fit_smooth(y, can_transform=not is_binary)
        fits = [build_smooth_surface(fit, y, rng) for fit in smooth_fits]
        is_rough = min(compute_loo_error(fit, y) for fit in fits) > _MIN_ROUGH_LOO_ERROR
        if is_rough and self._bounded_pilot is not None and not is_binary:
            smooth_fits.append(fit_smooth_expansion(self._bounded_pilot.fit_response(y, 1.0), y))
            fits.append(build_smooth_surface(smooth_fits[-1], y, rng))
        best_smooth = smooth_fits[select_fit(fits, y)]
        if not _is_sufficient(fits, y) and not is_binary:
            for composite in self._refine_structures(y, smooth_fits[0], best_smooth, fits, rng):
                fits.append(composite.build_surface(self._value_system, rng))
        best = fits[select_fit(fits, y)]
        if _is_sufficient(fits, y):
            return best
        # These two models have atoms, so their likelihoods cannot be compared with a density.
        rival = self._fit_event(y, rng) if is_binary else self._fit_plateau(y, best_smooth, rng)
        if rival is None or compute_loo_error(best, y) < compute_loo_error(rival, y):
            return best
        return rival

    def _refine_structures(
        self,
        y: NDArray,
        plain: SmoothFit,
        best_smooth: SmoothFit,
        fits: Sequence[SurfaceFit],
        rng: np.random.Generator,
    ) -> Iterator[CompositeFit]:
        """Yield the composite fits that improve on `fits`, to which the caller appends each."""

        def refine(composite: CompositeFit) -> Iterator[CompositeFit]:
            rival_evidence = max(fit.log_evidence for fit in fits)
            composite.maximize_evidence(rival_evidence)
            if composite.log_evidence > rival_evidence:
                yield composite

        identity, sorted_y = plain.pilot.transform, np.sort(y)
        gaps = np.diff(sorted_y)
        if gaps.max() > _MIN_REGIME_GAP * y.std():
            labels = y > sorted_y[gaps.argmax()]
            for jump in refine(start_jump_fit(y, identity, labels, self._value_system)):
                if jump.compute_jump_height() > _MIN_HEIGHT_PER_GAP * gaps.max() / y.std():
                    yield jump
        for start, transform, systems in self._screen_structures(y, plain, best_smooth, rng):
            if _is_sufficient(fits, y) or _is_exact(fits):
                return
            composite = start_composite_fit(y, transform, start, systems, plain.column_variances)
            yield from refine(composite)
            if start.structure.name == "sigmoid":
                scores = composite.latents[1].compute_values() / start.structure.width
                if scores.std() > _MIN_JUMP_SHARPNESS and scores.min() < 0 < scores.max():
                    yield from refine(start_jump_fit(y, transform, scores > 0, systems[0]))

    def _screen_structures(
        self, y: NDArray, plain: SmoothFit, best_smooth: SmoothFit, rng: np.random.Generator
    ) -> list[tuple[StructureStart, ResponseTransform, tuple[BasisSystem, BasisSystem]]]:
        """Return the most promising starts, each with its transform and its two systems."""
        candidates = []
        for fit in [plain] if best_smooth is plain else [plain, best_smooth]:
            transform, base_system = fit.pilot.transform, fit.pilot.system
            for name, latent_count in _SCREENED_STRUCTURES:
                if name == "exponential" and fit is not plain:
                    continue
                systems = base_system, self._log_system if name == "exponential" else base_system
                screen = StructureScreen(*systems, transform.apply(y), fit.column_variances)
                if start := screen.fit_structure(name, latent_count, rng):
                    log_evidence = start.log_evidence + transform.compute_log_jacobian(y)
                    candidates.append(
                        (start._replace(log_evidence=log_evidence), transform, systems)
                    )
        candidates.sort(key=lambda candidate: -candidate[0].log_evidence)
        return candidates[:_MAX_REFINED_COUNT]

    def _fit_event(self, y: NDArray, rng: np.random.Generator) -> SurfaceFit:
        """Fit a `y` of two values by the sign of a latent function plus noise."""
        low, high = float(y.min()), float(y.max())
        fit = fit_boundary(self._value_system, y == high, rng)
        width = _SHARP_WIDTH if fit.is_sharp else fit.noise_variance**0.5
        transform = ResponseTransform(1.0, 1.0, center=low, scale=high - low)
        structure = Structure("event", width=width)
        surface = Surface((fit.expansion,), structure, transform, 0.0, fit.dof_fraction)
        return SurfaceFit(surface, np.nan, transform.invert(fit.compute_loo_probabilities()))

    def _fit_plateau(
        self, y: NDArray, smooth: SmoothFit, rng: np.random.Generator
    ) -> SurfaceFit | None:
        """Fit `y` as a clipped expansion, or return None if neither of its extremes repeats."""
        transform, system = smooth.pilot.transform, smooth.pilot.system
        response = transform.apply(y)
        values, counts = np.unique(response, return_counts=True)
        is_plateau = counts[[0, -1]] >= _MIN_PLATEAU_SIZE * np.median(counts)
        if not is_plateau.any():
            return None
        low, high = np.where(is_plateau, values[[0, -1]], [-np.inf, np.inf]).tolist()
        sides = (response == high).astype(np.float64) - (response == low)
        variances = smooth.pilot.initial.column_variances
        fit = fit_inequalities(system, response, sides, variances, rng)
        # Rounding must not lift a plateau above its y, which a threshold may equal.
        margin = np.copysign(_PLATEAU_MARGIN * np.abs(values).max(), transform.unit)
        expansions = (fit.expansion._replace(bounds=(float(low - margin), float(high - margin))),)
        surface = Surface(
            expansions, Structure("smooth"), transform, fit.noise_variance, fit.dof_fraction
        )
        return SurfaceFit(surface, np.nan, transform.invert(fit.loo_means.clip(low, high)))


def compute_loo_error(fit: SurfaceFit, y: NDArray) -> float:
    """Return the mean squared leave-one-out error of `fit`, over the variance of `y`."""
    return _compute_relative_error(fit.loo_predictions, y)


def _compute_relative_error(predictions: NDArray, y: NDArray) -> float:
    return float(np.mean(((y - predictions) / np.ptp(y)) ** 2) / np.var(y / np.ptp(y)))


def select_fit(fits: Sequence[SurfaceFit], y: NDArray) -> int:
    """Return the index of the best of `fits`, of which the first is the plain expansion."""
    errors = np.array([compute_loo_error(fit, y) for fit in fits])
    evidences = np.array([fit.log_evidence for fit in fits])
    evidences[0] += _MIN_EVIDENCE_GAIN
    max_error = _MAX_LOO_ERROR_RATIO * errors.min() + _SUFFICIENT_LOO_ERROR
    # Only a jump's error counts rows on the wrong side of an edge, so it is compared without those.
    for index, fit in enumerate(fits):
        if fit.regime_predictions is not None:
            errors[index] = min(errors[index], _compute_relative_error(fit.regime_predictions, y))
    is_accurate = errors <= max_error
    return int(np.where(is_accurate, evidences, -np.inf).argmax())


def _is_sufficient(fits: Sequence[SurfaceFit], y: NDArray) -> bool:
    tolerance = _SUFFICIENT_LOO_ERROR * max(len(y) / _BASE_RUN_COUNT, 1) ** 0.5
    return min(compute_loo_error(fit, y) for fit in fits) < tolerance


def _is_exact(fits: Sequence[SurfaceFit]) -> bool:
    """Return whether one of `fits` is a jump whose only uncertainty is its boundary."""
    return any(
        fit.surface.structure.name == "jump" and fit.surface.noise_variance < _SUFFICIENT_LOO_ERROR
        for fit in fits
    )
