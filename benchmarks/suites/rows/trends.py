"""The default on unrelated series that all trend, with and without `time`."""

import warnings
from functools import partial

import numpy as np

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.methods import compute_support
from workloads.dependent_rows import TRENDING_FAMILIES, draw_trending_table
from workloads.families.problem import draw_sizes
from workloads.seeding import make_rng

DRAW_COUNTS = {"time": 100, "auto": 100}
# Each case's family, and its range of rows.
CASES = {name: (name, (100, 2000)) for name in TRENDING_FAMILIES} | {
    "short_walks": ("drifting_walks", (25, 80))
}


def evaluate_selection(name, method, seed):
    """Select on one table without a factor, and on one where the last column is a factor."""
    (family, row_range), rng = CASES[name], make_rng(name, seed)
    row_count, column_count, _ = draw_sizes(rng, rows=row_range, columns=(2, 10))
    time = np.arange(row_count) if method == "time" else "auto"
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        null_support, support = (
            compute_support(
                *draw_trending_table(rng, family, row_count, column_count, slope), time=time
            )
            for slope in (0, 1)
        )
    return {
        "null_false_positive_rate": null_support.any(),
        "false_positive_rate": support[:-1].any(),
        "power": support[-1],
    }


def make_cases(quick):
    return {
        name: make_repeated_case(partial(evaluate_selection, name), DRAW_COUNTS, average_outcomes)
        for name in list(CASES)[: 1 if quick else None]
    }


def tabulate_error_rates(records):
    for name, case in records.items():
        for method, record in case.items():
            yield {
                "series": name.replace("_", " "),
                "`time`": "given" if method == "time" else "inferred",
                "draws": record["draws"],
                "FWER, no factor": f"{record['null_false_positive_rate']:.0%}",
                "FWER, one factor": f"{record['false_positive_rate']:.0%}",
                "power": f"{record['power']:.0%}",
            }


TABLES = {"trends": tabulate_error_rates}
