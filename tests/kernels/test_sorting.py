"""The packed-key sort, against NumPy's stable argsort."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from first_py._kernels.sorting import argsort_stable, sort_with_ties


@settings(max_examples=200)
@given(st.data(), st.sampled_from(["f8", "f4", "i8", "u8", "i1", "?"]), st.integers(0, 40))
def test_argsort_stable_matches_numpy(data, dtype, length):
    values = data.draw(arrays.arrays(dtype, length, elements={"allow_nan": False}))
    np.testing.assert_array_equal(argsort_stable(values), np.argsort(values, kind="stable"))


@pytest.mark.parametrize("shape", [(1, 5000), (7, 300)])
def test_sort_distinguishes_values_that_differ_in_low_bits(shape):
    values = 1 + np.random.default_rng(0).integers(0, 400, shape) * 2.0**-52
    values[:, :3] = -1e300, 0.0, -0.0
    order, is_tied = sort_with_ties(values)
    expected = np.argsort(values, kind="stable") + shape[1] * np.arange(shape[0])[:, None]
    np.testing.assert_array_equal(order, expected.ravel())
    np.testing.assert_array_equal(is_tied, np.diff(np.sort(values), prepend=np.nan).ravel() == 0)
