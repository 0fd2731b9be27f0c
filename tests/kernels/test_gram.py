"""The tiled sums of weighted products, against NumPy's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from first_py._kernels.gram import add_weighted_products


@given(st.lists(st.integers(1, 4), min_size=1, max_size=7), st.integers(1, 150))
def test_weighted_products_cover_exactly_the_parts_of_later_columns(part_counts, row_count):
    rng, part_count = np.random.default_rng(0), sum(part_counts)
    parts = rng.standard_normal((part_count, row_count), np.float32)
    weights = rng.standard_normal((3, row_count), np.float32)
    first_parts = np.array([0, part_count // 2, part_count])
    first_partners = np.repeat(np.cumsum(part_counts), part_counts)
    sums = np.zeros((len(weights), part_count, part_count), np.float32)
    scratch = np.empty((3, 64), np.float32)
    add_weighted_products(weights, first_parts, parts, first_partners, scratch, sums)
    indices = np.arange(part_count)
    mask = (indices[:, None] >= first_parts[:, None, None]) & (indices >= first_partners[:, None])
    expected = np.einsum("wr,ir,jr->wij", weights, parts, parts, dtype=float) * mask
    np.testing.assert_allclose(sums, expected, atol=1e-4)
