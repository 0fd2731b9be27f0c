"""The time of `first` on real tables, beside one fit of a default LightGBM."""

from functools import partial
from statistics import geometric_mean

from benchmarks.records import filter_cases, get_field
from benchmarks.suites.real_tables.model import PARTITION_TAGS
from benchmarks.suites.speed.lightgbm import make_lightgbm_case, tabulate_times
from workloads.real_tables import list_tables, load_task


def load_for_lightgbm(name):
    """Return table `name` with column names that LightGBM accepts. This is not timed."""
    X, y = load_task(name)
    return X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1), y


def make_cases(quick):
    return {
        f"{partition}/{name}": make_lightgbm_case(partial(load_for_lightgbm, name))
        for partition, tag in PARTITION_TAGS.items()
        for name in list_tables(tag)
        if not quick or name == "Boston"
    }


def tabulate_speedups(records):
    for partition in PARTITION_TAGS:
        speedups = {
            name: get_field(case, "lightgbm") / get_field(case, "default")
            for name, case in filter_cases(records, partition).items()
        }
        if speedups:
            slowest, fastest = (extreme(speedups, key=speedups.get) for extreme in (min, max))
            yield {
                "tables": f"{partition} ({len(speedups)})",
                "speedup, geometric mean": f"{geometric_mean(speedups.values()):.2f}×",
                "lowest": f"{speedups[slowest]:.2f}× ({slowest})",
                "highest": f"{speedups[fastest]:.2f}× ({fastest})",
            }


TABLES = {"real_lightgbm_summary": tabulate_speedups, "real_lightgbm": tabulate_times}
