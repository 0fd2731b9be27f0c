"""Families of selection problems. Each seed draws a new function, size, distribution and noise.

Seeds from 5,000 up are for tuning. The benchmarks start at 0.
"""

from itertools import count

import numpy as np
from scipy.stats import spearmanr

from workloads.families.copula import COPULA_FAMILIES, CORRELATED_BLOCK_SIZE, DERIVED_COLUMN_COUNT
from workloads.families.series import SEASONAL_FAMILIES, SERIES_FAMILIES
from workloads.families.structured import STRUCTURED_FAMILIES

FAMILIES = COPULA_FAMILIES | SERIES_FAMILIES | SEASONAL_FAMILIES | STRUCTURED_FAMILIES
# True correlations are 0 or at least 0.7, on 500 rows or more, so this threshold separates them.
BLOCK_CORRELATION_THRESHOLD = 0.4


def draw_problem(family, seed):
    """Return the `Problem` of `family` for `seed`. The active columns mostly come first."""
    return FAMILIES[family](np.random.default_rng([seed, *family.encode()]))


def find_correlated_blocks(X):
    """Return a mask of the column pairs of X that share a block, or None if X has no blocks."""
    is_same_block = spearmanr(X).statistic > BLOCK_CORRELATION_THRESHOLD
    is_partition = ((is_same_block @ is_same_block) == is_same_block).all()
    has_blocks = is_partition and is_same_block.sum(axis=1).max() == CORRELATED_BLOCK_SIZE
    return is_same_block if has_blocks else None


def find_relevant_columns(family, problem):
    """Return a mask of the columns of `problem` that are active, or depend on an active column.

    The result is None for a "correlated" problem without blocks, where every column is relevant.
    """
    is_relevant = np.isin(np.arange(problem.X.shape[1]), list(problem.active))
    if family == "derived":
        is_relevant[-DERIVED_COLUMN_COUNT:] = True
    if family == "correlated":
        is_same_block = find_correlated_blocks(problem.X)
        return None if is_same_block is None else is_same_block[is_relevant].any(axis=0)
    return is_relevant


def generate_relevance_problems(family, first_seed=0):
    """Yield each problem of `family` from `first_seed` up, with its mask of relevant columns."""
    for seed in count(first_seed):
        problem = draw_problem(family, seed)
        is_relevant = find_relevant_columns(family, problem)
        if is_relevant is not None:
            yield problem, is_relevant
