"""The block updates of the ridge regression, against dense linear algebra."""

from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from first_py._prediction.bin_mapper import KNOT_CAPACITY, MISSING_BIN, UNSEEN_BIN, BinMapper
from first_py._prediction.gram import CandidateBlocks, GramWorkspace, invert_cholesky


def compute_log_marginal_likelihood(target, blocks, prior_variances):
    """The Gaussian marginal likelihood of `target`, with the noise variance integrated out."""
    output_count, row_count = target.shape
    covariance = np.eye(row_count)
    for block, variance in zip(blocks, prior_variances, strict=True):
        covariance += variance * block.T.astype(float) @ block
    quadratic = np.trace(target @ np.linalg.solve(covariance, target.T))
    return -output_count / 2 * (np.linalg.slogdet(covariance)[1] + row_count * np.log(quadratic))


def draw_blocks(seed, output_count):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=60)
    blocks = [(rng.normal(size=(size, 60)) + shared).astype(np.float32) for size in (3, 1, 5)]
    return blocks, blocks[0][0] + blocks[2][1] + rng.normal(size=(output_count, 60))


@pytest.mark.parametrize("output_count", [1, 3])
def test_workspace_matches_dense_ridge_regression(output_count):
    blocks, target = draw_blocks(0, output_count)
    variances = [0.5, 2.0, 0.1]
    workspace = GramWorkspace(target, 60, capacity=9)
    log_factor = sum(
        workspace.try_block(block, -np.inf, np.array([variance])).log_bayes_factor
        for block, variance in zip(blocks, variances, strict=True)
    )
    design = np.vstack(blocks).astype(float)
    penalty = np.diag(1 / np.repeat(variances, [3, 1, 5]))
    coefficients = np.linalg.solve(design @ design.T + penalty, design @ target.T)
    np.testing.assert_allclose(workspace.compute_coefficients(), coefficients, atol=1e-4)
    np.testing.assert_allclose(workspace.residuals, target - coefficients.T @ design, atol=1e-4)
    expected = compute_log_marginal_likelihood(target, blocks, variances)
    expected -= compute_log_marginal_likelihood(target, [], [])
    assert log_factor == pytest.approx(expected, abs=0.02)


def test_candidate_scores_match_scoring_each_block_alone():
    blocks, target = draw_blocks(1, 2)
    workspace = GramWorkspace(target, 60, capacity=20)
    candidates = CandidateBlocks(workspace, np.vstack(blocks), np.array([3, 1, 5]))
    for entering in blocks[:2]:
        workspace.try_block(entering, -np.inf)
        expected = [deepcopy(workspace).try_block(b, -np.inf).log_bayes_factor for b in blocks]
        np.testing.assert_allclose(candidates.compute_log_bayes_factors(), expected, atol=1e-3)
    assert workspace.term_count == 4


def test_block_with_a_consistent_effect_in_few_rows_enters():
    target = np.random.default_rng(2).normal(size=(1, 500))
    indicator = (np.arange(500, dtype=np.float32)[None] < 6).astype(np.float32)
    workspace = GramWorkspace(target + 8 * indicator, 500, 1)
    assert workspace.try_block(indicator, 10.0).log_bayes_factor > 50


def test_block_that_fits_one_outlier_is_rejected():
    target = np.random.default_rng(2).normal(size=(1, 500))
    target[0, 0] = 15
    indicator = np.eye(500, dtype=np.float32)[:1]
    assert GramWorkspace(target, 500, 1).try_block(indicator, -np.inf).log_bayes_factor > 50
    assert GramWorkspace(target, 500, 1).try_block(indicator, 0.0).log_bayes_factor < 0


def test_slightly_indefinite_matrix_is_factorized():
    matrix = np.ones((3, 3)) - 1e-7 * np.eye(3)
    factor = np.linalg.inv(invert_cholesky(matrix))
    np.testing.assert_allclose(factor @ factor.T, matrix, atol=1e-5)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(2, 2000), st.integers(0, 4))
def test_positions_interpolate_back_to_the_values(seed, row_count, decimals):
    values = np.random.default_rng(seed).lognormal(size=(1, row_count)).round(decimals)
    mapper = BinMapper.fit(values, np.array([True]))
    knots = mapper.knots[0, : mapper.knot_counts[0]]
    assert len(knots) <= KNOT_CAPACITY
    assert (knots[0], knots[-1]) == (values.min(), values.max())
    restored = np.interp(mapper.transform(values)[0], np.arange(len(knots)), knots)
    np.testing.assert_allclose(restored, values[0], rtol=1e-3, atol=1e-6)


def test_missing_unseen_and_out_of_range_values_have_positions():
    training = np.array([[1.0, 2, 4, 4], [5, 5, 0, np.nan]])
    mapper = BinMapper.fit(training, np.array([True, False]))
    positions = mapper.transform(np.array([[-np.inf, 3, 1e300, np.nan], [0, 5, 9, np.nan]]))
    assert positions.tolist() == [[0, 1.5, 2, MISSING_BIN], [1, 0, UNSEEN_BIN, MISSING_BIN]]


@pytest.mark.parametrize("diagonal", [[-1e-5], [-1e-5, -1e-6], [0.0, 0.0]])
def test_matrix_that_rounding_made_negative_is_factorized(diagonal):
    factor = np.linalg.inv(invert_cholesky(np.diag(diagonal)))
    np.testing.assert_allclose(factor @ factor.T, np.diag(diagonal), atol=1e-4)
