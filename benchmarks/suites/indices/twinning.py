"""The error of published total indices from `n_mc` rows, sampled at random or by twinning."""

from functools import partial

import numpy as np

from benchmarks.cases import make_case
from benchmarks.markdown import format_number, format_ratio, format_shape
from benchmarks.methods import call_first_py
from benchmarks.records import get_field
from workloads.timing_tables import make_friedman

SHAPES = (10_000, 5), (10_000, 10), (100_000, 5)
SAMPLE_SIZE = 500
DRAW_COUNT = 60


def measure_sampling_error(shape, method, settings):
    """Return the RMSE against all rows. With `noise=False`, an index is a loss over Var(y)."""
    X, y = make_friedman(*shape)
    estimate = partial(call_first_py, "total_sobol", X, y, noise=False, method="published")
    exact_values = estimate().values
    errors = [
        estimate(random_state=seed, n_mc=SAMPLE_SIZE, twin_mc=method == "twinning").values
        - exact_values
        for seed in range(settings.limit_draws(DRAW_COUNT))
    ]
    return {"rmse": float(np.sqrt(np.mean(np.square(errors)))), "draws": len(errors)}


def make_cases(quick):
    return {
        format_shape(*shape): make_case(
            ["random", "twinning"], partial(measure_sampling_error, shape)
        )
        for shape in ([(1000, 5)] if quick else SHAPES)
    }


def tabulate_errors(records):
    for name, case in records.items():
        random_rmse = get_field(case, "random", "rmse")
        twinning_rmse = get_field(case, "twinning", "rmse")
        yield {
            "table": name,
            "RMSE, random": format_number(random_rmse, ".4f"),
            "RMSE, twinning": format_number(twinning_rmse, ".4f"),
            "ratio": format_ratio(twinning_rmse, random_rmse),
        }


TABLES = {"twinning": tabulate_errors}
