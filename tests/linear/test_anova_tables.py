"""`anova` and `add1`. test_r_reference.py checks their values, and those of `drop1`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py import linear
from tests.linear.support import make_arrays, make_frame


def test_anova_rejects_models_fitted_to_different_rows():
    data = make_frame()
    data.loc[0, "b"] = np.nan
    with pytest.raises(ValueError, match="same rows"):
        linear.anova(linear.lm("y ~ a", data), linear.lm("y ~ a + b", data))


@pytest.mark.parametrize("response", ["x0", "I(y - x0)"])
def test_add1_excludes_columns_that_the_response_uses(response):
    model = linear.update(linear.lm(*make_arrays()), f"{response} ~ x1")
    assert linear.add1(model).rows == ["<none>", "x2", "x3"]


def test_add1_tests_unused_columns_on_complete_rows():
    data = make_frame()
    data.loc[:4, "c"] = np.nan
    with pytest.warns(UserWarning, match="75 of the model's 80"):
        table = linear.add1(linear.lm("y ~ a", data))
    assert table.rows == ["<none>", "b", "c", "f", "g"]
    assert_allclose(table["<none>", "rss"], linear.lm("y ~ a", data.dropna()).rss)
    assert linear.add1(linear.lm("y ~ a", data), "~ a * b * f").rows == ["<none>", "b", "f"]
