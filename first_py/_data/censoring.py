"""Right-censored durations as a weighted regression on the log hazard ratio.

Given log hazard ratios η, a row's expected number of events μ is its cumulative hazard. With δ its
event flag, δ - μ has mean 0 at every x, whatever the censoring depends on. So least squares on
η + (δ - μ) / w, with weights w = (δ + μ) / 2, is a Newton step of Cox's regression. The usual w is
μ, which has the same mean but leaves the response unbounded.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._data.row_structure import RowStructure, normalize_weights
from first_py._data.table import Table, Target
from first_py._data.target_scaling import OutputMapping
from first_py._kernels.sorting import compute_dense_ranks

# The effect of η may differ between at most this many periods, each with at least this many events.
_MAX_PERIOD_COUNT, _MIN_EVENTS_PER_PERIOD = 8, 30
# Newton steps for each period's slope, which starts at 1 and has a prior precision of 1.
_SLOPE_STEP_COUNT = 4
# A row that was censored before the first event has no information, but weights must be positive.
_MIN_INFORMATION = 1e-6


class RiskSets(NamedTuple):
    """The rows at risk at each distinct duration.

    Attributes
    ----------
    time_indices, events, weights
        For each row: the dense rank of its duration, its event flag and its sample weight.
    event_totals
        The total weight of the events at each distinct duration.
    """

    time_indices: NDArray[np.int64]
    events: NDArray[np.bool_]
    weights: NDArray[np.float64]
    event_totals: NDArray[np.float64]

    @classmethod
    def from_arrays(cls, durations: NDArray, events: NDArray, weights: NDArray | None) -> Self:
        """Return the risk sets of rows with `durations`, `events` and `weights`."""
        time_indices = compute_dense_ranks(durations)
        weights = np.ones(len(events)) if weights is None else weights / weights.mean()
        return cls(time_indices, events, weights, np.bincount(time_indices, weights * events))

    @classmethod
    def from_rows(cls, rows: RowStructure) -> Self:
        """Return the risk sets of the censored `rows`."""
        durations, events = np.asarray(rows.durations), np.asarray(rows.events)
        return cls.from_arrays(durations, events, rows.sample_weights)

    def sum_at_risk(self, values: NDArray) -> NDArray[np.float64]:
        """Return the weighted sum of `values` over the rows at risk at each distinct duration."""
        return np.bincount(self.time_indices, self.weights * values)[::-1].cumsum()[::-1]

    def compute_expected_counts(self, risks: NDArray) -> NDArray[np.float64]:
        """Return each row's cumulative hazard, by Breslow's estimator, given its relative risk."""
        return risks * np.cumsum(self.event_totals / self.sum_at_risk(risks))[self.time_indices]


def compute_working_response(risk_sets: RiskSets, log_hazards: NDArray) -> tuple[NDArray, NDArray]:
    """Return the response and the weights of a Newton step from `log_hazards`."""
    expected = _compute_expected_counts(risk_sets, log_hazards)
    information = np.maximum((risk_sets.events + expected) / 2, _MIN_INFORMATION)
    response = log_hazards + (risk_sets.events - expected) / information
    return response, information * risk_sets.weights


def linearize_table(table: Table, log_hazards: NDArray) -> Table:
    """Return the censored `table`, with the target and weights of a step from `log_hazards`."""
    response, weights = compute_working_response(RiskSets.from_rows(table.rows), log_hazards)
    response -= np.average(response, weights=weights)
    variance = float(np.average(response**2, weights=weights)) + 1e-300
    target = Target((response / np.sqrt(variance))[:, None], variance, False, 0.0, 0.0)
    return Table(table.features, target, replace(table.rows, weights=normalize_weights(weights)))


def get_working_response(table: Table) -> NDArray[np.float64]:
    """Return the target of a linearized `table` as log hazard ratios, of shape (1, rows)."""
    return table.target.values.T * np.sqrt(table.target.variance)


def describe_log_hazard(variance: float) -> OutputMapping:
    """Return the mapping from a linearized target of `variance` to log hazard ratios."""
    return OutputMapping(("log hazard ratio",), (), np.ones(1), np.zeros(1), np.sqrt([variance]))


def _compute_expected_counts(risk_sets: RiskSets, log_hazards: NDArray) -> NDArray[np.float64]:
    """Return each row's cumulative hazard, with a slope on `log_hazards` for each period.

    If hazard ratios fade with time, rows that are censored early would otherwise have too many
    events for their risk, and whatever causes the censoring would seem to matter.
    """
    totals, event_count = risk_sets.event_totals, int(risk_sets.events.sum())
    period_count = min(event_count // _MIN_EVENTS_PER_PERIOD, _MAX_PERIOD_COUNT)
    if period_count < 2 or not np.ptp(log_hazards):
        return risk_sets.compute_expected_counts(np.exp(log_hazards))
    quantiles = (np.cumsum(totals) - totals / 2) / totals.sum()
    periods = np.minimum(quantiles * period_count, period_count - 1).astype(np.intp)
    event_sums = np.bincount(
        risk_sets.time_indices, risk_sets.weights * risk_sets.events * log_hazards
    )
    expected = np.zeros(len(log_hazards))
    for period in range(period_count):
        in_period = risk_sets._replace(event_totals=totals * (periods == period))
        slope = _fit_slope(in_period, log_hazards, event_sums[periods == period].sum())
        expected += in_period.compute_expected_counts(np.exp(slope * log_hazards))
    return expected


def _fit_slope(risk_sets: RiskSets, log_hazards: NDArray, event_sum: float) -> float:
    """Return Cox's coefficient of `log_hazards`, whose weighted sum over events is `event_sum`."""
    slope = 1.0
    for _ in range(_SLOPE_STEP_COUNT):
        risks = np.exp(slope * log_hazards)
        total, first, second = (risk_sets.sum_at_risk(risks * log_hazards**k) for k in range(3))
        means = first / total
        gradient = event_sum - risk_sets.event_totals @ means - (slope - 1)
        curvature = risk_sets.event_totals @ (second / total - means**2) + 1
        slope += float(np.clip(gradient / curvature, -0.5, 0.5))
    return slope


def compute_concordance(
    risks: NDArray, durations: NDArray, events: NDArray, weights: NDArray | None = None
) -> float:
    """Return Harrell's concordance of `risks`, or NaN if no two rows can be compared.

    That is the fraction of pairs in which the row with the earlier event has the higher risk. Tied
    risks count half, and a censored row outlives an event at the same duration.
    """
    weights = np.ones(len(risks)) if weights is None else weights
    ranks = np.unique(risks, return_inverse=True)[1]
    times = 2 * np.unique(durations, return_inverse=True)[1] + ~events
    event_weights = weights * events

    def sum_later_pairs(keys: NDArray, earlier: NDArray, later: NDArray) -> float:
        """Sum `earlier` times `later`, over the pairs with equal `keys` and increasing times."""
        stride = 2 * len(times)
        codes = keys * stride + times
        order = np.argsort(codes, kind="stable")
        cumulative = np.append(0, np.cumsum(later[order]))
        starts, stops = (
            np.searchsorted(codes[order], bounds[order], "right")
            for bounds in (codes, (keys + 1) * stride - 1)
        )
        return float(earlier[order] @ (cumulative[stops] - cumulative[starts]))

    comparable = sum_later_pairs(np.zeros_like(ranks), event_weights, weights)
    concordant = sum_later_pairs(ranks, event_weights, weights) / 2
    # Two different ranks have one highest bit in which they differ.
    for bit in range(int(ranks.max()).bit_length()):
        is_set = ranks >> bit & 1
        concordant += sum_later_pairs(
            ranks >> bit + 1, event_weights * is_set, weights * (1 - is_set)
        )
    return concordant / comparable if comparable else np.nan
