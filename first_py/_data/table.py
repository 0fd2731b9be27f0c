"""The encoded table: features, target and row structure, as arrays that workers can share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from first_py._data.row_structure import RowStructure, assign_regions, number_runs


@dataclass(frozen=True)
class Features:
    """The encoded columns of X, and the factors that they form.

    Two rows whose values in an ordered column differ by ``gap`` have a squared distance of
    ``distance_weight * gap**2`` in it. In an unordered column it is ``distance_weight`` if their
    codes differ.

    Attributes
    ----------
    names
        One name per factor.
    factor_columns
        For each factor, the indices of its columns in `values`. Empty for a factor that can
        explain nothing, such as a constant.
    values
        Shape (columns, rows), C order, finite. Equally spaced values are integers, so that equal
        gaps stay equal in single precision.
    distance_weights
        Shape (columns,).
    level_counts
        Shape (columns,). The number of levels of an unordered column, coded from 0; otherwise 0.
    missing_sentinels
        Shape (columns,). The value, above all others, that encodes missing in an ordered column;
        infinity if none is missing.
    ranked_counts
        Shape (columns,). For a column of centered, doubled ranks, the number of ranked values;
        otherwise 0.
    id_factors
        The factors that look like row counters.
    encoded_fraction
        The fraction of the columns of X that were encoded. It is below 1 if those of a large sparse
        matrix were screened against y.
    ignored_columns
        The names of the columns of X that were not encoded, by reason.
    inferred_categorical
        The names of the integer columns that a search found to be unordered labels.
    time_columns
        In a panel, the columns that are the time itself.
    """

    names: tuple[str, ...]
    factor_columns: tuple[tuple[int, ...], ...]
    values: NDArray[np.floating]
    distance_weights: NDArray[np.float32]
    level_counts: NDArray[np.int32]
    missing_sentinels: NDArray[np.float64]
    ranked_counts: NDArray[np.int64]
    id_factors: frozenset[int]
    encoded_fraction: float
    ignored_columns: dict[str, tuple[str, ...]]
    inferred_categorical: tuple[str, ...] = ()
    time_columns: frozenset[int] = frozenset()

    @cached_property
    def usable_factors(self) -> tuple[int, ...]:
        """The factors that have at least one column."""
        return tuple(factor for factor, columns in enumerate(self.factor_columns) if columns)


@dataclass(frozen=True)
class Target:
    """The standardized y.

    Attributes
    ----------
    values
        Shape (rows, outputs), centered and in units of the standard deviation of y, both under the
        row weights. Many classes on many rows are stored in single precision.
    variance
        The variance of y in the user's units, summed over outputs.
    is_binary
        Whether y has exactly two values.
    replicate_variance
        The fraction of the variance of y that lies within merged replicates.
    truncated_variance
        The fraction that lies outside the principal components that replace very many outputs.
    """

    values: NDArray[np.float64]
    variance: float
    is_binary: bool
    replicate_variance: float
    truncated_variance: float


@dataclass(frozen=True)
class Table:
    """Encoded data, with rows in a canonical, shuffled order.

    The order depends on the data and the seed, never on the input order, and every prefix of the
    rows is a random sample.
    """

    features: Features
    target: Target
    rows: RowStructure

    @property
    def row_count(self) -> int:
        """The number of encoded rows."""
        return len(self.target.values)

    def replace_features(self, **changes: Any) -> Table:
        """Return a table with `changes` to the fields of `features`."""
        return replace(self, features=replace(self.features, **changes))

    def replace_row_structure(self, **changes: Any) -> Table:
        """Return a table with `changes` to the fields of `rows`."""
        return replace(self, rows=replace(self.rows, **changes))


def take_rows(table: Table, indices: slice | NDArray[np.integer]) -> Table:
    """Return some rows of `table`, in the same units and with their groups coded from 0.

    `indices` is a slice, which gives views, or row indices that keep each group contiguous.
    """
    values = table.features.values
    # Unlike fancy indexing, take returns C order.
    values = values[:, indices] if isinstance(indices, slice) else values.take(indices, 1)
    target = replace(table.target, values=table.target.values[indices])
    return Table(replace(table.features, values=values), target, table.rows.take_rows(indices))


def sort_by_time(table: Table, block_count: int) -> Table:
    """Sort the rows of `table` by time within groups.

    A table without groups gets up to `block_count` time blocks as groups. Rows with equal times
    stay in one block.
    """
    times = np.asarray(table.rows.times)[:, 0]
    if table.rows.groups is not None:
        return take_rows(table, np.lexsort([times, table.rows.groups]))
    order = np.argsort(times, kind="stable")
    first_index_at_time = np.searchsorted(times[order], times[order])
    time_blocks = number_runs(first_index_at_time * block_count // len(order))
    return take_rows(table, order).replace_row_structure(groups=time_blocks)


def sort_by_location(table: Table, block_count: int) -> Table:
    """Give `table` up to `block_count` compact regions as groups, unless it has groups."""
    if table.rows.groups is not None:
        return table
    regions = assign_regions(np.asarray(table.rows.coordinates), block_count)
    order = np.argsort(regions, kind="stable")
    return take_rows(table, order).replace_row_structure(groups=regions[order])
