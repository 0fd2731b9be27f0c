"""Peak memory of a call on one worker."""

import tracemalloc

import numpy as np
import pytest

from first_py import first


@pytest.mark.parametrize(
    "options", [{}, {"method": "published", "n_mc": 100}], ids=["calibrated", "published"]
)
@pytest.mark.parametrize(
    ("dtype", "is_memory_mapped"), [("float32", False), ("float32", True), ("float64", True)]
)
def test_input_is_not_copied_to_float64(dtype, is_memory_mapped, options, tmp_path):
    X = np.random.default_rng(0).random((60_000, 100), dtype)
    if is_memory_mapped:
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = np.sin(6 * X[:, 7], dtype=float)
    first(X[:300], y[:300], **options)  # Compiles the kernels before tracing starts.
    tracemalloc.start()
    try:
        result = first(X, y, max_factors=1, n_jobs=1, **options)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.selected == ["x7"]
    assert peak_bytes < 8 * X.size
