"""`stability`: how often each factor is selected over subsamples."""

from typing import Any, NamedTuple, Unpack

import numpy as np

from first_py._api.assumptions import describe_assumptions
from first_py._api.common import create_executor
from first_py._data import Table, take_rows
from first_py._data.loading import SampleLoader, load_all_rows
from first_py._data.reader import MIN_ROW_COUNT
from first_py._data.sample_sizes import MIN_SAMPLE_SIZE
from first_py._model.raw_values import StoredValues
from first_py._neighbors.builders import build_neighbor_scorer
from first_py._parallel import parallel_map
from first_py._selection import published
from first_py._selection.config import SearchConfig, build_search_config
from first_py._selection.goals import apply_goal, relax_size_limit
from first_py._selection.history import SearchHistory
from first_py._selection.sample_size import NestedSampleSearch
from first_py.options import Goal, Options, SharedKeywords, check_count, check_fraction, draw_seed
from first_py.results import Stability

# The options that a selection on an encoded table reads. Others, such as `backend`, may not pickle.
_TASK_OPTIONS = "method", "n_knn", "n_mc", "twin_mc"
# A selection shorter than this spends most of its time in Python, holding the GIL.
_MAX_GIL_BOUND_SECONDS = 0.1


class _SubsampleTask(NamedTuple):
    """One selection, which runs whole on one worker."""

    seed: int
    fraction: float
    jitter: float
    config: SearchConfig
    options: Options


class _SubsampleResult(NamedTuple):
    """The selected factors, and the number of rows that the default search required."""

    selected: tuple[int, ...]
    required_row_count: float = 0.0


def stability(
    X: Any,
    y: Any,
    *,
    goal: Goal = "needed",
    n_subsamples: int = 50,
    fraction: float = 0.5,
    jitter: float = 0.0,
    n_forward: int = 2,
    alpha: float = 0.01,
    include: Any = None,
    max_factors: int | None = None,
    **options: Unpack[SharedKeywords],
) -> Stability:
    """Count how often `first` selects each factor on random parts of the data.

    Rows are drawn without replacement, since copies would be each other's nearest neighbours.
    Groups and replicated runs stay whole. Of a large table, the default method takes parts of a
    sample, which grows until each part has the rows that its selection needs.

    Parameters
    ----------
    X, y
        As for `first`.
    n_subsamples : int
        The number of selections.
    fraction : float
        The share of the rows, or of the groups, in each subsample.
    jitter : float
        Normal noise to add to each ordered column, in standard deviations of the column as the
        method scales it; less than 1.
    goal, n_forward, alpha, include, max_factors, **options
        As for `first`.

    Returns
    -------
    Stability
        With the `frequency` of each factor.
    """
    check_count("n_subsamples", n_subsamples, 1)
    check_fraction("fraction", fraction)
    check_fraction("jitter", jitter, zero_allowed=True)
    settings = Options.from_keywords(options)
    rng = settings.create_rng()
    with create_executor(settings):
        if settings.method == "published":
            loader, table = None, load_all_rows(X, y, settings, rng).table
        else:
            loader = SampleLoader(X, y, settings, rng)
            table = loader.load_sample(MIN_SAMPLE_SIZE / fraction)
            # A task can find rare values only among the rows that are loaded.
            required_count = (loader.sampler.required_row_count or 0) / fraction
            if not loader.sampler.has_units(required_count):
                table = loader.load_sample(required_count)
        _check_subsample_size(table, fraction, settings.n_knn)
        config = build_search_config(
            table.features,
            goal=goal,
            n_forward=n_forward,
            alpha=alpha,
            include=include,
            max_factors=max_factors,
        )
        # All rows decide what their order means better than a subsample does.
        if table.rows.is_time_inferred or table.rows.lattice_kind:
            history = SearchHistory(table.features.names)
            read_values = None if loader is None else loader.read_values
            search = NestedSampleSearch(
                table, config, history, settings.n_knn, read_values=read_values
            )
            table = search.select_factors().table
        task_options = Options(**{name: getattr(settings, name) for name in _TASK_OPTIONS})
        tasks = [
            _SubsampleTask(draw_seed(rng), fraction, jitter, config, task_options)
            for _ in range(n_subsamples)
        ]
        counts = np.zeros(len(table.features.names))
        for selected in _run_selections(table, tasks, loader):
            counts[list({*selected, *config.included_factors, *config.included_constants})] += 1
    frequencies = counts / n_subsamples
    return Stability(
        table.features.names,
        frequencies,
        int(n_subsamples),
        settings.method,
        **describe_assumptions(table),
    )


def _run_selections(
    table: Table, tasks: list[_SubsampleTask], loader: SampleLoader | None
) -> list[tuple[int, ...]]:
    """Return the selection of each task. One with too few rows is rerun on a larger sample."""
    fraction, column_count = tasks[0].fraction, len(table.features.values)
    task_seconds = 0.01 + 2e-7 * fraction * min(table.row_count, 100_000) * (column_count + 100)
    # Jitter moves the ranks, which the exact values would undo.
    stored = (
        StoredValues.from_source(loader.source, table) if loader and not tasks[0].jitter else None
    )
    results = parallel_map(
        _select_on_subsample,
        (table, stored),
        tasks,
        seconds=task_seconds * len(tasks),
        label="subsamples",
        holds_gil=task_seconds < _MAX_GIL_BOUND_SECONDS,
    )
    selections, required_sizes = [], {}
    for task, (selected, required_row_count) in zip(tasks, results, strict=True):
        if loader is None or loader.sampler.has_units(required_row_count / fraction):
            selections.append(selected)
        else:
            required_sizes[task] = required_row_count / fraction
    if loader is not None and required_sizes:
        table = loader.load_sample(2 * max(required_sizes.values()))
        selections += _run_selections(table, list(required_sizes), loader)
    return selections


def _select_on_subsample(
    shared: tuple[Table, StoredValues | None], task: _SubsampleTask
) -> _SubsampleResult:
    table, stored = shared
    rng, groups = np.random.default_rng(task.seed), table.rows.groups
    unit_count = _count_units(table)
    is_drawn = rng.permutation(unit_count) < round(task.fraction * unit_count)
    table = take_rows(table, np.flatnonzero(is_drawn if groups is None else is_drawn[groups]))
    if task.jitter:
        table = _add_jitter(table, task.jitter, rng)
    history = SearchHistory(table.features.names)
    if task.options.method == "published":
        scorer = build_neighbor_scorer(table, task.options, task.seed)
        return _SubsampleResult(published.select_factors(scorer, task.config, history))
    fit = NestedSampleSearch(
        table,
        relax_size_limit(task.config),
        history,
        task.options.n_knn,
        read_values=None if stored is None else stored.read_values,
    ).select_factors()
    selection = apply_goal(fit, table, None, task.config, history)
    return _SubsampleResult(selection.selected, fit.required_row_count)


def _count_units(table: Table) -> int:
    """Return the number of groups in `table`, or of rows if it has no groups."""
    return table.row_count if table.rows.groups is None else int(table.rows.groups[-1]) + 1


def _check_subsample_size(table: Table, fraction: float, n_knn: int | None) -> None:
    has_groups, unit_count = table.rows.groups is not None, _count_units(table)
    min_count = 2 if has_groups else max(MIN_ROW_COUNT, n_knn or 0)
    if round(fraction * unit_count) < min_count:
        raise ValueError(
            f"Each subsample needs at least {min_count} {'groups' if has_groups else 'rows'}, "
            f"which a fraction of {fraction} of {unit_count} does not give. Raise fraction."
        )


def _add_jitter(table: Table, jitter: float, rng: np.random.Generator) -> Table:
    """Add normal noise of `jitter` standard deviations to the ordered columns of `table`."""
    features = table.features
    values = features.values.copy()
    for column in np.flatnonzero(features.level_counts == 0):
        sentinel = features.missing_sentinels[column]
        is_present = values[column] < sentinel
        if len(present := values[column, is_present]):
            noisy = rng.normal(present, jitter * present.std())
            # A value at or above the sentinel would be read as missing.
            values[column, is_present] = np.minimum(noisy, (present.max() + sentinel) / 2)
    return table.replace_features(
        values=values, ranked_counts=np.zeros_like(features.ranked_counts)
    )
