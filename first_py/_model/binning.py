"""The columns of a sample as quantile bins, and the evaluation of terms on them."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from struct import Struct
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.blocks import split_into_blocks
from first_py._data.ranks import replace_by_ranks
from first_py._data.sample_sizes import PILOT_SAMPLE_SIZE
from first_py._kernels.histogram import (
    BIN_COUNT,
    BIN_SUBDIVISIONS,
    COARSE_BIN_COUNT,
    bin_ranks,
    sum_by_bin,
)
from first_py._kernels.regression import evaluate_terms
from first_py._model.basis import (
    LINEAR,
    LOW_FREQUENCY_COUNT,
    MISSING_BIN,
    RAW_VALUE,
    get_basis_dictionary,
    get_quantile_lookup,
)
from first_py._model.design_matrix import as_read_only
from first_py._model.hyperparameters import MAX_INTERACTION_ORDER, MIN_ROWS_PER_PARAMETER
from first_py._parallel import LOCAL_ONLY, map_slices, parallel_map

# A basis function of one column: the column, and the basis index.
Part = tuple[int, int]
# A product of basis functions, in order of column. The intercept is ().
Term = tuple[Part, ...]

# Levels take bins in order of frequency, so that each of the first has its own coarse bin.
LEVEL_BINS = np.arange(BIN_COUNT).reshape(COARSE_BIN_COUNT, -1).T.ravel()
_BINS_PER_COARSE_BIN = BIN_COUNT // COARSE_BIN_COUNT
SECONDS_PER_VALUE = 5e-10  # in one pass over the binned values
_EVALUATION_BLOCK_LENGTH = 1024
_PADDING = -1, 0
_TERM_LAYOUT = Struct(f"{2 * MAX_INTERACTION_ORDER}q")
# Above this fraction of the rows, a coarse bin is cheaper to get by subtraction from the total.
_MIN_MODAL_FREQUENCY = 0.6


class ColumnProfiles(NamedTuple):
    """One column for each distinct histogram, and each column's index among those."""

    columns: NDArray[np.intp]
    profile_of_column: NDArray[np.intp]


class RowLists(NamedTuple):
    """The rows that a histogram of each column visits: all, or those outside its modal bin.

    Attributes
    ----------
    rows, starts
        The lists, each followed by the row count, and the start of each column's list.
    modal_bins
        The coarse bin that each column's list omits, or -1.
    """

    rows: NDArray[np.uint32]
    starts: NDArray[np.uint64]
    modal_bins: NDArray[np.int64]


class BinnedColumns:
    """The columns of a sample, binned once.

    Attributes
    ----------
    binned_values
        Shape (columns, rows): the bin of each value, and its offset within the bin.
    bin_frequencies
        Shape (columns, bins): the fraction of the rows in each bin.
    is_ordered, occupied_bin_counts
        For each column, whether it is not categorical, and the number of bins that hold rows.
    max_resolutions
        For each ordered column, the resolution of the finest basis functions that it can take.
    raw_values
        By column and negative basis index, the z scores of those functions of the user's values.
    screening_tables
        The cache of `screening_tables`.
    """

    def __init__(self, table: Table) -> None:
        self.row_count, self.is_ordered = table.row_count, table.features.level_counts == 0
        self.binned_values = _bin_columns(table)
        self.raw_values: dict[Part, NDArray[np.float32]] = {}
        counts = self.sum_by_bin(np.arange(len(self.binned_values)), np.ones(self.row_count))
        self.bin_frequencies = as_read_only(counts / np.float32(self.row_count), np.float32)
        self.screening_tables: dict[bool, list] = {}
        self.occupied_bin_counts = np.count_nonzero(counts, axis=1)
        row_limit = max(self.row_count // MIN_ROWS_PER_PARAMETER, 2)
        self.max_resolutions = np.minimum(self.occupied_bin_counts - 1, row_limit)

    def replace_rows(self, binned_values: NDArray[np.uint16]) -> Self:
        """Return the same columns on other rows. Basis functions stay centered on these."""
        other = object.__new__(type(self))
        other.binned_values = as_read_only(binned_values, np.uint16)
        other.row_count, other.is_ordered = binned_values.shape[1], self.is_ordered
        other.bin_frequencies, other.raw_values = self.bin_frequencies, {}
        return other

    def take_rows(self, rows: NDArray[np.integer]) -> Self:
        """Return `replace_rows` for the indices `rows`, with their raw values."""
        other = self.replace_rows(self.binned_values.take(rows, 1))
        other.raw_values = {part: values[rows] for part, values in self.raw_values.items()}
        return other

    def list_raw_terms(self, columns: Iterable[int]) -> list[Term]:
        """Return the linear term of each of `columns` that has `raw_values`."""
        if not self.raw_values:
            return []
        return [((c, RAW_VALUE),) for c in columns if (c, RAW_VALUE) in self.raw_values]

    def sum_by_bin(self, columns: NDArray[np.int64], signal: NDArray) -> NDArray[np.float32]:
        """Return the sums of `signal`, which may cover only the first rows, as (columns, bins)."""
        return self.sum_series_by_bin(columns, signal[None].astype(np.float32))[0]

    def sum_series_by_bin(
        self, columns: NDArray[np.int64], signals: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Return `sum_by_bin` of each row of `signals`, of shape (signals, columns, bins)."""
        sums = np.zeros((len(signals), len(columns), BIN_COUNT), np.float32)

        def sum_columns(part: slice) -> None:
            for index in range(len(signals)):
                sum_by_bin(self.binned_values, columns[part], signals[index], sums[index, part])

        map_slices(sum_columns, len(columns), SECONDS_PER_VALUE * len(columns) * signals.size)
        return sums

    def evaluate_terms(self, terms: Sequence[Term], rows: int | NDArray | None = None) -> NDArray:
        """Return `evaluate_float32` in double precision."""
        return self.evaluate_float32(terms, rows).astype(np.float64)

    def evaluate_float32(
        self, terms: Sequence[Term], rows: int | NDArray | None = None
    ) -> NDArray[np.float32]:
        """Return the values of `terms`, of shape (terms, rows). Each basis function is centered.

        `rows` are the indices of the rows, or the number of leading ones; by default, all.
        """
        if isinstance(rows, np.ndarray):
            return self.take_rows(rows).evaluate_float32(terms)
        return self.evaluate_encoded(encode_terms(terms), rows or self.row_count)

    def evaluate_encoded(self, parts: NDArray[np.int64], row_count: int) -> NDArray[np.float32]:
        """Return the values on the first `row_count` rows of terms from `encode_terms`."""
        if not self.raw_values:
            return self._evaluate_tables(parts, row_count)
        is_raw = parts[:, :, 1] < 0
        tabulated = np.where(is_raw[:, :, None], _PADDING, parts)
        padding_last = is_raw.argsort(axis=1, kind="stable")[:, :, None]
        tabulated = as_read_only(np.take_along_axis(tabulated, padding_last, 1), np.int64)
        values = self._evaluate_tables(tabulated, row_count)
        for term, part in zip(is_raw.nonzero()[0].tolist(), parts[is_raw].tolist(), strict=True):
            values[term] *= self.raw_values[tuple(part)][:row_count]
        return values

    def _evaluate_tables(self, parts: NDArray[np.int64], row_count: int) -> NDArray[np.float32]:
        values = np.empty((len(parts), row_count), np.float32)
        lines = get_basis_dictionary().packed_lines

        def evaluate_part(part: slice) -> None:
            scratch = np.empty(_EVALUATION_BLOCK_LENGTH, np.uint64)
            binned_values, frequencies = self.binned_values, self.bin_frequencies
            evaluate_terms(parts[part], binned_values, frequencies, lines, scratch, values[part])

        # A term has two parts on average.
        map_slices(evaluate_part, len(parts), 2 * SECONDS_PER_VALUE * values.size)
        return values

    def evaluate_ranks(
        self, columns: Sequence[int], rows: int | NDArray | None = None
    ) -> NDArray[np.float64]:
        """Return the values of `get_linear_term` for each of `columns`."""
        return self.evaluate_terms(list(map(self.get_linear_term, columns)), rows)

    def get_linear_term(self, column: int) -> Term:
        """Return the term of the ranks of `column`, or the indicator of its most frequent level."""
        return ((column, LINEAR if self.is_ordered.item(column) else self.get_level_indicator(0)),)

    def compute_correlation_scores(
        self, series: NDArray, columns: NDArray[np.int64] | None = None
    ) -> NDArray[np.float64]:
        """Return the z score of the correlation of `series` with `columns`, by default all.

        A categorical column is represented by its most frequent level.
        """
        columns = np.arange(len(self.binned_values)) if columns is None else columns
        series = series[:PILOT_SAMPLE_SIZE]
        series = series - series.sum() / len(series)
        functions, deviations = self._linear_functions
        sums = self.sum_by_bin(columns, series / (np.sqrt(series @ series) + 1e-300))
        return np.where(self.is_ordered[columns], *(sums @ functions / deviations[columns]).T)

    @cached_property
    def _linear_functions(self) -> tuple[NDArray, NDArray]:
        """The linear function and the first level's indicator, and each column's SD of both."""
        functions = get_basis_dictionary().midpoint_values[[LINEAR, self.get_level_indicator(0)]].T
        variances = self.bin_frequencies @ functions**2 - (self.bin_frequencies @ functions) ** 2
        return functions, np.sqrt(variances.clip(1e-6))

    @cached_property
    def profiles(self) -> ColumnProfiles:
        """The distinct histograms of the columns. All columns without ties share one."""
        first_columns: dict[tuple[bool, bytes], int] = {}
        histograms = map(np.ndarray.tobytes, self.bin_frequencies)
        keys = zip(self.is_ordered.tolist(), histograms, strict=True)
        representatives = [first_columns.setdefault(key, column) for column, key in enumerate(keys)]
        return ColumnProfiles(*np.unique(representatives, return_inverse=True))

    @cached_property
    def row_lists(self) -> RowLists:
        """The rows to visit. Sums into one bin wait for each other, so ties are slow to add up."""
        frequencies = self.bin_frequencies.reshape(-1, COARSE_BIN_COUNT, _BINS_PER_COARSE_BIN)
        frequencies = frequencies @ np.ones(_BINS_PER_COARSE_BIN, np.float32)
        is_sparse = frequencies.max(axis=1) > _MIN_MODAL_FREQUENCY
        modal_bins, length = np.where(is_sparse, frequencies.argmax(axis=1), -1), self.row_count + 1
        lists, sparse_columns = [np.arange(length, dtype=np.uint32)], np.flatnonzero(is_sparse)
        for block in split_into_blocks(len(sparse_columns), length):
            columns = sparse_columns[block]
            cells = self.binned_values[columns] // (BIN_SUBDIVISIONS * _BINS_PER_COARSE_BIN)
            is_listed = np.ones((len(columns), length), bool)
            np.not_equal(cells, modal_bins[columns, None].astype(np.uint16), out=is_listed[:, :-1])
            lists.append((np.flatnonzero(is_listed) % length).astype(np.uint32))
        rows, starts = np.concatenate(lists), np.zeros(len(is_sparse), np.uint64)
        starts[is_sparse] = np.flatnonzero(rows == self.row_count)[:-1] + 1
        return RowLists(
            as_read_only(rows, np.uint32),
            as_read_only(starts, np.uint64),
            as_read_only(modal_bins, np.int64),
        )

    def get_level_indicator(self, rank: int) -> int:
        """Return the basis index of the indicator of the level with `rank` by frequency, from 0."""
        return get_basis_dictionary().ordered_count + int(LEVEL_BINS[rank])

    def list_spanning_functions(self, column: int) -> Sequence[int]:
        """Return the basis indices of the levels of `column`, or of its smooth functions."""
        if not self.is_ordered[column]:
            return list(map(self.get_level_indicator, range(self.occupied_bin_counts[column])))
        resolutions = get_basis_dictionary().resolutions[:LOW_FREQUENCY_COUNT]
        return np.flatnonzero(resolutions <= self.max_resolutions[column]).tolist()

    def get_alpha_weight(self, column: int, basis_index: int) -> float:
        """Return the fraction of the alpha of `column` that goes to `basis_index`."""
        index = LINEAR if basis_index < 0 else basis_index
        weight = get_basis_dictionary().alpha_weights.item(index)
        return weight / self.total_alpha_weights.item(column)

    @cached_property
    def total_alpha_weights(self) -> NDArray[np.float64]:
        """For each column, the total weight of its basis functions. Two levels have only one."""
        dictionary = get_basis_dictionary()
        resolutions = dictionary.resolutions[: dictionary.ordered_count]
        totals = np.cumsum(np.bincount(resolutions, dictionary.effective_alpha_weights, BIN_COUNT))
        level_counts = np.where(self.occupied_bin_counts > 2, self.occupied_bin_counts, 1)
        return np.where(self.is_ordered, totals[np.maximum(self.max_resolutions, 1)], level_counts)


def encode_terms(terms: Sequence[Term]) -> NDArray[np.int64]:
    """Return the parts of `terms`, of shape (terms, parts, 2), as `evaluate_terms` takes them."""
    buffer = b"".join(map(_encode_term, terms))
    return np.ndarray((len(terms), MAX_INTERACTION_ORDER, 2), np.int64, buffer)


@lru_cache(4096)
def _encode_term(term: Term) -> bytes:
    padding = _PADDING * (MAX_INTERACTION_ORDER - len(term))
    return _TERM_LAYOUT.pack(*sum(term, ()), *padding)


def _bin_columns(table: Table) -> NDArray[np.uint16]:
    """Return the binned values of all columns of `table`."""
    binned_values = np.empty(table.features.values.shape, np.uint16)

    def bin_block(table: Table, block: slice) -> None:
        features = table.features
        ranks = features.values[block].astype(np.float32)
        ranked_counts = features.ranked_counts[block].copy()
        if (is_unranked := (features.level_counts[block] == 0) & (ranked_counts == 0)).any():
            values = ranks[is_unranked].astype(np.float64)
            values[values >= features.missing_sentinels[block][is_unranked, None]] = np.inf
            ranked_counts[is_unranked] = np.isfinite(values).sum(axis=1)
            replace_by_ranks(values, ranked_counts[is_unranked])
            ranks[is_unranked] = values
        missing = MISSING_BIN * BIN_SUBDIVISIONS
        bin_ranks(ranks, ranked_counts, get_quantile_lookup(), missing, binned_values[block])

    blocks = split_into_blocks(len(binned_values), table.row_count)
    seconds = 8 * SECONDS_PER_VALUE * binned_values.size
    parallel_map(bin_block, table, blocks, seconds=seconds, min_remote_seconds=LOCAL_ONLY)
    level_counts = table.features.level_counts
    for level_count in np.unique(level_counts[level_counts > 0]).tolist():
        (columns,) = (level_counts == level_count).nonzero()
        for block in split_into_blocks(len(columns), table.row_count):
            codes = table.features.values[columns[block]]
            binned_values[columns[block]] = _bin_levels(codes, level_count)
    return as_read_only(binned_values, np.uint16)


def _bin_levels(codes: NDArray, level_count: int) -> NDArray[np.uint16]:
    """Return the binned values of `codes`, of shape (columns, rows) and below `level_count`."""
    indices = codes.astype(np.intp)
    indices += level_count * np.arange(len(codes))[:, None]
    counts = np.bincount(indices.ravel(), minlength=level_count * len(codes))
    frequency_ranks = (-counts).reshape(len(codes), -1).argsort(kind="stable").argsort()
    level_bins = LEVEL_BINS.take(frequency_ranks, mode="clip")
    return (level_bins * BIN_SUBDIVISIONS).astype(np.uint16).take(indices)
