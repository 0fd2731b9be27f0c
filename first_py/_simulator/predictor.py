"""The arrays of a `SurrogateModel`, and its predictions.

A pickle stores these fields by name, and those of the tuples among them. To change one, add a
migration to `SurrogatePredictor.from_state`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from first_py._prediction.schema import ColumnSchema, InputSchema
from first_py._sobol.surrogate.dictionary import Dictionary
from first_py._sobol.surrogate.marginals import Marginal
from first_py._sobol.surrogate.search import compute_loo_error
from first_py._sobol.surrogate.structures import Structure
from first_py._sobol.surrogate.surface import DRAW_COUNT, Expansion, ResponseTransform, Surface
from first_py._sobol.surrogate.trainer import SurrogateTrainer
from first_py._sobol.variance_components import compute_inflation_factor

# The rows whose posterior draws are held at once.
_BLOCK_SIZE = 1 << 14


class SurrogatePredictor(NamedTuple):
    """A surface for each output that varies. It has the interface of `Predictor`.

    Attributes
    ----------
    schema, marginals, dictionary
        From X to numbers, from those to positions, and from those to functions.
    surfaces, output_indices
        Each surface, and its column in y.
    constants, replicate_stds
        Shape (columns of y,). Each mean, and the standard deviation within merged replicates.
    loo_scores
        The leave-one-out R² of each surface.
    threshold
        That of the call, or None.
    row_count
        The number of training rows.
    factor_names, target_name, output_names
        The factor of each column of `schema`, the name of y, and that of each of its columns.
    """

    schema: InputSchema
    marginals: tuple[Marginal, ...]
    dictionary: Dictionary
    surfaces: tuple[Surface, ...]
    output_indices: tuple[int, ...]
    constants: NDArray[np.float64]
    replicate_stds: NDArray[np.float64]
    loo_scores: NDArray[np.float64]
    threshold: float | None
    row_count: int
    factor_names: tuple[str, ...]
    target_name: str
    output_names: tuple[str, ...]

    @property
    def classes(self) -> None:
        """A surrogate's y holds numbers."""

    @property
    def is_log_hazard(self) -> bool:
        """A surrogate's y is never a censored duration."""
        return False

    @property
    def scales(self) -> NDArray[np.float64]:
        """Shape (columns of y, 1). Surfaces are already in the units of y."""
        return np.ones((len(self.constants), 1))

    @property
    def link(self) -> str:
        """The link: "log" if every surface is fitted to log y, and otherwise "identity"."""
        transforms = [surface.transform for surface in self.surfaces]
        return "log" if all(t.power == 0 and t.unit > 0 for t in transforms) else "identity"

    def locate_values(self, values: NDArray) -> NDArray[np.float64]:
        """Return the positions of `values` from `schema`, of shape (columns, rows)."""
        return np.array(list(map(Marginal.locate_values, self.marginals, values, strict=True)))

    def predict(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return E[y | X] of shape (outputs, rows), for `values` from `schema`."""
        return self.predict_positions(self.locate_values(values))

    def predict_positions(self, positions: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return E[y | X] of shape (outputs, rows), for `positions` from `locate_values`."""
        predictions = np.repeat(self.constants[:, None], positions.shape[1], axis=1)
        for index, surface in zip(self.output_indices, self.surfaces, strict=True):
            medians = surface.evaluate(self.dictionary, positions)[0]
            if (power := surface.transform.power) != 1:  # The inverse transform skews the noise.
                medians *= (
                    1
                    + (1 - power)
                    / 2
                    * (surface.compute_noise_std(medians) / medians).clip(-1, 1) ** 2
                )
            predictions[index] = medians
        return predictions

    def predict_std(self, values: NDArray[np.float64], predictions: NDArray) -> NDArray[np.float64]:
        """Return the standard deviation of a new y about `predictions`, from noise and fit."""
        positions, stds = self.locate_values(values), np.zeros_like(predictions)
        for index, surface in zip(self.output_indices, self.surfaces, strict=True):
            for start in range(0, values.shape[1], _BLOCK_SIZE):
                rows = slice(start, start + _BLOCK_SIZE)
                draws = surface.evaluate(self.dictionary, positions[:, rows], DRAW_COUNT)
                fit_stds = np.hypot.reduce(draws[1:] - draws[0], axis=0) / np.sqrt(DRAW_COUNT)
                # Errors at single points have heavier tails than their averages in an index.
                fit_stds *= compute_inflation_factor(surface.dof_fraction)
                stds[index, rows] = np.hypot(fit_stds, surface.compute_noise_std(draws[0]))
        return np.hypot(stds, self.replicate_stds[:, None])

    def predict_exceedance(self, values: NDArray[np.float64], threshold: float) -> NDArray:
        """Return the probability that the only output exceeds `threshold`; shape (rows,)."""
        predictions = self.predict(values)
        margins, stds = predictions[0] - threshold, self.predict_std(values, predictions)[0]
        return np.where(stds > 0, ndtr(margins / np.where(stds > 0, stds, 1)), margins > 0)

    def to_state(self) -> dict[str, Any]:
        """Return the fields as dicts and arrays, so that pickles name no private class."""
        return _convert_to_builtins(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> SurrogatePredictor:
        """Invert `to_state`."""
        columns = tuple(ColumnSchema(**column) for column in state["schema"]["columns"])
        nested: dict[str, Any] = {
            "schema": InputSchema(**state["schema"] | {"columns": columns}),
            "marginals": tuple(Marginal(**marginal) for marginal in state["marginals"]),
            "dictionary": Dictionary(**state["dictionary"]),
            "surfaces": tuple(map(_restore_surface, state["surfaces"])),
        }
        return cls(**state | nested)


def build_predictor(trainer: SurrogateTrainer, **fields: Any) -> SurrogatePredictor:
    """Fit the surfaces of `trainer`. `fields` are those that describe the user's X and y."""
    errors = list(map(compute_loo_error, trainer.fits, trainer.runs.outputs, strict=True))
    return SurrogatePredictor(
        marginals=tuple(trainer.marginals),
        dictionary=trainer.dictionary,
        surfaces=tuple(fit.surface for fit in trainer.fits),
        loo_scores=1 - np.array(errors),
        row_count=trainer.runs.values.shape[1],
        **fields,
    )


def _convert_to_builtins(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: _convert_to_builtins(field) for name, field in value._asdict().items()}
    return tuple(map(_convert_to_builtins, value)) if isinstance(value, tuple) else value


def _restore_surface(state: dict[str, Any]) -> Surface:
    nested: dict[str, Any] = {
        "expansions": tuple(Expansion(**expansion) for expansion in state["expansions"]),
        "structure": Structure(**state["structure"]),
        "transform": ResponseTransform(**state["transform"]),
    }
    return Surface(**state | nested)
