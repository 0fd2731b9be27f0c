"""`Comparison`: the result of `compare`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
lazy from matplotlib.axes import Axes

from first_py import _plots
from first_py.results.base import FactorResult, FloatArray
from first_py.results.display import Columns, Display


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(FactorResult):
    """The factors, cross-validated error and time of several methods.

    Attributes
    ----------
    methods : tuple of str
        The names of the methods. The other attributes follow this order.
    factors : tuple of tuple of str
        The factors that each method uses when fitted to all rows.
    fold_errors : ndarray of shape (methods, folds)
        The error on the held-out rows of each fold.
    seconds : ndarray
        The wall time of each method, summed over the folds.
    metric : str
        The name of the error metric.
    """

    methods: tuple[str, ...]
    factors: tuple[tuple[str, ...], ...]
    fold_errors: FloatArray
    seconds: FloatArray
    metric: str

    _array_dtypes: ClassVar = {"fold_errors": float, "seconds": float}

    @property
    def error(self) -> FloatArray:
        """Each method's mean error over the folds."""
        return self.fold_errors.mean(axis=1)

    @property
    def std_error(self) -> FloatArray:
        """Standard error of `error`, or NaN with one fold.

        It treats folds as independent. Their training rows overlap, so it is approximate.
        """
        fold_count = self.fold_errors.shape[1]
        if fold_count < 2:
            return np.full(len(self.methods), np.nan)
        return self.fold_errors.std(axis=1, ddof=1) / np.sqrt(fold_count)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each method's error ± one standard error on `ax`, and return the Axes."""
        return _plots.plot_bars(
            self.methods,
            self.error,
            (self.error - self.std_error, self.error + self.std_error),
            title=self._format_title(),
            xlabel=f"{self.metric}, ± one standard error",
            ax=ax,
        )

    def _format_title(self) -> str:
        return f"Held-out error over {_plots.format_count(self.fold_errors.shape[1], 'fold')}"

    def _build_columns(self) -> Columns:
        return {
            "method": self.methods,
            "error": self.error,
            "std_error": self.std_error,
            "seconds": self.seconds,
            "factors": self.factors,
        }

    def _build_display(self) -> Display:
        return Display(
            f"{self._format_title()} ({self.metric})",
            self._build_columns(),
            range(len(self.methods)),
            quantity_columns=("error", "std_error"),
        )
