"""`Effect`: the accumulated local effect (ALE) of one column on y."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.figure import Figure

from first_py import _plots
from first_py.results.base import FloatArray, Result
from first_py.results.display import Columns, Display
from first_py.results.intervals import compute_normal_interval

# Each output prints as two columns, and more would not fit on a line.
_MAX_DISPLAYED_OUTPUT_COUNT = 2
# Headers are also the column labels of `to_frame`, so names are escaped but rarely truncated.
_MAX_HEADER_NAME_LENGTH = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Result):
    """The accumulated local effect of a column: the change in y with the other columns fixed.

    Attributes
    ----------
    name : str
        The name of the column.
    x : ndarray
        Values of the column in increasing order, or its levels. A missing value comes last.
    mean, std_error : ndarray
        The effect at each value of `x`, in the units of y and centered on its mean. With several
        outputs or classes, the shape is (points, outputs). A class's effect is a change in its
        probability.
    are_levels : bool
        Whether `x` holds unordered categorical levels.
    outputs : tuple of str
        The names of the outputs or classes. With two classes, only the positive one.
    row_counts : ndarray or None
        The number of rows that are nearest to each value of `x`, if it was recorded.
    target_name : str
        The name of y.
    is_probability : bool
        Whether `outputs` are known to be classes.
    """

    name: str
    x: NDArray[Any]
    mean: FloatArray
    std_error: FloatArray
    are_levels: bool
    outputs: tuple[str, ...]
    row_counts: NDArray[np.intp] | None = None
    target_name: str = "y"
    is_probability: bool = False

    _array_dtypes: ClassVar = {"x": None, "mean": float, "std_error": float, "row_counts": np.intp}

    def confidence_interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Return ``(low, high)`` at each point: a normal interval at confidence `level`."""
        return compute_normal_interval(self.mean, self.std_error, level, clip_at_zero=False)

    def _reshape_by_output(self, values: FloatArray) -> FloatArray:
        """Return `values` with shape (points, outputs), also if there is one output."""
        return values.reshape(len(self.x), -1)

    def _build_curve(self, name: str) -> _plots.EffectCurve:
        """Return the arrays to plot, with 95% intervals, under the axis label `name`."""
        mean, low, high = map(self._reshape_by_output, (self.mean, *self.confidence_interval()))
        return _plots.EffectCurve(name, self.x, self.are_levels, mean, low, high, self.row_counts)

    def _format_quantity(self, output_index: int | None = None) -> str:
        """Return what the curve of one output is a change in, or by default what all are."""
        if output_index is None and len(self.outputs) > 1:
            return "probability" if self.is_probability else "each output"
        output = self.outputs[output_index or 0]
        return _plots.format_output(self.target_name, output, self.is_probability)

    def _build_columns(self) -> Columns:
        means = self._reshape_by_output(self.mean)
        std_errors = self._reshape_by_output(self.std_error)
        columns: dict[str, Any] = {"x": self.x}
        for index, output in enumerate(self.outputs):
            suffix = ""
            if len(self.outputs) > 1:
                suffix = f" of {_plots.truncate_name(output, _MAX_HEADER_NAME_LENGTH)}"
            columns[f"mean{suffix}"] = means[:, index]
            columns[f"std_error{suffix}"] = std_errors[:, index]
        return columns

    def _build_display(self) -> Display:
        column_count = 1 + 2 * _MAX_DISPLAYED_OUTPUT_COUNT
        columns = dict(islice(self._build_columns().items(), column_count))
        if self.x.dtype.kind != "f":
            columns["x"] = list(map(str, self.x))
        notes = []
        if len(self.outputs) > _MAX_DISPLAYED_OUTPUT_COUNT:
            notes.append(f"The first {_MAX_DISPLAYED_OUTPUT_COUNT} outputs are shown.")
        title = f"Effect of {_plots.truncate_name(self.name)}"
        if self.is_probability:
            title += f" on {self._format_quantity()}"
        return Display(title, columns, range(len(self.x)), notes, quantity_columns=list(columns))


def plot_effects(effects: Mapping[str, Effect], names: Any, method: str) -> Figure:
    """Draw the `effects` of the columns in `names`, which is one name, several, or None for all.

    `method` is that of the result that holds `effects`.
    """
    if method == "published":
        raise ValueError(
            "method='published' fits no curves. Pass method='calibrated' to plot effects."
        )
    if names is None:
        names = list(effects)
    elif isinstance(names, str):
        names = [names]
    curves = []
    for name in map(str, names):
        if name not in effects:
            raise ValueError(
                f"There is no effect curve of {name!r}. names must be keys of `effects`."
            )
        curves.append(effects[name]._build_curve(name))
    if not curves:
        return _plots.plot_effect_panels([], (), "y")
    effect = effects[curves[0].name]
    return _plots.plot_effect_panels(curves, effect.outputs, effect._format_quantity())
