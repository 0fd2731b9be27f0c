"""Running the default search on nested samples, until one is large enough for the noise level."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from first_py._data import Table
from first_py._data.loading import SampleLoader
from first_py._data.rare_values import count_required_rows, draw_audit_sample
from first_py._data.sample_sizes import MIN_SAMPLE_SIZE, PILOT_SAMPLE_SIZE
from first_py._data.sampling import MIN_DRAW_SIZE
from first_py._data.table import take_rows
from first_py._inference.selection_model import ModelSpecification, SelectionModel
from first_py._model.dataset import BinnedDataset, get_max_sample_size
from first_py._model.hyperparameters import DETECTABLE_CHI_SQUARE, MIN_VARIANCE_FRACTION
from first_py._model.raw_values import ValueReader, attach_raw_values
from first_py._neighbors.sample import check_neighbor_count, subsample_rows
from first_py._parallel import Stage, report_stage
from first_py._selection.calibrated import CalibratedSearch
from first_py._selection.config import SearchConfig
from first_py._selection.design_checks import (
    is_grid_surface,
    is_lattice_confirmed,
    select_lattice_rows,
)
from first_py._selection.false_discovery import FalseDiscoverySearch
from first_py._selection.fit import CalibratedFit
from first_py._selection.hazards import refine_hazards
from first_py._selection.history import SearchHistory
from first_py._selection.initial_factors import select_initial_factors
from first_py._selection.level_search import search_within_levels
from first_py._selection.link_search import search_under_log_link
from first_py._selection.logistic_selection import apply_logistic_fit
from first_py._selection.row_order import decide_row_order, is_smooth_series
from first_py._selection.streamed_search import can_stream, search_stream
from first_py._selection.value_search import RawValueSearch

# Each sample is at most this many times as large as the last.
_GROWTH_FACTOR = 4
# A sample has this many times the required rows, since it will estimate that number again.
_SIZE_MARGIN = 1.25
# A sample is skipped unless the table is this many times as large. A pilot cannot end the search,
# so it must save more.
_MIN_PILOT_SAVING, _MIN_SAMPLE_SAVING = 8, 1.5
# Rows per unit of the kurtosis of y, so that a sample holds enough rows of a rare class.
_ROWS_PER_KURTOSIS = 512
# With this fraction of the effective rows drawn, the remaining rows add little information.
_SUFFICIENT_ROW_FRACTION = 0.85
# Above `MIN_SAMPLE_SIZE` rows, a sample of this size decides whether their order is a time order.
_ORDER_SAMPLE_SIZE = MIN_SAMPLE_SIZE // 4
# The audit copies this many columns at a time.
_AUDITED_BLOCK_WIDTH = 32


class NestedSampleSearch:
    """Searches samples of increasing size, each initialized with the model from the last.

    Parameters
    ----------
    table
        The rows that are loaded so far.
    config, history
        The search's configuration, and its log.
    n_knn
        As in `Options`.
    loader
        Loads larger samples. None if `table` has all rows.
    has_sample_weight
        Whether the row weights include the user's, rather than only sampling weights.
    may_stream
        Whether rows beyond a sample may be streamed. Only the selection and its importances gain
        from those, so any other use of the fit needs them loaded.
    read_values
        Reads the user's values for the rows of `table`, if there is no `loader` to do so.
    """

    def __init__(
        self,
        table: Table,
        config: SearchConfig,
        history: SearchHistory,
        n_knn: int | None,
        loader: SampleLoader | None = None,
        has_sample_weight: bool = False,
        may_stream: bool = False,
        *,
        read_values: ValueReader | None = None,
    ) -> None:
        check_neighbor_count(table, n_knn)
        self._table, self._config, self._history, self._n_knn = table, config, history, n_knn
        self._loader, self._has_sample_weight = loader, has_sample_weight
        self._may_infer_time, self._may_stream = True, may_stream
        read_values = read_values if loader is None else loader.read_values
        self._value_search = RawValueSearch(read_values, config, history)

    def select_factors(self) -> CalibratedFit:
        """Run the forward phase on as many samples as needed, and the backward one on the last."""
        if self._table.rows.lattice_kind and not self._confirm_lattice():
            self._may_infer_time = False
            self._set_table(self._table)
        if self._table.rows.is_time_inferred and self._table.row_count > MIN_SAMPLE_SIZE:
            # Deciding what the order means takes two searches, so a sample does that.
            sample = subsample_rows(self._table, _ORDER_SAMPLE_SIZE)
            history = SearchHistory(self._history.names)
            decided = self._create_subsearch(sample, history)._select_with_row_order()
            self._may_infer_time = decided.table.rows.is_time_inferred
            self._set_table(self._table)
            return self._select_with_row_order(is_order_decided=True)._replace(
                warning=decided.warning
            )
        return self._select_with_row_order()

    def _create_subsearch(self, table: Table, history: SearchHistory) -> NestedSampleSearch:
        """Return the search of `table`, which has some of the loaded rows."""
        return NestedSampleSearch(
            table, self._config, history, self._n_knn, read_values=self._value_search.read_values
        )

    def _confirm_lattice(self) -> bool:
        """Return whether a search of some rows as independent shows them to be a lattice."""
        sample = take_rows(self._table, select_lattice_rows(self._table.rows, _ORDER_SAMPLE_SIZE))
        history = SearchHistory(self._history.names)
        dataset = BinnedDataset(
            replace(sample, rows=sample.rows.remove_inferred_order()), self._n_knn
        )
        search = CalibratedSearch(SelectionModel.create_empty(dataset), self._config, history)
        search.run_forward(with_interactions=False)
        return is_lattice_confirmed(search.model, sample.rows)

    def _select_with_row_order(self, *, is_order_decided: bool = False) -> CalibratedFit:
        """Select with the rows in any inferred time order, or as independent if it is no time."""
        search, required_row_count = self._run_forward()
        whitener = search.model.regression.whitener
        is_order_in_doubt = self._table.rows.is_time_inferred and not whitener.has_lags
        if is_order_in_doubt and (not whitener.ar_order or is_grid_surface(search.model.dataset)):
            return self._select_as_independent()  # The noise is not autocorrelated.
        search = search_under_log_link(search, self._config, self._history)
        if search.model.dataset.linearization is not None:
            search = self._value_search.continue_search(
                search, with_interactions=False, is_final=True
            )
        report_stage(Stage.BACKWARD)
        search.run_backward()
        if self._table.rows.events is not None:
            search = refine_hazards(search, self._config, self._history)
            variance = search.model.dataset.table.target.variance
            self._table = replace(
                self._table, target=replace(self._table.target, variance=variance)
            )
        model, log_p_values = search_within_levels(search, self._config, self._history)
        self._history.reason_suffix = ""
        fit = CalibratedFit(self._table, model, {}, required_row_count)
        fit = self._value_search.refine_fit(fit.replace_model(model, log_p_values))
        if (read_values := self._value_search.read_values) is not None:
            fit = apply_logistic_fit(fit, read_values, self._config, self._history)
        if is_order_in_doubt and not is_order_decided and not is_smooth_series(fit.model.dataset):
            return self._compare_with_independent(fit)
        return fit

    def _select_as_independent(self) -> CalibratedFit:
        """Start again, without taking the input order as a time order."""
        self._may_infer_time = False
        self._history.steps.clear()
        self._set_table(self._table)
        return self.select_factors()

    def _compare_with_independent(self, ordered: CalibratedFit) -> CalibratedFit:
        """Return `ordered`, or the fit of independent rows if the input order was only a sort."""
        table = replace(self._table, rows=self._table.rows.remove_inferred_order())
        history = SearchHistory(self._history.names)
        independent = self._create_subsearch(table, history).select_factors()
        is_time, warning = decide_row_order(ordered.model, independent.model)
        if is_time:
            return ordered._replace(warning=warning)
        if not self._has_loaded(np.inf):
            return self._select_as_independent()._replace(warning=warning)
        self._history.steps.clear()
        for step in history.steps:
            self._history.append_step(step)
        return independent._replace(warning=warning)

    def _run_forward(self) -> tuple[CalibratedSearch, float]:
        """Return the forward search on the last sample, and the row count that it requires."""
        specification, size = ModelSpecification(), PILOT_SAMPLE_SIZE
        max_size = get_max_sample_size(self._table)
        while True:
            available_size = min(self._table.row_count, max_size)
            is_pilot = size < MIN_SAMPLE_SIZE
            min_saving = _MIN_PILOT_SAVING if is_pilot else _MIN_SAMPLE_SAVING
            is_last = min_saving * size > available_size and (
                available_size == max_size or self._has_loaded(np.inf)
            )
            search = self._start_search(available_size if is_last else size, specification)
            stream_size = self._choose_streaming_sample_size()
            # The search that follows the stream looks for interactions in the same sample.
            is_streamed = not is_last and size >= stream_size
            with_interactions = is_last or not (is_pilot or is_streamed)
            search.run_forward(with_interactions=with_interactions)
            row_count = search.model.dataset.table.row_count
            is_last = is_last or row_count >= self._estimate_required_row_count(search.model)
            search = self._value_search.continue_search(
                search, with_interactions=with_interactions, is_final=is_last
            )
            required_row_count = self._estimate_required_row_count(search.model)
            if is_last or row_count >= required_row_count:
                return search, required_row_count
            if is_streamed and search.model.dataset.bins.raw_values:
                # A stream holds only bins. So much of y is explained that this sample suffices.
                search.run_forward()
                return search, required_row_count
            if is_streamed and (streamed := self._search_stream(search.model, required_row_count)):
                return streamed, required_row_count
            specification = search.model.get_specification()
            stream_size = self._choose_streaming_sample_size()
            size = _choose_next_size(size, size * required_row_count / row_count, max_size)
            size = int(min(size, stream_size))
            del search  # Free this sample's arrays before the next one is loaded.
            if not self._has_loaded(size) and not self._load_sample(
                size, min(required_row_count, stream_size)
            ):
                specification = ModelSpecification()
                self._history.steps.clear()

    def _start_search(self, size: int, specification: ModelSpecification) -> CalibratedSearch:
        """Fit `specification` to `size` of the loaded rows, and return a search from that model."""
        table = subsample_rows(self._table, size)
        # Count the sample's own rows, and not all those that it represents.
        counts = table.rows.replicate_counts
        row_count = table.row_count if counts is None else int(counts.sum())
        table = table.replace_row_structure(source_row_count=row_count)
        is_subsample = row_count < self._table.rows.source_row_count
        self._history.reason_suffix = f", on {row_count:,} rows" if is_subsample else ""
        report_stage(Stage.FORWARD, f"on {row_count:,} rows")
        dataset = BinnedDataset(table, self._n_knn)
        if (read_values := self._value_search.read_values) is not None:
            dataset = attach_raw_values(dataset, read_values, specification.terms)
        if dataset.whitener.models_correlation and not specification.factors:
            specification = select_initial_factors(dataset, self._config, self._history)
        return self._create_search(SelectionModel.from_specification(dataset, specification))

    def _create_search(self, model: SelectionModel) -> CalibratedSearch:
        search_type = CalibratedSearch if self._config.fdr is None else FalseDiscoverySearch
        return search_type(model, self._config, self._history)

    def _choose_streaming_sample_size(self) -> float:
        """Return the size of the sample beyond which rows are streamed; infinity if none are."""
        if not (self._may_stream and self._loader and can_stream(self._table, self._loader)):
            return np.inf
        return max(MIN_DRAW_SIZE, self._rare_value_row_count)

    def _search_stream(self, model: SelectionModel, row_count: float) -> CalibratedSearch | None:
        """Continue from `model` with a stream of `row_count` rows, if that is possible."""
        loader = cast(SampleLoader, self._loader)
        search = search_stream(
            model,
            loader,
            _SIZE_MARGIN * row_count,
            self._config,
            self._history,
            self._create_search,
        )
        self._may_stream = search is not None
        return search

    def _estimate_required_row_count(self, model: SelectionModel) -> float:
        """Return the rows that detect a factor of `MIN_VARIANCE_FRACTION` at `model`'s noise."""
        table, design_effect = self._table, model.regression.design_effect
        noise_to_signal = (1 - model.explained_fraction) / max(model.explained_fraction, 1e-100)
        row_count = max(
            _ROWS_PER_KURTOSIS * _compute_target_kurtosis(table),
            DETECTABLE_CHI_SQUARE * design_effect * noise_to_signal / MIN_VARIANCE_FRACTION,
        )
        if self._loader and not self._has_sample_weight:
            sufficient = _SUFFICIENT_ROW_FRACTION * design_effect * table.rows.source_row_count
            row_count = min(row_count, sufficient)
        return float(max(row_count, MIN_SAMPLE_SIZE, self._rare_value_row_count))

    @cached_property
    def _rare_value_row_count(self) -> int:
        """The sample size that hides no rare value with a large effect on y."""
        if self._loader is not None and self._loader.sampler.required_row_count is not None:
            return self._loader.sampler.required_row_count
        if self._table.row_count < _MIN_SAMPLE_SAVING * MIN_SAMPLE_SIZE:
            return 0  # All its rows are searched.
        table = self._table
        return max(
            (
                count_required_rows(
                    draw_audit_sample(table, slice(start, start + _AUDITED_BLOCK_WIDTH)),
                    table.row_count,
                )
                for start in range(0, len(table.features.values), _AUDITED_BLOCK_WIDTH)
            ),
            default=0,
        )

    def _has_loaded(self, unit_count: float) -> bool:
        return self._loader is None or self._loader.sampler.has_units(unit_count)

    def _load_sample(self, size: int, required_row_count: float) -> bool:
        """Load at least `size` rows, and return whether the columns are encoded as before."""
        previous = self._table
        # Loading costs a pass over the data, so load enough for the expected last search.
        while size < min(required_row_count, max_size := get_max_sample_size(previous)):
            size = _choose_next_size(size, required_row_count, max_size)
        if self._loader is not None:
            self._set_table(self._loader.load_sample(size))
        old, new = previous.features, self._table.features
        return old.factor_columns == new.factor_columns and np.array_equal(
            old.level_counts > 0, new.level_counts > 0
        )

    def _set_table(self, table: Table) -> None:
        if not self._may_infer_time:
            table = replace(table, rows=table.rows.remove_inferred_order())
        self._table = table


def _compute_target_kurtosis(table: Table) -> float:
    values, weights = table.target.values, table.rows.weights
    weights = np.ones(len(values)) if weights is None else weights
    squares = np.einsum("ij,ij,i->i", values, values, weights)
    return np.einsum("i,i", squares, squares) / squares.sum() ** 2 * len(squares)


def _choose_next_size(size: int, required_size: float, max_size: int) -> int:
    """Return the size of the sample after one of `size`.

    A size near `max_size` is raised past it, which saves one more search.
    """
    size = max(int(min(_GROWTH_FACTOR * size, _SIZE_MARGIN * required_size)), MIN_SAMPLE_SIZE)
    is_near_max = _MIN_SAMPLE_SAVING * size > max_size
    return max(size, int(_SIZE_MARGIN * max_size)) if is_near_max else size
