"""Subsets of factors, as sorted tuples that can be dictionary keys."""

from collections.abc import Iterable

from first_py._data.table import Table

type Subset = tuple[int, ...]


def make_subset(factors: Iterable[int]) -> Subset:
    """Return `factors` as a sorted tuple."""
    return tuple(sorted(factors))


def add_factor(base: Subset, factor: int) -> Subset:
    """Return the subset `base` with `factor` inserted."""
    return tuple(sorted((*base, factor)))


def remove_factor(factors: tuple[int, ...], factor: int) -> tuple[int, ...]:
    """Return `factors` without `factor`, in the same order."""
    return tuple(member for member in factors if member != factor)


def get_factor_columns(table: Table, factors: Iterable[int]) -> tuple[int, ...]:
    """Return the indices of the columns of `table` that belong to `factors`."""
    return tuple(column for factor in factors for column in table.features.factor_columns[factor])
