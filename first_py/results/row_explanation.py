"""`RowExplanation`: each factor's contribution to the prediction for each row."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes
lazy from pandas import DataFrame

from first_py import _plots
from first_py._extras import import_extra
from first_py.results.base import FloatArray, Result, argsort_descending
from first_py.results.display import Columns, Display

# A label of the plot is a name and a value, each truncated to this length.
_MAX_LABEL_PART_LENGTH = 24


@dataclass(frozen=True, eq=False, repr=False)
class RowExplanation(Result):
    """Contributions that add up, with `base_values`, to each prediction on the scale of the link.

    Attributes
    ----------
    values : ndarray
        Shape (rows, factors), or (rows, factors, outputs) for several outputs or three or more
        classes. With two classes they describe the positive one.
    base_values : ndarray
        Shape (rows,) or (rows, outputs): the mean over the training rows, the same in each row.
    feature_names : tuple of str
        The factors of the model, in column order.
    link : {"identity", "log", "logit"}
        The scale: y, its logarithm, or log-odds. Of several classes, the input of a softmax.
    outputs : tuple of str
        The names of the outputs or classes.
    target_name : str
        The name of y.
    is_probability : bool
        Whether `outputs` are classes.
    feature_values : mapping from str to ndarray
        The values in X of each factor that has one column.
    """

    values: FloatArray
    base_values: FloatArray
    feature_names: tuple[str, ...]
    link: str
    outputs: tuple[str, ...]
    target_name: str
    is_probability: bool
    feature_values: Mapping[str, NDArray[Any]] = field(compare=False)

    _array_dtypes: ClassVar = {"values": float, "base_values": float}

    def plot(self, row_index: int = 0, ax: Axes | None = None, *, output: Any = None) -> Axes:
        """Draw one row's contributions from the base value to its prediction; return the Axes.

        Parameters
        ----------
        row_index : int
            The position of the row in X.
        ax : Axes, optional
            Where to draw.
        output : label, optional
            One of `outputs`. By default the first, or the row's most probable class.
        """
        row_index, row_count = operator.index(row_index), len(self.values)
        if not -row_count <= row_index < row_count:
            raise IndexError(f"row_index is {row_index}, but there are {row_count:,} rows.")
        values = self._get_values_by_output()[row_index]
        base_values = np.atleast_1d(self.base_values[row_index])
        predictions = self._apply_inverse_link(base_values + values.sum(axis=0))
        index = self._find_output(output, predictions)
        quantity = _plots.format_output(self.target_name, self.outputs[index], self.is_probability)
        prediction = _plots.format_number(predictions[index])
        base_prediction = _plots.format_number(self._apply_inverse_link(base_values)[index])
        return _plots.plot_waterfall(
            [self._format_label(name, row_index) for name in self.feature_names],
            values[:, index],
            base_values[index],
            title=f"Row {row_index}: {quantity} is {prediction}, from a base of {base_prediction}",
            xlabel=self._format_scale(quantity),
            ax=ax,
        )

    def to_frame(self) -> DataFrame:
        """Return `values` with a column for each factor, or for each factor and output."""
        pandas = import_extra("pandas", "formula")
        columns: Any = list(self.feature_names)
        if self.values.ndim == 3:
            columns = pandas.MultiIndex.from_product([columns, self.outputs])
        return pandas.DataFrame(
            self.values.reshape(len(self.values), len(columns)), columns=columns
        )

    def _get_values_by_output(self) -> FloatArray:
        return self.values if self.values.ndim == 3 else self.values[..., None]

    def _find_output(self, output: Any, predictions: FloatArray) -> int:
        if output is None:
            return int(predictions.argmax()) if self.is_probability else 0
        if str(output) not in self.outputs:
            raise ValueError(f"output must be one of `outputs`, not {output!r}.")
        return self.outputs.index(str(output))

    def _apply_inverse_link(self, totals: FloatArray) -> FloatArray:
        if self.link == "logit":
            competitors = totals if len(totals) > 1 else np.append(totals, 0)
            return np.exp(totals - np.logaddexp.reduce(competitors))
        return np.exp(totals) if self.link == "log" else totals

    def _format_scale(self, quantity: str) -> str:
        prefixes = {"identity": "", "log": "Logarithm of ", "logit": "Log-odds of "}
        is_softmax = self.link == "logit" and len(self.outputs) > 1
        return ("Softmax score of " if is_softmax else prefixes[self.link]) + quantity

    def _format_label(self, name: str, row_index: int) -> str:
        parts = [name]
        if name in self.feature_values:
            parts.append(_plots.format_value(self.feature_values[name][row_index]))
        return " = ".join(_plots.truncate_name(part, _MAX_LABEL_PART_LENGTH) for part in parts)

    def _build_columns(self) -> Columns:
        if self.values.shape == (1, len(self.feature_names)):
            labels = [self._format_label(name, 0) for name in self.feature_names]
            return {"factor": labels, "contribution": self.values[0]}
        magnitudes = np.abs(self._get_values_by_output()).mean(axis=2)
        means = magnitudes.sum(axis=0) / max(len(magnitudes), 1)
        return {"factor": self.feature_names, "mean_absolute_contribution": means}

    def _build_display(self) -> Display:
        columns = self._build_columns()
        quantity = self.target_name
        if len(self.outputs) == 1:
            quantity = _plots.format_output(self.target_name, self.outputs[0], self.is_probability)
        return Display(
            f"Contributions to {_plots.format_count(len(self.values), 'prediction')}",
            columns,
            argsort_descending(np.abs(np.asarray([*columns.values()][-1]))),
            [f"Scale: {self._format_scale(quantity)}."],
            quantity_columns=list(columns),
        )
