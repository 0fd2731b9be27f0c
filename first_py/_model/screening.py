"""Approximate scores of every basis function of some columns, from histograms of the residuals.

A score is the log likelihood that a term would gain if it were orthogonal to the model, less its
cost: the negative logarithm of its weight within its column's alpha. Signals may cover only the
first rows.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.histogram import (
    BIN_COUNT,
    COARSE_BIN_COUNT,
    find_best_in_families,
    find_best_products,
    sum_products_by_bin,
    transpose_to_lanes,
)
from first_py._kernels.simd import VECTOR_WIDTH, allocate_vectors
from first_py._model.basis import get_basis_dictionary
from first_py._model.binning import SECONDS_PER_VALUE, BinnedColumns, Term, encode_terms
from first_py._model.hyperparameters import MAX_SCREENED_OUTPUTS
from first_py._model.screening_tables import count_families, get_screening_tables
from first_py._parallel import count_workers, parallel_map

_COLUMNS_PER_TASK = 256  # at most, so that their histograms stay in the cache
# A remote screen must amortize its dispatch and, at this rate, sending the binned columns.
_MIN_REMOTE_SECONDS, _BYTES_PER_SECOND = 1.0, 1e9

# The costs to subtract from the score of a univariate term, and from that of a product.
type KindCosts = tuple[float, float]
type _ScoreArrays = tuple[NDArray[np.float32], NDArray[np.int64]]


class ScreeningScores(NamedTuple):
    """The best basis functions of `columns`, in arrays of shape (columns, options).

    An option is a family of basis functions, whose entry in `parents` is (), or a parent term.
    """

    columns: NDArray[np.int64]
    parents: list[Term]
    scores: NDArray[np.float32]
    basis_indices: NDArray[np.int64]

    def get_terms(
        self, bins: BinnedColumns, rows: NDArray, options: NDArray
    ) -> tuple[list[Term], list[float]]:
        """Return the terms at ``scores[rows, options]``, and the costs of their basis functions."""
        columns, basis_indices = self.columns[rows], self.basis_indices[rows, options]
        parts = zip(columns.tolist(), basis_indices.tolist(), strict=True)
        parents = map(self.parents.__getitem__, options.tolist())
        terms = [
            tuple(sorted((*parent, part))) if parent else (part,)
            for parent, part in zip(parents, parts, strict=True)
        ]
        weights = get_basis_dictionary().alpha_weights[basis_indices]
        return terms, np.log(bins.total_alpha_weights[columns] / weights).tolist()


class Histograms(NamedTuple):
    """Sums of signals by bin, which add up over blocks of rows.

    Attributes
    ----------
    univariate
        Shape (signals, columns, bins).
    products
        Shape (columns, signals + 1, coarse bins, 16), with a lane for each parent term. The plane
        after the signals' has the squares of the parents.
    """

    univariate: NDArray[np.float32]
    products: NDArray[np.float32]


class _ParentBatch(NamedTuple):
    """Up to 16 encoded parents, and the arguments of `sum_products_by_bin` that depend on them."""

    parts: NDArray[np.int64]
    lanes: NDArray[np.float32]
    signals: NDArray[np.float32]
    all_row_sums: NDArray[np.float32]


def screen_terms(
    bins: BinnedColumns,
    signals: NDArray,
    columns: NDArray[np.int64],
    parents: Sequence[Term] = (),
    costs: KindCosts = (0.0, 0.0),
) -> ScreeningScores:
    """Score the best function of each family, and the best to multiply by each of `parents`.

    `signals` have unit variance, and the shape (outputs, rows).
    """
    signals = np.ascontiguousarray(signals, np.float32)
    batches = [
        _arrange_parents(bins, signals, parents[start : start + VECTOR_WIDTH])
        for start in range(0, len(parents), VECTOR_WIDTH)
    ]
    if signals.shape[1] < bins.row_count:  # The univariate gain scales are those of all rows.
        signals = signals * (bins.row_count / signals.shape[1]) ** 0.5
    screen_block = partial(_screen_block, signals, batches, costs)
    pass_count = len(signals) + 2 * len(batches) * (min(len(signals), MAX_SCREENED_OUTPUTS) + 1)
    seconds = SECONDS_PER_VALUE * pass_count * signals.shape[1] * len(columns)
    task_count = max(
        -(-len(columns) // _COLUMNS_PER_TASK), min(count_workers(seconds), len(columns))
    )
    options = [*[()] * count_families(), *parents]
    if task_count <= 1:
        return ScreeningScores(columns, options, *screen_block(bins, columns))
    for is_coarse in {False, bool(parents)}:  # now, so that the tasks do not each compute them
        get_screening_tables(bins, is_coarse=is_coarse)
    results = parallel_map(
        screen_block,
        bins,
        np.array_split(columns, task_count),
        seconds=seconds,
        label="screening",
        min_remote_seconds=max(_MIN_REMOTE_SECONDS, bins.binned_values.nbytes / _BYTES_PER_SECOND),
    )
    return ScreeningScores(columns, options, *map(np.concatenate, zip(*results, strict=True)))


def sum_histograms(bins: BinnedColumns, signals: NDArray, parents: Sequence[Term]) -> Histograms:
    """Return the sums of `signals` by bin in all columns, alone and times up to 16 `parents`."""
    columns, signals = np.arange(len(bins.binned_values)), signals.astype(np.float32, "C")
    univariate = bins.sum_series_by_bin(columns, signals)
    if not parents:
        return Histograms(univariate, allocate_vectors(0, 0, 0))
    batch = _arrange_parents(bins, signals, parents)
    return Histograms(univariate, _sum_products(bins, columns, batch))


def score_histograms(
    bins: BinnedColumns, histograms: Histograms, parents: Sequence[Term], costs: KindCosts
) -> ScreeningScores:
    """Return the result of `screen_terms` on all columns, from their `histograms`."""
    columns = np.arange(len(bins.binned_values))
    products = [(encode_terms(parents), histograms.products)] if parents else []
    arrays = _score_sums(bins, columns, histograms.univariate, products, costs)
    return ScreeningScores(columns, [*[()] * count_families(), *parents], *arrays)


def _screen_block(
    signals: NDArray,
    batches: Sequence[_ParentBatch],
    costs: KindCosts,
    bins: BinnedColumns,
    columns: NDArray[np.int64],
) -> _ScoreArrays:
    products = [(batch.parts, _sum_products(bins, columns, batch)) for batch in batches]
    return _score_sums(bins, columns, bins.sum_series_by_bin(columns, signals), products, costs)


def _arrange_parents(
    bins: BinnedColumns, signals: NDArray, parents: Sequence[Term]
) -> _ParentBatch:
    parts, signals = encode_terms(parents), signals[:MAX_SCREENED_OUTPUTS]
    values = bins.evaluate_encoded(parts, signals.shape[1])
    lanes = allocate_vectors(signals.shape[1])
    transpose_to_lanes(values, lanes)
    sums = np.zeros((len(signals) + 1, VECTOR_WIDTH), np.float32)
    if len(bins.row_lists.rows) > bins.row_count + 1:  # Some column omits its modal bin.
        sums[:-1, : len(parents)] = signals @ values.T
        sums[-1, : len(parents)] = np.vecdot(values, values)
    return _ParentBatch(parts, lanes, signals, sums)


def _sum_products(bins: BinnedColumns, columns: NDArray, parents: _ParentBatch) -> NDArray:
    histograms = allocate_vectors(len(columns), len(parents.signals) + 1, COARSE_BIN_COUNT)
    cursors = np.empty(len(columns), np.uint64)
    sum_products_by_bin(
        bins.binned_values, columns, *bins.row_lists, cursors, *parents[1:], histograms
    )
    return histograms


def _score_sums(
    bins: BinnedColumns,
    columns: NDArray[np.int64],
    univariate: NDArray,
    products: Sequence[tuple[NDArray, NDArray]],
    costs: KindCosts,
) -> _ScoreArrays:
    """Score `univariate` histograms, and each batch of encoded parents and their `products`."""
    option = count_families()
    shape = len(columns), option + sum([len(parts) for parts, _ in products])
    results = np.empty(shape, np.float32), np.empty(shape, np.int64)
    work_arrays = (
        allocate_vectors(len(univariate), BIN_COUNT),
        np.empty((3, option, VECTOR_WIDTH), np.float32),
        np.empty((2, VECTOR_WIDTH), np.uint64),
    )
    cost = costs[0] + (len(univariate) - 1) / 2  # Each further output gains 1/2 by chance.
    for tables in get_screening_tables(bins, is_coarse=False):
        find_best_in_families(univariate, columns, cost, *tables, *work_arrays, *results)
    scratch = np.empty((2, COARSE_BIN_COUNT), np.float32)
    for parts, sums in products:
        cost = costs[1] + (sums.shape[1] - 2) / 2
        for tables in get_screening_tables(bins, is_coarse=True):
            find_best_products(sums, columns, parts, cost, *tables, scratch, option, *results)
        option += len(parts)
    return results
