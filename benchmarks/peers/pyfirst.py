"""pyfirst, the authors' implementation of the published method."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

lazy import faiss
lazy import pyfirst

from benchmarks.peers.encoding import fill_missing

# pyfirst's name for each function of first_py that it has.
PYFIRST_FUNCTIONS = {
    "first": "FIRST",
    "total_sobol": "TotalSobolKNN",
    "shapley_effects": "ShapleySobolKNN",
    "rank_factors": "FIRSTRank",
}
MAX_BLAS_THRESHOLD = 2**31 - 1  # The threshold is a C int.


def call_pyfirst(function_name, X, y, **options):
    """Call pyfirst's counterpart of first_py's `function_name` on one core, with noisy y."""
    if function_name != "first":
        options = {"noise": True} | options
    function = getattr(pyfirst, PYFIRST_FUNCTIONS[function_name])
    return function(fill_missing(X), y, n_jobs=1, random_state=0, **options)


def fit_pyfirst_selector(X, y):
    return pyfirst.SelectByFIRST(n_jobs=1, random_state=0).fit_transform(X, y)


@contextmanager
def use_exact_distances():
    """Make Faiss subtract coordinates, in place of expanding distances as a BLAS product.

    The expansion rounds away pyfirst's tie-breaking jitter. pyfirst avoids it by setting Faiss's
    threshold above the row count, but faiss-cpu 1.16 compares that with rows × columns, so the
    results are wrong on tied data. Compare results under this context, and time pyfirst without it.
    """
    previous_threshold = faiss.cvar.distance_compute_blas_threshold
    faiss.cvar.distance_compute_blas_threshold = MAX_BLAS_THRESHOLD
    try:
        # pyfirst assigns the threshold before every search, so redirect those assignments.
        with patch.object(faiss, "cvar", SimpleNamespace()):
            yield
    finally:
        faiss.cvar.distance_compute_blas_threshold = previous_threshold


def call_pyfirst_exactly(function_name, X, y, **options):
    """Return the result of `call_pyfirst` under `use_exact_distances`."""
    with use_exact_distances():
        return call_pyfirst(function_name, X, y, **options)
