"""A canonical row order and canonical level codes, independent of input order and label names.

Levels are identified by the rows that contain them, as in color refinement for graph isomorphism:
each level has a signature, which is repeatedly mixed with the hashes of its rows.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import split_into_blocks
from first_py._data.encoding import EncodedColumns
from first_py._data.hashing import Hashes, hash_integers
from first_py._data.target import RawTarget
from first_py._kernels.sorting import (
    argsort_stable,
    compute_dense_ranks,
    mark_tie_members,
    sort_with_ties,
)

# The number of rounds in which signatures may also depend on the levels of other columns.
_MAX_REFINEMENT_ROUNDS = 2


class _LevelSignatures:
    """A hash for each level of some unordered columns, computed from the rows at that level.

    Parameters
    ----------
    codes
        Shape (columns, rows). `recode_levels` modifies it in place.
    columns, level_counts
        The indices of the unordered columns in `codes`, and the number of levels of each.
    salt
        Distinguishes these signatures from those of other instances.
    """

    def __init__(
        self, codes: NDArray, columns: NDArray[np.intp], level_counts: NDArray, salt: int
    ) -> None:
        self._codes, self._columns = codes, columns
        # The levels of all columns are numbered consecutively, each column's from its offset.
        self._level_offsets = np.cumsum(level_counts) - level_counts
        self._column_of_level = np.repeat(np.arange(len(columns)), level_counts)
        self._signatures = hash_integers(hash_integers(self._column_of_level) + np.uint64(salt))

    @classmethod
    def from_column(cls, codes: NDArray[np.int32], salt: int) -> Self:
        """Create the signatures of a single column of `codes`."""
        return cls(codes[None], np.zeros(1, np.intp), np.array([codes.max() + 1]), salt)

    def update_signatures(self, row_hashes: Hashes) -> None:
        """Mix the `row_hashes` of each level's rows into its signature."""
        for _, levels in self._iterate_blocks():
            np.add.at(self._signatures, levels.ravel(), np.tile(row_hashes, len(levels)))
        self._signatures = hash_integers(self._signatures)

    def sum_row_signatures(self) -> Hashes:
        """Return the sum of the signatures of each row's levels."""
        hashes = np.zeros(self._codes.shape[1], np.uint64)
        for _, levels in self._iterate_blocks():
            hashes += self._signatures.take(levels).sum(axis=0)
        return hashes

    def hash_cell_sizes(self, classes: NDArray[np.int32]) -> Hashes:
        """Hash the size of each row's cell in the contingency table of a column and `classes`."""
        hashes = np.zeros(len(classes), np.uint64)
        class_count = classes.max() + 1
        for _, levels in self._iterate_blocks():
            cells = compute_dense_ranks((levels * class_count + classes).ravel())
            size_hashes = hash_integers(np.bincount(cells)[cells].reshape(levels.shape))
            hashes += hash_integers(self._signatures.take(levels) + size_hashes).sum(axis=0)
        return hashes

    def has_unique_signatures(self) -> bool:
        """Return whether no two levels have the same signature."""
        return not sort_with_ties(self._signatures)[1].any()

    def recode_levels(self) -> None:
        """Renumber levels by signature and then by old code, and mix the new code into each."""
        level_indices = np.arange(len(self._signatures))
        order = np.lexsort((self._signatures, self._column_of_level))
        new_codes = np.empty(len(order), self._codes.dtype)
        new_codes[order] = level_indices - self._level_offsets[self._column_of_level]
        for columns, levels in self._iterate_blocks():
            self._codes[columns] = new_codes.take(levels)
        self._signatures = hash_integers(self._signatures[order] + hash_integers(level_indices))

    def _iterate_blocks(self) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield the column indices of each block, and its codes plus the level offsets."""
        for block in split_into_blocks(len(self._columns), self._codes.shape[1]):
            levels = self._codes[self._columns[block]].astype(np.intp)
            levels += self._level_offsets[block, None]
            yield self._columns[block], levels


def compute_canonical_order(
    encoded: EncodedColumns,
    target: RawTarget,
    groups: NDArray[np.int32] | None,
    times: NDArray[np.int64] | None = None,
    weights: NDArray[np.float64] | None = None,
) -> NDArray[np.int64]:
    """Return the order of rows by a numeric `target`, and then by a hash of all the arguments.

    The levels of `encoded`, the classes of `target` and `groups` are recoded in place. Rows that
    remain tied are identical, so their order has no effect.
    """
    signatures = _create_signatures(encoded, target, groups)
    if target.classes is None:
        order, is_tied = sort_with_ties(target.numbers[0])
        if not is_tied.any():
            if signatures:
                ranks = np.empty_like(order)
                ranks[order] = np.arange(len(order))
                _recode_levels(signatures, hash_integers(ranks), None)
            return order

    hashes = _hash_ordered_values(encoded, target, times, weights)
    if signatures:
        _recode_levels(signatures, hashes, target.classes)
        hashes = _mix_signatures(hashes, signatures)
    if target.classes is not None:
        return argsort_stable(hashes)
    is_in_tie = mark_tie_members(is_tied)
    tied_rows = order[is_in_tie]
    tied_rows = tied_rows[argsort_stable(hashes[tied_rows])]
    order[is_in_tie] = tied_rows[argsort_stable(target.numbers[0, tied_rows])]
    return order


def shuffle_rows(
    order: NDArray[np.int64], groups: NDArray[np.int32] | None, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return a permutation of `order`, in which `groups` are contiguous and in random order."""
    order = rng.permutation(order)
    if groups is None:
        return order
    group_ranks = rng.permutation(groups.max() + 1)
    return order[argsort_stable(group_ranks[groups[order]])]


def _hash_ordered_values(
    encoded: EncodedColumns,
    target: RawTarget,
    times: NDArray[np.int64] | None,
    weights: NDArray[np.float64] | None,
) -> Hashes:
    """Hash each row's ordered columns in `encoded`, `times`, `weights` and numeric `target`."""
    hashes = encoded.ordered_hashes
    if times is not None:
        hashes = hash_integers(hashes + hash_integers(times))
    if weights is not None:
        hashes = hash_integers(hashes + hash_integers(compute_dense_ranks(weights)))
    for output in target.numbers:  # Ranks make the hash independent of the units of y.
        hashes = hash_integers(hashes + hash_integers(compute_dense_ranks(output)))
    return hashes


def _create_signatures(
    encoded: EncodedColumns, target: RawTarget, groups: NDArray[np.int32] | None
) -> list[_LevelSignatures]:
    """Return signatures for the levels of `encoded`, `groups` and, last, the `target` classes."""
    level_counts = encoded.metadata["level_count"]
    columns = np.flatnonzero(level_counts)
    signatures = []
    if len(columns):
        signatures.append(_LevelSignatures(encoded.values, columns, level_counts[columns], salt=0))
    for salt, codes in enumerate([groups, target.classes], start=1):
        if codes is not None:
            signatures.append(_LevelSignatures.from_column(codes, salt))
    return signatures


def _recode_levels(
    signatures: list[_LevelSignatures], row_hashes: Hashes, classes: NDArray[np.int32] | None
) -> None:
    """Give the levels in `signatures` canonical codes, from the `row_hashes` of ordered values."""
    _refine_signatures(signatures, row_hashes)
    if classes is not None and not signatures[-1].has_unique_signatures():
        # In a balanced design with only unordered columns, only cell sizes distinguish levels.
        cell_hashes = (levels.hash_cell_sizes(classes) for levels in signatures)
        _refine_signatures(signatures, sum(cell_hashes, row_hashes))
    for levels in signatures:
        levels.recode_levels()


def _refine_signatures(signatures: list[_LevelSignatures], row_hashes: Hashes) -> None:
    """Update `signatures` from `row_hashes`, and then from each other until they are unique."""
    for round_index in range(_MAX_REFINEMENT_ROUNDS + 1):
        if round_index == 0:
            hashes = hash_integers(row_hashes)
        else:
            hashes = _mix_signatures(row_hashes, signatures)
        for levels in signatures:
            levels.update_signatures(hashes)
        if all(levels.has_unique_signatures() for levels in signatures):
            break


def _mix_signatures(row_hashes: Hashes, signatures: list[_LevelSignatures]) -> Hashes:
    """Return `row_hashes` combined with the `signatures` of each row's levels."""
    return hash_integers(sum((levels.sum_row_signatures() for levels in signatures), row_hashes))
