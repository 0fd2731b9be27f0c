"""The confidence intervals of results."""

import numpy as np
import pytest

from first_py.results import Indices
from tests.results.factories import make_result


@pytest.mark.parametrize(("kind", "expected_low"), [("total", 0), ("shapley", -0.186)])
def test_normal_interval_is_clipped_at_zero_except_for_shapley(kind, expected_low):
    result = Indices(tuple("abc"), [0.5, 0.01, -0.1], [0.1] * 3, kind, "calibrated", 1.0, 99)
    low, high = result.confidence_interval()
    np.testing.assert_allclose(low, [0.304, expected_low, -0.296], atol=1e-5)
    np.testing.assert_allclose(high, [0.696, 0.206, 0.096], atol=1e-5)
    assert result.confidence_interval(0.5)[1][0] == pytest.approx(0.567449)


@pytest.mark.parametrize("result_type", ["selection", "indices", "ranking"])
def test_invalid_confidence_level_is_rejected(result_type):
    for level in (0, 1, 95, float("nan")):
        with pytest.raises(ValueError, match="level must lie"):
            make_result(result_type).confidence_interval(level)
    with pytest.raises(TypeError, match="level must be a number"):
        make_result(result_type).confidence_interval("0.95")
