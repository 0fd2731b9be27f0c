"""Estimators that choose a separate shrinkage factor for each principal component."""

from typing import Any

import numpy as np

from first_py.linear.frame import read_model_frame
from first_py.linear.spectrum import Shrinkage, StandardizedSVD
from first_py.options import check_count, check_non_negative


def generalized_ridge(X: Any, y: Any = None, *, data: Any = None, kappa: Any = None) -> Shrinkage:
    """Shrink each component by d² / (d² + kappa), with a separate penalty `kappa` for each.

    Parameters
    ----------
    X, y, data
        As for `lm`.
    kappa : float or vector, optional
        One penalty for each component, in order of decreasing singular value d. The default is
        s² / gamma², from the least-squares residual variance and the component's coefficient.

    Returns
    -------
    Shrinkage
    """
    svd = StandardizedSVD(read_model_frame(X, y, data))
    if kappa is None:
        _check_residual_df(svd, "generalized_ridge without kappa")
        squared_effects = svd.effects**2
        denominators = squared_effects + svd.residual_variance
        factors = np.divide(
            squared_effects, denominators, out=np.zeros_like(denominators), where=denominators > 0
        )
    else:
        check_non_negative("kappa", kappa)
        if np.size(kappa) not in (1, svd.component_count):
            raise ValueError(
                f"kappa needs one value, or one for each of {svd.component_count} components, "
                f"not {np.size(kappa)}."
            )
        factors = svd.compute_ridge_factors(np.asarray(kappa))
    return svd.build_result(Shrinkage, "generalized ridge", factors)


def testimator(X: Any, y: Any = None, *, data: Any = None) -> Shrinkage:  # noqa: PT028
    """Regress on the principal components whose t statistic is at least 1 in absolute value.

    Parameters
    ----------
    X, y, data
        As for `lm`.

    Returns
    -------
    Shrinkage
    """
    svd = StandardizedSVD(read_model_frame(X, y, data))
    _check_residual_df(svd, "testimator")
    is_retained = svd.effects**2 >= svd.residual_variance
    return svd.build_result(Shrinkage, "testimator", is_retained.astype(float))


# Otherwise pytest collects it from any test module that imports it.
testimator.__test__ = False  # type: ignore[attr-defined]


def pcr(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    threshold: float | None = None,
    n_components: int | None = None,
) -> Shrinkage:
    """Regress on the leading principal components of the standardized predictors.

    Parameters
    ----------
    X, y, data
        As for `lm`.
    threshold : float, optional
        The smallest singular value of a retained component. A single standardized column has a
        singular value of sqrt(n).
    n_components : int, optional
        The number of components to retain. Pass exactly one of `threshold` and `n_components`.

    Returns
    -------
    Shrinkage
    """
    if (threshold is None) == (n_components is None):
        raise TypeError("Pass either threshold or n_components.")
    svd = StandardizedSVD(read_model_frame(X, y, data))
    if n_components is None:
        check_non_negative("threshold", threshold)
        is_retained = svd.singular_values >= np.asarray(threshold).item()
    else:
        check_count("n_components", n_components, 0)
        if n_components > svd.component_count:
            raise ValueError(
                f"n_components is {n_components}, but there are only {svd.component_count}."
            )
        is_retained = np.arange(svd.component_count) < n_components
    return svd.build_result(Shrinkage, "principal components", is_retained.astype(float))


def _check_residual_df(svd: StandardizedSVD, estimator_name: str) -> None:
    """Raise ValueError, naming `estimator_name`, if `svd` has no residual degree of freedom."""
    if not svd.residual_df:
        raise ValueError(
            f"{estimator_name} needs a residual variance, but least squares on {svd.row_count} "
            "rows has no residual degree of freedom. Use fewer columns, or ridge."
        )
