"""Setting up what a `Sensitivity` computes on first use."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray

from first_py._api.common import CalibratedRun
from first_py._api.prediction import defer_fit
from first_py._api.runs import ReplayArguments, find_varying_outputs
from first_py._prediction.schema import InputSchema, read_training_column
from first_py._prediction.target import read_training_target
from first_py._prediction.target_labels import read_target_labels
from first_py._simulator.predictor import build_predictor
from first_py._sobol.estimators import EstimatorFactory
from first_py.model import FittedModel
from first_py.results import Indices
from first_py.surrogate import SurrogateModel

# Convergence is shown at so many run counts, in a geometric series that starts at this fraction of
# the runs, or at so many runs for each column if that is more.
_CONVERGENCE_POINT_COUNT = 7
_FIRST_RUN_FRACTION = 1 / 16
_MIN_RUNS_PER_COLUMN = 3
_MIN_RUN_COUNT = 10


def defer_model(
    run: CalibratedRun,
    factory: EstimatorFactory,
    task: str,
    threshold: float | None,
    names: Sequence[str],
    positive_class: Any,
) -> Callable[[], FittedModel]:
    """Copy what the model of `run` needs, and return the function that fits it.

    `names` are those of all factors.
    """
    source, table, trainer = run.source, run.fit.table, factory.trainer
    if trainer is None:
        deferred_fit = defer_fit(run, (), task, "auto", positive_class)
        return lambda: deferred_fit.model
    rows, container = table.rows.source_indices[: trainer.runs.values.shape[1]], source.container
    columns = tuple(read_training_column(source, column, rows)[1] for column in factory.columns)
    target = read_training_target(table, source, "regression")
    fit_predictor = partial(
        build_predictor,
        trainer,
        schema=InputSchema(columns, len(container.names), container.has_names),
        output_indices=tuple(find_varying_outputs(source)),
        constants=target.values[:, 0].copy(),
        replicate_stds=target.replicate_stds,
        threshold=threshold,
        factor_names=tuple(names[factor] for factor in trainer.runs.factor_of_column),
        target_name=read_target_labels(source, None, None).name,
        output_names=source.target.names,
    )
    return lambda: SurrogateModel(fit_predictor())


def compute_convergence(
    estimate_totals: Callable[..., Indices], arguments: ReplayArguments | None, final: Indices
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """Return run counts, and the total indices and errors from nested random subsets of the runs.

    `estimate_totals` takes `arguments`. The last row of each array is from `final`.
    """
    points = []
    for count in _list_run_counts(arguments) if arguments else ():
        assert arguments is not None
        y = arguments.y[:count]
        if not np.ptp(y, axis=0).any() or not np.ptp(arguments.X[:count], axis=0).all():
            continue
        row_options = {name: values[:count] for name, values in arguments.row_options.items()}
        try:
            with catch_warnings(action="ignore"):  # They would repeat those of the full call.
                indices = estimate_totals(
                    arguments.X[:count], y, **{**arguments.options, **row_options}
                )
        except ValueError:  # So few rows can lack a second group, or any run beyond a threshold.
            continue
        values, errors = np.zeros(len(final.names)), final.std_error.copy()
        values[arguments.factors], errors[arguments.factors] = indices.values, indices.std_error
        points.append((count, values, errors))
    points.append((final.n_rows, final.values, final.std_error))
    counts, values, errors = map(np.array, zip(*points, strict=True))
    return counts, values, errors


def _list_run_counts(arguments: ReplayArguments) -> Sequence[int]:
    row_count, column_count = arguments.X.shape
    first = max(
        row_count * _FIRST_RUN_FRACTION, _MIN_RUNS_PER_COLUMN * column_count, _MIN_RUN_COUNT
    )
    counts = np.unique(np.geomspace(first, row_count, _CONVERGENCE_POINT_COUNT).round().astype(int))
    return counts[counts < row_count].tolist()
