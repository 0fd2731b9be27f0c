"""The penalized model of one call: its forward path, and what is derived from that on request."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from first_py._prediction import hyperparameters
from first_py._prediction.blocks import BasisLibrary, Block
from first_py._prediction.dense_ridge import DenseRidge, fit_dense_ridge
from first_py._prediction.fitting import fit_predictor
from first_py._prediction.forward_path import Path, PathProblem, run_forward_path
from first_py._prediction.predictor import Predictor
from first_py._prediction.subsets import SubsetSearch
from first_py._prediction.target import TrainingTarget
from first_py._prediction.training import TrainingSet, find_fold_bounds


class Trainer:
    """Runs one forward path on `training`, on first use, of at least `min_length` factors."""

    def __init__(self, training: TrainingSet, min_length: int) -> None:
        self.training, self._min_length = training, min_length

    @cached_property
    def path(self) -> Path:
        """The forward path."""
        return run_forward_path(self._problem, self._min_length)

    @cached_property
    def subset_search(self) -> SubsetSearch:
        """The scorer of subsets of the path's factors."""
        return SubsetSearch(self.training, self._problem, self.path)

    def select_path_factors(self) -> list[int]:
        """Return the shortest prefix of the path that cross-validates about as well as any."""
        scores = self._prefix_scores[: max(self.path.supported_count, 1)]
        is_near_best = scores >= scores.max() - hyperparameters.SCORE_TOLERANCE
        return self.path.factors[: is_near_best.argmax() + 1]

    def select_dense_factors(self) -> list[int]:
        """Return the factors with the largest effects in the dense ridge, if the path may lose.

        A column needs some marginal evidence too: the ridge shares an effect among correlated
        columns, so each of those has less than an independent column of noise.
        """
        dense = self._dense_ridge if self._is_noisy else self._superior_dense_ridge
        (columns,) = (self.path.marginal_log_factors > 0).nonzero()
        if (
            dense is None
            or dense.log_evidence < hyperparameters.MIN_DENSE_LOG_EVIDENCE
            or not len(columns)
        ):
            return []
        columns = columns[np.argsort(-dense.effect_sizes[columns], kind="stable")]
        cumulative = np.cumsum(dense.effect_sizes[columns])
        last = np.searchsorted(cumulative, hyperparameters.DENSE_EFFECT_FRACTION * cumulative[-1])
        return self.training.factor_of_column[columns[: last + 1]].tolist()

    def select_marginal_factors(self) -> list[int]:
        """Return the factors that are related to y on their own, if noise may hide their use."""
        if not self._is_noisy:
            return []
        features, log_factors = self.training.table.features, self.path.marginal_log_factors
        count = np.count_nonzero(log_factors > np.log(len(features.names)))
        columns = np.argsort(-log_factors, kind="stable")[:count]
        return self.training.factor_of_column[columns].tolist()

    def find_collinear_factors(self) -> list[int]:
        """Return the factors that have a column strongly correlated with another column."""
        library, columns = self._problem.library, range(len(self.training.values))
        blocks = library.build_coarse_blocks(columns)
        values = library.evaluate([block._replace(terms=block.terms[:1]) for block in blocks])
        values /= np.linalg.norm(values, axis=1, keepdims=True) + np.float32(1e-20)
        correlations = np.abs(values @ values.T)
        np.fill_diagonal(correlations, 0)
        is_collinear = correlations.max(axis=1) > hyperparameters.MIN_COLLINEAR_CORRELATION
        return self.training.factor_of_column[is_collinear].tolist()

    def find_best_subset(self, size: int) -> tuple[list[int], float]:
        """Return the best subset of `size` factors that was found, and its cross-validated R².

        Where the choice among many factors could inflate that, each fold makes its own choice.
        """
        subset = self.subset_search.find_best_subset(size)
        if self._fold_searches:
            return subset, sum(
                float(search.compute_prefix_scores(search.find_best_subset(size))[-1])
                for search in self._fold_searches
            )
        if subset == self.path.factors[:size]:
            return subset, float(self._prefix_scores[size - 1])
        return subset, float(self.subset_search.compute_prefix_scores(subset)[-1])

    def fit_predictor(self, factors: Sequence[int], target: TrainingTarget, link: str) -> Predictor:
        """Fit `target` under `link`, with the path's blocks that use only `factors`."""
        columns, dense = self.get_columns(factors), self._superior_dense_ridge
        if dense is not None and len(columns) < len(self.training.values):
            dense = fit_dense_ridge(self._problem, columns) if len(columns) else None
        blocks, prior_variances = self.select_blocks(factors)
        return fit_predictor(
            self.training, target, self.library, blocks, prior_variances, dense, columns, link
        )

    @property
    def library(self) -> BasisLibrary:
        """The functions that the path's blocks use."""
        return self._problem.library

    def get_columns(self, factors: Sequence[int]) -> NDArray[np.intp]:
        """Return the training columns of `factors`, in increasing order."""
        return np.flatnonzero(np.isin(self.training.factor_of_column, factors))

    def select_blocks(self, factors: Sequence[int]) -> tuple[list[Block], list[float]]:
        """Return the path's blocks that use only `factors`, and their prior variances."""
        columns, path = set(self.get_columns(factors).tolist()), self.path
        kept = [i for i, block in enumerate(path.blocks) if columns.issuperset(block.columns)]
        return [path.blocks[i] for i in kept], [path.prior_variances[i] for i in kept]

    @cached_property
    def _prefix_scores(self) -> NDArray[np.float64]:
        return self.subset_search.compute_prefix_scores(self.path.factors)

    @cached_property
    def _fold_searches(self) -> list[SubsetSearch]:
        """For each fold, the search on a path without it; none if `_prefix_scores` are unbiased."""
        problem, training, length = self._problem, self.training, len(self.path.factors)
        untested_count = len({*training.factor_of_column} - {*training.required_factors})
        # The best of p useless factors gains about 2 log p rows' worth of the noise.
        gain = 2 * np.log1p(untested_count) * (length - len(training.required_factors))
        optimism = gain * (1 - self._prefix_scores[0]) / problem.effective_row_count
        bounds = find_fold_bounds(training.table)
        if optimism <= hyperparameters.MAX_SCORE_OPTIMISM or len(bounds) <= 2:
            return []
        return [
            SubsetSearch(
                training,
                problem,
                run_forward_path(problem.exclude_rows(slice(*rows)), length),
                fold,
            )
            for fold, rows in enumerate(pairwise(bounds))
        ]

    @cached_property
    def _problem(self) -> PathProblem:
        return self.training.build_path_problem()

    @property
    def _is_noisy(self) -> bool:
        noise_per_row = (1 - self._prefix_scores.max()) / self._problem.effective_row_count
        return bool(noise_per_row > hyperparameters.MAX_NOISE_PER_ROW)

    @cached_property
    def _dense_ridge(self) -> DenseRidge | None:
        """The ridge regression on all columns, if they are many for the rows."""
        column_count, row_count = self.training.values.shape
        if column_count * hyperparameters.MAX_ROWS_PER_DENSE_COLUMN < row_count:
            return None
        return fit_dense_ridge(self._problem, np.arange(column_count))

    @property
    def _superior_dense_ridge(self) -> DenseRidge | None:
        """`_dense_ridge`, if it has more evidence than the path and than no signal."""
        min_evidence = max(self.path.log_evidence, hyperparameters.MIN_DENSE_LOG_EVIDENCE)
        dense = self._dense_ridge
        return dense if dense is not None and dense.log_evidence > min_evidence else None
