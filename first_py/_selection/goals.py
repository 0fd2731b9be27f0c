"""The goals of a selection: the needed factors, those to predict from, or all relevant ones.

Every goal starts from the same search, and the wider ones add factors to its result.
"""

from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.sample_sizes import MIN_SAMPLE_SIZE
from first_py._data.source import Source
from first_py._data.sparse import SparseColumns
from first_py._inference import association_tests
from first_py._inference.equivalence import Comparison, find_equivalents
from first_py._inference.multiple_testing import apply_holm
from first_py._inference.selection_model import SelectionModel
from first_py._model.dataset import BinnedDataset
from first_py._model.hyperparameters import (
    ALPHA_TO_ENTER,
    DETECTABLE_CHI_SQUARE,
)
from first_py._neighbors.sample import subsample_rows
from first_py._prediction.trainer import Trainer
from first_py._selection.candidates import (
    build_predictive_trainer,
    build_selection_trainer,
)
from first_py._selection.config import SearchConfig
from first_py._selection.false_discovery import adjust_log_p_values
from first_py._selection.fit import CalibratedFit
from first_py._selection.history import SearchHistory
from first_py._selection.linear_equivalents import add_linear_equivalents
from first_py._selection.replacement import replace_selection, swap_equivalents

# The search may select this many factors beyond max_factors, to choose the best subset from.
_EXTRA_SEARCHED_FACTOR_COUNT = 24
# On fewer rows, one large residual can inflate the sandwich variance enough to hide an effect. So
# the next few factors are tested with the pooled variance alone, and may become tentative.
_MAX_POOLED_TEST_ROWS, _POOLED_TEST_COUNT = 240, 4
# On fewer rows, cross-validation cannot show that a factor is useless. So goal="predict" also keeps
# every factor that is relevant at this family-wise level.
_MIN_CROSS_VALIDATION_ROWS, _SMALL_TABLE_ALPHA = 100, 0.2
# The family-wise level at which a factor separates the values of y.
_CLASS_TEST_ALPHA = 0.05
# The joint test needs this many factors, and an undetectable effect above this fraction.
_MIN_JOINT_TEST_FACTORS, _NEGLIGIBLE_FRACTION = 128, 0.005
# Its null distribution comes from this many shifts, and it rejects at this z score.
_SHIFT_COUNT, _JOINT_TEST_Z_SCORE = 32, 4

_REASONS = {"predict": "may help to predict", "relevant": "related to y or to a needed factor"}


class GoalSelection(NamedTuple):
    """The final selection of the default method.

    Attributes
    ----------
    fit
        The fit in the factors that have importances.
    added, tentative
        The factors that the goal adds to those, and the factors that came close; best first.
    equivalents
        As `find_equivalents` returns for `fit`, with the linear ones.
    trainer
        The forward path from which the goal or `max_factors` chose, if either needed one.
    """

    fit: CalibratedFit
    added: tuple[int, ...]
    tentative: tuple[int, ...]
    equivalents: dict[int, list[Comparison]]
    trainer: Trainer | None

    @property
    def selected(self) -> tuple[int, ...]:
        """The factors of `fit`, and the added ones."""
        return self.fit.selected + self.added


def relax_size_limit(config: SearchConfig) -> SearchConfig:
    """Return the configuration of a search from whose result `apply_goal` takes `max_factors`."""
    if config.max_factors is None:
        return config
    return replace(config, max_factors=config.max_factors + _EXTRA_SEARCHED_FACTOR_COUNT)


def apply_goal(
    fit: CalibratedFit,
    initial_table: Table,
    source: Source | None,
    config: SearchConfig,
    history: SearchHistory,
) -> GoalSelection:
    """Add the factors that `config.goal` calls for to `fit`, and enforce `config.max_factors`.

    `initial_table` is the table on which the search started. `source` is None in a worker.
    """
    fit, equivalents = swap_equivalents(fit, config, history)
    fit = fit._replace(log_p_values=adjust_log_p_values(fit.log_p_values, fit.selected, config))
    model, needed, trainer = fit.model, fit.selected, None
    others = np.array([f for f in fit.table.features.usable_factors if f not in needed], int)
    tentative, added = _find_tentative_factors(model, fit.log_p_values), []
    if config.goal == "predict" and len(others):
        trainer = build_predictive_trainer(model, source, config.max_factors or 0)
        predictive = _find_predictive_factors(model, source, trainer, others)
        added = [factor for factor in dict.fromkeys(predictive) if factor not in needed]
    elif config.goal == "relevant" and len(others):
        dataset = _build_association_dataset(model.dataset, initial_table, fit.table)
        related = _test_relevance(model, dataset, others, config.alpha)
        smallest = {f: min(log_p, fit.log_p_values.get(f, np.inf)) for f, log_p in related.items()}
        fit = fit._replace(log_p_values=fit.log_p_values | smallest)
        ranked = sorted(related, key=related.__getitem__)
        added = [factor for factor in ranked if related[factor] <= log(config.alpha)]
        if config.max_factors is not None:
            added = added[: max(config.max_factors - len(needed), 0)]

    if config.max_factors is not None and len(needed) + len(added) > config.max_factors:
        trainer = trainer or build_selection_trainer(model, source, needed)
        subset = trainer.subset_search.find_best_subset(config.max_factors, config.included_factors)
        fit = replace_selection(fit, subset, config.alpha, history, "for the best subset")
        fit = fit._replace(log_p_values=adjust_log_p_values(fit.log_p_values, fit.selected, config))
        added, equivalents = [], find_equivalents(fit.compared_model)
        tentative = _find_tentative_factors(fit.model, fit.log_p_values)
    if source is not None:
        equivalents = add_linear_equivalents(
            equivalents, fit.compared_model, source.get_numeric_values
        )
    if added:
        history.record_step("add", added, _REASONS[config.goal], model.explained_fraction)
    tentative = [factor for factor in tentative if factor not in {*added, *fit.selected}]
    return GoalSelection(fit, tuple(added), tuple(tentative), equivalents, trainer)


def _find_predictive_factors(
    model: SelectionModel,
    source: Source | None,
    trainer: Trainer,
    others: NDArray,
) -> list[int]:
    """Return the factors that may help to predict, best first; `others` are outside `model`."""
    factors = [*trainer.select_path_factors(), *_find_class_separators(model, others)]
    factors += trainer.select_marginal_factors()
    if model.dataset.table.row_count < _MIN_CROSS_VALIDATION_ROWS:
        related = _test_relevance(model, model.dataset, others, _SMALL_TABLE_ALPHA)
        factors += [factor for factor in related if related[factor] <= log(_SMALL_TABLE_ALPHA)]
    # Columns that were screened against y would fit it together, even if all were noise.
    features, jointly_related = model.dataset.table.features, []
    is_screened = features.encoded_fraction < 1 or len(trainer.training.values) < len(
        features.values
    )
    if (
        len(others) >= _MIN_JOINT_TEST_FACTORS
        and _estimate_missed_fraction(model) > _NEGLIGIBLE_FRACTION
    ):
        # A subset of collinear columns represents the rest, and the dense ridge chooses it.
        collinear = [] if is_screened else trainer.find_collinear_factors()
        jointly_related = _find_jointly_related(
            model, source, [*model.factors, *factors, *collinear]
        )
    return [*factors, *([] if is_screened else trainer.select_dense_factors()), *jointly_related]


def _find_tentative_factors(model: SelectionModel, log_p_values: dict[int, float]) -> list[int]:
    """Return the unselected factors that pass `ALPHA_TO_ENTER`, in order of p-value."""
    unselected = sorted(
        (log_p, factor)
        for factor, log_p in log_p_values.items()
        if factor not in model.factors and log_p < np.inf
    )
    tentative = [factor for log_p, factor in unselected if log_p <= log(ALPHA_TO_ENTER)]
    if model.dataset.table.row_count < _MAX_POOLED_TEST_ROWS:
        runners_up = [factor for _, factor in unselected[len(tentative) :][:_POOLED_TEST_COUNT]]
        tentative += association_tests.select_under_homoscedasticity(
            model, runners_up, ALPHA_TO_ENTER
        )
    return tentative


def _build_association_dataset(
    searched: BinnedDataset, initial: Table, final: Table
) -> BinnedDataset:
    """Return a sample for tests between columns, given the table before and after the search.

    The search discards a row order that is unrelated to y, but that order may still link columns.
    """
    has_same_columns = initial.features.factor_columns == final.features.factor_columns
    if initial.rows.times is not None and final.rows.times is None and has_same_columns:
        return BinnedDataset(subsample_rows(initial, MIN_SAMPLE_SIZE))
    is_small = searched.table.row_count <= MIN_SAMPLE_SIZE
    return searched if is_small else BinnedDataset(subsample_rows(final, MIN_SAMPLE_SIZE))


def _test_relevance(
    model: SelectionModel, dataset: BinnedDataset, factors: NDArray, alpha: float
) -> dict[int, float]:
    """Return Holm-adjusted log p-values of `factors`, against y and each column of `model`."""
    target_count = 1 + len(model.columns)
    log_p, is_undecided = np.full(len(factors), np.inf), np.ones(len(factors), bool)
    for target in association_tests.generate_targets(dataset, model.columns):
        if is_undecided.any():
            marginal = association_tests.compute_marginal_log_p(
                dataset, target, factors[is_undecided], alpha
            )
            log_p[is_undecided] = np.minimum(log_p[is_undecided], marginal + log(target_count))
            is_undecided = log_p + log(len(factors)) > log(alpha)
    return dict(zip(factors.tolist(), apply_holm(log_p).tolist(), strict=True))


def _find_class_separators(model: SelectionModel, factors: NDArray) -> list[int]:
    """Return those of `factors` that tell the values of y apart, if these may be class labels."""
    indicators = association_tests.make_class_indicators(model.dataset)
    # The means of merged rows take a few values too, but are no labels.
    if indicators is None or model.dataset.table.target.replicate_variance > 0:
        return []
    log_p = association_tests.compute_marginal_log_p(
        model.dataset, indicators, factors, _CLASS_TEST_ALPHA
    )
    return factors[apply_holm(log_p) <= log(_CLASS_TEST_ALPHA)].tolist()


def _find_jointly_related(
    model: SelectionModel, source: Source | None, excluded: list[int]
) -> list[int]:
    """Return the factors outside `excluded`, if they are many and are related to y only as a set.

    The words of a text are like that. The sum of their squared correlations with the residuals is
    compared with its values under circular shifts of the residuals.
    """
    dataset, factor_count = model.dataset, len(model.dataset.table.features.names)
    others = np.setdiff1d(np.arange(factor_count), excluded)
    if len(others) < _MIN_JOINT_TEST_FACTORS:
        return []
    residuals = model.regression.whitener.apply_transpose(model.residuals[:1])[0]
    shifts = np.arange(_SHIFT_COUNT) * len(residuals) // _SHIFT_COUNT
    series = np.array([np.roll(residuals - residuals.mean(), shift) for shift in shifts])
    columns = None if source is None else source.container.columns
    is_screened = dataset.table.features.encoded_fraction < 1
    if is_screened and isinstance(columns, SparseColumns) and len(columns) == factor_count:
        # The screen left most columns out of the table.
        squares = columns.compute_correlation_scores(dataset.table.rows.source_indices, series) ** 2
    else:
        squares = np.zeros((len(series), factor_count))
        scores = [dataset.bins.compute_correlation_scores(shifted) for shifted in series]
        squares[:, dataset.factor_of_column] = np.square(scores)
    observed, *null_sums = squares[:, others].sum(axis=1)
    if observed <= np.mean(null_sums) + _JOINT_TEST_Z_SCORE * np.std(null_sums):
        return []
    others = others[squares[0, others] > 0]
    return others[np.argsort(-squares[0, others], kind="stable")].tolist()


def _estimate_missed_fraction(model: SelectionModel) -> float:
    """Return the largest undetectable effect, relative to the variance that `model` explains."""
    row_count = model.dataset.table.row_count / model.regression.design_effect
    noise_to_signal = (1 - model.explained_fraction) / (model.explained_fraction + 1e-9)
    return DETECTABLE_CHI_SQUARE / (DETECTABLE_CHI_SQUARE + row_count) * noise_to_signal
