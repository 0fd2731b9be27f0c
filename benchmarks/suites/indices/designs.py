"""The largest error of any total or first-order index, on each experimental design."""

from functools import partial
from statistics import median

import numpy as np

from benchmarks.cases import make_repeated_case
from benchmarks.methods import call_first_py
from benchmarks.records import group_by_method
from benchmarks.suites.indices.simulation import get_true_indices, list_functions, simulate_runs
from workloads.designs import DESIGNS

ROW_COUNT, QUICK_ROW_COUNT = 4096, 128


def compute_max_error(name, row_count, design, seed):
    result = call_first_py("sensitivity", *simulate_runs(name, design, row_count, 0, seed))
    truth = get_true_indices(name, design)
    return max(np.abs(getattr(result, kind).values - truth[kind]).max() for kind in truth)


def summarize_errors(errors):
    return {"error": float(max(errors))}


def make_cases(quick):
    row_count = QUICK_ROW_COUNT if quick else ROW_COUNT
    draw_counts = dict.fromkeys(DESIGNS, 1)
    return {
        name: make_repeated_case(
            partial(compute_max_error, name, row_count), draw_counts, summarize_errors
        )
        for name in list_functions(quick)
    }


def tabulate_designs(records):
    for design in group_by_method(records):
        errors = {name: case[design]["error"] for name, case in records.items() if design in case}
        worst_function = max(errors, key=errors.get)
        yield {
            "design": design,
            "median": f"{median(errors.values()):.4f}",
            "worst": f"{errors[worst_function]:.3f}",
            "worst function": worst_function,
        }


TABLES = {"designs": tabulate_designs}
