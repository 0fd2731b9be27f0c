"""Recovery on the held-out scenarios. Run this section only on a finished method."""

from benchmarks.suites.selection import scenarios
from workloads.held_out_scenarios import HELD_OUT_SCENARIOS


def make_cases(quick):
    return {
        name: scenarios.make_recovery_case(name, scenario)
        for name, scenario in HELD_OUT_SCENARIOS.items()
        if not quick or name == "150_rows"
    }


TABLES = {"held_out": scenarios.tabulate_methods, "held_out_detail": scenarios.tabulate_scenarios}
