"""A quick fit of each structure with affine latent functions, from many starting points.

The likelihood of a structure has many local optima. The best start of each is refined only if it
promises more than a polynomial with as many parameters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._parallel import check_cancelled
from first_py._sobol.surrogate.dictionary import BasisSystem
from first_py._sobol.surrogate.structures import Structure, StructureName

# Time is linear in the rows and quadratic in the columns, of which the most important are used.
_MAX_ROW_COUNT = 400
_MAX_COLUMN_COUNT = 12
_MIN_COLUMN_VARIANCE = 2e-4
# All starts take some Levenberg-Marquardt steps, and the best few take the rest.
_START_COUNT, _FINALIST_COUNT = 16, 3
_FIRST_STEP_COUNT, _STEP_COUNT = 8, 24
# The steps end when they change no loss by this fraction.
_LOSS_TOLERANCE = 0.003
_INITIAL_DAMPING = 0.05
_DAMPING_FACTORS = 0.3, 5.0
# The ridge penalty per row, which keeps a latent function finite if it separates the rows.
_RIDGE_PENALTY = 1e-6
# A structure needs this many rows for each parameter.
_MIN_ROWS_PER_PARAMETER = 2.5
_WIDTHS = {"hinge": 0.03, "sigmoid": 0.1, "exponential": 1.0}


class StructureStart(NamedTuple):
    """A starting point for a composite fit.

    Attributes
    ----------
    structure
    coefficients
        Shape (latents, 1 + columns), for f1, f2, ....
    residual_variance
    log_evidence
        By the Bayesian information criterion.
    """

    structure: Structure
    coefficients: NDArray[np.float64]
    residual_variance: float
    log_evidence: float


class StructureScreen:
    """Fits `response` by main effects in `base_system`, and affine latent functions in `system`.

    `column_variances` is the variance that depends on each column.
    """

    def __init__(
        self,
        base_system: BasisSystem,
        system: BasisSystem,
        response: NDArray,
        column_variances: NDArray,
    ) -> None:
        self._source_row_count, self._column_count = len(response), len(system.bases)
        order = np.argsort(-column_variances, kind="stable")[:_MAX_COLUMN_COUNT]
        self._columns = order[: max(np.sum(column_variances > _MIN_COLUMN_VARIANCE), 2)]
        self._response = response[:_MAX_ROW_COUNT]
        ones = np.ones(len(self._response))

        def get_functions(source: BasisSystem, count: int) -> list[NDArray]:
            bases = [source.bases[column] for column in self._columns]
            return [basis.functions[:count, basis.bin_indices[: len(ones)]] for basis in bases]

        self._features = np.vstack([ones, *get_functions(system, 1)])
        self._base = np.linalg.qr(np.vstack([ones, *get_functions(base_system, 2)]).T)[0]

    def fit_structure(
        self, name: StructureName, latent_count: int, rng: np.random.Generator
    ) -> StructureStart | None:
        """Return the best fit with `latent_count` functions besides f0; None on too few rows."""
        parameter_count = latent_count * len(self._features)
        row_count = len(self._response)
        if row_count < _MIN_ROWS_PER_PARAMETER * (parameter_count + len(self._features)):
            return None
        check_cancelled()
        patterns = np.array([[1.0, 1], [-1, -1], [1, -1]])[: 2 if name == "hinge" else 3]
        signs = patterns[np.arange(_START_COUNT) % len(patterns)]
        parameters = self._draw_starts(name, latent_count, signs, rng)
        structure = Structure(name, tuple(signs.T[:latent_count, :, None]), _WIDTHS[name])
        parameters, losses = self._minimize(structure, parameters, _FIRST_STEP_COUNT)

        finalists = np.argsort(losses, kind="stable")[:_FINALIST_COUNT]
        signs = signs[finalists, :latent_count]
        structure = structure._replace(signs=tuple(signs.T[:, :, None]))
        parameters, losses = self._minimize(structure, parameters[finalists], _STEP_COUNT)
        best = losses.argmin()
        coefficients = np.zeros((latent_count, 1 + self._column_count))
        coefficients[:, np.append(0, 1 + self._columns)] = parameters[best]
        variance = float(losses[best]) / (row_count - parameter_count - self._base.shape[1])
        return StructureStart(
            structure._replace(signs=tuple(signs[best].tolist())),
            coefficients,
            variance,
            -(self._source_row_count * np.log(variance) + 2 * parameter_count) / 2,
        )

    def _remove_base(self, values: NDArray) -> NDArray[np.float64]:
        flat = values.reshape(-1, values.shape[-1])
        return (flat - flat @ self._base @ self._base.T).reshape(values.shape)

    def _draw_starts(
        self, name: StructureName, latent_count: int, signs: NDArray, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        """Return parameters of shape (starts, latents, features).

        Directions scatter about the gradient and about the principal Hessian directions (Li, 1992).
        """
        features, slopes = self._features, self._features[1:]
        linear_fit = np.linalg.lstsq(features.T, self._response)[0]
        residuals = self._response - linear_fit @ features
        eigenvalues, eigenvectors = np.linalg.eigh(slopes * residuals @ slopes.T)
        principal = eigenvectors.T[np.argsort(-np.abs(eigenvalues))[:2]]
        centers = np.vstack([linear_fit[1:], slopes @ residuals**3, principal])
        centers /= np.linalg.norm(centers, axis=1, keepdims=True) + 1e-300

        shape = _START_COUNT, latent_count
        choices = (np.arange(_START_COUNT)[:, None] // 2 + np.arange(latent_count)) % len(centers)
        scatter = np.linspace(0.1, 1.2, _START_COUNT)[:, None, None] / np.sqrt(len(slopes))
        directions = centers[choices] * rng.choice([-1, 1], (*shape, 1))
        directions += scatter * rng.standard_normal(directions.shape)
        if name == "exponential":
            directions += signs[:, :latent_count, None] * centers[0]
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        parameters = np.concatenate([rng.normal(0, 0.6, (*shape, 1)), directions], axis=2) / 2
        if name == "sigmoid":
            parameters[:, 1] = 0
        return parameters

    def _minimize(
        self, structure: Structure, parameters: NDArray, step_count: int
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return `parameters` after `step_count` steps of each start, and their losses."""
        start_count, row_count = len(parameters), len(self._response)
        penalty, identity = _RIDGE_PENALTY * row_count, np.eye(parameters[0].size)

        def linearize(values: NDArray) -> tuple[NDArray, NDArray, NDArray]:
            latents = (values @ self._features).transpose(1, 0, 2)
            fitted, derivatives = structure.linearize([np.zeros(1), *latents])
            residuals = self._remove_base(self._response - fitted)
            losses = np.sum(residuals**2, axis=1) + penalty * np.sum(values**2, axis=(1, 2))
            return residuals, np.stack(derivatives, axis=1), losses

        residuals, derivatives, losses = linearize(parameters)
        dampings = np.full(start_count, _INITIAL_DAMPING * row_count)
        for _ in range(step_count):
            jacobians = derivatives[:, :, None] * self._features
            projections = jacobians.reshape(-1, row_count) @ self._base
            projections = projections.reshape(start_count, len(identity), -1)
            jacobians = jacobians.reshape(start_count, -1, row_count)
            hessians = jacobians @ jacobians.mT
            ridges = dampings + penalty + 1e-12 * np.trace(hessians, axis1=1, axis2=2)
            hessians -= projections @ projections.mT
            gradients = jacobians @ residuals[:, :, None]
            gradients -= penalty * parameters.reshape(gradients.shape)
            steps = np.linalg.solve(hessians + ridges[:, None, None] * identity, gradients)
            trials = parameters + steps.reshape(parameters.shape)
            trial_residuals, trial_derivatives, trial_losses = linearize(trials)
            is_better = trial_losses < losses
            is_converged = np.abs(trial_losses - losses) < _LOSS_TOLERANCE * losses
            parameters[is_better], losses[is_better] = trials[is_better], trial_losses[is_better]
            residuals[is_better] = trial_residuals[is_better]
            derivatives[is_better] = trial_derivatives[is_better]
            dampings *= np.where(is_better, *_DAMPING_FACTORS)
            if is_converged.all():
                break
        return parameters, losses
