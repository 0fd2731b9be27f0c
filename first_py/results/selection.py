"""`Selection`, the result of `first`, and the `Step` records of its search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from first_py import _plots
from first_py.results.base import FactorResult, FloatArray, Record, argsort_descending
from first_py.results.display import Columns, Display, format_fraction, format_names
from first_py.results.effects import Effect, plot_effects
from first_py.results.explanations import Cluster, HeldOutScores, Interaction
from first_py.results.intervals import compute_normal_interval
from first_py.results.path_rows import group_path_rows
from first_py.results.selection_tables import build_columns, build_display, list_importance_rows


@dataclass(frozen=True, eq=False, repr=False)
class Step(Record):
    """One decision of the search. It prints as one line.

    Attributes
    ----------
    action : {"add", "stop", "remove", "keep"}
        The type of decision.
    factors : tuple of str
        The factors added, removed or kept. For "stop", the best rejected candidate, if any.
    reason : str
        A human-readable explanation.
    explained_variance : float
        The fraction of Var y explained after the step; under a log link, of its working response.
    candidates : tuple of str
        The factors that were scored.
    scores : ndarray
        The fraction of Var y explained with each candidate.
    dropped : tuple of str
        The candidates that early dropping eliminated at this step.
    p_value : float or None
        The p-value of the deciding test; None if no test decided the step.
    """

    action: Literal["add", "stop", "remove", "keep"]
    factors: tuple[str, ...]
    reason: str
    explained_variance: float
    candidates: tuple[str, ...] = ()
    scores: FloatArray = field(default_factory=lambda: np.empty(0))
    dropped: tuple[str, ...] = ()
    p_value: float | None = None

    _array_dtypes: ClassVar = {"scores": float}

    def __str__(self) -> str:
        p_value = "" if self.p_value is None else f" (p = {self.p_value:.2g})"
        dropped = f"; dropped {format_names(self.dropped)}" if self.dropped else ""
        explained = format_fraction(self.explained_variance)
        return f"{self._format_label()}: {self.reason}{p_value}; explained {explained}{dropped}"

    def __repr__(self) -> str:
        return f"<Step {self}>"

    def _format_label(self) -> str:
        if not self.factors:
            return self.action
        verb = "stop before" if self.action == "stop" else self.action
        return f"{verb} {format_names(self.factors)}"

    def _get_dropped_mask(self) -> NDArray[np.bool_]:
        """Return a mask over `candidates` of those in `dropped`."""
        dropped = set(self.dropped)
        return np.array([name in dropped for name in self.candidates], dtype=bool)


@dataclass(frozen=True)
class BestSubset:
    """The best subset that was found of one size.

    Attributes
    ----------
    factors : tuple of str
    score : float
        The R² of a penalized linear fit in their splines, by 5-fold cross-validation that keeps
        groups and time blocks whole. Where choosing among many factors could inflate that, each
        fold chooses its own subset of this size.
    """

    factors: tuple[str, ...]
    score: float


@dataclass(frozen=True, eq=False, repr=False)
class Selection(FactorResult):
    """The selected factors and their importances.

    Attributes
    ----------
    names : tuple of str
        All factors, in column order. The arrays follow this order.
    importance, std_error : ndarray
        Fractions of the explained variance, 0 where not selected, and their standard errors. With
        the calibrated method, the interval of an unselected factor extends to the largest effect
        that could have been missed.
    support : ndarray of bool
        The mask of the selected factors.
    explained_variance : float
        The fraction of Var y that the selected factors explain.
    noise_variance : float
        The residual variance, in the units of y squared.
    steps : tuple of Step
        The decisions of the search, in order.
    method : {"calibrated", "published"}
        The method that selected the factors.
    n_rows : int
        The number of rows used.
    n_rows_searched : int
        Less than `n_rows` if a sample of a large table was sufficient for the selection.
    p_values : ndarray or None
        The p-value of each factor given the other selected ones, adjusted to compare with `alpha`.
        None for the published method, which runs no tests.
    tentative : tuple of str
        Unselected factors that were nearly significant, the most significant first. On few rows
        these include any that would be, assuming homoscedastic noise.
    closest : str or None
        The unselected factor with the strongest evidence, however weak.
    detectable : float
        A factor that adds less than this fraction of Var y could have been missed; 0 if unknown.
    goal : {"needed", "predict", "relevant"}
        The `goal` that was passed to `first`.
    also_kept : tuple of str
        The selected factors that `goal` added to the needed ones, the best supported first.
        Their importance is 0.
    labels : tuple or None
        The column labels that `columns` returns.
    effects : mapping from str to Effect
        The effect curve of each column of a needed factor, the most important first, computed on
        first use. Empty for the published method. They are in the units of the data, and ``==``
        ignores them.
    equivalent_factors : mapping from str to tuple of str, or None
        For each selected factor, the unselected ones that could take its place beside the other
        selected factors, as far as the data can tell. None for the published method.
    first_order : ndarray or None
        What each factor explains alone, selected or not, on the scale of `importance`. It is 0 for
        an unselected factor that is not significantly related to y. None for the published method.
    clusters : tuple of Cluster, or None
        The sets of selected factors that mask each other, the most important first. None for the
        published method.
    fdr : float or None
        The `fdr` that was passed to `first`. If there is one, `p_values` compare with it.
    """

    names: tuple[str, ...]
    importance: FloatArray
    std_error: FloatArray
    support: NDArray[np.bool_]
    explained_variance: float
    noise_variance: float
    steps: tuple[Step, ...]
    method: str
    n_rows: int
    n_rows_searched: int
    p_values: FloatArray | None = None
    tentative: tuple[str, ...] = ()
    closest: str | None = None
    detectable: float = 0.0
    goal: str = "needed"
    also_kept: tuple[str, ...] = ()
    labels: tuple[Any, ...] | None = field(default=None, compare=False)
    effects: Mapping[str, Effect] = field(default_factory=dict, compare=False)
    equivalent_factors: Mapping[str, tuple[str, ...]] | None = None
    first_order: FloatArray | None = None
    clusters: tuple[Cluster, ...] | None = None
    fdr: float | None = None
    _deferred_fit: Any = field(default=None, compare=False)

    _array_dtypes: ClassVar = {
        "importance": float,
        "std_error": float,
        "support": bool,
        "p_values": float,
        "first_order": float,
    }

    @property
    def selected(self) -> list[str]:
        """Names of the selected factors, most important first."""
        needed_names = [self.names[index] for index in self._sort_needed_factors()]
        return [*needed_names, *self.also_kept]

    @property
    def columns(self) -> list[Any]:
        """The labels of the selected columns, for ``X[result.columns]``; indices if X is an array.

        A factor group contributes all of its columns.
        """
        return self.selected if self.labels is None else list(self.labels)

    @property
    def model(self) -> Any:
        """The `FittedModel` of the selected factors, fitted on first use.

        None for the published method, and for a result pickled before there were models.
        """
        return None if self._deferred_fit is None else self._deferred_fit.model

    @property
    def interactions(self) -> tuple[Interaction, ...] | None:
        """The pairs of factors that act together in `model`, the strongest first.

        They are computed on first use. None if there is no `model`.
        """
        return None if self._deferred_fit is None else self._deferred_fit.interactions

    @property
    def held_out_scores(self) -> HeldOutScores | None:
        """The scores of `model` by cross-validation, computed on first use.

        None if there is no `model`, or if the rows cannot be split into folds.
        """
        return None if self._deferred_fit is None else self._deferred_fit.held_out_scores

    def get_best_subset(self, factor_count: int) -> BestSubset:
        """Return the subset of `factor_count` factors that was found to predict best.

        Parameters
        ----------
        factor_count : int
            With ``goal="predict"``, any factor is a candidate, and sizes go up to at least 12.
            Otherwise the candidates are the factors that the search selected.

        Returns
        -------
        BestSubset
            With its `factors`, and their cross-validated R² as `score`.
        """
        max_count = self._get_deferred_fit("Best subsets").max_subset_size
        if factor_count not in range(1, max_count + 1):
            raise ValueError(
                f"factor_count must be an integer from 1 to {max_count}, not {factor_count!r}. For "
                "a larger subset, call first with goal='predict' and that max_factors."
            )
        return self._deferred_fit.get_subset(int(factor_count))

    def confidence_interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Return ``(low, high)`` for each importance: a normal interval at confidence `level`."""
        return compute_normal_interval(self.importance, self.std_error, level)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the selected importances with 95% intervals on `ax`, and return the Axes.

        A cluster has a bar above those of its members, and a marker shows each `first_order`.
        """
        rows = list_importance_rows(self)
        importance = np.array([row.importance for row in rows])
        std_error = np.array([row.std_error for row in rows])
        return _plots.plot_importances(
            [row.label if row.kind == "cluster" else row.factors[0] for row in rows],
            importance,
            compute_normal_interval(importance, std_error, 0.95),
            np.array([row.first_order for row in rows]),
            [row.kind for row in rows],
            title=self._format_title(),
            ax=ax,
        )

    def plot_interaction(self, a: str, b: str, ax: Axes | None = None) -> Axes:
        """Draw the prediction against `a`, at several values of `b`, and return the Axes.

        Parameters
        ----------
        a, b : str
            The names of two selected factors, or of their columns. For a pair in `interactions`,
            each curve covers only the range that has training rows.
        ax : Axes, optional
            Where to draw.
        """
        curves = self._get_deferred_fit("Interactions").build_pair_curves(str(a), str(b))
        return _plots.plot_pair_curves(curves, ax)

    def plot_subset_scores(self, ax: Axes | None = None) -> Axes:
        """Draw the score of the best subset of each size on `ax`, and return the Axes."""
        max_count = self._get_deferred_fit("Best subsets").max_subset_size
        sizes = range(1, min(max_count, _plots.MAX_ROW_COUNT) + 1)
        subsets = [self.get_best_subset(size) for size in sizes]
        return _plots.plot_subset_scores(
            [subset.factors for subset in subsets],
            np.array([subset.score for subset in subsets]),
            max_count,
            ax,
        )

    def plot_effects(self, names: Any = None) -> Figure:
        """Draw the effect curves of `names`, or of the top columns, and return the Figure."""
        return plot_effects(self.effects, names, self.method)

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """Draw each step and its scored and dropped candidates on `ax`, and return the Axes.

        Above 20 steps, those between the additions of selected factors are merged into one row.
        Steps under a log link show the variance of its working response, and not that of y.
        """
        rows = group_path_rows(self.steps, set(self.selected))
        return _plots.plot_selection_path(
            [row.label for row in rows],
            np.array([row.steps[-1].explained_variance for row in rows]),
            [row.steps[0].scores for row in rows],
            [row.steps[0]._get_dropped_mask() for row in rows],
            title=self._format_title(),
            ax=ax,
        )

    def _get_deferred_fit(self, subject: str) -> Any:
        if self._deferred_fit is None:
            raise ValueError(f"{subject} need a result of first with method='calibrated'.")
        return self._deferred_fit

    def _get_first_order_or_nan(self) -> FloatArray:
        return np.full(len(self.names), np.nan) if self.first_order is None else self.first_order

    def _sort_needed_factors(self) -> NDArray[np.intp]:
        """Return the indices of the selected factors not in `also_kept`, most important first."""
        order = argsort_descending(self.importance)
        selected = order[self.support[order]]
        also_kept = set(self.also_kept)
        return np.array([index for index in selected if self.names[index] not in also_kept], int)

    def _format_title(self) -> str:
        selected_count = int(self.support.sum())
        if selected_count == 0:
            return f"No factor selected out of {len(self.names):,}"
        return f"{selected_count:,} of {_plots.format_count(len(self.names), 'factor')} selected"

    def _build_columns(self) -> Columns:
        return build_columns(self)

    def _build_display(self) -> Display:
        return build_display(self)
