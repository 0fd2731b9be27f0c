"""Selected and equivalent factors on real X with a simulated y, whose true factors are known."""

import warnings

from benchmarks.cases import make_repeated_case, sum_outcomes
from benchmarks.methods import call_first_py
from workloads import plasmode

DRAW_COUNT = 400


def run_draw(method, seed):
    problem = plasmode.draw_problem(seed, plasmode.HELD_OUT_PARTITION)
    with warnings.catch_warnings(action="ignore"):
        result = call_first_py("first", problem.X, problem.y)
    sets = [{name, *others} for name, others in result.equivalent_factors.items()]
    return {
        "has_false_factor": not problem.active.issuperset(result.selected),
        "has_false_set": any(problem.active.isdisjoint(members) for members in sets),
        "active_count": len(problem.active),
        "selected_active_count": len(problem.active.intersection(result.selected)),
        "covered_active_count": len(problem.active & set().union(*sets)),
        "set_count": len(sets),
        "member_count": sum(map(len, sets)),
    }


def make_cases(quick):
    return {"plasmode": make_repeated_case(run_draw, {"default": DRAW_COUNT}, sum_outcomes)}


def tabulate_rates(records):
    for case in records.values():
        totals = case["default"]
        rows = [
            ("selected", "has_false_factor", "selected_active_count", "set_count"),
            ("selected or equivalent", "has_false_set", "covered_active_count", "member_count"),
        ]
        for label, false_key, recall_key, size_key in rows:
            yield {
                "factors": label,
                "runs with a false set": f"{totals[false_key] / totals['draws']:.1%}",
                "recall": f"{totals[recall_key] / totals['active_count']:.1%}",
                "mean set size": f"{totals[size_key] / max(totals['set_count'], 1):.2f}",
            }


TABLES = {"equivalence": tabulate_rates}
