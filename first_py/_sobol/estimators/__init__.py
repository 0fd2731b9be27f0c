"""The implementations of `IndexEstimator`, and the default method's choice among them."""

from first_py._sobol.estimators.base import IndexEstimator
from first_py._sobol.estimators.factory import EstimatorFactory, IndexRequest
from first_py._sobol.estimators.subset_scores import PublishedEstimator

__all__ = ["EstimatorFactory", "IndexEstimator", "IndexRequest", "PublishedEstimator"]
