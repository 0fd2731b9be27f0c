"""`Stability`: the selection frequency of each factor over subsamples."""

from dataclasses import dataclass
from typing import ClassVar

lazy from matplotlib.axes import Axes

from first_py import _plots
from first_py.results.base import FactorResult, FloatArray, argsort_descending
from first_py.results.display import Columns, Display


@dataclass(frozen=True, eq=False, repr=False)
class Stability(FactorResult):
    """Selection frequencies. They print and plot in descending order.

    Attributes
    ----------
    names : tuple of str
        All factors, in column order.
    frequency : ndarray
        The fraction of subsamples in which each factor was selected.
    n_subsamples : int
        The number of subsamples.
    method : {"calibrated", "published"}
        The method of each selection.
    """

    names: tuple[str, ...]
    frequency: FloatArray
    n_subsamples: int
    method: str

    _array_dtypes: ClassVar = {"frequency": float}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the highest selection frequencies on `ax`, and return the Axes."""
        order = argsort_descending(self.frequency)
        ax = _plots.plot_bars(
            [self.names[index] for index in order],
            self.frequency[order],
            title=self._format_title(),
            xlabel="Share of subsamples that select the factor",
            ax=ax,
        )
        ax.set_xlim(0, 1)
        return ax

    def _format_title(self) -> str:
        return f"Selection frequency over {_plots.format_count(self.n_subsamples, 'subsample')}"

    def _build_columns(self) -> Columns:
        return {"factor": self.names, "frequency": self.frequency}

    def _build_display(self) -> Display:
        title = f"{self._format_title()} ({self.method})"
        return Display(title, self._build_columns(), argsort_descending(self.frequency))
