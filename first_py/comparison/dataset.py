"""The validated data of a comparison, and the train/test splits that index it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.arguments import DataArguments
from first_py._data.censoring import RiskSets, compute_working_response
from first_py._data.outliers import SampleProvenance
from first_py._data.preparation import find_replicate_sets
from first_py._data.reader import read_dataset
from first_py.comparison.features import EncodedColumns, encode_columns, get_source_column
from first_py.options import Options


class Fold(NamedTuple):
    """The indices of the training rows and of the test rows in a `ComparisonDataset`."""

    train: NDArray[np.intp]
    test: NDArray[np.intp]


class ComparisonDataset:
    """The rows of `X` and `y` that have a target value and a nonzero weight.

    Attributes
    ----------
    X, inputs
        All rows of X, as passed and as parsed, without the columns that `options` name.
    source_indices
        The index in `X` of each row of the dataset.
    factor_columns
        The column indices of each factor, by name.
    y
        The target as numbers. Classes are their codes times `class_gap`.
    classes, class_gap
        The class codes, or None for a numeric target; and the difference between two classes in
        the units of y.
    targets
        Shape (rows, columns): `y`, or one indicator column for each of three or more classes.
    groups, times, sample_weights, coordinates, events
        One entry per row, or None if the call has none.
    replicate_sets
        The set of each row, if the default method would merge replicates; otherwise None.
    weights
        The weights of a fit to `targets`, of mean 1. With `events`, that fit is one Newton step
        toward the log hazard ratio. Otherwise they are `sample_weights`.
    """

    def __init__(self, X: Any, y: Any, options: Options) -> None:
        # An index of dates orders the folds for either method. `first` emits the data's warnings.
        options = Options.from_keywords(vars(options) | {"method": "calibrated"})
        arguments = DataArguments.from_options(X, y, options)
        data = read_dataset(arguments, options, SampleProvenance(has_warned=True))
        if (output_count := len(data.y_container.names)) > 1:
            raise ValueError(
                f"compare requires y to have one column, not {output_count}. "
                "Compare one output at a time."
            )
        rows, target = data.row_indices, data.target
        self.source_indices = np.arange(data.row_count) if rows is None else rows
        weights = data.row_values.get("sample_weight")
        if weights is not None and options.weight_type == "frequency":
            weights = data.weights  # The rows are already repeated.
        self.weights = None if weights is None else weights / weights.mean()
        self.groups, self.times = data.groups, data.times
        # The copies that frequency weights make are independent rows.
        is_expanded = options.weight_type == "frequency"
        self.replicate_sets = None if is_expanded else find_replicate_sets(data, options)
        self.X, self.inputs, self.factor_columns = data.arguments.X, data.inputs, data.factors

        self.classes = target.classes
        self.class_gap = target.class_gap
        self.y = target.numbers[0] if self.classes is None else self.classes * self.class_gap
        self.is_multiclass = self.classes is not None and self.classes.max() > 1
        self.targets = self.y[:, None]
        if self.is_multiclass:
            self.targets = (self.targets == np.arange(self.y.max() + 1)).astype(float)

        self.coordinates, self.events = data.coordinates, data.row_values.get("event")
        self.sample_weights = self.weights
        if data.durations is not None:
            self.y, self.classes = data.durations - data.durations.min(), None
            risk_sets = RiskSets.from_arrays(self.y, np.asarray(self.events), self.weights)
            response, weights = compute_working_response(risk_sets, np.zeros(self.row_count))
            self.targets, self.weights = response[:, None], weights / weights.mean()

    @property
    def row_count(self) -> int:
        """The number of rows in the dataset, which can be fewer than those of `X`."""
        return len(self.y)

    def get_weights(self, rows: NDArray[np.intp]) -> NDArray[np.float64] | None:
        """Return the weights of `rows`, or None if the dataset is unweighted."""
        return None if self.weights is None else self.weights[rows]

    def encode_factors(
        self, factor_names: Iterable[str], fold: Fold
    ) -> tuple[EncodedColumns, EncodedColumns]:
        """Return the encoded columns of `factor_names` in the training and test rows of `fold`."""
        columns = [column for name in factor_names for column in self.factor_columns[name]]
        return encode_columns(
            self.inputs, columns, self.source_indices[fold.train], self.source_indices[fold.test]
        )

    def get_source_factors(self, keys: Iterable[str]) -> list[str]:
        """Return the names of the factors that `keys` of an `EncodedColumns` come from."""
        source_columns = set(map(get_source_column, keys))
        return [
            name
            for name, columns in self.factor_columns.items()
            if not source_columns.isdisjoint(columns)
        ]
