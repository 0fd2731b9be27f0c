"""Linear baselines that match R. Every fitting function takes (X, y) or (formula, data).

A fit builds a model frame (`frame`), codes it as a model matrix (`coding`) and reduces that to an R
factor (`qr`). Least squares (`model`), term selection (`search`) and shrinkage (`spectrum`) all
work on that factor.

Users' pickles refer to the result classes, and to the classes that they hold, by module path, class
name and attribute name. Renaming any of those breaks the tests in tests/pickles.
"""

from first_py.linear.anova_tables import add1, anova, drop1
from first_py.linear.bayes import BayesianRidge, bayesian_ridge
from first_py.linear.influence import Influence
from first_py.linear.model import LinearModel, lm, update
from first_py.linear.ridge_path import Ridge, ridge
from first_py.linear.search import Selection
from first_py.linear.shrinkage import generalized_ridge, pcr, testimator
from first_py.linear.spectrum import Shrinkage
from first_py.linear.stepwise_search import stepwise
from first_py.linear.subset_search import best_subsets
from first_py.linear.table import Table

__all__ = [
    "BayesianRidge",
    "Influence",
    "LinearModel",
    "Ridge",
    "Selection",
    "Shrinkage",
    "Table",
    "add1",
    "anova",
    "bayesian_ridge",
    "best_subsets",
    "drop1",
    "generalized_ridge",
    "lm",
    "pcr",
    "ridge",
    "stepwise",
    "testimator",
    "update",
]
