"""How each column moves along the rows of a series: as a lag of y, or as a slow drift."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.blocks import split_into_blocks
from first_py._data.ranks import replace_by_ranks
from first_py._model.autoregression import is_lag_of
from first_py._model.binning import BinnedColumns
from first_py._model.whitener_fitting import fit_to_residuals
from first_py._model.whitening import RowWhitener

# A column drifts if its means in this many spans of the rows hold this fraction of its variance.
# A random walk has about 0.8, and a season with several cycles in each span nearly none.
_SPAN_COUNT, _DRIFT_FRACTION = 8, 0.25
# This many rows, evenly spaced, suffice to estimate those means.
_MAX_DRIFT_ROW_COUNT = 4096
# Of those columns, this many that are most correlated with y are tested for being lags of y.
_MAX_LAG_TEST_COUNT = 256


class ColumnDynamics:
    """Classifies the columns in `bins` against `response`, the first output of `table`."""

    def __init__(
        self, table: Table, bins: BinnedColumns, whitener: RowWhitener, response: NDArray
    ) -> None:
        self._table, self._bins, self._whitener, self._response = table, bins, whitener, response
        self._is_lagged_column: dict[int, bool] = {}

    def is_lagged(self, column: int) -> bool:
        """Return whether `column` is derived from earlier values of y."""
        if self._whitener.series is None:
            return False
        if column not in self._is_lagged_column:
            whitener, innovations = self._innovations
            values = whitener.whiten(self._bins.evaluate_ranks([column]))
            self._is_lagged_column[column] = is_lag_of(values[0, whitener.order], innovations)
        return self._is_lagged_column[column]

    @cached_property
    def is_drifting(self) -> NDArray[np.bool_]:
        """For each column, whether it changes slowly along the rows and is no lag of y."""
        row_count, columns = self._table.row_count, np.arange(len(self._bins.binned_values))
        if row_count < _SPAN_COUNT:
            return np.ones(len(columns), bool)
        count = min(row_count, _MAX_DRIFT_ROW_COUNT) // _SPAN_COUNT * _SPAN_COUNT
        rows, fractions = np.arange(count) * row_count // count, np.empty(len(columns))
        for block in split_into_blocks(len(columns), count):
            values = self._bins.evaluate_ranks(columns[block].tolist(), rows)
            means = values.reshape(len(values), _SPAN_COUNT, -1).mean(axis=2)
            fractions[block] = means.var(axis=1) / (values.var(axis=1) + 1e-300)
        is_drifting = fractions > _DRIFT_FRACTION + _SPAN_COUNT / count
        scores = self._bins.compute_correlation_scores(self._response, columns[is_drifting])
        ranked = columns[is_drifting][np.argsort(-np.abs(scores), kind="stable")]
        is_drifting[list(filter(self.is_lagged, ranked[:_MAX_LAG_TEST_COUNT].tolist()))] = False
        return is_drifting

    @cached_property
    def _innovations(self) -> tuple[RowWhitener, NDArray[np.float64]]:
        """The whitener of the ranks of the first output, and those whitened, in time order."""
        ranks = self._response[None].copy()
        replace_by_ranks(ranks, np.array([self._table.row_count]))
        whitener = fit_to_residuals(self._whitener, self._table, ranks)
        return whitener, whitener.whiten(ranks)[0, whitener.order]
