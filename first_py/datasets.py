"""Simulated data from standard test functions, with their true sensitivity indices.

Every function takes the same options:

n_rows : int
    The number of rows.
n_factors : int
    The number of columns. Those beyond the function's inputs have no effect on y.
noise : float
    Standard deviation of the normal noise added to y.
correlation : float
    Columns i and j are joined by a Gaussian copula with correlation ``correlation**|i - j|``.
random_state : int or numpy.random.Generator
    The seed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

# SciPy's special functions would slow the import of first_py.
lazy from scipy.special import beta as beta_function
lazy from scipy.special import ndtr

__all__ = ["Dataset", "friedman", "gaussian_linear", "ishigami", "sobol_g"]

type FloatArray = NDArray[np.float64]
type Seed = int | np.random.Generator
type _SignalFunction = Callable[[FloatArray], FloatArray]

# The Shapley effects of `gaussian_linear` take time cubic in the number of factors.
_MAX_SHAPLEY_FACTOR_COUNT = 200
# Rows are transformed in place and in blocks, so that temporary arrays stay small.
_BLOCK_ROW_COUNT = 16_384
# Enough Gauss-Legendre nodes to integrate Friedman's smooth sine term to rounding error.
_FRIEDMAN_NODE_COUNT = 16
# Exact for a product of up to 128 terms, and very accurate beyond.
_PRODUCT_NODE_COUNT = 64


@dataclass(frozen=True, eq=False)
class Dataset:
    """Simulated data, and its true sensitivity indices.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_factors)
    y : ndarray of shape (n_rows,)
    active : tuple of int
        The columns that the function uses.
    signal_variance : float or None
        The population variance of y without its noise. None where it is not known.
    total, first_order, shapley : ndarray or None
        Each column's true index, as a fraction of ``signal_variance``. None where not known.
    """

    X: FloatArray
    y: FloatArray
    active: tuple[int, ...]
    signal_variance: float | None = None
    total: FloatArray | None = None
    first_order: FloatArray | None = None
    shapley: FloatArray | None = None


def ishigami(
    n_rows: int = 1000,
    n_factors: int = 3,
    *,
    noise: float = 1.0,
    correlation: float = 0.0,
    random_state: Seed = 0,
) -> Dataset:
    """Draw ``sin(x0) (1 + 0.1 x2**4) + 7 sin(x1)**2``, with X uniform on [-pi, pi].

    The true indices are known for ``correlation=0``. `first_py.datasets` describes the options.
    """

    def compute_signal(x: FloatArray) -> FloatArray:
        return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2

    simulation = _Simulation(n_rows, n_factors, noise, correlation, random_state, input_count=3)
    term_variances = {
        (0,): (1 + np.pi**4 / 50) ** 2 / 2,
        (1,): 49 / 8,
        (0, 2): 8 * np.pi**8 / 22_500,
    }
    decomposition = _decompose_anova_terms(term_variances)
    return simulation.draw_dataset(compute_signal, (-np.pi, np.pi), decomposition)


def friedman(
    n_rows: int = 1000,
    n_factors: int = 5,
    *,
    noise: float = 1.0,
    correlation: float = 0.0,
    random_state: Seed = 0,
) -> Dataset:
    """Draw ``10 sin(pi x0 x1) + 20 (x2 - 0.5)**2 + 10 x3 + 5 x4``, with X uniform on [0, 1].

    The true indices are known for ``correlation=0``. `first_py.datasets` describes the options.
    """

    def compute_signal(x: FloatArray) -> FloatArray:
        sine_term = 10 * np.sin(np.pi * x[:, 0] * x[:, 1])
        return sine_term + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]

    simulation = _Simulation(n_rows, n_factors, noise, correlation, random_state, input_count=5)
    nodes, weights = _compute_unit_quadrature(_FRIEDMAN_NODE_COUNT)
    sine_grid = 10 * np.sin(np.pi * np.outer(nodes, nodes))
    sine_grid -= weights @ sine_grid @ weights
    main_effect_variance = weights @ (sine_grid @ weights) ** 2
    term_variances = {
        (0,): main_effect_variance,
        (1,): main_effect_variance,
        (0, 1): weights @ sine_grid**2 @ weights - 2 * main_effect_variance,
        (2,): 20 / 9,
        (3,): 100 / 12,
        (4,): 25 / 12,
    }
    return simulation.draw_dataset(compute_signal, (0, 1), _decompose_anova_terms(term_variances))


def sobol_g(
    n_rows: int = 1000,
    n_factors: int | None = None,
    *,
    a: ArrayLike = (0, 1, 4.5, 9, 99, 99, 99, 99),
    noise: float = 0.1,
    correlation: float = 0.0,
    random_state: Seed = 0,
) -> Dataset:
    """Draw the product of ``(|4 xj - 2| + a[j]) / (1 + a[j])``, with X uniform on [0, 1].

    A larger ``a[j]`` makes column j matter less: at 99 it is active but almost undetectable.
    ``n_factors`` defaults to ``len(a)``. The true indices are known for ``correlation=0``.
    `first_py.datasets` describes the other options.
    """
    offsets = _read_finite_vector("a", a)
    if (offsets < 0).any():
        raise ValueError(f"a must not be negative; got {offsets.min()}.")

    def compute_signal(x: FloatArray) -> FloatArray:
        return np.prod((np.abs(4 * x - 2) + offsets) / (1 + offsets), axis=1)

    n_factors = len(offsets) if n_factors is None else n_factors
    simulation = _Simulation(
        n_rows, n_factors, noise, correlation, random_state, input_count=len(offsets)
    )
    decomposition = _decompose_product(1 / 3 / (1 + offsets) ** 2)
    return simulation.draw_dataset(compute_signal, (0, 1), decomposition)


def gaussian_linear(
    n_rows: int = 1000,
    n_factors: int | None = None,
    *,
    coefficients: ArrayLike = (2.0, 1.5, 1.0, 0.5),
    noise: float = 1.0,
    correlation: float = 0.0,
    random_state: Seed = 0,
) -> Dataset:
    """Draw the sum of ``coefficients[j] * xj``, with standard normal columns.

    ``n_factors`` defaults to ``len(coefficients)``. The true indices are known at any correlation;
    Shapley effects are computed for up to 200 factors. An inactive column that is correlated with
    an active one has a total index of 0, but a positive first-order index and Shapley effect.
    `first_py.datasets` describes the other options.
    """
    beta = _read_finite_vector("coefficients", coefficients)
    if not beta.any():
        raise ValueError("coefficients must not all be 0: the signal variance would be 0.")
    n_factors = len(beta) if n_factors is None else n_factors
    simulation = _Simulation(
        n_rows, n_factors, noise, correlation, random_state, input_count=len(beta)
    )
    X, y = simulation.draw_arrays(lambda x: x @ beta, bounds=None)
    active = tuple(np.flatnonzero(beta).tolist())
    return _decompose_linear(beta, n_factors, correlation).build_dataset(X, y, active)


class _VarianceDecomposition(NamedTuple):
    """The variance of the signal, and the unnormalized indices of the first columns of X."""

    variance: float
    total: FloatArray
    first_order: FloatArray
    shapley: FloatArray | None

    def build_dataset(self, X: FloatArray, y: FloatArray, active: tuple[int, ...]) -> Dataset:
        """Return a dataset with the normalized indices, padded with 0 to the width of `X`."""

        def normalize_indices(indices: FloatArray) -> FloatArray:
            return np.pad(indices / self.variance, (0, X.shape[1] - len(indices)))

        return Dataset(
            X,
            y,
            active,
            signal_variance=float(self.variance),
            total=normalize_indices(self.total),
            first_order=normalize_indices(self.first_order),
            shapley=None if self.shapley is None else normalize_indices(self.shapley),
        )


@dataclass(frozen=True)
class _Simulation:
    """The validated options for a function of the first `input_count` columns."""

    n_rows: int
    n_factors: int
    noise: float
    correlation: float
    random_state: Seed
    input_count: int

    def __post_init__(self) -> None:
        for name, minimum in (("n_rows", 1), ("n_factors", self.input_count)):
            value = getattr(self, name)
            if not isinstance(value, Integral):
                raise TypeError(f"{name} must be an integer, not {value!r}.")
            if int(value) < minimum:
                raise ValueError(f"{name} must be at least {minimum}; got {value}.")
        for name in ("noise", "correlation"):
            if not isinstance(getattr(self, name), Real):
                raise TypeError(f"{name} must be a number, not {getattr(self, name)!r}.")
        if not 0 <= self.noise < math.inf:
            raise ValueError(f"noise must be finite and at least 0; got {self.noise}.")
        if not -1 < self.correlation < 1:
            raise ValueError(f"correlation must be above -1 and below 1; got {self.correlation}.")

    def draw_arrays(
        self, compute_signal: _SignalFunction, bounds: tuple[float, float] | None
    ) -> tuple[FloatArray, FloatArray]:
        """Return X, uniform within `bounds` or standard normal if it is None, and the noisy y."""
        rng = np.random.default_rng(self.random_state)
        X = rng.standard_normal((self.n_rows, self.n_factors))
        y = rng.normal(scale=self.noise, size=self.n_rows)
        for start in range(0, self.n_rows, _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            block = X[rows]
            if self.correlation:
                for column in range(1, self.n_factors):
                    block[:, column] *= math.sqrt(1 - self.correlation**2)
                    block[:, column] += self.correlation * block[:, column - 1]
            if bounds is not None:
                ndtr(block, out=block)
                block *= bounds[1] - bounds[0]
                block += bounds[0]
            y[rows] += compute_signal(block[:, : self.input_count])
        return X, y

    def draw_dataset(
        self,
        compute_signal: _SignalFunction,
        bounds: tuple[float, float],
        decomposition: _VarianceDecomposition,
    ) -> Dataset:
        """Draw a dataset. It has the indices of `decomposition` only if `correlation` is 0."""
        X, y = self.draw_arrays(compute_signal, bounds)
        active = tuple(range(self.input_count))
        if self.correlation:
            return Dataset(X, y, active)
        return decomposition.build_dataset(X, y, active)


def _read_finite_vector(name: str, values: ArrayLike) -> FloatArray:
    """Return `values` of the parameter `name` as a non-empty vector of finite floats."""
    vector = np.asarray(values, dtype=float)
    if vector.ndim != 1 or vector.size == 0 or not np.isfinite(vector).all():
        raise ValueError(f"{name} must be a flat sequence of one or more finite numbers.")
    return vector


def _compute_unit_quadrature(node_count: int) -> tuple[FloatArray, FloatArray]:
    """Return `node_count` Gauss-Legendre nodes on [0, 1], and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    return (nodes + 1) / 2, weights / 2


def _decompose_anova_terms(term_variances: dict[tuple[int, ...], float]) -> _VarianceDecomposition:
    """Attribute `term_variances`, whose keys are the columns of each ANOVA term, to the columns."""
    column_count = max(map(max, term_variances)) + 1
    membership = np.zeros((len(term_variances), column_count))
    for term, columns in enumerate(term_variances):
        membership[term, list(columns)] = 1
    variances = np.array(list(term_variances.values()))
    orders = membership.sum(axis=1)
    return _VarianceDecomposition(
        variance=variances.sum(),
        total=variances @ membership,
        first_order=(variances * (orders == 1)) @ membership,
        shapley=(variances / orders) @ membership,
    )


def _decompose_product(variances: FloatArray) -> _VarianceDecomposition:
    """Decompose the variance of a product of independent terms with mean 1 and `variances`."""
    # Each interaction's variance is the product of its members'. Shapley divides it by their
    # number k, and 1/k is the integral of t**(k - 1), which sums all interactions at once.
    nodes, weights = _compute_unit_quadrature(_PRODUCT_NODE_COUNT)
    terms = 1 + np.outer(nodes, variances)
    signal_variance = np.expm1(np.log1p(variances).sum())
    return _VarianceDecomposition(
        variance=signal_variance,
        total=variances * (signal_variance + 1) / (1 + variances),
        first_order=variances,
        shapley=variances * (weights @ (terms.prod(axis=1, keepdims=True) / terms)),
    )


def _decompose_linear(beta: FloatArray, column_count: int, rho: float) -> _VarianceDecomposition:
    """Decompose the variance of ``X @ beta``, for Gaussian columns with correlation rho**|i - j|.

    Such columns form a Markov chain. So the variance that column j adds to a subset depends only
    on the subset's nearest members below and above j, and Shapley effects need no sum over all
    subsets. The indices -1 and `column_count` mean that there is no member on that side.
    """
    columns = np.arange(column_count)
    covariances = sum(
        coefficient * rho ** np.abs(columns - j) for j, coefficient in enumerate(beta)
    )
    # Each column's covariance with y, then a 0 that both -1 and `column_count` index.
    covariances = np.append(covariances, 0.0)

    def compute_gain(
        lower: NDArray[np.intp], j: int | NDArray[np.intp], upper: NDArray[np.intp]
    ) -> FloatArray:
        """Return Cov(y, xj | lower, upper)**2 / Var(xj | lower, upper)."""
        rho_lower = (lower >= 0) * rho ** (j - lower)
        rho_upper = (upper < column_count) * rho ** (upper - j)
        determinant = 1 - (rho_lower * rho_upper) ** 2
        explained_covariance = (
            rho_lower * (1 - rho_upper**2) * covariances[lower]
            + rho_upper * (1 - rho_lower**2) * covariances[upper]
        ) / determinant
        partial_covariance = covariances[j] - explained_covariance
        return partial_covariance**2 * determinant / ((1 - rho_lower**2) * (1 - rho_upper**2))

    def compute_shapley_effect(j: int) -> float:
        lower, upper = np.meshgrid(np.arange(-1, j), np.arange(j + 1, column_count + 1))
        # In a random permutation, these members precede j and the columns between them follow it.
        member_count = (lower >= 0).astype(int) + (upper < column_count)
        probabilities = beta_function(member_count + 1, upper - lower - 1)
        return np.sum(probabilities * compute_gain(lower, j, upper))

    inputs = columns[: len(beta)]
    shapley = None
    if column_count <= _MAX_SHAPLEY_FACTOR_COUNT:
        shapley = np.array([compute_shapley_effect(j) for j in range(column_count)])
    return _VarianceDecomposition(
        variance=beta @ covariances[inputs],
        total=np.where(beta == 0, 0.0, compute_gain(inputs - 1, inputs, inputs + 1)),
        first_order=covariances[:-1] ** 2,
        shapley=shapley,
    )
