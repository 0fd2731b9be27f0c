"""first_py and the other implementations of FIRST, as single-core functions of `(X, y)`."""

from functools import partial

import numpy as np

import first_py
from benchmarks.peers import kd_tree_loop
from benchmarks.peers.pyfirst import call_pyfirst

METHOD_OPTIONS = {"default": {}, "published": {"method": "published"}}
SUBSAMPLE_OPTIONS = {"n_mc": 1000}
PYFIRST_MAX_ROWS = 10_000  # Its exact search is quadratic in the row count.
PYFIRST_APPROXIMATE_OPTIONS = SUBSAMPLE_OPTIONS | {"approx_knn": True}  # for larger tables


def call_first_py(function_name, X, y, **options):
    """Call first_py's public function `function_name`, by default on one core."""
    return getattr(first_py, function_name)(X, y, **{"n_jobs": 1} | options)


def compute_support(X, y, **options):
    return call_first_py("first", X, y, **options).support


def compute_importances(X, y, **options):
    return call_first_py("first", X, y, **options).importance


IMPORTANCE_FUNCTIONS = {
    "default": compute_importances,
    "published": partial(compute_importances, method="published"),
    "pyfirst": partial(call_pyfirst, "first", return_option="total"),
    "loop": kd_tree_loop.compute_importances,
}


def get_feasible_functions(row_count, loop_max_rows=100_000):
    """Return the `IMPORTANCE_FUNCTIONS` that finish in reasonable time on `row_count` rows."""
    max_rows = {"pyfirst": PYFIRST_MAX_ROWS, "loop": loop_max_rows}
    return {
        name: function
        for name, function in IMPORTANCE_FUNCTIONS.items()
        if row_count <= max_rows.get(name, row_count)
    }


def describe_importances(importances):
    """Return a record's field for the nonzero `importances`, keyed by column index."""
    return {"importance": {str(j): float(importances[j]) for j in np.flatnonzero(importances)}}
