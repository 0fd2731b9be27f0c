"""The time of `first` on unprocessed real frames, each beside a numeric table of its shape."""

from functools import partial

from benchmarks.cases import Case
from benchmarks.markdown import format_duration, format_shape, format_speedup
from benchmarks.methods import call_first_py
from benchmarks.timing import time_calls, warm_up
from workloads.real_tables import TIMING, list_tables, load_table
from workloads.timing_tables import make_additive

METHODS = "frame", "numeric"


def time_frame(name, methods, settings):
    X, y = load_table(name, keep_row_names=True)
    select = partial(call_first_py, "first", drop_missing_y=True)
    selected_count = len(select(X, y).selected)  # This call is also the frame's warm-up.
    shape = int(y.notna().sum()), X.shape[1]
    tables = {"frame": (X, y), "numeric": make_additive(*shape, selected_count)}
    warm_up(select, *tables["numeric"])

    def describe_selection(result):
        return {"selected": list(result.selected), "size": format_shape(*shape), "response": y.name}

    calls = {method: partial(select, *tables[method]) for method in methods}
    return time_calls(calls, quick=settings.quick, describe=describe_selection)


def make_cases(quick):
    names = ["penguins"] if quick else list_tables(TIMING)
    return {name: Case(METHODS, partial(time_frame, name)) for name in names}


def tabulate_frames(records):
    for name, case in records.items():
        if case.keys() == set(METHODS):
            frame = case["frame"]
            yield {
                "table (response)": f"{name} ({frame['response']})",
                "size": frame["size"],
                "real frame": format_duration(frame["seconds"]),
                "numeric table": format_duration(case["numeric"]["seconds"]),
                "ratio": format_speedup(case, "numeric", "frame"),
                "factors in each": ", ".join(
                    str(len(case[method]["selected"])) for method in METHODS
                ),
                "selected": ", ".join(frame["selected"]),
            }


TABLES = {"frames": tabulate_frames}
