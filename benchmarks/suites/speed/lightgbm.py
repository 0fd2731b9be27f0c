"""The time of `first` on synthetic tables, beside one fit of a default LightGBM."""

from functools import partial

lazy from lightgbm import LGBMRegressor

from benchmarks.markdown import format_durations, format_shape, format_speedup
from benchmarks.methods import call_first_py
from benchmarks.timing import make_timed_case
from workloads.families import draw_problem
from workloads.timing_tables import (
    make_friedman,
    make_noisy_categories,
    make_noisy_event,
    make_pure_noise,
    make_weak_factors,
)

FRIEDMAN_SHAPES = (
    (1000, 10),
    (10_000, 10),
    (10_000, 100),
    (100_000, 20),
    (1_000_000, 20),
    (500, 5000),
)
# The noisier y is, the more rows the default reads.
NOISY_TABLES = {
    "30 weak factors, 1,000,000 × 40": partial(make_weak_factors, 1_000_000, 40, 30),
    "noisy categories, 1,000,000 × 6": partial(make_noisy_categories, 1_000_000, 6),
    "a noisy event, 500,000 × 30": partial(make_noisy_event, 500_000, 30),
    "pure noise, 1,000,000 × 20": partial(make_pure_noise, 1_000_000, 20),
}
FAMILIES = "many", "levels"


def compute_lightgbm_importances(X, y):
    return LGBMRegressor(n_jobs=1, verbose=-1).fit(X, y).feature_importances_


def make_lightgbm_case(make_data):
    functions = {
        "default": partial(call_first_py, "first"),
        "lightgbm": compute_lightgbm_importances,
    }
    return make_timed_case(make_data, functions)


def draw_family_table(family):
    problem = draw_problem(family, 0)
    return problem.X, problem.y


def make_cases(quick):
    tables = {
        f"Friedman, {format_shape(*shape)}": partial(make_friedman, *shape)
        for shape in ([(300, 8)] if quick else FRIEDMAN_SHAPES)
    }
    if not quick:
        tables |= NOISY_TABLES
        tables |= {f"family `{family}`": partial(draw_family_table, family) for family in FAMILIES}
    return {name: make_lightgbm_case(make_data) for name, make_data in tables.items()}


def tabulate_times(records):
    for name, case in records.items():
        yield {
            "table": name,
            **format_durations(case, ["default", "lightgbm"]),
            "speedup": format_speedup(case, "default", "lightgbm"),
        }


TABLES = {"lightgbm": tabulate_times}
