"""Importances and effects on real tables stay within their ranges, and say what is shared."""

import warnings
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure

from first_py import first
from workloads.real_tables import list_tables, load_frame, load_table, load_task


@cache
def select_on_task(name):
    X, y = load_task(name)
    return first(X, y), y


@pytest.mark.parametrize("name", list_tables("task"))
def test_importances_and_effects_are_within_range(name):
    result, y = select_on_task(name)
    cluster_importances = [cluster.importance for cluster in result.clusters]
    for values in result.importance, result.first_order, np.array(cluster_importances):
        assert ((values >= 0) & (values <= 1)).all()
    assert set(result.effects) == set(result.selected)
    assert max(np.ptp(effect.mean) for effect in result.effects.values()) <= np.ptp(y)


def test_two_noisy_copies_lead_as_a_cluster():
    X, y = load_table("deliveries")
    hour, rng = X.pop("hour"), np.random.default_rng(0)
    for name in "hour_a", "hour_b":
        X[name] = hour + 0.045 * hour.std() * rng.normal(size=len(hour))
    result = first(X, y)
    (cluster,) = result.clusters
    assert sorted(cluster.factors) == ["hour_a", "hour_b"]
    assert cluster.importance == pytest.approx(0.64, abs=0.02)
    assert tuple(result.effects)[:2] == cluster.factors
    label = " + ".join(cluster.factors)
    assert repr(result).splitlines()[2].startswith(label)
    ax = result.plot(Figure().subplots())
    assert ax.get_yticklabels()[0].get_text() == label
    assert ax.patches[0].get_width() == cluster.importance


def test_shared_importance_is_stated():
    result, _ = select_on_task("hotel_rates")
    row = result.to_frame().loc["historical_adr"]
    assert row["importance"] < 0.05
    assert row["first_order"] * result.explained_variance == pytest.approx(0.65, abs=0.03)
    assert f"Importances add up to {result.importance.sum():.2f}. The other" in repr(result)


def test_proxy_that_masks_the_leading_factor_joins_its_cluster():
    # The date nearly determines historical_adr, so the search need not select both.
    result = first(*load_task("hotel_rates"), include="historical_adr")
    row = result.to_frame().loc["historical_adr"]
    assert row["importance"] < 0.05
    assert row["cluster_importance"] == result.clusters[0].importance > 0.4
    member_lines = repr(result).splitlines()[3 : 3 + len(result.clusters[0].factors)]
    assert any(line.startswith("  historical_adr") for line in member_lines)


# The last seed leaves out paid_interest, a proxy of paid_total that the others select.
LOAN_SEEDS = 0, 1, 2, 10


@cache
def select_late_loans(seed):
    X = load_frame("openintro", "loans_full_schema")
    y = ~X.pop("loan_status").isin(["Current", "Fully Paid"])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column '(emp_title|issue_month)'")
        return first(X, y, random_state=seed), X


def test_effects_on_a_rare_event_are_probabilities_and_stop_at_sparse_ends():
    result, X = select_late_loans(0)
    for name, effect in result.effects.items():
        assert np.ptp(effect.mean) <= 1
        assert effect.std_error.max() < 0.25
        if not effect.are_levels:
            assert min(np.sum(X[name] <= effect.x[0]), np.sum(X[name] >= effect.x[-1])) >= 10


@pytest.mark.parametrize(
    "names",
    [
        {"installment"},
        {"paid_total", "paid_principal"},
        {"issue_month"},
        {"paid_late_fees"},
    ],
    ids=min,
)
def test_importance_varies_over_seeds_within_its_error(names):
    # A seed may select a near copy in a factor's place, or beside it. The two are then a cluster.
    estimates = []
    for result in (select_late_loans(seed)[0] for seed in LOAN_SEEDS):
        clusters = [cluster for cluster in result.clusters if names & set(cluster.factors)]
        row = result.to_frame().loc[sorted(names)].nlargest(1, "importance").iloc[0]
        estimates.append(clusters[0] if clusters else row)
    for a, b in combinations(estimates, 2):
        assert abs(a.importance - b.importance) < 2.5 * np.hypot(a.std_error, b.std_error)


def test_bands_of_a_rate_are_near_the_poisson_error():
    table = load_frame("survival", "flchain").query("futime > 0")
    years, X = table["futime"] / 365.25, table.drop(columns=["futime", "death", "chapter"])
    effects = first(X, table["death"] / years, sample_weight=years, time=False).effects
    poisson_error = np.sqrt(table["death"].sum()) / years.sum()
    assert 0.5 * poisson_error < effects["sex"].std_error.mean() < 2.5 * poisson_error
    age = effects["age"]
    assert np.median(age.std_error) < 4 * poisson_error
    is_oldest = table["age"] >= age.x[-1]
    assert age.std_error[-1] < np.sqrt(table["death"][is_oldest].sum()) / years[is_oldest].sum()
    assert age.mean[-1] - age.mean[0] > 0.2


def test_max_factors_selects_three_that_predict_well():
    X, y = load_task("ames")
    is_test = np.arange(len(y)) % 4 == 0
    result = first(X[~is_test], y[~is_test], max_factors=3)
    assert len(result.selected) == 3
    assert result.model.score(X[is_test], y[is_test]) >= 0.8
