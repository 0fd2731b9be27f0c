"""Resolving column names and positions, and grouping columns into factors."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

_MAX_NAMES_IN_MESSAGE = 8


def resolve_indices(names: Sequence[str], selection: Any, option: str) -> tuple[int, ...]:
    """Convert a selection of names or positions to indices.

    Parameters
    ----------
    names
        The valid names.
    selection
        None, a name, a position from 0, or an iterable of these. An integer is a position.
    option
        The option whose value is `selection`, for error messages.

    Returns
    -------
    tuple of int
        The indices into `names`, in the order of `selection` and without duplicates.
    """
    if selection is None:
        return ()
    return _resolve_selection({name: index for index, name in enumerate(names)}, selection, option)


def group_columns_by_factor(
    names: Sequence[str], factor_groups: Mapping[Any, Any] | None
) -> dict[str, tuple[int, ...]]:
    """Map each factor to the input columns that form it.

    Parameters
    ----------
    names
        The names of the columns of X.
    factor_groups
        A mapping from a factor's name to its columns, by name or position, or None.

    Returns
    -------
    dict
        Each factor's name and column indices, in the order of `Features.names`. Factors are
        sorted by their first column.
    """
    if factor_groups is None:
        return {name: (index,) for index, name in enumerate(names)}
    if not isinstance(factor_groups, Mapping):
        raise TypeError(
            "factor_groups must map each factor's name to its columns, "
            "such as {'color': ['is_red', 'is_blue']}."
        )
    index_by_name = {name: index for index, name in enumerate(names)}
    factors = []
    grouped_columns: set[int] = set()
    for name, selection in factor_groups.items():
        columns = sorted(_resolve_selection(index_by_name, selection, f"factor_groups[{name!r}]"))
        if not columns:
            raise ValueError(f"factor_groups[{name!r}] is empty. List its columns or remove it.")
        if overlap := grouped_columns.intersection(columns):
            raise ValueError(
                f"factor_groups lists column {names[min(overlap)]!r} under two factors. "
                "Keep it in one."
            )
        grouped_columns.update(columns)
        factors.append((tuple(columns), str(name)))
    factors += [
        ((index,), name) for index, name in enumerate(names) if index not in grouped_columns
    ]
    if (duplicate := find_duplicate_name(name for _, name in factors)) is not None:
        raise ValueError(
            f"factor_groups gives the name {duplicate!r}, which another factor has. Rename it."
        )
    return {name: columns for columns, name in sorted(factors)}


def find_duplicate_name(names: Iterable[str]) -> str | None:
    """Return the first of `names` that occurs more than once, or None."""
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _resolve_selection(
    index_by_name: dict[str, int], selection: Any, option: str
) -> tuple[int, ...]:
    """Return the distinct indices of `selection`, which is one item or an iterable of items."""
    if isinstance(selection, np.ndarray):
        selection = selection.tolist()
    if isinstance(selection, str) or not isinstance(selection, Iterable):
        selection = [selection]
    return tuple(dict.fromkeys(_resolve_item(index_by_name, item, option) for item in selection))


def _resolve_item(index_by_name: dict[str, int], item: Any, option: str) -> int:
    """Return the index of `item`, which is a name or a position."""
    name_count = len(index_by_name)
    if isinstance(item, bool | np.bool_):
        raise TypeError(
            f"{option} takes names or positions, not booleans. "
            "For a mask, pass numpy.flatnonzero(mask)."
        )
    if isinstance(item, int | np.integer):
        if index_by_name.get(str(item), item) != item:
            raise ValueError(
                f"{option} has {item}, which is a position, but also the name of position "
                f"{index_by_name[str(item)]}. Give names as text, such as '{item}'."
            )
        if not 0 <= item < name_count:
            raise ValueError(
                f"{option} has position {item}, but positions run from 0 to {name_count - 1}."
            )
        return int(item)
    if str(item) in index_by_name:
        return index_by_name[str(item)]
    if not isinstance(item, str):
        raise TypeError(f"{option} takes names or integer positions, not {item!r}.")
    listing = ", ".join(map(repr, list(index_by_name)[:_MAX_NAMES_IN_MESSAGE]))
    ellipsis = ", ..." if name_count > _MAX_NAMES_IN_MESSAGE else ""
    raise ValueError(f"{option} has the unknown name {item!r}. The names are {listing}{ellipsis}.")
