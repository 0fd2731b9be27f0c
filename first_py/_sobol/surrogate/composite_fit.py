"""Several latent functions under a structure, fitted by Gauss-Newton steps.

Each step linearizes the structure, which gives the ridge regression of a plain chaos expansion. So
the priors are learned, and the marginal likelihood is approximated, in the same way.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._parallel import check_cancelled
from first_py._sobol.chaos_fit import update_noise_variance
from first_py._sobol.chaos_posterior import RidgePosterior, RidgeProblem
from first_py._sobol.surrogate.dictionary import BasisSystem
from first_py._sobol.surrogate.inequality_fit import fit_boundary
from first_py._sobol.surrogate.latent import LatentFunction, build_expansions, split_by_latent
from first_py._sobol.surrogate.structure_screening import StructureStart
from first_py._sobol.surrogate.structures import Structure
from first_py._sobol.surrogate.surface import ResponseTransform, Surface, SurfaceFit

# A round selects terms once, and then takes several steps.
_MAX_ROUNDS = 8
_STEPS_PER_ROUND = 4
# The fit stops when a round adds less than this to the log evidence, or when so many more rounds
# like the last would not reach the evidence of the best other fit.
_MIN_ROUND_GAIN = 2.0
_LOOKAHEAD_ROUNDS = 3
# The number of terms in f0 is the row count within these bounds. Other functions get half as many.
_TERM_COUNT_BOUNDS = 40, 160
_STEP_FRACTIONS = 1.0, 0.5, 0.2, 0.05, 0.0
# A kink is rounded over this many standard deviations of the noise, which anneals it.
_WIDTH_PER_NOISE_STD = 1.0
# A row changes its regime if that raises its log likelihood by this much.
_MIN_RELABELING_GAIN = 3.0
# A regime with fewer rows than this for each column is predicted poorly without one of them.
_MIN_REGIME_ROWS_PER_COLUMN = 3
# An exponent may exceed its largest fitted value by this multiple of its distance from the median.
_MAX_EXPONENT_EXTRAPOLATION = 1.5


class CompositeFit:
    """Fits the `transform` of `y` by `latents` under `structure`.

    For a jump, `latents` are f0 and f2, and `labels` says in which rows f1 is positive.

    Attributes
    ----------
    log_evidence
        That of y, given any `labels`.
    """

    def __init__(
        self,
        y: NDArray,
        transform: ResponseTransform,
        structure: Structure,
        latents: Sequence[LatentFunction],
        noise_variance: float,
        labels: NDArray[np.bool_] | None = None,
    ) -> None:
        self._transform, self._response = transform.limit_range(y), transform.apply(y)
        self._log_jacobian = transform.compute_log_jacobian(y)
        self.structure, self.latents, self.labels = structure, latents, labels
        self._noise_variance, self.log_evidence = noise_variance, -np.inf

    def maximize_evidence(self, rival_evidence: float) -> None:
        """Take steps until they converge, or cannot reach `rival_evidence`."""
        term_count = int(np.clip(len(self._response), *_TERM_COUNT_BOUNDS))
        for _ in range(_MAX_ROUNDS):
            check_cancelled()
            previous_evidence = self.log_evidence
            is_relabeled = np.isfinite(previous_evidence) and self._relabel_rows()
            for index, latent in enumerate(self.latents):
                latent.select_terms(term_count // 2 if index else term_count)
            for _ in range(_STEPS_PER_ROUND):
                self._take_step()
            gain = self.log_evidence - previous_evidence
            is_hopeless = self.log_evidence + _LOOKAHEAD_ROUNDS * gain < rival_evidence
            if not is_relabeled and (gain < _MIN_ROUND_GAIN or is_hopeless):
                break

    def compute_jump_height(self) -> float:
        """Return the median of |f2| where a jump adds it, for a response of unit variance."""
        return float(np.median(np.abs(self.latents[1].compute_values()[self.labels])))

    def build_surface(self, system: BasisSystem, rng: np.random.Generator) -> SurfaceFit:
        """Return the result. The boundary of a jump is fitted now, in `system`."""
        posterior, log_evidence = self._posterior, self.log_evidence
        values = [latent.compute_values() for latent in self.latents]
        residuals = self._response - self._linearize(values)[0]
        expansions = build_expansions(self.latents, posterior, residuals, rng)
        loo_predictions = self._response - residuals / posterior.compute_residual_fractions()
        dof_fraction = posterior.effective_dof.sum() / len(residuals)
        regime_predictions = None
        if self.labels is not None:
            is_smaller = self.labels if self.labels.mean() < 1 / 2 else ~self.labels
            is_sparse = is_smaller.sum() < _MIN_REGIME_ROWS_PER_COLUMN * (len(system.bases) + 1)
            regime_predictions = self._transform.invert(
                np.where(is_smaller & is_sparse, self._response, loo_predictions)
            )
            boundary = fit_boundary(system, self.labels, rng)
            expansions.insert(1, boundary.expansion)
            probabilities = boundary.compute_loo_probabilities()
            loo_predictions += (probabilities - self.labels) * values[1]
            log_evidence += boundary.log_evidence
            dof_fraction = max(dof_fraction, boundary.dof_fraction)
        elif self.structure.name == "exponential":
            for index, exponents in enumerate(values[1:], start=1):
                reach = _MAX_EXPONENT_EXTRAPOLATION * (exponents.max() - np.median(exponents))
                bounds = -np.inf, float(exponents.max() + reach)
                expansions[index] = expansions[index]._replace(bounds=bounds)
        surface = Surface(
            tuple(expansions), self.structure, self._transform, self._noise_variance, dof_fraction
        )
        loo_predictions = self._transform.invert(loo_predictions)
        return SurfaceFit(surface, log_evidence, loo_predictions, regime_predictions)

    def _linearize(self, values: Sequence[NDArray]) -> tuple[NDArray, list[NDArray]]:
        if self.labels is None:
            return self.structure.linearize(values)
        return values[0] + self.labels * values[1], [self.labels]

    def _build_jacobian(self, derivatives: Sequence[NDArray]) -> NDArray[np.float64]:
        others = zip(self.latents[1:], derivatives, strict=True)
        return np.vstack([self.latents[0].design, *(f.design * slope for f, slope in others)])

    def _take_step(self) -> None:
        """Update the coefficients, and then the priors and the noise variance."""
        latents, response, noise_variance = self.latents, self._response, self._noise_variance
        if self.structure.name == "hinge":
            width = min(self.structure.width, _WIDTH_PER_NOISE_STD * noise_variance**0.5)
            self.structure = self.structure._replace(width=width)
        fitted, derivatives = self._linearize([latent.compute_values() for latent in latents])
        jacobian = self._build_jacobian(derivatives)
        start = np.concatenate([latent.coefficients for latent in latents])
        variances = np.concatenate([latent.compute_prior_variances() for latent in latents])
        problem = RidgeProblem(jacobian, (response - fitted + start @ jacobian)[None])
        self._posterior = posterior = RidgePosterior(problem, variances, noise_variance)

        start_loss = np.sum((response - fitted) ** 2) / noise_variance + start**2 @ (1 / variances)
        for fraction in _STEP_FRACTIONS:
            trial = start + fraction * (posterior.mean[:, 0] - start)
            for latent, coefficients in zip(latents, split_by_latent(latents, trial), strict=True):
                latent.coefficients = coefficients
            fitted, _ = self._linearize([latent.compute_values() for latent in latents])
            residual_squares = float(np.sum((response - fitted) ** 2))
            loss = residual_squares / noise_variance + trial**2 @ (1 / variances)
            if loss <= start_loss:
                break
        penalty = posterior.complexity_penalty + sum(latent.compute_penalty() for latent in latents)
        deviance = loss + len(response) * np.log(noise_variance)
        self.log_evidence = self._log_jacobian - deviance / 2 - penalty

        effective_dofs = split_by_latent(latents, posterior.effective_dof)
        for latent, effective_dof in zip(latents, effective_dofs, strict=True):
            latent.update_prior(effective_dof)
        self._noise_variance = update_noise_variance(
            noise_variance, residual_squares, posterior, len(response)
        )

    def _relabel_rows(self) -> bool:
        """Move rows to the regime that predicts them better, and return whether any moved."""
        if self.labels is None:
            return False
        posterior, noise_variance = self._posterior, self._posterior.noise_variance
        base, jump = (latent.compute_values() for latent in self.latents)
        fractions = posterior.compute_residual_fractions()
        residuals = self._response - base - self.labels * jump
        own_deviances = residuals**2 / (noise_variance * fractions) - np.log(fractions)
        ratios = (
            1 + posterior.compute_variances(self._build_jacobian([~self.labels])) / noise_variance
        )
        residuals = self._response - base - ~self.labels * jump
        other_deviances = residuals**2 / (noise_variance * ratios) + np.log(ratios)
        labels = self.labels ^ (own_deviances - other_deviances > 2 * _MIN_RELABELING_GAIN)
        if labels.all() or not labels.any() or np.array_equal(labels, self.labels):
            return False
        self.labels = labels
        return True


def start_composite_fit(
    y: NDArray,
    transform: ResponseTransform,
    start: StructureStart,
    systems: tuple[BasisSystem, BasisSystem],
    column_variances: NDArray,
) -> CompositeFit:
    """Return the fit that begins at `start`, with f0 in the first of `systems`."""
    base_system, system = systems
    floor = start.residual_variance / len(column_variances)
    others = [LatentFunction(system, row, row[1:] ** 2 + floor) for row in start.coefficients]
    fitted, _ = start.structure.linearize([np.zeros(1), *(f.compute_values() for f in others)])
    base = _start_base(base_system, transform.apply(y) - fitted, floor * (1 + column_variances))
    return CompositeFit(y, transform, start.structure, [base, *others], start.residual_variance)


def start_jump_fit(
    y: NDArray, transform: ResponseTransform, labels: NDArray[np.bool_], system: BasisSystem
) -> CompositeFit:
    """Return the fit of a jump that begins with the regimes in `labels`."""
    labels = ~labels if labels.mean() > 1 / 2 else labels  # f0 is best known in the larger regime.
    column_count, response = len(system.bases), transform.apply(y)
    floor = np.full(column_count, response[~labels].var() / column_count + 1e-4) / 10
    latents = [_start_base(system, np.where(labels, 0, response), floor) for _ in range(2)]
    return CompositeFit(y, transform, Structure("jump"), latents, float(floor.sum()), labels)


def _start_base(system: BasisSystem, response: NDArray, floor: NDArray) -> LatentFunction:
    """Return the linear regression of `response`, with at least `floor` as column variances."""
    linear = np.array([basis.functions[0, basis.bin_indices] for basis in system.bases])
    coefficients = np.linalg.lstsq(np.vstack([np.ones(len(response)), linear]).T, response)[0]
    return LatentFunction(system, coefficients, coefficients[1:] ** 2 + floor)
