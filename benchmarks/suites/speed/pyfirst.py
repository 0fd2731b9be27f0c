"""Both methods beside pyfirst and a loop of k-d tree searches: times, results and memory."""

from functools import partial

from benchmarks.markdown import (
    MISSING,
    format_durations,
    format_number,
    format_shape,
    format_speedup,
)
from benchmarks.methods import (
    METHOD_OPTIONS,
    call_first_py,
    describe_importances,
    get_feasible_functions,
)
from benchmarks.peers.pyfirst import call_pyfirst, call_pyfirst_exactly
from benchmarks.records import filter_cases, get_field
from benchmarks.timing import make_timed_case
from workloads.timing_tables import TUNING_INPUTS, make_friedman

FRIEDMAN_SHAPES = (1000, 10), (1000, 100), (1000, 1000), (10_000, 10), (10_000, 100), (100_000, 20)
INPUT_SHAPES = (1000, 100), (10_000, 20)
INDEX_SHAPES = {"total_sobol": (10_000, 5), "shapley_effects": (10_000, 8)}
QUICK_SHAPE = 300, 6
PEERS = "pyfirst", "loop"


def make_selection_case(make_table, shape, functions, traced=()):
    """Return a case that times the importance `functions` on `make_table(*shape)`."""
    return make_timed_case(
        partial(make_table, *shape),
        functions,
        describe=describe_importances,
        traced=traced,
        exact_functions={"pyfirst": partial(call_pyfirst_exactly, "first", return_option="total")},
    )


def make_index_case(function_name, shape):
    functions = {
        "published": lambda X, y: call_first_py(function_name, X, y, method="published").values,
        "pyfirst": partial(call_pyfirst, function_name),
    }
    return make_timed_case(partial(make_friedman, *shape), functions, describe=describe_importances)


def make_cases(quick):
    tables = {
        f"friedman/{format_shape(*shape)}": (make_friedman, shape)
        for shape in ([QUICK_SHAPE] if quick else FRIEDMAN_SHAPES)
    }
    for name, make_table in TUNING_INPUTS.items():
        for shape in [QUICK_SHAPE] if quick else INPUT_SHAPES:
            tables[f"inputs/{name}, {format_shape(*shape)}"] = make_table, shape
    cases = {
        name: make_selection_case(
            make_table, shape, get_feasible_functions(shape[0]), traced=METHOD_OPTIONS
        )
        for name, (make_table, shape) in tables.items()
    }
    for function_name, full_shape in INDEX_SHAPES.items():
        shape = QUICK_SHAPE if quick else full_shape
        cases[f"indices/`{function_name}`, {format_shape(*shape)}"] = make_index_case(
            function_name, shape
        )
    return cases


def format_agreement(case, peer):
    """Format whether "published" and `peer` select the same columns, and the largest difference."""
    actual = get_field(case, "published", "importance")
    expected = get_field(case, peer, "importance")
    if actual is None or expected is None:
        return MISSING
    differences = [
        abs(actual.get(column, 0) - expected.get(column, 0)) for column in actual | expected
    ]
    selection = "same" if actual.keys() == expected.keys() else "different"
    return f"{selection}, {max(differences, default=0):.1g}"


def tabulate_times(prefixes, records):
    for prefix in prefixes:
        for name, case in filter_cases(records, prefix).items():
            yield {
                "case": name,
                **format_durations(case, [*METHOD_OPTIONS, *PEERS]),
                "default vs pyfirst": format_speedup(case, "default", "pyfirst"),
                **{
                    f"published vs {peer}": format_speedup(case, "published", peer)
                    for peer in PEERS
                },
            }


def tabulate_results(records):
    for name, case in (filter_cases(records, "friedman") | filter_cases(records, "inputs")).items():
        row = {"case": name}
        for peer in PEERS:
            row[f"{peer}: selection, largest difference"] = format_agreement(case, peer)
        for method in METHOD_OPTIONS:
            row[f"{method}: peak MB"] = format_number(get_field(case, method, "peak_mb"), ".1f")
        yield row


TABLES = {
    "speed": partial(tabulate_times, ["friedman", "inputs", "indices"]),
    "speed_results": tabulate_results,
}
