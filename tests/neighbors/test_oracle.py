"""The reference implementation that the other tests rely on."""

import numpy as np
import pytest

from tests.support import oracle


@pytest.mark.parametrize("seed", range(5))
def test_closed_form_equals_mean_over_all_tie_breakings(seed):
    rng = np.random.default_rng(seed)
    columns = oracle.scale_columns(rng.integers(3, size=(9, 2)), categorical=[1])
    y = rng.normal(size=(9, 2))
    for k in range(1, 9):
        expected = oracle.compute_score(columns, y, k, oracle.enumerate_expected_variance)
        assert oracle.compute_score(columns, y, k) == pytest.approx(expected, rel=1e-12)


def test_score_equals_known_value():
    columns, y = [oracle.Column(np.array([0.0, 1, 2, 4]))], np.array([0.0, 2, 6, 7])
    assert oracle.compute_score(columns, y, 1) == pytest.approx((2 + (2 + 8) / 2 + 8 + 0.5) / 4)
