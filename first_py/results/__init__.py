"""The return types of the public functions: frozen records that print, pickle and plot."""

from first_py.results.comparison import Comparison
from first_py.results.effects import Effect
from first_py.results.explanations import Cluster, HeldOutScores, Interaction
from first_py.results.indices import Indices, Ranking
from first_py.results.row_explanation import RowExplanation
from first_py.results.selection import BestSubset, Selection, Step
from first_py.results.sensitivity import Sensitivity
from first_py.results.stability import Stability
from first_py.results.substitutes import Substitute, Substitutes

__all__ = [
    "BestSubset",
    "Cluster",
    "Comparison",
    "Effect",
    "HeldOutScores",
    "Indices",
    "Interaction",
    "Ranking",
    "RowExplanation",
    "Selection",
    "Sensitivity",
    "Stability",
    "Step",
    "Substitute",
    "Substitutes",
]
