"""A y that is an `xarray.DataArray`, whose first dimension runs over the rows."""

import sys
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray


def split_coordinates(y: Any) -> tuple[Any, dict[str, NDArray] | None]:
    """Return `y` with one column per output, and the coordinates of its further dimensions."""
    xarray = sys.modules.get("xarray")
    if xarray is None or not isinstance(y, xarray.DataArray):
        return y, None
    if y.ndim < 2:
        return y.to_numpy(), None
    coordinates = {str(dimension): np.array(y[dimension]) for dimension in y.dims[1:]}
    return y.to_numpy().reshape(len(y), -1), coordinates


def label_outputs(coordinates: dict[str, NDArray]) -> list[str]:
    """Return a name for each output on the grid of `coordinates`."""
    labels = [
        [f"{value:g}" if axis.dtype.kind == "f" else str(value) for value in axis]
        for axis in coordinates.values()
    ]
    return list(map(", ".join, product(*labels)))
