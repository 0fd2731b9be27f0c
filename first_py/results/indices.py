"""`Indices` and `Ranking`: the results that cover all factors, without selection."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from first_py import _plots
from first_py._extras import import_extra
from first_py.results.base import FactorResult, FloatArray, argsort_descending
from first_py.results.display import (
    Columns,
    Display,
    format_fraction,
    format_names,
    format_quantity,
)
from first_py.results.intervals import compute_normal_interval

_TITLES = {
    "total": "Total Sobol' indices",
    "first_order": "First-order Sobol' indices",
    "shapley": "Shapley effects",
}
_NO_SIGNAL_NOTE = "There is no signal to share: y could not be told from noise."
_NO_EVENT_NOTE = "There is no signal to share: the event was not seen to depend on the inputs."
_INDEPENDENCE_NOTES = {
    True: "The inputs were taken as independent.",
    False: "The inputs are dependent, so these are differences of conditional variances.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Indices(FactorResult):
    """One sensitivity index for each factor. It prints and plots in descending order.

    Attributes
    ----------
    names : tuple of str
        All factors, in column order. The arrays follow this order.
    values, std_error : ndarray
        Fractions of the noise-free variance of y, and their standard errors.
    kind : {"total", "first_order", "shapley"}
        The type of index.
    method : {"calibrated", "published"}
        The method that estimated the indices.
    noise_variance : float
        In the units of y squared.
    n_rows : int
        The number of rows used.
    explained_variance : float
        The fraction of Var y that is explained. If it is low, the indices describe little of y.
    has_signal : bool
        False if y is indistinguishable from noise. The calibrated method's `values` are then 0.
    independent_inputs : bool or None
        Whether the inputs were treated as independent. None for the published method.
    by_output : ndarray or None
        Shape (outputs, factors): the indices of each output or class, as fractions of its
        noise-free variance. None for the published method.
    outputs, constant_outputs : tuple of str
        The names of those outputs, and of any that were excluded for being constant.
    by_output_error : ndarray or None
        The standard errors of `by_output`.
    stated_distributions : bool
        Whether the indices are those of `distributions`, rather than of the rows of X.
    threshold : float or None
        If it was passed, the indices are those of the event ``y > threshold``.
    exceedance_probability, exceedance_probability_error : float or None
        The probability of that event, and its standard error.
    notes : tuple of str
        What the runs cannot show, such as interactions, or a region where y is missing.
    """

    names: tuple[str, ...]
    values: FloatArray
    std_error: FloatArray
    kind: Literal["total", "first_order", "shapley"]
    method: str
    noise_variance: float
    n_rows: int
    explained_variance: float | None = None
    has_signal: bool = True
    independent_inputs: bool | None = None
    by_output: FloatArray | None = None
    outputs: tuple[str, ...] = ()
    constant_outputs: tuple[str, ...] = ()
    by_output_error: FloatArray | None = None
    stated_distributions: bool = False
    threshold: float | None = None
    exceedance_probability: float | None = None
    exceedance_probability_error: float | None = None
    notes: tuple[str, ...] = ()
    # The coordinates of an xarray y, and the flat index on their grid of each of `outputs`.
    _output_grid: Any = field(default=None, compare=False)

    _array_dtypes: ClassVar = dict.fromkeys(
        ["values", "std_error", "by_output", "by_output_error"], float
    )
    # Without this, Python would iterate by calling `__getitem__` with integers.
    __iter__: ClassVar = None

    def __getitem__(self, name: str) -> float:
        """Return the index of the factor `name`."""
        if str(name) not in self.names:
            raise KeyError(f"{name!r} is not a factor. They are {format_names(self.names)}.")
        return float(self.values[self.names.index(str(name))])

    def to_xarray(self) -> Any:
        """Return an `xarray.Dataset` of `value` and `std_error` by factor, and of `by_output`.

        Outputs have the dimensions and coordinates of y if that was a `DataArray`, with NaN where
        it is constant. Otherwise they have the dimension "output".
        """
        xarray = import_extra("xarray", "xarray")
        coordinates, indices = self._output_grid or ({"output": list(self.outputs)}, slice(None))
        variables: dict[str, Any] = {
            "value": ("factor", self.values.copy()),
            "std_error": ("factor", self.std_error.copy()),
        }
        shape = *map(len, coordinates.values()), len(self.names)
        for name in "by_output", "by_output_error":
            if (values := getattr(self, name)) is not None:
                grid = np.full(shape, np.nan)
                grid.reshape(-1, len(self.names))[indices] = values
                variables[name] = (*coordinates, "factor"), grid
        attributes = {"kind": self.kind, "method": self.method, "n_rows": self.n_rows}
        return xarray.Dataset(variables, {"factor": list(self.names)} | coordinates, attributes)

    def confidence_interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Return ``(low, high)`` for each index: a normal interval at confidence `level`."""
        return compute_normal_interval(
            self.values, self.std_error, level, clip_at_zero=self.kind != "shapley"
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the largest indices with 95% intervals on `ax`, and return the Axes."""
        order = argsort_descending(self.values)
        low, high = self.confidence_interval()
        return _plots.plot_bars(
            [self.names[index] for index in order],
            self.values[order],
            (low[order], high[order]),
            title=_TITLES[self.kind],
            xlabel="Share of noise-free variance, with 95% interval",
            ax=ax,
        )

    def plot_outputs(self, ax: Axes | None = None) -> Axes:
        """Draw the top factors' indices against the outputs on `ax`, and return the Axes."""
        if self.by_output is None:
            raise ValueError(
                "method='published' has no indices by output. Pass method='calibrated'."
            )
        order = argsort_descending(self.by_output.max(axis=0))
        return _plots.plot_indices_by_output(
            self.outputs,
            [self.names[index] for index in order],
            self.by_output.T[order],
            None
            if self.by_output_error is None
            else compute_normal_interval(
                self.by_output.T[order], self.by_output_error.T[order], 0.95
            ),
            title=_TITLES[self.kind],
            ax=ax,
        )

    def _format_notes(self) -> list[str]:
        noise_note = f"Noise variance: {format_quantity(self.noise_variance)}."
        if self.explained_variance is None:
            return [noise_note]
        notes = [f"Explained: {format_fraction(self.explained_variance)} of Var y. {noise_note}"]
        if self.exceedance_probability is not None:
            notes.append(
                f"Indices are of the event y > {format_quantity(self.threshold or 0)}, whose "
                f"probability is {self.exceedance_probability:.3g} "
                f"± {self.exceedance_probability_error:.2g}."
            )
        if not self.has_signal:
            notes.append(_NO_SIGNAL_NOTE if self.threshold is None else _NO_EVENT_NOTE)
        elif self.stated_distributions:
            notes.append("The inputs are independent, with the stated distributions.")
        elif self.independent_inputs is not None:
            notes.append(_INDEPENDENCE_NOTES[self.independent_inputs])
        if self.constant_outputs:
            notes.append(f"Constant, and left out: {format_names(self.constant_outputs)}.")
        return [*notes, *self.notes]

    def _build_columns(self) -> Columns:
        return {"factor": self.names, "value": self.values, "std_error": self.std_error}

    def _build_display(self) -> Display:
        return Display(
            f"{_TITLES[self.kind]} ({self.method}, {self.n_rows:,} rows)",
            self._build_columns(),
            argsort_descending(self.values),
            self._format_notes(),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(FactorResult):
    """Factors in order of importance, with the variance that each prefix of the order explains.

    Attributes
    ----------
    names : tuple of str
        All factors, in column order.
    order : ndarray of int
        Column indices, most important first.
    explained_variance, std_error : ndarray
        Entry ``k`` is the fraction of the noise-free variance that ``order[:k + 1]`` explain
        jointly, and its standard error.
    method : {"calibrated", "published"}
        The method that ranked the factors.
    n_rows : int
        The number of rows used.
    has_signal : bool
        False if y is indistinguishable from noise. `order` is then arbitrary.
    """

    names: tuple[str, ...]
    order: NDArray[np.intp]
    explained_variance: FloatArray
    std_error: FloatArray
    method: str
    n_rows: int
    has_signal: bool = True

    _array_dtypes: ClassVar = {"order": np.intp, "explained_variance": float, "std_error": float}

    def confidence_interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Return ``(low, high)`` for each prefix: a normal interval at confidence `level`."""
        return compute_normal_interval(self.explained_variance, self.std_error, level)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw `explained_variance` with 95% intervals on `ax`, and return the Axes."""
        return _plots.plot_cumulative_variance(
            self._get_ranked_names(), self.explained_variance, self.confidence_interval(), ax=ax
        )

    def _get_ranked_names(self) -> list[str]:
        return [self.names[index] for index in self.order]

    def _build_columns(self) -> Columns:
        return {
            "factor": self._get_ranked_names(),
            "explained_variance": self.explained_variance,
            "std_error": self.std_error,
        }

    def _build_display(self) -> Display:
        notes = ["Shares are cumulative: each factor together with those above it."]
        if not self.has_signal:
            notes.append(_NO_SIGNAL_NOTE)
        title = f"Factor ranking ({self.method}, {self.n_rows:,} rows)"
        return Display(title, self._build_columns(), range(len(self.order)), notes)
