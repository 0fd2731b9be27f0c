"""Cross-validation of FIRST against linear baselines."""

from first_py.comparison.cross_validation import compare

__all__ = ["compare"]
