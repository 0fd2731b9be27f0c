"""How the rows of a table are weighted, how they depend on each other, and where they came from."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

type LatticeKind = Literal["raster", "panel"]


@dataclass(frozen=True)
class RowStructure:
    """Everything about the rows but X and y. Every array has one entry per row.

    Dependence changes the variance of a test, and which rows may be neighbors. It never changes the
    meaning of an importance.

    Attributes
    ----------
    groups
        A code from 0 for each row, if `groups` was given. The rows of a group are contiguous.
    times
        Shape (rows, 2): the rank of each row's time, and its series. None for independent rows.
    is_time_inferred
        Whether `times` is merely the input order.
    replicate_counts
        How many input rows each row represents, if replicates were merged.
    weights
        `sample_weight`, positive and of mean 1; None if all are equal. Merged replicates have the
        mean weight of their rows, so their total weight is this times `replicate_counts`.
    source_indices
        The index in the input of each row.
    source_row_count
        How many input rows the table represents.
    time_block_keys
        If the rows were sampled by time blocks, a uniform number that is equal within each block.
    coordinates
        Shape (rows, 2 or 3), if `coordinates` was given.
    durations, events, sample_weights
        If `event` was given: y, whether it ended in an event, and the user's weights, if any. The
        table's target and `weights` are then as `censoring` derives them.
    lattice_kind
        `Lattice.kind`, if `times` or `coordinates` were inferred from the input order as a lattice.
    """

    groups: NDArray[np.int32] | None
    times: NDArray[np.int64] | None
    is_time_inferred: bool
    replicate_counts: NDArray[np.float64] | None
    weights: NDArray[np.float64] | None
    source_indices: NDArray[np.integer]
    source_row_count: int
    time_block_keys: NDArray[np.float64] | None = None
    coordinates: NDArray[np.float64] | None = None
    durations: NDArray[np.float64] | None = None
    events: NDArray[np.bool_] | None = None
    sample_weights: NDArray[np.float64] | None = None
    lattice_kind: LatticeKind | None = None

    def take_rows(self, indices: slice | NDArray[np.integer]) -> Self:
        """Return the structure of the rows at `indices`, which must keep each group contiguous."""
        taken: dict[str, Any] = {
            name: value[indices]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }
        rows = replace(self, **taken)
        counts = rows.replicate_counts
        return replace(
            rows,
            groups=None if rows.groups is None else number_runs(rows.groups),
            weights=normalize_weights(rows.weights),
            source_row_count=len(rows.source_indices) if counts is None else int(counts.sum()),
        )

    def remove_inferred_order(self) -> Self:
        """Return the structure without the times or coordinates that the input order implied."""
        if self.lattice_kind is not None:
            return replace(self, times=None, coordinates=None, lattice_kind=None)
        return replace(self, times=None, is_time_inferred=False) if self.is_time_inferred else self

    def list_dependence(self) -> tuple[str, ...]:
        """Return the value of `row_dependence` in a result."""
        if self.lattice_kind is not None:
            return (self.lattice_kind,)
        is_present = {
            "groups": self.groups is not None,
            "replicates": self.replicate_counts is not None,
            "time": self.times is not None and not self.is_time_inferred,
            "order": self.is_time_inferred,
            "space": self.coordinates is not None,
        }
        return tuple(kind for kind in is_present if is_present[kind])


def normalize_weights(weights: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
    """Scale `weights` to a mean of 1. Return None if they are absent or all equal."""
    if weights is None or not len(weights) or weights.min() == weights.max():
        return None
    return weights / weights.mean()


def number_runs(labels: NDArray[np.integer]) -> NDArray[np.int32]:
    """Number the runs of consecutive equal `labels` 0, 1, and so on."""
    return np.cumsum(np.diff(labels, prepend=labels[:1]) != 0, dtype=np.int32)


def compute_means_by_code(values: NDArray, codes: NDArray[np.integer]) -> NDArray[np.float64]:
    """Return the mean of `values`, of shape (series, rows), at each of the dense `codes`."""
    counts = np.bincount(codes)
    return np.reshape([np.bincount(codes, series) for series in values], (-1, len(counts))) / counts


def find_example_rows(codes: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return the index of one row with each of `codes`, which are dense."""
    rows = np.empty(codes.max() + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def has_repeated_codes(code_count: int, row_count: int) -> bool:
    """Return whether `code_count` subjects or times have two of `row_count` rows on average."""
    return 2 * code_count <= row_count


def assign_regions(coordinates: NDArray, max_count: int) -> NDArray[np.int32]:
    """Return each row's leaf in a k-d tree of `coordinates`. Equal locations share a leaf."""
    leaves = [np.arange(len(coordinates))]
    for _ in range(max_count.bit_length() - 1):
        leaves = [half for leaf in leaves for half in _split_region(coordinates, leaf) if len(half)]
    regions = np.empty(len(coordinates), np.int32)
    regions[np.concatenate(leaves)] = np.repeat(np.arange(len(leaves)), list(map(len, leaves)))
    return regions


def _split_region(coordinates: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
    """Split `rows` at the median of their widest coordinate."""
    points = coordinates[rows]
    values = points[:, np.ptp(points, axis=0).argmax()]
    median = np.median(values)
    is_upper = values > median if median < values.max() else values == median
    return rows[~is_upper], rows[is_upper]
