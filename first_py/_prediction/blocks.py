"""The penalized model's terms: products of one-column functions, in blocks that share a prior.

A function is a lookup table over its column's knots. Its scale is its prior standard deviation
within its block, so that rougher functions are shrunk more.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from first_py._kernels.penalized import evaluate_products
from first_py._model.basis import compute_reciprocals
from first_py._model.hyperparameters import MAX_INTERACTION_ORDER
from first_py._prediction.bin_mapper import MISSING_BIN, TABLE_WIDTH, UNSEEN_BIN, BinMapper
from first_py._prediction.hyperparameters import (
    COARSE_COSINE_SCALES,
    COARSE_LEVEL_COUNT,
    INTERACTION_COSINE_SCALES,
    INTERACTION_LEVEL_COUNT,
    MAX_COSINE_FREQUENCY,
    MAX_INTERACTION_Z_SCORE,
    MAX_NORMAL_SCORE,
    MAX_Z_SCORE,
    MIN_SQUARED_SCORE_KNOTS,
    MIN_TAIL_ROW_COUNT,
    ROWS_PER_COSINE,
    SQUARED_SCORE_SCALE,
    TAIL_KNOTS,
)

type BasisKind = Literal["coarse", "fine", "tail", "interaction"]

# The columns whose lookup tables are computed at once, and stay in the cache.
_COLUMNS_PER_BATCH = 64


class Block(NamedTuple):
    """Terms that enter a model together.

    Attributes
    ----------
    columns
        The columns that the terms use.
    terms
        Shape (terms, `MAX_INTERACTION_ORDER`): the indices of each term's functions, then -1.
    """

    columns: tuple[int, ...]
    terms: NDArray[np.int64]


INTERCEPT = Block((), np.full((1, MAX_INTERACTION_ORDER), -1))


def merge_blocks(blocks: Sequence[Block]) -> Block | None:
    """Return one block with the terms of all `blocks`, or None if there are none."""
    if not blocks:
        return None
    columns = sorted({column for block in blocks for column in block.columns})
    return Block(tuple(columns), np.concatenate([block.terms for block in blocks]))


def evaluate_terms(
    terms: NDArray[np.int64], tables: NDArray, function_columns: NDArray, positions: NDArray
) -> NDArray[np.float32]:
    """Return the values of `terms`, of shape (terms, rows), on the rows of `positions`."""
    values = np.ones((len(terms), positions.shape[1]), np.float32)
    evaluate_products(terms, tables, function_columns, positions, values)
    return values


class BasisLibrary:
    """The functions of the training columns, created on first use.

    Attributes
    ----------
    mapper, positions
        The knots, and the training rows' positions among them, of shape (columns, rows).
    tables, function_columns
        The lookup table and the column of each function; both have spare capacity at the end.
    """

    def __init__(self, values: NDArray[np.float64], is_ordered: NDArray[np.bool_]) -> None:
        self.mapper = BinMapper.fit(values, is_ordered)
        self.positions = self.mapper.transform(values)
        self.tables = np.empty((0, TABLE_WIDTH), np.float32)
        self.function_columns = np.empty(0, np.int64)
        self._function_count = 0
        self._functions: dict[tuple[BasisKind, int], NDArray[np.int64]] = {}
        nearest_bins = np.rint(self.positions).astype(np.intp)
        counts = [np.bincount(bins, minlength=TABLE_WIDTH) for bins in nearest_bins]
        self._frequencies = np.reshape(counts, (-1, TABLE_WIDTH)) / values.shape[1]

    def evaluate(self, blocks: Sequence[Block]) -> NDArray[np.float32]:
        """Return the values of the terms of `blocks` on the training rows."""
        terms = np.concatenate([block.terms for block in blocks])
        return evaluate_terms(terms, self.tables, self.function_columns, self.positions)

    def build_block(self, kind: BasisKind, *columns: int) -> Block:
        """Return the tensor product of the functions of `kind` of each of `columns`."""
        return self.build_product(columns, [self._get_functions(kind, c) for c in columns])

    def build_coarse_blocks(self, columns: Sequence[int]) -> list[Block]:
        """Return the coarse block of each of `columns`. The ordered ones are tabulated together."""
        is_smooth = ~self.mapper.has_levels
        pending = [c for c in columns if is_smooth[c] and ("coarse", c) not in self._functions]
        for start in range(0, len(pending), _COLUMNS_PER_BATCH):
            self._add_smooth_functions("coarse", pending[start : start + _COLUMNS_PER_BATCH])
        functions = [self._get_functions("coarse", column) for column in columns]
        stops = np.cumsum([0, *map(len, functions)]).tolist()
        terms = np.full((stops[-1], MAX_INTERACTION_ORDER), -1)
        terms[:, 0] = np.concatenate([np.empty(0, np.int64), *functions])
        return [
            Block((column,), terms[start:stop])
            for column, (start, stop) in zip(columns, pairwise(stops), strict=True)
        ]

    def build_product(self, columns: tuple[int, ...], functions: Sequence[NDArray]) -> Block:
        """Return the block of every product of one of `functions` for each of `columns`."""
        terms = np.full((*map(len, functions), MAX_INTERACTION_ORDER), -1)
        for axis, indices in enumerate(np.ix_(*functions)):
            terms[..., axis] = indices
        return Block(columns, terms.reshape(-1, MAX_INTERACTION_ORDER))

    def add_row_function(self, column: int, values: NDArray) -> NDArray[np.int64]:
        """Store the function of `column` that has `values` on the training rows, standardized."""
        bins = np.rint(self.positions[column]).astype(np.intp)
        counts = np.bincount(bins, minlength=TABLE_WIDTH)
        table = np.bincount(bins, values / (values.std() + 1e-20), TABLE_WIDTH) / np.maximum(
            counts, 1
        )
        return self._add_functions(column, table[None])

    def add_raw_function(self, column: int, is_reciprocal: bool) -> NDArray[np.int64]:
        """Store the z score of the ordered `column` or its reciprocal, without clipping it."""
        knot_count, table = self.mapper.knot_counts[column], np.zeros((1, TABLE_WIDTH))
        frequencies = self._frequencies[[column], :knot_count]
        knots = self.mapper.knots[[column], :knot_count]
        knots = compute_reciprocals(knots) if is_reciprocal else knots
        table[:, :knot_count] = _standardize(knots, frequencies / (frequencies.sum() + 1e-300))
        return self._add_functions(column, table)

    def _add_functions(self, columns: int | NDArray, tables: NDArray) -> NDArray[np.int64]:
        """Center and store `tables` (functions, `TABLE_WIDTH`), and return their indices.

        `columns` has the column of each function, or of all. A value that the training rows lack
        gets 0, which is the mean.
        """
        frequencies = self._frequencies[columns]
        tables = tables - np.vecdot(tables, frequencies)[:, None]
        tables[:, MISSING_BIN] *= frequencies[..., MISSING_BIN] > 0
        tables[:, UNSEEN_BIN:] = 0
        start, stop = self._function_count, self._function_count + len(tables)
        if stop > len(self.tables):
            self.tables = np.resize(self.tables, (2 * stop + 64, TABLE_WIDTH))
            self.function_columns = np.resize(self.function_columns, len(self.tables))
        self.tables[start:stop], self.function_columns[start:stop] = tables, columns
        self._function_count = stop
        return np.arange(start, stop)

    def _get_functions(self, kind: BasisKind, column: int) -> NDArray[np.int64]:
        if (kind, column) not in self._functions:
            is_smooth = not self.mapper.has_levels[column]
            if is_smooth and kind in ("coarse", "interaction"):
                self._add_smooth_functions(kind, [column])
            else:
                tabulate = self._tabulate_rough if is_smooth else self._tabulate_levels
                self._functions[kind, column] = self._add_functions(column, tabulate(kind, column))
        return self._functions[kind, column]

    def _tabulate_levels(self, kind: BasisKind, column: int) -> NDArray[np.float64]:
        """Return indicators of levels, from the most frequent. Missing is a level."""
        frequencies = self._frequencies[column, :UNSEEN_BIN]
        levels = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
        scale = 1.2
        if len(levels) == 2:  # One indicator is the contrast of two.
            levels, scale = levels[:1], 1.2 * np.sqrt(2)
        levels = {
            "coarse": levels[:COARSE_LEVEL_COUNT],
            "fine": levels[COARSE_LEVEL_COUNT:],
            "tail": levels[:0],
            "interaction": levels[:INTERACTION_LEVEL_COUNT],
        }[kind]
        return scale * (levels[:, None] == np.arange(TABLE_WIDTH))

    def _add_smooth_functions(self, kind: BasisKind, columns: list[int]) -> None:
        """Store the standardized value, functions of the quantile, and the missing indicator."""
        knot_counts = self.mapper.knot_counts[columns, None]
        width = int(knot_counts.max())
        is_knot = np.arange(width) < knot_counts
        frequencies = self._frequencies[columns, :width] * is_knot
        frequencies /= frequencies.sum(axis=1, keepdims=True) + 1e-300
        quantiles = self.mapper.quantiles[columns, :width]
        scales = COARSE_COSINE_SCALES if kind == "coarse" else INTERACTION_COSINE_SCALES
        limit = MAX_Z_SCORE if kind == "coarse" else MAX_INTERACTION_Z_SCORE
        linear = _standardize(self.mapper.knots[columns, :width], frequencies).clip(-limit, limit)
        orders = np.arange(1, len(scales) + 1)
        cosines = np.take(scales, orders - 1)[:, None] * np.cos(
            np.pi * orders[:, None] * quantiles[:, None]
        )
        functions, is_used = [linear[:, None], cosines], [np.ones_like(knot_counts, bool)]
        is_used.append((orders < knot_counts) & (knot_counts > 2))
        if kind == "interaction":
            squares = np.minimum(np.abs(ndtri(quantiles)), MAX_NORMAL_SCORE) ** 2
            functions.append(SQUARED_SCORE_SCALE * squares[:, None])
            is_used.append(knot_counts > MIN_SQUARED_SCORE_KNOTS)
        values = np.hstack(functions)
        values -= np.vecdot(values, frequencies[:, None])[..., None]
        tables = np.zeros((len(columns), values.shape[1] + 1, TABLE_WIDTH))
        tables[:, :-1, :width], tables[:, -1, MISSING_BIN] = values * is_knot[:, None], 1.4
        mask = np.hstack([*is_used, self._frequencies[columns, MISSING_BIN, None] > 0])
        counts = mask.sum(axis=1)
        indices = self._add_functions(np.repeat(columns, counts), tables[mask])
        for column, count, stop in zip(columns, counts, np.cumsum(counts), strict=True):
            self._functions[kind, column] = indices[stop - count : stop]

    def _tabulate_rough(self, kind: BasisKind, column: int) -> NDArray[np.float64]:
        """Return the higher cosines of the quantile, or the hinges in its tails."""
        knot_count, row_count = int(self.mapper.knot_counts[column]), self.positions.shape[1]
        frequencies = self._frequencies[column, :knot_count]
        quantiles = self.mapper.quantiles[column, :knot_count]
        if kind == "tail":
            functions = _tabulate_tail_hinges(quantiles, frequencies * row_count)
        else:
            max_frequency = min(knot_count - 1, MAX_COSINE_FREQUENCY, row_count // ROWS_PER_COSINE)
            orders = np.arange(len(COARSE_COSINE_SCALES) + 1, max_frequency + 1)[:, None]
            functions = 2.8 / orders * np.cos(np.pi * orders * quantiles)
        tables = np.zeros((len(functions), TABLE_WIDTH))
        means = functions @ frequencies / (frequencies.sum() or 1)
        tables[:, :knot_count] = functions - means[:, None]
        return tables


def _tabulate_tail_hinges(quantiles: NDArray, row_counts: NDArray) -> NDArray[np.float64]:
    """Return hinges of the normal score in both tails, where cosines of the quantile are flat."""
    excesses = np.outer([-1, 1], ndtri(quantiles))[:, None] - np.array(TAIL_KNOTS)[:, None]
    hinges = excesses.reshape(2 * len(TAIL_KNOTS), -1).clip(0)
    return hinges[(hinges > 0) @ row_counts >= MIN_TAIL_ROW_COUNT]


def _standardize(knots: NDArray, frequencies: NDArray) -> NDArray[np.float64]:
    """Return the z scores of `knots` (columns, knots), which have `frequencies`."""
    magnitudes = np.abs(knots).max(axis=1, initial=0, keepdims=True)
    centered = knots / np.where(magnitudes, magnitudes, 1)  # so that squares cannot overflow
    centered = centered - np.vecdot(centered, frequencies)[:, None]
    return centered / (np.sqrt(np.vecdot(centered**2, frequencies))[:, None] + 1e-300)
