"""The interface between the public sensitivity functions and the estimators."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._inference.selection_model import SelectionModel
from first_py._sobol.estimates import Estimates, IndexKind
from first_py.results import Effect

# Up to this many columns, all of them may enter the chaos expansion, and each gets an effect curve.
# With more, only the selected columns do.
MAX_UNSCREENED_COLUMNS = 48


class FactorIndices(NamedTuple):
    """The indices of `factors`. Every other factor has the index 0, with `zero_std_error`."""

    factors: Sequence[int]
    estimates: Estimates
    zero_std_error: float


class PairIndices(NamedTuple):
    """The second-order indices of `pairs`, of shape (pairs, 2). Those of other pairs are 0."""

    pairs: NDArray[np.intp]
    estimates: Estimates
    zero_std_error: float


class IndexEstimator(ABC):
    """Computes the sensitivity indices of one fit on request.

    Attributes
    ----------
    independent_inputs
        Whether the estimator treats the inputs as independent; None if they were not tested.
    """

    independent_inputs: bool | None = None

    @property
    @abstractmethod
    def explained_fraction(self) -> float:
        """The fraction of Var y that the fit explains."""

    @property
    @abstractmethod
    def noise_fraction(self) -> float:
        """The fraction of Var y that is noise."""

    @property
    def has_signal(self) -> bool:
        """Whether the explained variance is statistically significant."""
        return True

    @abstractmethod
    def estimate_indices(self, kind: IndexKind) -> FactorIndices:
        """Return the indices of `kind`."""

    @abstractmethod
    def rank_factors(self) -> tuple[list[int], Estimates]:
        """Return factors in decreasing order of importance, and each prefix's closed index.

        The closed index of a set is the fraction of the signal variance that it explains.
        """

    def estimate_output_indices(self, kind: IndexKind) -> Estimates | None:
        """Return the indices of `kind` for each output, or None if the method has none.

        The shape is (outputs, factors), for the factors that `estimate_indices` returns.
        """
        return None

    def estimate_second_order(self) -> PairIndices:
        """Return the second-order indices. Requires `independent_inputs`."""
        raise ValueError(
            "Second-order indices require independent inputs, but "
            f"independent_inputs={self.independent_inputs}."
        )

    def estimate_exceedance(self) -> tuple[float, float] | None:
        """Return the probability that y exceeds a threshold, and its error; None without one."""
        return None

    def estimate_effects(self) -> dict[int, Effect]:
        """Return effect curves, keyed by column."""
        return {}


def get_effect_columns(model: SelectionModel) -> Sequence[int]:
    """Return the columns that get an effect curve: all if they are few, else those of `model`."""
    column_count = len(model.dataset.factor_of_column)
    return range(column_count) if column_count <= MAX_UNSCREENED_COLUMNS else model.columns
