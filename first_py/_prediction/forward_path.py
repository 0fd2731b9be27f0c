"""Forward selection of blocks of terms by their Bayes factors."""

from collections.abc import Callable, Sequence
from itertools import batched, islice
from math import log
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._parallel import check_cancelled
from first_py._prediction import hyperparameters
from first_py._prediction.blocks import INTERCEPT, BasisLibrary, Block
from first_py._prediction.gram import FLAT_PRIOR, CandidateBlocks, GramWorkspace

# The values of the candidate terms in one batch.
_MAX_BATCH_SIZE = 1 << 22


class PathProblem(NamedTuple):
    """What a forward path fits.

    Attributes
    ----------
    library
        The columns and their functions.
    target
        Shape (outputs, rows).
    factor_of_column
        The columns of one factor enter together.
    required_factors
        The factors that enter whatever their Bayes factors.
    search_blocks
        Further terms, each tried once its columns have entered.
    linear_block
        Those of them that are linear in raw values, to be tried together too. In a difference of
        two collinear columns, neither explains anything alone.
    whiten
        Maps an array of shape (series, rows) to one with independent, equally noisy rows.
    effective_row_count
        The number of unweighted rows that would be as informative.
    """

    library: BasisLibrary
    target: NDArray[np.float64]
    factor_of_column: NDArray[np.intp]
    required_factors: Sequence[int]
    search_blocks: Sequence[Block]
    linear_block: Block | None
    whiten: Callable[[NDArray], NDArray]
    effective_row_count: float

    def evaluate(self, blocks: Sequence[Block]) -> NDArray[np.float32]:
        """Return the whitened values of the terms of `blocks`."""
        return self.whiten(self.library.evaluate(blocks)).astype(np.float32, copy=False)

    def exclude_rows(self, rows: slice) -> Self:
        """Return the problem in which `rows` have no weight."""
        mask = np.ones(self.target.shape[1], np.float32)
        mask[rows] = 0
        return self._replace(
            whiten=lambda values: self.whiten(values) * mask,
            effective_row_count=self.effective_row_count * float(mask.mean()),
        )

    def create_workspace(self, capacity: int) -> GramWorkspace:
        """Return a workspace that holds the intercept, and has `capacity` for further terms."""
        workspace = GramWorkspace(self.whiten(self.target), self.effective_row_count, capacity + 1)
        workspace.try_block(self.evaluate([INTERCEPT]), -np.inf, FLAT_PRIOR)
        workspace.reset_noise_floor()
        return workspace


class Path(NamedTuple):
    """The blocks that entered, after the intercept, and the factors in order of entry.

    The first `supported_count` factors were required, qualified, or are related to y on their own.
    `log_evidence` is the largest log Bayes factor of a prefix, less the log prior odds against it.
    `marginal_log_factors` has the log Bayes factor of each column on its own.
    """

    blocks: list[Block]
    prior_variances: list[float]
    factors: list[int]
    supported_count: int
    log_evidence: float
    marginal_log_factors: NDArray[np.float64]


def run_forward_path(problem: PathProblem, min_length: int) -> Path:
    """Add the factor with the largest Bayes factor, with its interactions, until none qualifies.

    The path then goes on to `min_length` factors: first with those related to y on their own,
    which may average out the noise of others, and then with any, so that every size has a subset.
    """
    library, factor_of_column = problem.library, problem.factor_of_column
    coarse_blocks = library.build_coarse_blocks(range(len(factor_of_column)))
    if not coarse_blocks:
        return Path([], [], [], 0, 0.0, np.empty(0))
    sizes = np.array([len(block.terms) for block in coarse_blocks])
    is_required = np.isin(factor_of_column, problem.required_factors)
    builder = _PathBuilder(problem, reserved_term_count=int(sizes[is_required].sum()))
    candidates = CandidateBlocks(builder.workspace, problem.evaluate(coarse_blocks), sizes)
    factor_count = len(np.unique(factor_of_column))
    marginal = candidates.compute_log_bayes_factors()
    is_related = marginal > log(factor_count + 1)
    is_candidate = np.ones(len(sizes), bool)
    factors: list[int] = []
    supported_count, log_evidence = 0, 0.0
    while True:
        check_cancelled()
        log_factors = candidates.compute_log_bayes_factors()
        log_odds = log((factor_count + 1) / (len(factors) + 1))
        fits = is_candidate & (is_required | (sizes <= builder.free_term_count))
        qualifies = is_required | (log_factors > hyperparameters.MULTIPLICITY_WEIGHT * log_odds)
        is_eligible, is_short = fits & qualifies, len(factors) < min_length
        if is_short and not is_eligible.any():
            is_eligible = fits & is_related
        if is_eligible.any() and supported_count == len(factors):
            supported_count += 1
        if is_short and not is_eligible.any():
            is_eligible = fits
        if not is_eligible.any():
            break
        factors.append(int(factor_of_column[np.where(is_eligible, log_factors, -np.inf).argmax()]))
        for column in np.flatnonzero(factor_of_column == factors[-1]).tolist():
            is_candidate[column] = False
            builder.add_column(column, coarse_blocks[column], bool(is_required[column]))
        builder.add_linear_terms()
        builder.add_pairs()
        builder.add_search_terms()
        builder.log_evidence -= log_odds
        log_evidence = max(log_evidence, builder.log_evidence)
    builder.refine_terms()
    return Path(
        builder.blocks, builder.prior_variances, factors, supported_count, log_evidence, marginal
    )


class _BlockResult(NamedTuple):
    """The outcome of trying a block."""

    has_entered: bool
    log_bayes_factor: float


class _PathBuilder:
    """Adds blocks to a workspace, keeping `reserved_term_count` terms free for required columns."""

    def __init__(self, problem: PathProblem, reserved_term_count: int) -> None:
        self._problem, self._reserved_term_count = problem, reserved_term_count
        self._capacity = hyperparameters.MAX_TERM_COUNT + reserved_term_count
        self.workspace = problem.create_workspace(self._capacity)
        self.blocks: list[Block] = []
        self.prior_variances: list[float] = []
        self.log_evidence = 0.0
        self._columns: list[int] = []
        self._rejected_fine_blocks: list[Block] = []
        self._untried_search_blocks = list(problem.search_blocks)
        self._untried_linear_block = problem.linear_block
        self._entered_pairs, self._rejected_pairs = set[tuple[int, int]](), set[tuple[int, int]]()
        self._pair_values = np.empty((0, problem.target.shape[1]), np.float32)
        self._pair_starts: list[int] = []

    @property
    def free_term_count(self) -> int:
        """The number of optional terms that still fit in the workspace."""
        return self._capacity + 1 - self.workspace.term_count - self._reserved_term_count

    def add_column(self, column: int, coarse_block: Block, is_required: bool) -> None:
        """Add the `coarse_block` of `column`, and its fine block if that qualifies."""
        library = self._problem.library
        self._reserved_term_count -= is_required * len(coarse_block.terms)
        self._columns.append(column)
        self._try_blocks([coarse_block], -np.inf)
        fine_block = library.build_block("fine", column)
        (result,) = self._try_blocks([fine_block], hyperparameters.FINE_BLOCK_THRESHOLD)
        if not result.has_entered:
            self._rejected_fine_blocks.append(fine_block)
        if len(self._columns) <= hyperparameters.MAX_PAIRED_COLUMNS:
            self._pair_starts.append(len(self._pair_values))
            values = library.evaluate([library.build_block("interaction", column)])
            self._pair_values = np.concatenate([self._pair_values, values])

    def add_pairs(self) -> bool:
        """Try the best-screened pairs of columns, and return whether any entered."""
        block_count, threshold = len(self.blocks), log(len(self._columns) + 1)
        pairs = self._screen_pairs()
        blocks = [self._problem.library.build_block("interaction", *pair) for pair in pairs]
        for pair, result in zip(pairs, self._try_blocks(blocks, threshold), strict=True):
            if result.has_entered:
                self._entered_pairs.add(pair)
            elif result.log_bayes_factor < 0:  # A near miss may pass once the noise is less.
                self._rejected_pairs.add(pair)
        return len(self.blocks) > block_count

    def add_linear_terms(self) -> None:
        """Try the problem's `linear_block`, once its columns have all entered."""
        if (block := self._untried_linear_block) and {*self._columns}.issuperset(block.columns):
            self._untried_linear_block = None
            self._try_blocks([block], 0.0, hyperparameters.LINEAR_BLOCK_PRIOR_VARIANCES)

    def add_search_terms(self) -> None:
        """Try each search term whose columns have all entered."""
        untried, columns = self._untried_search_blocks, set(self._columns)
        self._untried_search_blocks = [b for b in untried if not columns.issuperset(b.columns)]
        self._try_blocks(
            [block for block in untried if columns.issuperset(block.columns)],
            hyperparameters.SEARCH_TERM_THRESHOLD,
            hyperparameters.SEARCH_TERM_PRIOR_VARIANCES,
        )

    def refine_terms(self) -> None:
        """Try the tails, and the rejected pairs and fine blocks, against the final residuals."""
        columns = self._columns[: hyperparameters.MAX_PAIRED_COLUMNS]
        tail_blocks = [self._problem.library.build_block("tail", column) for column in columns]
        self._try_blocks(tail_blocks, hyperparameters.FINE_BLOCK_THRESHOLD)
        self._rejected_pairs.clear()
        for _ in range(hyperparameters.FINAL_SCREEN_COUNT):
            if not self.add_pairs():
                break
        self._try_blocks(self._rejected_fine_blocks, 0.0)

    def _try_blocks(
        self,
        blocks: Sequence[Block],
        threshold: float,
        priors: NDArray = hyperparameters.PRIOR_VARIANCES,
    ) -> list[_BlockResult]:
        """Return `_try_block` of each of `blocks`. A batch shares one pass over the workspace."""
        if not self.free_term_count:
            return [_BlockResult(False, -np.inf)] * len(blocks)
        row_count = self.workspace.values.shape[1]
        max_size = max([len(block.terms) for block in blocks], default=1) or 1
        results = []
        for batch in batched(
            blocks, max(_MAX_BATCH_SIZE // (max_size * row_count), 1), strict=False
        ):
            values = self._problem.evaluate(batch)
            products, start = self.workspace.multiply_terms(values), 0
            for block in batch:
                terms = slice(start, start := start + len(block.terms))
                results.append(
                    self._try_block(block, values[terms], products[terms], threshold, priors)
                )
        return results

    def _try_block(
        self, block: Block, values: NDArray, products: NDArray, threshold: float, priors: NDArray
    ) -> _BlockResult:
        """Add `block` if it fits and its log Bayes factor exceeds `threshold`."""
        if not 0 < len(block.terms) <= self.free_term_count:
            return _BlockResult(False, -np.inf)
        score = self.workspace.try_block(values, threshold, priors, products)
        if score.log_bayes_factor <= threshold:
            return _BlockResult(False, score.log_bayes_factor)
        self.blocks.append(block)
        self.prior_variances.append(score.prior_variance)
        self.log_evidence += score.log_bayes_factor - max(threshold, 0)
        return _BlockResult(True, score.log_bayes_factor)

    def _screen_pairs(self) -> list[tuple[int, int]]:
        """Return the untried pairs of columns whose products correlate most with the residuals."""
        values, starts = self._pair_values, self._pair_starts
        if len(starts) < 2 or not self.free_term_count:
            return []
        residuals = self.workspace.residuals[: hyperparameters.MAX_SCREENED_OUTPUTS]
        squares = sum(np.square((values * output) @ values.T) for output in residuals)
        by_pair = np.add.reduceat(np.add.reduceat(squares, starts, axis=0), starts, axis=1)
        variances = np.add.reduceat(np.einsum("ij,ij->i", values, values), starts) / values.shape[1]
        null_mean = np.outer(variances, variances) * np.vdot(residuals, residuals)
        scores = np.triu(by_pair / (null_mean + np.float32(1e-30)), 1)
        order = np.argsort(-scores, axis=None, kind="stable")
        order = order[: np.count_nonzero(scores > hyperparameters.MIN_PAIR_SCORE)]
        pairs = ((self._columns[i // len(starts)], self._columns[i % len(starts)]) for i in order)
        tried_pairs = self._entered_pairs | self._rejected_pairs
        untried = (pair for pair in pairs if pair not in tried_pairs)
        return list(islice(untried, hyperparameters.PAIRS_PER_SCREEN))
