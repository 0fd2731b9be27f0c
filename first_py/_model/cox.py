"""Cox's regression on a model's terms, by Newton's method on Breslow's partial likelihood."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.censoring import RiskSets

# Newton's method converges in about five steps, to this gain in log likelihood.
_MAX_STEP_COUNT, _TOLERANCE = 20, 1e-3
# The prior precision of a term's largest effect. It keeps a level without events finite.
_PRIOR_PRECISION = 0.05
# A step changes no log hazard ratio by more than the first, and none exceeds the second.
_MAX_STEP, _MAX_LOG_HAZARD = 3.0, 12.0


def fit_log_hazards(risk_sets: RiskSets, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each row's log hazard ratio, from centered terms `values` of shape (terms, rows)."""
    values = values / (np.abs(values).max(axis=1, keepdims=True) + 1e-300)
    coefficients, log_hazards = np.zeros(len(values)), np.zeros(values.shape[1])
    (event_times,) = risk_sets.event_totals.nonzero()
    for _ in range(_MAX_STEP_COUNT if len(values) else 0):
        risks = np.exp(log_hazards)
        expected = risk_sets.compute_expected_counts(risks)
        gradient = values @ (risk_sets.weights * (risk_sets.events - expected))
        gradient -= _PRIOR_PRECISION * coefficients
        means = np.array([risk_sets.sum_at_risk(risks * term)[event_times] for term in values])
        means /= risk_sets.sum_at_risk(risks)[event_times]
        hessian = (values * (risk_sets.weights * expected)) @ values.T
        hessian -= (means * risk_sets.event_totals[event_times]) @ means.T
        step = np.linalg.solve(hessian + _PRIOR_PRECISION * np.eye(len(values)), gradient)
        coefficients += step / max(np.abs(step @ values).max() / _MAX_STEP, 1)
        log_hazards = np.clip(coefficients @ values, -_MAX_LOG_HAZARD, _MAX_LOG_HAZARD)
        if step @ gradient < 2 * _TOLERANCE:
            break
    return log_hazards
