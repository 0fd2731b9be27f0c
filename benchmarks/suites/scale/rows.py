"""Time as a function of the row count, on continuous and on fully tied columns."""

lazy from matplotlib.figure import Figure

from benchmarks.markdown import format_durations, format_ratio
from benchmarks.methods import IMPORTANCE_FUNCTIONS, get_feasible_functions
from benchmarks.records import filter_cases, get_field
from benchmarks.suites.speed.pyfirst import make_selection_case
from workloads.timing_tables import TUNING_INPUTS, make_friedman

ROW_COUNTS = 1000, 10_000, 100_000, 1_000_000
COLUMN_COUNT = 10
# Each table, with the row limit of the peer "loop", whose search is quadratic among ties.
INPUTS = {"continuous": (make_friedman, 100_000), "tied": (TUNING_INPUTS["tied"], 10_000)}


def make_cases(quick):
    return {
        f"{kind}/{row_count:,}": make_selection_case(
            make_table, (row_count, COLUMN_COUNT), get_feasible_functions(row_count, loop_max_rows)
        )
        for kind, (make_table, loop_max_rows) in INPUTS.items()
        for row_count in ((40, 400) if quick else ROW_COUNTS)
    }


def index_by_row_count(records, kind):
    return {int(name.replace(",", "")): case for name, case in filter_cases(records, kind).items()}


def tabulate_times(records):
    """Yield times, each with its ratio to the time on a tenth of the rows."""
    for kind in INPUTS:
        cases = index_by_row_count(records, kind)
        for row_count, case in cases.items():
            row = {"inputs": kind, "rows": f"{row_count:,}"} | format_durations(
                case, IMPORTANCE_FUNCTIONS
            )
            smaller_case = cases.get(row_count // 10, {})
            for method in case.keys() & smaller_case.keys():
                ratio = format_ratio(get_field(case, method), get_field(smaller_case, method))
                row[method] += f" ({ratio})"
            yield row


def plot_times(records):
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, len(INPUTS), sharey=True)
    for axes, kind in zip(panels, INPUTS, strict=True):
        cases = index_by_row_count(records, kind)
        for method, marker in zip(IMPORTANCE_FUNCTIONS, "os^v", strict=True):
            row_counts = [row_count for row_count, case in cases.items() if method in case]
            seconds = [get_field(cases[row_count], method) for row_count in row_counts]
            axes.plot(row_counts, seconds, marker=marker, label=method)
        axes.set(title=f"{COLUMN_COUNT} {kind} columns", xlabel="rows", xscale="log", yscale="log")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("seconds on one core")
    panels[0].legend()
    return figure


TABLES = {"scaling": tabulate_times}
PLOTS = {"scaling.png": plot_times}
