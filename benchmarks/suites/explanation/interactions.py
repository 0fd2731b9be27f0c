"""How often `Selection.interactions` is right, with inputs that are correlated at 0.5."""

import warnings
from functools import partial

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.methods import call_first_py
from workloads.explanations import draw_function

DRAW_COUNT, CORRELATION, PAIR_COUNT = 100, 0.5, 2
RESPONSES = {"numbers": "number", "positive numbers": "positive", "two classes": "class"}


def find_pairs(seed, pair_count, response):
    """Return the true pairs of columns, and those that are reported, the strongest first."""
    function, X, y = draw_function(seed, CORRELATION, pair_count, response)
    with warnings.catch_warnings(action="ignore"):
        interactions = call_first_py("first", X, y).interactions
    return function.pairs, [tuple(int(name[1:]) for name in i.factors) for i in interactions]


def run_draw(response, method, seed):
    expected, reported = find_pairs(seed, PAIR_COUNT, response)
    return {
        "true_pairs_lead": set(reported[:PAIR_COUNT]) == expected,
        "additive_shows_none": not find_pairs(seed, 0, response)[1],
    }


def make_cases(quick):
    draw_counts = {"default": DRAW_COUNT}
    return {
        name: make_repeated_case(partial(run_draw, response), draw_counts, average_outcomes)
        for name, response in list(RESPONSES.items())[: 1 if quick else None]
    }


def tabulate_rates(records):
    for name, case in records.items():
        record = case["default"]
        yield {
            "y": name,
            "both true pairs lead": f"{record['true_pairs_lead']:.0%}",
            "an additive y shows none": f"{record['additive_shows_none']:.0%}",
            "runs of each": record["draws"],
        }


TABLES = {"interactions": tabulate_rates}
