"""The values of a regression's terms, as indices into an append-only workspace."""

from functools import lru_cache
from threading import Lock
from typing import Self

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.gram import (
    add_inner_products,
    compute_series_products,
    subtract_combinations,
)
from first_py._parallel import map_slices

# A new workspace has this many spare rows, and as many again as it holds.
_MIN_SPARE_ROW_COUNT = 8
_COMBINATION_BLOCK_LENGTH = 512
_RESERVATION_LOCK = Lock()
# The time of a product, for each value of a term: to load it, and to multiply it by one series.
_LOAD_SECONDS, _MULTIPLY_SECONDS = 1e-10, 4e-11


def as_read_only(array: NDArray, dtype: type) -> NDArray:
    """Return a contiguous view, read-only as in a worker, so that kernels have one signature."""
    view: NDArray = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


@lru_cache(128)
def _get_lower_triangle(size: int) -> NDArray[np.bool_]:
    return np.tri(size, dtype=bool)


class _Workspace:
    """A buffer of shape (capacity, rows), whose first `used_count` rows never change."""

    def __init__(self, buffer: NDArray[np.float32], used_count: int) -> None:
        self.buffer, self.used_count = buffer, used_count
        self.read_only_buffer = as_read_only(buffer, np.float32)

    def reserve_rows(self, count: int) -> int | None:
        """Return the first of `count` unused rows, or None if there are too few."""
        with _RESERVATION_LOCK:
            if self.used_count + count > len(self.buffer):
                return None
            self.used_count += count
            return self.used_count - count


class DesignMatrix:
    """An immutable float32 matrix of shape (terms, rows), whose products are taken in float64.

    Matrices that derive from each other share a workspace, so dropping terms copies nothing and
    adding terms copies only those. No result depends on where in the workspace a term lies.
    """

    def __init__(self, workspace: _Workspace, indices: NDArray[np.int64]) -> None:
        self._workspace, self._indices = workspace, indices
        self._values = workspace.read_only_buffer

    @classmethod
    def from_values(cls, values: NDArray[np.float32]) -> Self:
        """Wrap `values` of shape (terms, rows), without a copy."""
        return cls(_Workspace(values, len(values)), np.arange(len(values)))

    def __reduce__(self) -> tuple:
        return type(self).from_values, (self.to_array(),)

    def __len__(self) -> int:
        return len(self._indices)

    def get_storage(self) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return the read-only workspace, and the indices of the terms in it."""
        return self._values, self._indices

    def to_array(self) -> NDArray[np.float32]:
        """Return a copy of the values."""
        return self._values.take(self._indices, 0)

    def select_terms(self, indices: NDArray[np.intp]) -> Self:
        """Return the matrix of the terms at `indices`."""
        return type(self)(self._workspace, self._indices[indices])

    def append_terms(self, values: NDArray[np.float32], indices: NDArray[np.intp]) -> Self:
        """Return this matrix followed by ``values[indices]``."""
        if not len(indices):
            return self
        workspace, old_indices = self._workspace, self._indices
        if (start := workspace.reserve_rows(len(indices))) is None:
            start, term_count = len(self), len(self) + len(indices)
            buffer = np.empty((2 * term_count + _MIN_SPARE_ROW_COUNT, values.shape[1]), np.float32)
            self._values.take(old_indices, 0, buffer[:start], "clip")
            workspace, old_indices = _Workspace(buffer, term_count), np.arange(start)
        stop = start + len(indices)
        values.take(indices, 0, workspace.buffer[start:stop], "clip")
        return type(self)(workspace, np.concatenate([old_indices, np.arange(start, stop)]))

    def multiply_terms(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return ``self @ values.T``, for `values` of shape (other terms, rows)."""
        products = np.zeros((len(self) + 3, len(values) + 2))
        values = as_read_only(values, np.float32)

        def multiply_part(part: slice) -> None:
            indices = self._indices[part]
            add_inner_products(self._values, indices, values, False, products[part.start :])

        # Parts are whole tiles, so that none writes its padding to the rows of the next.
        map_slices(multiply_part, len(self), self._estimate_seconds(values), step=4)
        return products[: len(self), : len(values)]

    def compute_gram(self) -> NDArray[np.float64]:
        """Return ``self @ self.T``, for a matrix that was made by `from_values`."""
        count = len(self)
        products = np.zeros((count + 3, count + 2))
        add_inner_products(self._values, self._indices, self._values, True, products)
        lower = products[:count, :count]
        return np.where(_get_lower_triangle(count), lower, lower.T)

    def multiply_series(self, series: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return ``self @ series.T``, for `series` of shape (series, rows)."""
        products = np.empty((len(self), len(series)))
        series = as_read_only(series, np.float64)

        def multiply_part(part: slice) -> None:
            compute_series_products(self._values, self._indices[part], series, products[part])

        map_slices(multiply_part, len(self), self._estimate_seconds(series))
        return products

    def subtract_from(self, series: NDArray, coefficients: NDArray) -> NDArray:
        """Return ``series - coefficients.T @ self``, for `coefficients` of (terms, series).

        The result has the precision of `series`.
        """
        return self._subtract_in_place(series.copy(), coefficients)

    def _subtract_in_place(self, series: NDArray, coefficients: NDArray) -> NDArray:
        padded = np.zeros((len(coefficients) + 3, len(series) + 1), series.dtype)
        padded[:-3, :-1] = coefficients

        def subtract_part(rows: slice) -> None:
            scratch = np.zeros(_COMBINATION_BLOCK_LENGTH, series.dtype)
            subtract_combinations(
                padded, self._values, self._indices, series, rows.start, rows.stop, scratch
            )

        seconds = self._estimate_seconds(series)
        map_slices(subtract_part, series.shape[1], seconds, _COMBINATION_BLOCK_LENGTH)
        return series

    def _estimate_seconds(self, series: NDArray) -> float:
        """Return about the time of a product with `series`."""
        size = len(self._indices) * series.shape[1]
        return size * (_LOAD_SECONDS + _MULTIPLY_SECONDS * len(series))

    def combine_terms(self, coefficients: NDArray) -> NDArray[np.float64]:
        """Return ``coefficients.T @ self``, for `coefficients` of shape (terms, series)."""
        zeros = np.zeros((coefficients.shape[1], self._values.shape[1]))
        return self._subtract_in_place(zeros, -coefficients)
