"""The default on rasters and panels that are stored line by line."""

import warnings
from functools import partial

import numpy as np

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.methods import compute_support
from workloads.dependent_rows import draw_masked_raster_table, draw_panel_table, draw_raster_table
from workloads.seeding import make_rng

DRAW_COUNTS = {"inferred": 100, "given": 100, "independent": 10}
SCENARIOS = {
    "smooth_raster": draw_raster_table,
    "rough_raster": partial(draw_raster_table, is_rough=True),
    "masked_raster": draw_masked_raster_table,
    "short_panel": partial(draw_panel_table, time_counts=(4, 12), subject_counts=(200, 2000)),
    "long_panel": partial(draw_panel_table, time_counts=(20, 100), subject_counts=(30, 150)),
}


def evaluate_selection(name, method, seed):
    X, y, is_true, given_options = SCENARIOS[name](make_rng(name, seed))
    options = {"inferred": {}, "given": given_options, "independent": {"time": False}}[method]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        support = compute_support(X, y, **options)
    return {"false_positive_rate": support[~is_true].any(), "power": np.mean(support[is_true])}


def make_cases(quick):
    return {
        name: make_repeated_case(partial(evaluate_selection, name), DRAW_COUNTS, average_outcomes)
        for name in list(SCENARIOS)[:: 2 if quick else 1]
    }


def tabulate_error_rates(records):
    for name, case in records.items():
        for method, record in case.items():
            yield {
                "table": name.replace("_", " "),
                "structure": method,
                "draws": record["draws"],
                "FWER": f"{record['false_positive_rate']:.0%}",
                "power": f"{record['power']:.0%}",
            }


TABLES = {"lattices": tabulate_error_rates}
