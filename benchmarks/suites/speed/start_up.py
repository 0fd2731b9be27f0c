"""The time of whole scripts from interpreter start, with an empty and a filled Numba cache."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.cases import Case
from benchmarks.isolation import REPOSITORY_ROOT
from benchmarks.suites.speed.pyfirst import tabulate_times
from benchmarks.timing import time_calls

SETUP_SCRIPT = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.random((1000, 6))
y = np.sin(6 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=1000)
"""
SCRIPTS = {
    "default": "from first_py import first; first(X, y)",
    "published": "from first_py import first; first(X, y, method='published')",
    "pyfirst": "from pyfirst import FIRST; FIRST(X, y)",
}


def run_script(method, **environment):
    """Run the script of `method` with extra `environment` variables, and return its stderr."""
    command = [sys.executable, "-c", SETUP_SCRIPT + SCRIPTS[method]]
    process = subprocess.run(
        command, cwd=REPOSITORY_ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(f"The script of {method!r} failed:\n{process.stderr}")
    return process.stderr.strip()


def run_with_empty_cache(method):
    with tempfile.TemporaryDirectory() as cache_directory:
        return run_script(method, NUMBA_CACHE_DIR=cache_directory)


def time_cold_starts(methods, settings):
    calls = {method: partial(run_with_empty_cache, method) for method in methods}
    return time_calls(calls, quick=settings.quick, describe=lambda stderr: {"stderr": stderr})


def time_warm_starts(methods, settings):
    calls = {method: partial(run_script, method) for method in methods}
    if not settings.quick:
        for call in calls.values():
            call()
    return time_calls(calls, quick=settings.quick)


def make_cases(quick):
    cold_methods = ["default"] if quick else ["default", "published"]
    return {
        "script/empty cache": Case(cold_methods, time_cold_starts),
        "script/filled cache": Case(SCRIPTS, time_warm_starts),
    }


TABLES = {"start_up": partial(tabulate_times, ["script"])}
