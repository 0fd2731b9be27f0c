"""`FittedModel`: predictions from the factors that `first` selects."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from first_py._data.arguments import DataArguments, extract_named_columns
from first_py._data.censoring import compute_concordance
from first_py._data.columns import read_column
from first_py._data.containers import check_row_alignment, get_values_at, open_container
from first_py._data.inputs import open_inputs
from first_py._data.reader import read_survival
from first_py._parallel import Executor
from first_py._plots import PairCurves
from first_py._prediction.explainer import Explainer
from first_py._prediction.predictor import Predictor
from first_py._prediction.target import convert_to_numbers
from first_py._prediction.trainer import Trainer
from first_py._selection.cross_validation import CrossValidator
from first_py.options import Options
from first_py.results import BestSubset, Effect, HeldOutScores, Interaction, RowExplanation
lazy from first_py._prediction.contributions import explain_rows
lazy from first_py._prediction.curve_grid import CurveGrid
lazy from first_py._prediction.pair_curves import build_pair_curves, find_column_pair, find_support

# Stored pickles have these keys, and "_grids".
_PICKLED_ATTRIBUTES = (
    "model",
    "effects",
    "interactions",
    "held_out_scores",
    "max_subset_size",
    "_subsets",
    "_supports",
)


class FittedModel:
    """Penalized splines of the selected factors and their interactions, under a link.

    Get one from `Selection.model`. It holds plain arrays, and pickles. It keeps no training rows,
    unless a kNN smoother needs their coordinates.

    New rows may have missing values, and levels that the training rows lacked, which get the mean
    effect. A value beyond the training range is treated as the nearest end of that range.

    Examples
    --------
    >>> from first_py import datasets, first
    >>> train, test = datasets.friedman(1000, 10), datasets.friedman(500, 10, random_state=1)
    >>> first(train.X, train.y).model.score(test.X, test.y) > 0.9
    True
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    @property
    def link(self) -> str:
        """The link: "identity", "log" or "logit", which is a softmax for three or more classes."""
        predictor = self._predictor
        return "log" if predictor.is_log_hazard else predictor.link.replace("softmax", "logit")

    @property
    def is_hazard_model(self) -> bool:
        """Whether y was censored, so that `predict` returns hazard ratios."""
        return self._predictor.is_log_hazard

    @property
    def classes(self) -> NDArray | None:
        """The class labels in the order of `predict_proba`'s columns; None if y held numbers."""
        return None if self._predictor.classes is None else self._predictor.classes.copy()

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns of X that the model reads."""
        return [column.name for column in self._predictor.schema.columns]

    @property
    def n_rows(self) -> int:
        """The number of rows that the model was fitted to."""
        return self._predictor.row_count

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict y, its most probable class or, if y was censored, the hazard ratio.

        A hazard ratio is relative to the typical training row with an event.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            New rows. A frame is matched by column name if the training X was a frame too, and
            needs only `feature_names`. Otherwise columns are matched by position.
        return_std : bool
            Also return the standard deviation of a new y about each prediction. Not for classes.

        Returns
        -------
        predictions : ndarray of shape (rows,), or (rows, outputs) for several outputs
        std : ndarray of the same shape
            Only if `return_std`.
        """
        predictor = self._predictor
        if predictor.classes is not None:
            if return_std:
                raise ValueError("return_std needs a y of numbers. For classes, use predict_proba.")
            return predictor.classes[self.predict_proba(X).argmax(axis=1)]
        values = predictor.schema.read_values(X)
        predictions = predictor.predict(values)
        if predictor.is_log_hazard:
            if return_std:
                raise ValueError("return_std is not available with event. Remove return_std.")
            predictions = np.exp(predictions)
        if not return_std:
            return _to_user_shape(predictions)
        return _to_user_shape(predictions), _to_user_shape(
            predictor.predict_std(values, predictions)
        )

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `classes`.
        """
        if self._predictor.classes is None:
            raise ValueError(
                "predict_proba needs a y of classes, but y was read as numbers. Use predict, or "
                "fit with task='classification'."
            )
        probabilities = self._predictor.predict(self._predictor.schema.read_values(X)).T
        if probabilities.shape[1] == 1:
            return np.hstack([1 - probabilities, probabilities])
        probabilities += 1e-300
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def score(self, X: Any, y: Any, event: Any = None) -> float:
        """Return the R² of the predictions, or for classes that of the probabilities.

        That is the scale of `Selection.explained_variance`. Several outputs count equally. For a
        censored y it is Harrell's concordance, which is 0.5 for chance and 1 at best.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            As for `predict`.
        y : array, series or data frame
            The true values or labels, none of them missing.
        event : array-like or str, optional
            As in `first_py.Options`. Required if the training y was censored, unless y has a field
            of events.

        Returns
        -------
        float
        """
        if self._predictor.is_log_hazard:
            return self._compute_concordance(X, y, event)
        if event is not None:
            raise ValueError("event is given, but the model was fitted without it. Remove event.")
        has_classes = self._predictor.classes is not None
        predictions = self.predict_proba(X) if has_classes else self.predict(X)
        truth = self._read_truth(X, y)
        predictions = predictions.reshape(len(predictions), -1)
        if has_classes:  # The last column is for labels that the training rows lacked.
            predictions = np.pad(predictions, [(0, 0), (0, 1)])
        errors, variances = np.mean((truth - predictions) ** 2, axis=0), truth.var(axis=0)
        if not variances.any():
            raise ValueError("y is constant, so its R² is undefined.")
        if has_classes:
            return float(1 - errors.sum() / variances.sum())
        return float(1 - np.mean(errors[variances > 0] / variances[variances > 0]))

    def explain_rows(self, X: Any) -> RowExplanation:
        """Split each row's prediction into a base value and a contribution from each factor.

        The contributions are exact Shapley values against the training rows, on the scale of the
        link. So a main effect goes to its factor, and an interaction is split evenly.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            As for `predict`.

        Returns
        -------
        RowExplanation
            With `values`, `base_values`, `feature_names` and `plot(row_index)`.
        """
        return explain_rows(self._predictor, X)

    def _compute_concordance(self, X: Any, y: Any, event: Any) -> float:
        options = Options.from_keywords({"event": event, "time": False})
        arguments = extract_named_columns(DataArguments.from_options(X, y, options))
        if "event" not in arguments.row_data:
            raise ValueError("The model was fitted with event, so score needs event too.")
        durations, events = read_survival(arguments, options)
        concordance = compute_concordance(self.predict(arguments.X), durations, events)
        if np.isnan(concordance):
            raise ValueError("No row outlives an event, so the concordance is undefined.")
        return concordance

    def _read_truth(self, X: Any, y: Any) -> NDArray[np.float64]:
        """Return `y` as numbers or as class indicators, of shape (rows, outputs)."""
        container, classes = open_container(y, "y", "y"), self._predictor.classes
        check_row_alignment(open_inputs(X), container, ("X", "y"))
        row_count = container.row_count
        output_count = 1 if classes is not None else len(self._predictor.scales)
        if len(container.names) != output_count or not row_count:
            raise ValueError(
                f"y has {row_count} rows and {len(container.names)} columns. It needs at least 1 "
                f"row, and {output_count} columns."
            )
        columns = [read_column(column, "y") for column in container.columns]
        if any(column.is_missing().any() for column in columns):
            raise ValueError("y has missing values. Leave those rows out of X and y.")
        if classes is None:
            if any(column.is_unordered for column in columns):
                raise TypeError("y holds labels, but the model predicts numbers. Convert y.")
            return np.array([convert_to_numbers(column, slice(None)) for column in columns]).T
        index_of_label = {label: index for index, label in enumerate(classes.tolist())}
        labels = get_values_at(container, 0, np.arange(row_count)).tolist()
        return np.eye(len(classes) + 1)[[index_of_label.get(label, -1) for label in labels]]

    def __repr__(self) -> str:
        predictor = self._predictor
        return (
            f"<FittedModel: {len(predictor.terms):,} terms of {len(predictor.schema.columns):,} "
            f"columns, {self.link} link, fitted to {self.n_rows:,} rows>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._predictor.to_state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._predictor = Predictor.from_state(state)


class DeferredFit:
    """The model of a `Selection` and all that is derived from it, each computed on first use.

    Until then it holds a copy of the training rows. Pickling computes everything, and drops those.
    """

    def __init__(
        self, explainer: Explainer, subset_trainer: Trainer, validator: CrossValidator
    ) -> None:
        self._explainer, self._trainer, self._validator = explainer, subset_trainer, validator
        self._subsets: dict[int, BestSubset] = {}

    @cached_property
    def model(self) -> FittedModel:
        """The model of the selected factors."""
        with _limit_to_one_thread():
            return FittedModel(self._explainer.predictor)

    @cached_property
    def effects(self) -> dict[str, Effect]:
        """The effect of each column of the needed factors."""
        with _limit_to_one_thread():
            return self._explainer.estimate_effects()

    @cached_property
    def interactions(self) -> tuple[Interaction, ...]:
        """The pairs of factors that act together."""
        with _limit_to_one_thread():
            return self._explainer.find_interactions()

    @cached_property
    def held_out_scores(self) -> HeldOutScores | None:
        """The cross-validated scores of the model."""
        with _limit_to_one_thread():
            return self._validator.compute_scores(self.model.link)

    @cached_property
    def max_subset_size(self) -> int:
        """The number of factors on the forward path."""
        with _limit_to_one_thread():
            return len(self._trainer.path.factors)

    def get_subset(self, size: int) -> BestSubset:
        """Return the best subset of `size` factors, for a size up to `max_subset_size`."""
        if size not in self._subsets:
            with _limit_to_one_thread():
                factors, score = self._trainer.find_best_subset(size)
            names = self._trainer.training.table.features.names
            self._subsets[size] = BestSubset(tuple(names[factor] for factor in factors), score)
        return self._subsets[size]

    def build_pair_curves(self, first: str, second: str) -> PairCurves:
        """Return the prediction against the factor or column `first`, at values of `second`."""
        predictor = self.model._predictor
        columns = find_column_pair(predictor, first, second)
        grids = [self._grids[column] for column in columns]
        return build_pair_curves(predictor, columns, grids, self._supports.get(columns))

    @cached_property
    def _grids(self) -> list[CurveGrid]:
        with _limit_to_one_thread():
            return self._explainer.grids

    @cached_property
    def _supports(self) -> dict[tuple[int, int], NDArray[np.bool_]]:
        """Where the curves of each pair in `interactions` have training rows, in either order."""
        pairs = [find_column_pair(self.model._predictor, *i.factors) for i in self.interactions]
        return {
            (a, b): find_support([self._grids[a], self._grids[b]], self._explainer.values[[a, b]])
            for pair in pairs
            for a, b in (pair, pair[::-1])
        }

    def __getstate__(self) -> dict[str, Any]:
        for size in range(1, self.max_subset_size + 1):
            self.get_subset(size)
        state = {name: getattr(self, name) for name in _PICKLED_ATTRIBUTES}
        return state | {"_grids": [grid._asdict() for grid in self._grids]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _grids=[CurveGrid(**grid) for grid in state["_grids"]])


class DeferredEffects(Mapping[str, Effect]):
    """`Selection.effects`, computed on first use. It pickles and copies as a dict."""

    def __init__(self, fit: DeferredFit) -> None:
        self._fit = fit

    def __getitem__(self, name: str) -> Effect:
        return self._fit.effects[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fit.effects)

    def __len__(self) -> int:
        return len(self._fit.effects)

    def __repr__(self) -> str:
        return repr(self._fit.effects)

    def __reduce__(self) -> tuple:
        return dict, (self._fit.effects,)


def _limit_to_one_thread() -> Executor:
    """Return a context in which BLAS has one thread, so that results do not depend on its count."""
    return Executor(n_jobs=1, progress=False)


def _to_user_shape(values: NDArray) -> NDArray:
    """Convert (outputs, rows) to (rows, outputs), or to (rows,) for one output."""
    return values[0] if len(values) == 1 else values.T
