"""The time of every public function, of each container, and on held-out kinds of input."""

from functools import partial

lazy import polars

import first_py
from benchmarks.markdown import format_shape
from benchmarks.methods import (
    METHOD_OPTIONS,
    PYFIRST_APPROXIMATE_OPTIONS,
    PYFIRST_MAX_ROWS,
    SUBSAMPLE_OPTIONS,
    call_first_py,
)
from benchmarks.peers.pyfirst import PYFIRST_FUNCTIONS, call_pyfirst, fit_pyfirst_selector
from benchmarks.suites.speed.pyfirst import tabulate_times
from benchmarks.timing import make_timed_case
from workloads.timing_tables import HELD_OUT_INPUTS, convert_to_frame, make_friedman

ROW_COUNTS = 100, 10_000, 1_000_000
# The largest shape at which each function is timed.
MAX_SHAPES = {
    "first": (1_000_000, 10),
    "total_sobol": (1_000_000, 5),
    "first_order_sobol": (1_000_000, 5),
    "shapley_effects": (10_000, 5),
    "sensitivity": (1_000_000, 5),
    "rank_factors": (1_000_000, 5),
    "substitutes": (10_000, 10),
    "stability": (10_000, 10),
}
CONTAINER_COLUMN_COUNT = 10
# pyfirst rejects multiclass responses, and would expand 5,000 levels to 5,000 columns.
INPUTS_WITHOUT_PEER = "10 classes", "5,000 levels"
TWINNING_OPTIONS = {"n_mc": 500, "twin_mc": True}

run_first = partial(call_first_py, "first")
run_pyfirst = partial(call_pyfirst, "first")


def make_pandas_table(row_count, column_count):
    X, y = make_friedman(row_count, column_count)
    return convert_to_frame(X), y


def make_polars_table(row_count, column_count):
    X, y = make_friedman(row_count, column_count)
    return polars.DataFrame(X, orient="row"), polars.Series(y)


def fit_selector(X, y, **options):
    return first_py.FirstSelector(n_jobs=1, **options).fit_transform(X, y)


def make_comparison_case(make_table, shape, function, peer_function):
    """Return a case that times `function` by both methods, and `peer_function` unless it is None.

    Above `PYFIRST_MAX_ROWS`, the published method and pyfirst average over a subsample.
    """
    is_large = shape[0] > PYFIRST_MAX_ROWS
    functions = {name: partial(function, **options) for name, options in METHOD_OPTIONS.items()}
    if is_large:
        functions["published"] = partial(functions["published"], **SUBSAMPLE_OPTIONS)
    if peer_function:
        functions["pyfirst"] = partial(
            peer_function, **(PYFIRST_APPROXIMATE_OPTIONS if is_large else {})
        )
    return make_timed_case(partial(make_table, *shape), functions)


def generate_function_cases(row_counts):
    for name, (max_rows, column_count) in MAX_SHAPES.items():
        peer_function = partial(call_pyfirst, name) if name in PYFIRST_FUNCTIONS else None
        for row_count in row_counts:
            if row_count <= max_rows:
                shape = row_count, column_count
                case = make_comparison_case(
                    make_friedman, shape, partial(call_first_py, name), peer_function
                )
                yield f"functions/`{name}`, {format_shape(*shape)}", case


def generate_container_cases(row_counts):
    containers = {
        "pandas": (make_pandas_table, run_first, run_pyfirst),
        "polars": (make_polars_table, run_first, None),
        "selector": (make_pandas_table, fit_selector, fit_pyfirst_selector),
    }
    for name, (make_table, function, peer_function) in containers.items():
        for row_count in row_counts:
            shape = row_count, CONTAINER_COLUMN_COUNT
            # On large tables pyfirst is timed on arrays only, since its search dominates.
            feasible_peer = peer_function if row_count <= PYFIRST_MAX_ROWS else None
            case = make_comparison_case(make_table, shape, function, feasible_peer)
            yield f"containers/{name}, {format_shape(*shape)}", case


def generate_input_cases(shape):
    for name, make_table in HELD_OUT_INPUTS.items():
        peer_function = None if name in INPUTS_WITHOUT_PEER else run_pyfirst
        case = make_comparison_case(make_table, shape, run_first, peer_function)
        yield f"inputs/{name}, {format_shape(*shape)}", case


def make_cases(quick):
    row_counts = ROW_COUNTS[:1] if quick else ROW_COUNTS
    shape = (1000, 6) if quick else (10_000, 20)
    cases = dict(generate_function_cases(row_counts)) | dict(generate_container_cases(row_counts))
    cases[f"inputs/plain Friedman, {format_shape(*shape)}"] = make_comparison_case(
        make_friedman, shape, run_first, run_pyfirst
    )
    cases |= generate_input_cases(shape)
    cases[f"inputs/twinning, {format_shape(*shape)}"] = make_comparison_case(
        make_friedman,
        shape,
        partial(run_first, **TWINNING_OPTIONS),
        partial(run_pyfirst, **TWINNING_OPTIONS),
    )
    return cases


TABLES = {
    "interfaces": partial(tabulate_times, ["functions", "containers"]),
    "held_out_inputs": partial(tabulate_times, ["inputs"]),
}
