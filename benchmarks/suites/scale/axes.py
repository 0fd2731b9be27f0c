"""Time and memory when one dimension of the input grows, usually tenfold."""

from functools import partial

import numpy as np

from benchmarks.cases import Case
from benchmarks.markdown import format_duration, format_number, format_speedup
from benchmarks.methods import call_first_py
from benchmarks.records import get_field
from benchmarks.timing import measure_peak_allocation, time_calls
from first_py._api.warm_up import compile_kernels
from workloads.timing_tables import (
    convert_to_categorical,
    convert_to_frame,
    make_additive,
    make_classes,
    make_correlated_linear,
    make_friedman,
)

SIZE_LABELS = "small", "large"


def make_friedman_call(function_name, row_count, column_count, **options):
    return partial(call_first_py, function_name, *make_friedman(row_count, column_count), **options)


def make_additive_call(function_name, row_count, column_count, active_count):
    return partial(
        call_first_py, function_name, *make_additive(row_count, column_count, active_count)
    )


def make_multiclass_call(row_count, class_count):
    return partial(call_first_py, "first", *make_classes(row_count, 10, class_count))


def make_multioutput_call(row_count, output_count):
    X, y = make_friedman(row_count, 10)
    rng = np.random.default_rng(1)
    outputs = np.outer(y, rng.normal(size=output_count))
    outputs += np.outer(X[:, 5], rng.normal(size=output_count))
    return partial(call_first_py, "first", X, outputs + rng.normal(size=outputs.shape))


def make_grouped_call(row_count, largest_group_size):
    groups = np.arange(row_count) // 10
    groups[:largest_group_size] = 0
    return make_friedman_call("first", row_count, 10, groups=groups)


def make_correlated_call(function_name, active_count):
    return partial(call_first_py, function_name, *make_correlated_linear(3000, 80, active_count))


def make_level_call(row_count, level_count):
    u, y = make_friedman(row_count, 10)
    levels = convert_to_categorical(u[:, 5], level_count)
    effects = np.random.default_rng(1).normal(size=level_count)[levels.codes]
    return partial(call_first_py, "first", convert_to_frame(u).assign(x5=levels), y + effects)


# For each axis, a function from a size to a call, and the two sizes.
AXES = {
    "`first`: columns, on 2,000 rows": (partial(make_friedman_call, "first", 2000), (1000, 10_000)),
    "`first`: active factors, on 20,000 × 200": (
        partial(make_additive_call, "first", 20_000, 200),
        (20, 200),
    ),
    "`rank_factors`: active factors, on 20,000 × 100": (
        partial(make_additive_call, "rank_factors", 20_000, 100),
        (10, 100),
    ),
    "`shapley_effects`: active factors, on 50,000 × 40": (
        partial(make_additive_call, "shapley_effects", 50_000, 40),
        (4, 40),
    ),
    "`substitutes`: active factors, on 3,000 × 80 correlated": (
        partial(make_correlated_call, "substitutes"),
        (6, 60),
    ),
    "`first`: levels of a category, on 20,000 × 10": (partial(make_level_call, 20_000), (30, 300)),
    "`first`: classes, on 200,000 × 10": (partial(make_multiclass_call, 200_000), (10, 100)),
    "`first`: classes, on 1,000,000 × 10": (partial(make_multiclass_call, 1_000_000), (9, 90)),
    "`first`: outputs, on 5,000 × 10": (partial(make_multioutput_call, 5000), (100, 1000)),
    "`first`: rows in the largest group, of 50,000": (
        partial(make_grouped_call, 50_000),
        (10, 45_000),
    ),
    "published `total_sobol`: rows, on 10 columns": (
        partial(make_friedman_call, "total_sobol", column_count=10, method="published"),
        (2000, 20_000),
    ),
}
QUICK_AXES = {
    "columns": (partial(make_friedman_call, "first", 300), (6, 60)),
    "active factors": (partial(make_additive_call, "first", 300, 6), (2, 4)),
    "levels": (partial(make_level_call, 300), (3, 30)),
    "classes": (partial(make_multiclass_call, 300), (3, 6)),
    "outputs": (partial(make_multioutput_call, 300), (2, 20)),
    "rows in the largest group": (partial(make_grouped_call, 300), (10, 100)),
}


def measure_axis(make_call, sizes, labels, settings):
    size_by_label = dict(zip(SIZE_LABELS, sizes, strict=True))
    compile_kernels()
    calls = {label: make_call(size_by_label[label]) for label in labels}
    # These traced calls are also the warm-up.
    peaks = {label: measure_peak_allocation(call) for label, call in calls.items()}
    records = time_calls(calls, quick=settings.quick)
    return {
        label: records[label] | {"size": size_by_label[label], "peak_mb": peaks[label]}
        for label in labels
    }


def make_cases(quick):
    axes = QUICK_AXES if quick else AXES
    return {name: Case(SIZE_LABELS, partial(measure_axis, *axis)) for name, axis in axes.items()}


def format_change(case, key, format_value):
    return " → ".join(format_value(get_field(case, label, key)) for label in SIZE_LABELS)


def tabulate_axes(records):
    for name, case in records.items():
        yield {
            "axis": name,
            "size": format_change(case, "size", partial(format_number, spec=",")),
            "time": format_change(case, "seconds", format_duration),
            "ratio": format_speedup(case, "small", "large"),
            "peak MB": format_change(case, "peak_mb", partial(format_number, spec=",.0f")),
        }


TABLES = {"axes": tabulate_axes}
