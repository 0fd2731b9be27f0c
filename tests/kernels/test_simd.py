"""The vector type computes what NumPy does, and compiles to vector instructions."""

import platform

import numpy as np
import pytest
from numba import njit

from first_py._kernels import simd
from first_py._kernels.knn_candidates import Candidates, update_radii


def test_vector_operations_match_numpy():
    @njit
    def apply_operations(values, output):
        a, b = simd.load(values, 0), simd.load(values, 1)
        simd.store(output, 0, simd.where(a <= b, simd.minimum(a * b, 0.1), a / b - 2.0))
        return simd.to_bitmask(a > b), simd.reduce_min(a), simd.reduce_max(simd.to_float64(b))

    values, output = np.random.default_rng(0).random((2, 16), np.float32), np.empty(16, np.float32)
    a, b = values
    assert apply_operations(values, output) == ((a > b) @ 2 ** np.arange(16), a.min(), b.max())
    np.testing.assert_array_equal(output, np.where(a <= b, np.minimum(a * b, 0.1), a / b - 2))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
def test_top_k_insertion_is_vectorized():
    @njit
    def compute_max_radius(candidates):
        return simd.reduce_max(update_radii(candidates, np.uint64(0), np.uint64(3)))

    distances = np.random.default_rng(0).random((4, 16), np.float32)
    expected = np.sort(distances[:3], axis=0)[1].max()
    top_distances = np.full((2, 16), np.inf, np.float32)
    candidates = Candidates(np.zeros(4, np.uint32), distances, top_distances)
    assert compute_max_radius(candidates) == pytest.approx(expected)
    (assembly,) = compute_max_radius.inspect_asm().values()
    assert "minps" in assembly
    assert "minss" not in assembly
