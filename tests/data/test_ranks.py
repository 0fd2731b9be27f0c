import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import rankdata

from first_py._data.ranks import replace_by_ranks, replace_decimals_by_ranks


def rank_decimals(block):
    is_candidate = np.ones(len(block), bool)
    return replace_decimals_by_ranks(block, block.min(axis=1), block.max(axis=1), is_candidate)


@given(
    arrays(
        np.int64, array_shapes(min_dims=2, max_dims=2, min_side=10), elements=st.integers(-9, 9)
    ),
    st.sampled_from([1, 10, 1000]),
)
def test_counting_and_sorting_give_centered_doubled_mid_ranks(integers, denominator):
    row_count = integers.shape[1]
    counted, ranked = integers / denominator, integers / denominator
    is_ranked, is_unique = rank_decimals(counted)
    assert is_ranked.all()
    np.testing.assert_array_equal(
        is_unique, replace_by_ranks(ranked, np.full(len(ranked), row_count))
    )
    expected = 2 * rankdata(integers, axis=1) - row_count - 1
    np.testing.assert_array_equal(counted, expected)
    np.testing.assert_array_equal(ranked, expected)


def test_counting_leaves_columns_with_further_decimals_or_a_wide_range():
    block = np.tile(np.arange(1000.0) / 10, (5, 1))
    block[1, 1] += 1e-12  # The pilot rows do not include this one.
    block[2, 1] = 1e5
    block[3] += 1e15
    block[4, 1] = 0
    original = block.copy()
    is_ranked, is_unique = rank_decimals(block)
    assert is_ranked.tolist() == [True, False, False, False, True]
    assert is_unique.tolist() == [True, False, False, False, False]
    np.testing.assert_array_equal(block[1:4], original[1:4])
