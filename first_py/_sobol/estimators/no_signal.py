"""The estimator for a y that cannot be distinguished from noise."""

from typing import override

import numpy as np

from first_py._sobol.estimates import UNINFORMATIVE_STD_ERROR, Estimates, IndexKind
from first_py._sobol.estimators.base import FactorIndices, IndexEstimator, PairIndices

_NO_ESTIMATES = Estimates(np.empty(0), np.empty(0))


class NoSignalEstimator(IndexEstimator):
    """Reports every index as 0, with a confidence interval that contains [0, 1]."""

    explained_fraction = 0.0
    noise_fraction = 1.0
    has_signal = False

    def __init__(self, output_count: int, independent_inputs: bool) -> None:
        self._output_count = output_count
        self.independent_inputs = independent_inputs

    @override
    def estimate_indices(self, kind: IndexKind) -> FactorIndices:
        return FactorIndices((), _NO_ESTIMATES, UNINFORMATIVE_STD_ERROR)

    @override
    def rank_factors(self) -> tuple[list[int], Estimates]:
        return [], _NO_ESTIMATES

    @override
    def estimate_output_indices(self, kind: IndexKind) -> Estimates:
        return Estimates(*np.empty((2, self._output_count, 0)))

    @override
    def estimate_second_order(self) -> PairIndices:
        return PairIndices(np.empty((0, 2), np.intp), _NO_ESTIMATES, UNINFORMATIVE_STD_ERROR)
