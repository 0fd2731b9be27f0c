"""Scorers: the unexplained variance of subsets of factors, each computed once and cached."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from first_py._data.subsets import Subset, add_factor
from first_py._neighbors.sample import BATCH_COUNT, ScoringSample
from first_py._parallel import count_workers, parallel_map
lazy from first_py._neighbors import planning
lazy from first_py._neighbors.algorithms import Task, run_task
lazy from first_py._neighbors.planning import Request


class SubsetScorer(ABC):
    """Scores each subset S by T(S), the variance of the response that it leaves unexplained.

    A score is an array of batch totals, whose sum is T(S).

    Attributes
    ----------
    sample
        The rows to score on.
    variance
        The score of the empty subset.
    design_effect
        The factor on a score's variance from dependence between batches.
    """

    sample: ScoringSample
    design_effect = 1.0

    def __init__(self, variance: NDArray[np.float64]) -> None:
        self.variance = variance
        self._cache: dict[Subset, NDArray[np.float64]] = {(): self.variance}

    def score_extensions(self, base: Subset, candidates: Sequence[int]) -> NDArray[np.float64]:
        """Score `base` with each factor in `candidates`; the shape is (candidates, batches)."""
        subsets = [add_factor(base, factor) for factor in candidates]
        pairs = zip(candidates, subsets, strict=True)
        if uncached := [factor for factor, subset in pairs if subset not in self._cache]:
            self._compute_scores([(base, uncached)])
        return self._get_cached_scores(subsets)

    def score_subsets(self, subsets: Iterable[Subset]) -> NDArray[np.float64]:
        """Score `subsets`; the shape is (subsets, batches)."""
        subsets = list(subsets)
        if uncached := [subset for subset in dict.fromkeys(subsets) if subset not in self._cache]:
            self._compute_scores(planning.group_by_base(uncached))
        return self._get_cached_scores(subsets)

    def score_subset(self, subset: Subset) -> NDArray[np.float64]:
        """Score `subset`; the shape is (batches,)."""
        return self._cache[subset] if subset in self._cache else self.score_subsets([subset])[0]

    def estimate_bias_bound(self, unexplained: NDArray) -> NDArray[np.float64]:
        """Return how much of each score in `unexplained` may be signal too weak to detect."""
        return np.zeros(unexplained.shape[:-1])

    def _get_cached_scores(self, subsets: Sequence[Subset]) -> NDArray[np.float64]:
        return np.array([self._cache[subset] for subset in subsets]).reshape(-1, BATCH_COUNT)

    @abstractmethod
    def _compute_scores(self, requests: Sequence[Request]) -> None:
        """Score each base in `requests` with each of its factors, and cache the scores."""


class NeighborScorer(SubsetScorer):
    """Estimates T(S) from the `k` nearest neighbors in S, for a `sample` in memory."""

    def __init__(self, sample: ScoringSample, k: int, variance: NDArray[np.float64]) -> None:
        super().__init__(variance)
        self.sample, self.k = sample, k

    def _compute_scores(self, requests: Sequence[Request], *, allow_scan: bool = True) -> None:
        planned_tasks = [
            planned
            for request in requests
            for planned in planning.plan_tasks(self.sample, request, self.k, allow_scan=allow_scan)
        ]
        seconds = sum(planned.seconds for planned in planned_tasks)
        results = self._run_tasks([planned.task for planned in planned_tasks], seconds)
        rejected_scans: list[Request] = []
        for planned, scores in zip(planned_tasks, results, strict=True):
            base, factors = planned.request
            if scores is None:
                rejected_scans.append(planned.request)
            else:
                subsets = [add_factor(base, factor) for factor in factors]
                self._cache.update(zip(subsets, scores, strict=True))
        if rejected_scans:
            self._compute_scores(rejected_scans, allow_scan=False)

    def _run_tasks(self, tasks: list[Task], seconds: float) -> list[NDArray[np.float64] | None]:
        """Run `tasks`, which total `seconds`, in parallel, and return the scores of each."""
        subtask_lists = planning.balance_tasks(tasks, count_workers(seconds))
        label = f"scoring {sum(len(task.extensions) for task in tasks)} subsets"
        all_subtasks = chain.from_iterable(subtask_lists)
        results = iter(
            parallel_map(run_task, self.sample, all_subtasks, seconds=seconds, label=label)
        )
        return [
            _merge_results(subtasks, [next(results) for _ in subtasks])
            for subtasks in subtask_lists
        ]


def _merge_results(subtasks: list[Task], results: list) -> NDArray[np.float64] | None:
    """Combine the `results` of the `subtasks` of one task."""
    if len(subtasks) == 1 or results[0] is None:
        return results[0]
    is_split_by_queries = subtasks[0].shard != subtasks[1].shard
    return np.sum(results, axis=0) if is_split_by_queries else np.concatenate(results)
