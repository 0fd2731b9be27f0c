"""The realized false discovery rate and the power of `fdr`, beside those of the default."""

import time
import warnings
from functools import partial

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.methods import call_first_py
from workloads.explanations import draw_weak_factors
from workloads.families import draw_problem

DRAW_COUNT = 100
METHODS = {"alpha=0.01": {}, "fdr=0.1": {"fdr": 0.1}}
PROBLEMS = {
    "20 equal factors in 500 × 500": draw_weak_factors,
    "correlated": partial(draw_problem, "correlated"),
    "many": partial(draw_problem, "many"),
}


def run_draw(draw, method, seed):
    problem, start = draw(seed), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        result = call_first_py("first", problem.X, problem.y, **problem.options, **METHODS[method])
    selected = set(result.support.nonzero()[0].tolist())
    return {
        "seconds": time.process_time() - start,
        "true_count": len(selected & problem.active),
        "active_count": len(problem.active),
        "false_fraction": len(selected - problem.active) / max(len(selected), 1),
    }


def make_cases(quick):
    draw_counts = dict.fromkeys(METHODS, DRAW_COUNT)
    return {
        name: make_repeated_case(partial(run_draw, draw), draw_counts, average_outcomes)
        for name, draw in list(PROBLEMS.items())[: 1 if quick else None]
    }


def tabulate_rates(records):
    for name, case in records.items():
        for method, record in case.items():
            yield {
                "problem": name,
                "option": f"`{method}`",
                "true factors found": f"{record['true_count']:.1f} of {record['active_count']:.1f}",
                "false discovery rate": f"{record['false_fraction']:.3f}",
                "median time": f"{record['seconds']:.2f} s",
            }


TABLES = {"false-discovery": tabulate_rates}
