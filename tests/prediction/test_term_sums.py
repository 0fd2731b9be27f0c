"""The fused sum of terms, against evaluating each term."""

import numpy as np
import pytest

from first_py._prediction.blocks import INTERCEPT, BasisLibrary
from first_py._prediction.term_sums import sum_terms_fused


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize("main_effect_columns", [(), (2, 0, 1)])
def test_fused_sum_equals_the_sum_of_terms_at_any_row_position(output_count, main_effect_columns):
    rng = np.random.default_rng(0)
    values = np.vstack([rng.lognormal(size=(2, 5000)), rng.integers(20, size=5000)])
    values[rng.random(values.shape) < 0.1] = np.nan
    library = BasisLibrary(values, np.array([True, True, False]))
    blocks = [INTERCEPT, *(library.build_block("interaction", *c) for c in [(0, 2), (0, 1, 2)])]
    blocks += [library.build_block(k, c) for k in ("coarse", "fine") for c in main_effect_columns]
    terms = np.concatenate([block.terms for block in blocks])
    coefficients = rng.normal(size=(len(terms), output_count))
    model = library.mapper, library.tables, library.function_columns, terms, coefficients
    sums = sum_terms_fused(*model, values)
    np.testing.assert_allclose(sums, coefficients.T @ library.evaluate(blocks), atol=1e-4)
    for rows in slice(0), slice(7, 8), slice(2001, 4444):
        np.testing.assert_array_equal(sum_terms_fused(*model, values[:, rows]), sums[:, rows])
