"""The time of other functions against that of `first`, with many active factors or classes."""

from functools import partial

from benchmarks.cases import Case
from benchmarks.markdown import format_duration, format_speedup
from benchmarks.methods import call_first_py
from benchmarks.records import get_field
from benchmarks.timing import time_calls, warm_up
from workloads.timing_tables import (
    make_correlated_linear,
    make_friedman,
    make_softmax_classes,
    make_sparse_linear,
)

# For each input: its generator, its full and quick sizes, and the functions beside `first`.
INPUTS = {
    "200 active of 300 correlated columns": (
        make_correlated_linear,
        (5000, 300, 200),
        (300, 12, 9),
        ["substitutes"],
    ),
    "50 correlated columns, all active": (
        make_correlated_linear,
        (5000, 50, 50),
        (300, 6, 6),
        ["rank_factors", "shapley_effects"],
    ),
    "100 classes, 10 columns": (
        make_softmax_classes,
        (5000, 10, 100),
        (300, 5, 5),
        ["sensitivity"],
    ),
    "200 active of 100,000 sparse columns": (
        make_sparse_linear,
        (5000, 100_000, 200),
        (300, 50, 3),
        [],
    ),
}


def count_selected(result):
    return {"selected": len(result.selected)} if hasattr(result, "selected") else {}


def time_functions(make_table, function_names, settings):
    X, y = make_table()
    for name in function_names:
        warm_up(partial(call_first_py, name), *make_friedman(300, 6))
    calls = {name: partial(call_first_py, name, X, y) for name in function_names}
    return time_calls(calls, quick=settings.quick, describe=count_selected)


def make_cases(quick):
    return {
        name: Case(
            ["first", *functions], partial(time_functions, partial(make_table, *sizes[quick]))
        )
        for name, (make_table, *sizes, functions) in INPUTS.items()
    }


def tabulate_functions(records):
    for name, case in records.items():
        for function_name in case:
            yield {
                "input": name,
                "function": f"`{function_name}`",
                "time": format_duration(get_field(case, function_name)),
                "against `first`": format_speedup(case, "first", function_name),
                "selected": str(get_field(case, function_name, "selected") or "–"),
            }


TABLES = {"many_factors": tabulate_functions}
