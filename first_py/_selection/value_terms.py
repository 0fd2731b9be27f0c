"""The columns and terms in which raw values are tried, and a test of dependent columns."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from first_py._inference.selection_model import SelectionModel
from first_py._model.basis import RAW_RECIPROCAL, RAW_VALUE
from first_py._model.binning import BinnedColumns, Term
from first_py._model.hyperparameters import (
    MAX_RAW_VALUE_COLUMNS,
    MULTIPLIED_COLUMN_COUNT,
)


def list_numeric_columns(model: SelectionModel, candidates: Sequence[int]) -> list[int]:
    """Return the numeric columns of `model`, and as many of `candidates` as can be fitted at once.

    The two columns of a difference may each be unrelated to y, so all are tried if they are few.
    """
    dataset = model.dataset
    is_numeric = dataset.table.features.level_counts <= 2
    max_count = min(MAX_RAW_VALUE_COLUMNS, model.regression.residual_dof // 2)
    selected, others = np.array(model.columns, int), np.array(dataset.get_columns(candidates), int)
    selected, others = selected[is_numeric[selected]], others[is_numeric[others]]
    if len(selected) + len(others) > max_count:
        others = others[model.is_correlated[others]]
        scores = dataset.bins.compute_correlation_scores(model.fitted_values[0], others)
        others = others[np.argsort(-np.abs(scores), kind="stable")]
    return [*selected.tolist(), *others.tolist()][:max_count]


def get_value_term(bins: BinnedColumns, column: int) -> Term:
    """Return the term that is linear in the values of a numeric or binary `column`."""
    return ((column, RAW_VALUE),) if bins.is_ordered[column] else bins.get_linear_term(column)


def list_value_terms(model: SelectionModel, columns: list[int]) -> list[Term]:
    """Return a term that is linear in each of `columns`, and products and ratios of the first."""
    bins, regression = model.dataset.bins, model.regression
    terms = [get_value_term(bins, column) for column in columns]
    leading = [c for c in columns[:MULTIPLIED_COLUMN_COUNT] if c in regression.columns]
    parts = sorted((column, RAW_VALUE) for column in leading if bins.is_ordered[column])
    reciprocals = [(column, RAW_RECIPROCAL) for column, _ in parts]
    terms += combinations(parts, 2)
    terms += [(part,) for part in reciprocals]
    terms += [tuple(sorted(pair)) for pair in product(parts, reciprocals) if len(dict(pair)) == 2]
    return terms[: regression.residual_dof // 2] if bins.is_ordered[columns].any() else []


def has_dependent_columns(model: SelectionModel) -> bool:
    """Return whether the factors of `model` depend on each other, or any column on its fit."""
    return bool(model.is_correlated.any()) or not model.has_independent_columns
