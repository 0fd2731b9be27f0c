"""Held-out scores of a selection's model, from repeating the search and the fit without each fold.

Choosing the factors on all rows would overstate the score of a wide table by 0.1 or more.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.censoring import compute_concordance, get_working_response, linearize_table
from first_py._data.table import take_rows
from first_py._model.dataset import BinnedDataset
from first_py._model.raw_values import StoredValues
from first_py._neighbors.sample import subsample_rows
from first_py._prediction.scores import compute_scores
from first_py._prediction.target import TrainingTarget
from first_py._prediction.training import TrainingSet, find_fold_bounds, read_columns
from first_py._selection.candidates import build_selection_trainer
from first_py._selection.config import SearchConfig
from first_py._selection.goals import apply_goal, relax_size_limit
from first_py._selection.history import SearchHistory
from first_py._selection.sample_size import NestedSampleSearch
from first_py.results import HeldOutScores

# A result keeps this many encoded values until it is pickled, but no fewer rows than this.
_MAX_CELL_COUNT, _MIN_KEPT_ROW_COUNT = 1 << 23, 1000
# With this many held-out rows a score's error is about 0.01, and further folds are skipped.
_SUFFICIENT_ROW_COUNT = 4000
# A search needs this many rows, in at least two groups.
_MIN_TRAINING_ROW_COUNT, _MIN_FOLD_COUNT = 12, 3


class CrossValidator:
    """Repeats the selection of `config` on the rows of `training`, which came from `dataset`.

    It keeps the encoded values of all columns, on a sample of those rows if they are many.
    """

    def __init__(
        self,
        dataset: BinnedDataset,
        training: TrainingSet,
        target: TrainingTarget,
        config: SearchConfig,
    ) -> None:
        self._training, self._target, self._config = training, target, config
        self._has_groups, values = dataset.has_groups, dataset.table.features.values
        table = training.table.replace_row_structure(
            source_indices=np.arange(training.table.row_count),
            is_time_inferred=False,
            lattice_kind=None,
        )
        table = subsample_rows(
            table, max(_MAX_CELL_COUNT // max(len(values), 1), _MIN_KEPT_ROW_COUNT)
        )
        if table.row_count < dataset.table.row_count:
            dataset_rows = np.arange(dataset.table.row_count)[training.dataset_rows]
            values = values.take(dataset_rows[table.rows.source_indices], 1)
        if values.base is not None and values.base.size > _MAX_CELL_COUNT:
            values = values.copy()  # so that the rest of a large table can be freed
        self._table = table.replace_features(values=values)

    def compute_scores(self, link: str) -> HeldOutScores | None:
        """Return the scores of a model with `link`, or None if the rows cannot be split.

        Folds are taken from the last, so that on a long series the score is that of a forecast.
        """
        table, bounds = self._table, find_fold_bounds(self._table)
        if len(bounds) <= _MIN_FOLD_COUNT:
            return None
        predictions, all_rows = [], np.arange(table.row_count)
        for stop, start in pairwise(reversed(bounds)):
            training_table = take_rows(table, np.delete(all_rows, slice(start, stop)))
            is_constant = not np.ptp(training_table.target.values, axis=0).any()
            events = training_table.rows.events
            is_constant |= events is not None and not events.any()
            if is_constant or training_table.row_count < _MIN_TRAINING_ROW_COUNT:
                return None
            predictions.append(
                self._predict_fold(training_table, take_rows(table, slice(start, stop)), link)
            )
            if table.row_count - start >= _SUFFICIENT_ROW_COUNT:
                break
        if table.rows.events is not None:
            return _score_risks(table, predictions)
        counts = table.rows.replicate_counts
        return compute_scores(
            np.hstack(predictions[::-1]),
            table.rows.source_indices[start:],
            self._target,
            self._training.weights,
            row_count=table.row_count - start if counts is None else int(counts[start:].sum()),
        )

    def _predict_fold(self, training_table: Table, test_table: Table, link: str) -> NDArray:
        """Select and fit on `training_table`, and return predictions for `test_table`."""
        if not self._has_groups:  # Any groups are time blocks, which the search assigns itself.
            training_table = training_table.replace_row_structure(groups=None)
        if is_censored := training_table.rows.events is not None:
            # The table's working response holds hazards that were fitted to the test rows too.
            training_table = linearize_table(training_table, np.zeros(training_table.row_count))
            link = "identity"  # That response is already on the scale of the link.
        config, history = self._config, SearchHistory(training_table.features.names)
        stored = StoredValues(dict(zip(self._training.columns, self._training.values, strict=True)))
        search = NestedSampleSearch(
            training_table, relax_size_limit(config), history, None, read_values=stored.read_values
        )
        selection = apply_goal(search.select_factors(), training_table, None, config, history)
        trainer = build_selection_trainer(selection.fit.model, None, selection.selected)
        training = trainer.training
        training.values = self._read_values(training.table, training.columns, training.values)
        rows = training.table.rows.source_indices
        values = (
            get_working_response(training.table) if is_censored else self._target.values[:, rows]
        )
        target = self._target._replace(values=values)
        predictor = trainer.fit_predictor(selection.selected, target, link)
        ranks = read_columns(test_table, None, training.columns)[0]
        return predictor.predict(self._read_values(test_table, training.columns, ranks))

    def _read_values(self, table: Table, columns: Sequence[int], ranks: NDArray) -> NDArray:
        """Replace the `ranks` of ordered `columns` in `table` by the user's values, if kept."""
        index_of_column = {column: index for index, column in enumerate(self._training.columns)}
        for values, column in zip(ranks, columns, strict=True):
            if column in index_of_column and not table.features.level_counts[column]:
                values[:] = self._training.values[
                    index_of_column[column], table.rows.source_indices
                ]
        return ranks


def _score_risks(table: Table, predictions: Sequence[NDArray]) -> HeldOutScores | None:
    """Return the mean concordance of the last folds of `table`, whose `predictions` run backward.

    Each fold's model has its own baseline hazard, so rows are compared only within a fold.
    """
    concordances, event_counts, stop = [], [], table.row_count
    for (risks,) in predictions:
        rows = table.rows.take_rows(slice(stop - len(risks), stop))
        events, stop = np.asarray(rows.events), stop - len(risks)
        value = compute_concordance(risks, np.asarray(rows.durations), events, rows.sample_weights)
        if not np.isnan(value):
            concordances.append(value)
            event_counts.append(events.sum())
    if not concordances:
        return None
    concordance = float(np.average(concordances, weights=event_counts))
    return HeldOutScores(table.row_count - stop, None, concordance=concordance)
