"""Errors and coverage on tall, noisy tables, whose rows beyond a sample the default streams."""

from functools import partial

import numpy as np

from benchmarks.cases import make_repeated_case, sum_outcomes
from benchmarks.markdown import format_number
from first_py import first
from workloads.noisy_tables import NOISY_TABLES

ROW_COUNT, DRAW_COUNT = 1_000_000, 25
FIRST_SEED = 1000  # The earlier seeds were used to develop the method.


def run_draw(name, row_count, method, seed):
    table = NOISY_TABLES[name](np.random.default_rng(FIRST_SEED + seed), row_count)
    result = first(table.X, table.y, sample_weight=table.weights, n_jobs=1)
    selected, active = set(np.flatnonzero(result.support).tolist()), sorted(table.active)
    is_covered = []
    if table.importance is not None:
        lower, upper = result.confidence_interval()
        is_covered = ((lower <= table.importance) & (table.importance <= upper))[active].tolist()
    return {
        "false_runs": bool(selected - table.active),
        "found": len(selected & table.active),
        "active": len(active),
        "covered": sum(is_covered),
        "intervals": len(is_covered),
    }


def make_cases(quick):
    row_count = 2000 if quick else ROW_COUNT
    return {
        name: make_repeated_case(
            partial(run_draw, name, row_count), {"default": DRAW_COUNT}, sum_outcomes
        )
        for name in NOISY_TABLES
    }


def tabulate_errors(records):
    for name, case in records.items():
        record = case["default"]
        coverage = record["covered"] / record["intervals"] if record["intervals"] else None
        yield {
            "table": name,
            "draws": record["draws"],
            "with a false factor": record["false_runs"],
            "recall": format_number(record["found"] / record["active"], ".0%"),
            "coverage": format_number(coverage, ".0%"),
        }


TABLES = {"noisy-tables": tabulate_errors}
