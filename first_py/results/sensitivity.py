"""`Sensitivity`: every type of sensitivity index, and the effect curves, from one fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from first_py import _plots
from first_py.results.base import FactorResult, FloatArray, argsort_descending
from first_py.results.display import Columns, Display, format_fraction
from first_py.results.effects import Effect, plot_effects
from first_py.results.indices import Indices
from first_py.results.intervals import compute_normal_interval

# The printout lists a second-order index only if it is both significant and not negligible.
_MIN_PAIR_Z_SCORE = 2
_MIN_PAIR_INDEX = 0.005
# The number of pairs that fit on one line.
_MAX_PAIR_COUNT = 3


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(FactorResult):
    """The Sobol' indices, Shapley effects, interactions and effect curves of all factors.

    Attributes
    ----------
    total, first_order : Indices
        The total and the first-order Sobol' indices.
    shapley : Indices or None
        The Shapley effects.
    second_order, second_order_error : ndarray or None
        Shape (factors, factors), symmetric, with 0 on the diagonal: the fraction of the noise-free
        variance that a pair explains beyond its two main effects, and its standard error.
    effects : mapping from str to Effect
        The curve of each column, the most important first.
    omitted : mapping from str to str
        The reason for each of "shapley", "second_order" and "effects" that was not computed.
    """

    total: Indices
    first_order: Indices
    shapley: Indices | None
    second_order: FloatArray | None
    second_order_error: FloatArray | None
    effects: Mapping[str, Effect]
    omitted: Mapping[str, str]
    _study: Any = field(default=None, compare=False)

    _array_dtypes: ClassVar = {"second_order": float, "second_order_error": float}

    @property
    def names(self) -> tuple[str, ...]:
        """All factors, in column order. The arrays follow this order."""
        return self.total.names

    @property
    def explained_variance(self) -> float | None:
        """The fraction of Var y that is explained."""
        return self.total.explained_variance

    @property
    def independent_inputs(self) -> bool | None:
        """Whether the inputs were treated as independent. None for the published method."""
        return self.total.independent_inputs

    @property
    def exceedance_probability(self) -> float | None:
        """The probability that y exceeds `threshold`, if that was passed."""
        return self.total.exceedance_probability

    @property
    def exceedance_probability_error(self) -> float | None:
        """The standard error of `exceedance_probability`."""
        return self.total.exceedance_probability_error

    @property
    def model(self) -> Any:
        """The `FittedModel` of y, which is fitted on first use unless the indices came from it.

        For independent inputs and a y of numbers it is a `SurrogateModel`. It is None for the
        published method, and for a result pickled before there were models.
        """
        return None if self._study is None else self._study.model

    def suggest_runs(self, run_count: int) -> Any:
        """Return the inputs of the next runs that would narrow the indices most.

        They go where `model` is least sure of y, or of the event if there is a `threshold`. So
        they are no sample of the inputs: analyze them with `distributions`.

        Parameters
        ----------
        run_count : int
            The number of runs, up to 10,000.

        Returns
        -------
        array or data frame
            With the columns of X.
        """
        return self._get_study("suggest_runs").suggest_runs(run_count)

    def plot_convergence(self, ax: Axes | None = None) -> Axes:
        """Draw the largest total indices against the number of runs on `ax`, and return the Axes.

        The first call repeats the analysis on six nested random subsets of the runs.
        """
        run_counts, values, errors = self._get_study("plot_convergence").convergence
        order = argsort_descending(self.total.values)
        values, errors = values.T[order], errors.T[order]
        names = [self.names[index] for index in order]
        interval = compute_normal_interval(values, errors, 0.95)
        return _plots.plot_convergence(run_counts, names, values, interval, ax)

    def _get_study(self, method_name: str) -> Any:
        if self._study is None:
            raise ValueError(
                f"{method_name} needs a model, which method='published' and results from earlier "
                "releases lack. Call sensitivity with method='calibrated'."
            )
        return self._study

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw total and first-order indices with 95% intervals on `ax`, and return the Axes."""
        order = argsort_descending(self.total.values)
        indices_by_label = {"total": self.total, "first-order": self.first_order}
        intervals = (indices.confidence_interval() for indices in indices_by_label.values())
        return _plots.plot_grouped_bars(
            [self.names[index] for index in order],
            {label: indices.values[order] for label, indices in indices_by_label.items()},
            [(low[order], high[order]) for low, high in intervals],
            title="Sobol' indices",
            xlabel="Share of noise-free variance, with 95% interval",
            ax=ax,
        )

    def plot_interactions(self, ax: Axes | None = None) -> Axes:
        """Draw the second-order indices as a heatmap on `ax`, and return the Axes."""
        if self.second_order is None:
            raise ValueError(self.omitted["second_order"])
        order = argsort_descending(self.total.values)
        names = [self.names[index] for index in order]
        values = self.second_order[np.ix_(order, order)]
        return _plots.plot_interaction_heatmap(
            names, values, title="Second-order Sobol' indices", ax=ax
        )

    def plot_effects(self, names: Any = None) -> Figure:
        """Draw the effect curves of `names`, or of the top columns, and return the Figure."""
        return plot_effects(self.effects, names, self.total.method)

    def _build_columns(self) -> Columns:
        columns: dict[str, Any] = {"factor": self.names}
        for indices in filter(None, (self.total, self.first_order, self.shapley)):
            columns |= {indices.kind: indices.values, f"{indices.kind}_error": indices.std_error}
        return columns

    def _format_interaction_notes(self) -> list[str]:
        """Return a note on the largest significant second-order indices, or none."""
        if self.second_order is None or self.second_order_error is None:
            return []
        threshold = np.maximum(_MIN_PAIR_Z_SCORE * self.second_order_error, _MIN_PAIR_INDEX)
        is_significant = np.triu(self.second_order > threshold)
        pairs = np.argwhere(is_significant)
        values = self.second_order[is_significant]
        phrases = []
        for index in argsort_descending(values)[:_MAX_PAIR_COUNT]:
            names = [_plots.truncate_name(self.names[factor]) for factor in pairs[index]]
            phrases.append(f"{' with '.join(names)} {format_fraction(values[index])}")
        return [f"Strongest interactions: {', '.join(phrases)}."] if phrases else []

    def _build_display(self) -> Display:
        return Display(
            f"Sensitivity ({self.total.method}, {self.total.n_rows:,} rows)",
            self._build_columns(),
            argsort_descending(self.total.values),
            [
                *self.total._format_notes(),
                *self._format_interaction_notes(),
                *self.omitted.values(),
            ],
        )
