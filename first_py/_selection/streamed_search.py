"""Continuing a search with the rows beyond its sample, which are streamed instead of loaded."""

from collections.abc import Callable
from math import exp

import numpy as np

from first_py._data.loading import SampleLoader
from first_py._data.table import Table
from first_py._inference.drop_one_test import get_decisive_log_p
from first_py._inference.selection_model import SelectionModel
from first_py._kernels.histogram import BIN_COUNT
from first_py._model.hyperparameters import (
    MAX_NOISE_FRACTION,
    MAX_PASS_COUNT,
    MAX_SCREENED_OUTPUTS,
)
from first_py._parallel import Stage, report_stage
from first_py._selection.calibrated import CalibratedSearch
from first_py._selection.config import SearchConfig
from first_py._selection.history import SearchHistory
lazy from first_py._streaming.encoder import BatchEncoder
lazy from first_py._streaming.refinement import StreamedFit

# A stream merges no replicates. That makes no difference if they are as few as chance matches.
_MAX_MEAN_SQUARED_COUNT = 1.1


def can_stream(table: Table, loader: SampleLoader) -> bool:
    """Return whether `table` is a sample of independent rows, whose further rows a pass can use."""
    rows = table.rows
    structures = rows.groups, rows.times, rows.coordinates, rows.events
    return (
        loader.sample.rate < 1
        and all(structure is None for structure in structures)
        and not _has_many_replicates(table)
        # A pass has no sums for the levels beyond these, which a smoother would find.
        and int(table.features.level_counts.max(initial=0)) <= BIN_COUNT
        and table.target.values.shape[1] <= MAX_SCREENED_OUTPUTS
    )


def _has_many_replicates(table: Table) -> bool:
    """Return whether replicates are a notable part of the rows, or of the variance of y."""
    if (counts := table.rows.replicate_counts) is None:
        return False
    weights = 1 if table.rows.weights is None else table.rows.weights
    squares = np.square(table.target.values).sum(axis=1) * weights**2
    mean_squares = np.mean(counts**2), np.average(counts**2, weights=squares)
    return bool(max(mean_squares) > _MAX_MEAN_SQUARED_COUNT)


def search_stream(
    model: SelectionModel,
    loader: SampleLoader,
    row_count: float,
    config: SearchConfig,
    history: SearchHistory,
    create_search: Callable[[SelectionModel], CalibratedSearch],
) -> CalibratedSearch | None:
    """Run the forward search from `model` with the precision of at least about `row_count` rows.

    The result is None if streaming cannot give that, and a larger sample must be loaded.
    """
    sampler = loader.sampler
    batch = sampler.read_as_batch(loader.sample)
    if (encoder := BatchEncoder.fit(model.dataset, batch, loader.source.input_indices)) is None:
        return None
    del batch
    stream = sampler.create_stream(row_count)
    report_stage(Stage.FORWARD, f"on {stream.row_count:,.0f} rows")
    fit = StreamedFit(model, sampler, stream, encoder)
    model = fit.transfer_model(model)
    fit.prepare_tests(model)
    step_count = len(history.steps)
    for _ in range(MAX_PASS_COUNT):
        if fit.is_pool_truncated:
            break
        fit.run_pass(model, config.compute_level(model.factors))
        if fit.noise_fraction > MAX_NOISE_FRACTION:
            break
        model = fit.transfer_model(model).select_terms()
        history.reason_suffix = f", on {model.dataset.table.rows.source_row_count:,} rows"
        search = create_search(model)
        search.run_forward(with_interactions=False)
        model = search.model
        fit.prepare_tests(model)
        if fit.is_complete and config.fdr is None:
            for decision in search.eliminate_factors():
                is_borderline = (decision.p_value or 0) > exp(get_decisive_log_p(model))
                if is_borderline and decision.hypothesis and decision.hypothesis.term:
                    fit.add_controls(search.model, decision.factors[0], decision.hypothesis.term)
            model = search.model
        if fit.is_complete:
            return search
    del history.steps[step_count:]
    return None
