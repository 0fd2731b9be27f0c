"""The default method on spatially correlated rows."""

import numpy as np
import pandas as pd
import pytest

from first_py import FirstRegressor, FirstSelector, compare, first, total_sobol
from first_py._model.spatial import SpatialCovariance
from workloads.dependent_rows import draw_field, draw_spatial_table
from workloads.row_orders import load_table


def draw_frame(seed, row_count=1000):
    locations, X, y = draw_spatial_table(np.random.default_rng(seed), row_count)
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(east=locations[:, 0], north=locations[:, 1]), y


def test_coordinates_prevent_spurious_fields():
    draws = [draw_spatial_table(np.random.default_rng(seed)) for seed in range(100, 105)]
    results = [first(X, y, coordinates=locations) for locations, X, y in draws]
    assert all(result.support[0] for result in results)
    assert sum(result.support[1:].any() for result in results) <= 1
    assert results[0].row_dependence == ("space",)
    assert "nearby coordinates" in repr(results[0])
    assert first(*draws[0][1:]).support[1:].sum() >= 3


@pytest.mark.parametrize("noise", [0, 0.1])
def test_smooth_factors_are_selected_where_noise_is_small(noise):
    supports = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        locations = rng.random((1500, 2))
        phases = locations @ rng.normal(size=(4, 2, 60)) / 0.15 + rng.uniform(0, 7, (4, 1, 60))
        X = np.cos(phases).sum(axis=2).T / np.sqrt(30)
        y = np.sin(X[:, 0]) + 0.5 * X[:, 1] ** 2 + noise * rng.normal(size=1500)
        supports.append(first(X, y, coordinates=locations).support)
    counts = np.sum(supports, axis=0)
    assert counts[:2].sum() >= 11
    assert not counts[2:].any()


def test_coordinates_among_the_columns_get_a_warning():
    with pytest.warns(UserWarning, match=r"coordinates=\['east', 'north'\]"):
        first(*draw_frame(0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("response", "excluded"), [("area", "region"), ("region", "area")])
def test_clustered_columns_are_not_reported_as_coordinates(response, excluded):
    first(*load_table("dslabs", "olive", response, excluded), time=False)


def test_filter_whitens_a_field_and_has_a_transpose():
    rng = np.random.default_rng(0)
    locations = rng.random((400, 2))
    locations = np.vstack([locations, locations + 0.005])
    residuals = (draw_field(rng, locations, 0.2) + 0.3 * rng.normal(size=800))[None]
    covariance = SpatialCovariance(locations)
    spatial_filter = covariance.fit_filter(residuals, None)
    whitened, other = spatial_filter.apply(residuals), rng.normal(size=(1, 800))
    assert np.corrcoef(residuals.reshape(2, -1))[0, 1] > 0.8
    assert abs(np.corrcoef(whitened.reshape(2, -1))[0, 1]) < 0.15
    transposed = spatial_filter.apply_transpose(other)
    assert np.vdot(whitened, other) == pytest.approx(np.vdot(residuals, transposed))
    assert covariance.fit_filter(other, None) is None


def test_coordinates_reach_every_interface():
    (X, y), names = draw_frame(1, 300), ["east", "north"]
    expected = first(X.drop(columns=names), y, coordinates=X[names].to_numpy())
    assert first(X, y, coordinates=names) == expected
    assert first(X[::-1], y[::-1], coordinates=names) == expected
    selector = FirstSelector(goal="needed").fit(X, y, coordinates=names)
    assert selector.result_ == expected
    assert list(selector.get_feature_names_out()) == sorted(expected.selected)
    assert FirstRegressor(goal="needed").fit(X, y, coordinates=names).result_ == expected
    assert total_sobol(X, y, coordinates=names).row_dependence == ("space",)


def test_compare_holds_out_regions():
    X, y = draw_frame(2, 300)
    by_region = compare(X, y, coordinates=["east", "north"], cv=3)
    by_row = compare(X.iloc[:, :8], y, cv=3)
    index = by_row.methods.index("model on all columns")
    assert by_region.error[index] > 1.15 * by_row.error[index]


@pytest.mark.parametrize("option", ["groups", "time", "sample_weight"])
def test_coordinates_combine_with_other_row_options(option):
    rng = np.random.default_rng(3)
    locations, X, y = draw_spatial_table(rng, 400)
    X[:, 1] = rng.normal(size=400)
    options = {"coordinates": locations, option: rng.integers(1, 40, 400) + 0.5}
    assert set(first(X, y + X[:, 1], **options).selected) - {"x0"} == {"x1"}


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        (np.arange(50), "coordinates has 1 columns"),
        (np.ones((50, 4)), "coordinates has 4 columns"),
        (np.eye(49, 2), "50 rows but coordinates has 49"),
        (np.ones((50, 2)), "coordinates is the same in every row"),
        (np.where(np.eye(50, 2), np.nan, 1), "coordinates is missing or infinite in 2 rows"),
        (np.full((50, 2), "north"), "coordinates must hold numbers"),
    ],
)
def test_invalid_coordinates_are_rejected(coordinates, message):
    with pytest.raises((TypeError, ValueError), match=message):
        first(*draw_frame(0, 50), coordinates=coordinates)


def test_smooth_term_has_fewer_degrees_of_freedom_than_a_rough_one():
    rng = np.random.default_rng(0)
    locations, X, y = draw_spatial_table(rng, length_scale=0.3)
    spatial_filter = SpatialCovariance(locations).fit_filter(y[None], None)
    terms = spatial_filter.apply(np.array([X[:, 1], rng.normal(size=len(y))]))
    _, (smooth_dof, rough_dof) = spatial_filter.estimate_slope_variances(terms)
    assert smooth_dof < 200
    assert rough_dof > 1000
