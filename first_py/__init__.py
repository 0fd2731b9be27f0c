"""Find the inputs that matter, straight from noisy data, with no model to choose or tune."""

from first_py import datasets
from first_py._api.selection import first
from first_py.model import FittedModel
from first_py.options import Options
from first_py.results import (
    BestSubset,
    Cluster,
    Comparison,
    Effect,
    HeldOutScores,
    Indices,
    Interaction,
    Ranking,
    RowExplanation,
    Selection,
    Sensitivity,
    Stability,
    Step,
    Substitutes,
)

# A script that only selects factors starts sooner without these. Some import scikit-learn.
lazy from first_py import linear as linear
lazy from first_py._api.sensitivity import (
    first_order_sobol,
    rank_factors,
    sensitivity,
    shapley_effects,
    total_sobol,
)
lazy from first_py._api.stability import stability
lazy from first_py._api.substitutes import substitutes
lazy from first_py.comparison import compare as compare
lazy from first_py.estimators import FirstClassifier as FirstClassifier
lazy from first_py.estimators import FirstRegressor as FirstRegressor
lazy from first_py.selector import FirstSelector as FirstSelector
lazy from first_py.surrogate import SurrogateModel

__version__ = "0.1.0"

# The estimators, `compare` and `linear` are left out, so that a star import needs no extra.
__all__ = [
    "BestSubset",
    "Cluster",
    "Comparison",
    "Effect",
    "FittedModel",
    "HeldOutScores",
    "Indices",
    "Interaction",
    "Options",
    "Ranking",
    "RowExplanation",
    "Selection",
    "Sensitivity",
    "Stability",
    "Step",
    "Substitutes",
    "SurrogateModel",
    "datasets",
    "first",
    "first_order_sobol",
    "rank_factors",
    "sensitivity",
    "shapley_effects",
    "stability",
    "substitutes",
    "total_sobol",
]


def __dir__() -> list[str]:
    """Omit those too: `help` reads every listed attribute, which would import them."""
    optional_names = {"FirstClassifier", "FirstRegressor", "FirstSelector", "compare", "linear"}
    return [name for name in globals() if name not in optional_names]
