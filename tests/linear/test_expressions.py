"""poly() in formulas: its numerical stability and its argument checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py import linear
from tests.linear.support import make_noise_frame


@pytest.mark.parametrize(
    ("offset", "scale", "degree"), [(1.7e9, 3e7, 21), (0, 1e5, 35), (0, 1e-12, 35)]
)
def test_poly_is_invariant_to_offset_and_scale(offset, scale, degree):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=500)
    y = rng.normal(size=500)
    new_x = np.linspace(0.1, 0.9, 7)
    model = linear.lm(f"y ~ poly(t, {degree})", {"t": offset + scale * x, "y": y})
    reference = np.polynomial.Legendre.fit(x, y, degree)
    assert np.isfinite(model.coef).all()
    assert_allclose(model.fitted, reference(x), atol=1e-9)
    assert_allclose(model.predict({"t": offset + scale * new_x}), reference(new_x), atol=1e-9)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("poly(exp(3 * x0), 20)", "rounding error at degree=20"),
        ("poly(1 / (x0 - x0), 2)", "holds infinity"),
        ("poly(x0, 2.5)", "degree must be an integer"),
        ("poly(x0, 0)", "degree must be at least 1"),
    ],
)
def test_poly_error_names_its_cause(term, message):
    with pytest.raises(ValueError, match=message):
        linear.lm(f"y ~ {term}", make_noise_frame(500, 1))


def test_poly_accepts_booleans():
    data = make_noise_frame(50, 1)
    expected = linear.lm("y ~ I(x0 > 0)", data).fitted
    assert_allclose(linear.lm("y ~ poly(x0 > 0, 1)", data).fitted, expected)
