"""The default where the rows of a group, or of a time, share a level that can hide a factor."""

from functools import partial

from benchmarks.cases import average_outcomes, make_repeated_case
from benchmarks.methods import compute_support
from workloads.dependent_rows import draw_level_table
from workloads.seeding import make_rng

DRAW_COUNTS = {"default": 100}
# The option that declares the sets of rows, and their number.
SCENARIOS = {
    "8 groups": ("groups", 8),
    "20 groups": ("groups", 20),
    "200 groups": ("groups", 200),
    "40 times": ("time", 40),
}


def evaluate_selection(name, method, seed):
    option, level_count = SCENARIOS[name]
    X, y, codes = draw_level_table(make_rng(name, seed), level_count)
    support = compute_support(X, y, **{option: codes})
    return {"false_positive_rate": support[1:].any(), "power": support[0]}


def make_cases(quick):
    return {
        name: make_repeated_case(partial(evaluate_selection, name), DRAW_COUNTS, average_outcomes)
        for name in list(SCENARIOS)[:: 3 if quick else 1]
    }


def tabulate_error_rates(records):
    for name, case in records.items():
        yield {
            "levels of": name,
            "draws": case["default"]["draws"],
            "FWER": f"{case['default']['false_positive_rate']:.0%}",
            "power": f"{case['default']['power']:.0%}",
        }


TABLES = {"levels": tabulate_error_rates}
