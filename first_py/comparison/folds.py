"""The train/test splits that the `cv` parameter of `compare` specifies."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    check_cv,
)

from first_py._data.row_structure import assign_regions
from first_py.comparison.dataset import ComparisonDataset, Fold
from first_py.options import check_choice, check_count

# Each draw refits every method, which limits their number.
_BOOTSTRAP_DRAW_COUNT = 20
# Rows in space are held out by region. Fewer regions would make every prediction an extrapolation.
_REGION_COUNT = 32


def generate_folds(
    dataset: ComparisonDataset, cv: Any, seed: int, *, is_time_ordered: bool
) -> Iterator[Fold]:
    """Yield the folds of `dataset` that `cv` specifies, randomized by `seed`.

    With `is_time_ordered`, the row index serves as the time.
    """
    rows, groups = np.arange(dataset.row_count), dataset.groups
    if groups is None and dataset.coordinates is not None and dataset.times is None:
        groups = assign_regions(dataset.coordinates, _REGION_COUNT)
    # Copies on both sides of a split would favor a method that memorizes rows.
    units = dataset.replicate_sets if groups is None else groups
    if isinstance(cv, str):
        check_choice("cv, if it is a string,", cv, ["bootstrap"])
        return _generate_bootstrap_folds(rows if units is None else units, seed)
    if hasattr(cv, "split") or isinstance(cv, Iterable):
        return _generate_splitter_folds(dataset, cv, dataset.groups)

    check_count("cv", cv, 2)
    times = rows if is_time_ordered else dataset.times
    if groups is not None:
        splitter_type = GroupKFold
    elif times is not None:
        return _generate_time_series_folds(times, cv)
    elif units is not None:
        splitter_type = GroupKFold if _get_strata(dataset) is None else StratifiedGroupKFold
    else:
        splitter_type = KFold if _get_strata(dataset) is None else StratifiedKFold
    splitter = splitter_type(cv, shuffle=True, random_state=seed)
    return _generate_splitter_folds(dataset, splitter, units)


def _get_strata(dataset: ComparisonDataset) -> NDArray | None:
    return dataset.classes if dataset.events is None else dataset.events


def _generate_splitter_folds(
    dataset: ComparisonDataset, cv: Any, groups: NDArray | None
) -> Iterator[Fold]:
    """Yield the folds of `cv`: a scikit-learn splitter, or (train, test) pairs of indices."""
    has_fixed_indices = not hasattr(cv, "split") or isinstance(cv, PredefinedSplit)
    if has_fixed_indices and not np.array_equal(
        dataset.source_indices, np.arange(dataset.inputs.row_count)
    ):
        raise ValueError(
            "cv holds fixed row indices, but drop_missing_y or a sample_weight of 0 removes rows "
            "and shifts the indices, as frequency weights do. Remove or repeat those rows first."
        )
    rows = np.arange(dataset.row_count)
    labels = dataset.y if (strata := _get_strata(dataset)) is None else strata
    for train, test in check_cv(cv).split(rows[:, None], labels, groups):
        yield Fold(rows[train], rows[test])


def _generate_bootstrap_folds(unit_of_row: NDArray, seed: int) -> Iterator[Fold]:
    """Yield folds that train on resampled units (rows or groups) and test on the out-of-bag ones.

    A unit that is drawn repeatedly is used once, since copies would be each other's nearest
    neighbors. `unit_of_row` holds codes from 0.
    """
    rng = np.random.default_rng(seed)
    unit_count = unit_of_row.max() + 1
    fold_count = 0
    while fold_count < _BOOTSTRAP_DRAW_COUNT:
        is_drawn = np.isin(unit_of_row, rng.integers(unit_count, size=unit_count))
        if not is_drawn.all():
            fold_count += 1
            yield Fold(np.flatnonzero(is_drawn), np.flatnonzero(~is_drawn))


def _generate_time_series_folds(times: NDArray, fold_count: int) -> Iterator[Fold]:
    """Yield `fold_count` expanding-window folds. `times` holds dense ranks from 0."""
    time_count = times.max() + 1
    if time_count <= fold_count:
        raise ValueError(
            f"cv={fold_count} must be less than the number of distinct times, {time_count}."
        )
    for train_times, test_times in TimeSeriesSplit(fold_count).split(np.arange(time_count)):
        is_train = times <= train_times[-1]
        yield Fold(np.flatnonzero(is_train), np.flatnonzero(np.isin(times, test_times)))
