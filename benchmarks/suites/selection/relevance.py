"""`goal="relevant"` beside Boruta. A relevant column is active, or depends on an active one."""

import warnings
from functools import cache, partial
from itertools import count

import numpy as np

from benchmarks.cases import make_repeated_case, sum_outcomes
from benchmarks.markdown import format_duration
from benchmarks.methods import compute_support
from benchmarks.peers.selectors import select_by_documented_boruta
from benchmarks.timing import time_call
from workloads.families import draw_problem, find_relevant_columns

FAMILIES = "derived", "triples", "correlated"
# Boruta takes up to minutes for each draw.
DRAW_COUNTS = {"relevant": 200, "relevant, on Boruta's draws": 5, "boruta": 5}
QUICK_BORUTA_ITERATIONS = 3


@cache
def find_seed(family, index):
    """Return the seed of the problem at `index` in `generate_relevance_problems(family)`."""
    for seed in count(find_seed(family, index - 1) + 1 if index else 0):
        if find_relevant_columns(family, draw_problem(family, seed)) is not None:
            return seed


def evaluate_problem(family, boruta_options, method, index):
    problem = draw_problem(family, find_seed(family, index))
    is_relevant = find_relevant_columns(family, problem)
    if method == "boruta":
        select = partial(select_by_documented_boruta, **boruta_options)
    else:
        select = partial(compute_support, goal="relevant")
    with warnings.catch_warnings(action="ignore"):
        timing = time_call(select, problem.X, problem.y)
    return {
        "seconds": timing.cpu_seconds,
        "true_positives": int(np.sum(timing.result & is_relevant)),
        "relevant": int(is_relevant.sum()),
        "false_positive_runs": int(np.any(timing.result & ~is_relevant)),
    }


def make_cases(quick):
    boruta_options = {"max_iter": QUICK_BORUTA_ITERATIONS} if quick else {}
    return {
        family: make_repeated_case(
            partial(evaluate_problem, family, boruta_options), DRAW_COUNTS, sum_outcomes
        )
        for family in (["derived"] if quick else FAMILIES)
    }


def tabulate_relevance(records):
    for family, case in records.items():
        for method, record in case.items():
            yield {
                "family": family,
                "selector": method,
                "draws": record["draws"],
                "relevant columns selected": "{true_positives:,} of {relevant:,}".format(**record),
                "runs with a false positive": record["false_positive_runs"],
                "time per run": format_duration(record["seconds"] / record["draws"]),
            }


TABLES = {"relevance": tabulate_relevance}
