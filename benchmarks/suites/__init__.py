"""The registry of suites and their sections.

The section "speed.pyfirst" is the module `benchmarks.suites.speed.pyfirst`. It defines:

- `make_cases(quick)`, which returns a dict of name to `Case`;
- `TABLES`, a dict of table name to a function that maps the section's records to rows;
- optionally `PLOTS`, a dict of file name to a function that maps those records to a figure.
"""

from importlib import import_module

SUITES = {
    "real_tables": (
        "lightgbm",
        "model",
        "equivalence",
        "sums",
        "selection",
        "prediction",
        "frames",
    ),
    "selection": (
        "scenarios",
        "held_out",
        "families",
        "ablation",
        "hyperparameters",
        "relevance",
        "weights",
        "noisy_tables",
    ),
    "rows": ("orders", "trends", "censoring", "space", "lattices", "levels"),
    "explanation": ("contributions", "interactions", "false_discovery"),
    "indices": (
        "analytic",
        "surrogates",
        "designs",
        "intervals",
        "engineering",
        "engineering_intervals",
        "sequential_design",
        "twinning",
    ),
    "speed": ("pyfirst", "lightgbm", "predict", "interfaces", "start_up", "linear"),
    "scale": (
        "rows",
        "axes",
        "many_factors",
        "memory",
        "workers",
        "files",
        "sampling",
        "streaming",
        "cluster",
    ),
}
SECTIONS = [f"{suite}.{section}" for suite, sections in SUITES.items() for section in sections]


def load_section(name):
    """Import and return the module of the section `name`, such as "speed.pyfirst"."""
    return import_module(f"benchmarks.suites.{name}")
