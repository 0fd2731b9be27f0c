"""One dictionary of levels for a categorical column whose parts each declare their own.

The parts are the chunks of an Arrow column, or the batches of a lazy table. Unordered levels need
no dictionary while batches are read, since `columns.convert_to_numbers` hashes their labels.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw

from first_py._warnings import warn_user

_MAX_LEVELS_IN_MESSAGE = 8


class LevelDictionary(NamedTuple):
    """The levels of an ordered categorical column in a whole table.

    Attributes
    ----------
    declared
        All levels in their order, including unused ones.
    positions
        The index of each level that occurs, among those that occur.
    """

    declared: Sequence[Any]
    positions: Mapping[Any, int]


def is_ordered_categorical(series: nw.Series) -> bool:
    """Return whether the dtype of `series` declares an order of levels."""
    if isinstance(series.dtype, nw.Enum):
        return True
    if series.dtype != nw.Categorical or series.implementation.is_polars():
        return False
    # narwhals never reports an Arrow dictionary as ordered, whether in Arrow or inside pandas.
    return not hasattr(series.to_native(), "cat") and _get_chunked_array(series).type.ordered


def list_level_orders(series: nw.Series) -> list[tuple[Any, ...]]:
    """Return the levels that each part of the categorical `series` declares, without repeats."""
    if isinstance(series.dtype, nw.Enum):
        return [tuple(series.dtype.categories)]
    if series.implementation.is_polars():  # Its Categorical lists levels by first occurrence.
        return []
    if hasattr(series.to_native(), "cat"):
        return [tuple(series.to_native().cat.categories.tolist())]
    dictionaries: list[Any] = []
    for chunk in _get_chunked_array(series).chunks:
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            dictionaries.append(chunk.dictionary)
    return list(dict.fromkeys(tuple(dictionary.to_pylist()) for dictionary in dictionaries))


def concatenate_levels(orders: Iterable[Sequence[Any]]) -> list[Any]:
    """Return the levels of all `orders`, by first occurrence."""
    return list(dict.fromkeys(chain.from_iterable(orders)))


def merge_level_orders(orders: Sequence[Sequence[Any]], description: str) -> list[Any]:
    """Return an order of all levels that agrees with each of `orders`. Warn unless it is unique."""
    levels = concatenate_levels(orders)
    if len(orders) <= 1:
        return levels
    first_occurrence = {level: index for index, level in enumerate(levels)}
    sorter = TopologicalSorter[Any](dict.fromkeys(levels, ()))
    for lower, higher in chain.from_iterable(map(pairwise, orders)):
        sorter.add(higher, lower)
    merged: list[Any] = []
    ready: list[Any] = []
    is_unique = True
    try:
        sorter.prepare()
    except CycleError:
        merged, is_unique = levels, False
    while len(merged) < len(levels):
        ready = sorted([*ready, *sorter.get_ready()], key=first_occurrence.__getitem__)
        is_unique &= len(ready) == 1
        merged.append(ready.pop(0))
        sorter.done(merged[-1])
    if not is_unique:
        listing = " < ".join(map(repr, merged[:_MAX_LEVELS_IN_MESSAGE]))
        warn_user(
            f"{description} is an ordered categorical whose files or chunks do not determine one "
            f"order of its {len(merged):,} levels. They were ordered by first occurrence, starting "
            f"{listing}. Declare all levels in every part, or list it in `categorical`."
        )
    return merged


def concatenate_frames(frames: Sequence[nw.DataFrame]) -> nw.DataFrame:
    """Concatenate `frames`, and keep categorical columns categorical."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]  # Empty ones may lack dtypes.
    if len(frames) > 1 and frames[0].implementation.is_pandas():
        # pandas would convert categoricals with different levels to the dtype of their labels.
        natives = [frame.to_native().copy(deep=False) for frame in frames]
        for label in natives[0].select_dtypes("category"):
            parts = [native[label].astype("category") for native in natives]
            levels = concatenate_levels(part.cat.categories.tolist() for part in parts)
            for native, part in zip(natives, parts, strict=True):
                native[label] = part.cat.set_categories(levels)
        frames = [nw.from_native(native, eager_only=True) for native in natives]
    return nw.concat(frames)


def declare_levels(
    frame: nw.DataFrame, dictionaries: Mapping[str, LevelDictionary]
) -> nw.DataFrame:
    """Return `frame` with the levels of `dictionaries`, which is keyed by column name."""
    if not dictionaries or frame.implementation.is_polars():  # An Enum's are in the schema.
        return frame
    native = frame.to_native()
    native = native.copy(deep=False) if frame.implementation.is_pandas() else native
    for index, label in enumerate(frame.columns):
        if str(label) not in dictionaries:
            continue
        levels = list(dictionaries[str(label)].declared)
        if frame.implementation.is_pandas():
            values = native[label].astype(object)
            native[label] = sys.modules["pandas"].Categorical(values, levels, ordered=True)
        else:
            native = native.set_column(index, label, _encode_arrow_levels(native[index], levels))
    return nw.from_native(native, eager_only=True)


def take_rows_with_levels(data: nw.DataFrame | nw.Series, row_indices: Any) -> Any:
    """Return `data` at `row_indices`. Arrow alone would lose the order of its chunks' levels."""
    frame = data if isinstance(data, nw.DataFrame) else data.alias("values").to_frame()
    dictionaries = {}
    for label, dtype in frame.schema.items():
        if dtype != nw.Categorical or not is_ordered_categorical(frame.get_column(label)):
            continue
        if len(orders := list_level_orders(frame.get_column(label))) > 1:
            levels = merge_level_orders(orders, f"Column {str(label)!r}")
            dictionaries[str(label)] = LevelDictionary(levels, {})
    if not dictionaries:
        return data[row_indices]
    subset = declare_levels(frame[row_indices], dictionaries)
    return subset if isinstance(data, nw.DataFrame) else subset.get_column("values")


def _encode_arrow_levels(column: Any, levels: list[Any]) -> Any:
    """Return the Arrow dictionary `column` as one array with the ordered dictionary `levels`."""
    arrow, value_type = sys.modules["pyarrow"], column.type.value_type
    dictionary = arrow.array(levels, value_type)
    indices = sys.modules["pyarrow.compute"].index_in(column.cast(value_type), dictionary)
    return arrow.DictionaryArray.from_arrays(indices.combine_chunks(), dictionary, ordered=True)


def _get_chunked_array(series: nw.Series) -> Any:
    """Return the Arrow data of `series`. Unlike `to_arrow`, this keeps each chunk's dictionary."""
    native = series.to_native()
    return native.array.__arrow_array__() if series.implementation.is_pandas() else native
