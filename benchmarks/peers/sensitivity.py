"""Other estimators of Sobol' indices from given data.

Without `distributions`, X is uniform on the unit cube.
"""

import warnings
from functools import partial
from itertools import takewhile

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.special import ndtri
from scipy.stats import sobol_indices, uniform
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.metrics import euclidean_distances
lazy import openturns as ot
lazy from SALib.analyze import delta, rbd_fast

from workloads.designs import make_salib_problem

MAX_CHAOS_TERMS_PER_ROW = 5
# scikit-learn holds rows² × inputs derivatives, in several copies. This many take 0.8 GB each.
MAX_KERNEL_GRADIENT_SIZE = 10**8
PREDICTION_BLOCK_SIZE = 8192


def maximize_likelihood(X, y, _objective, initial_parameters, bounds):
    """Minimize scikit-learn's objective for the kriging kernel, in memory of order rows²."""

    def compute_objective(parameters):
        variance, *lengths, nugget = np.exp(parameters)
        scaled = X / lengths
        distances = np.sqrt(5) * euclidean_distances(scaled)
        decays = variance * np.exp(-distances)
        signal = (1 + distances + distances**2 / 3) * decays
        factor = cho_factor(signal + (nugget + 1e-10) * np.eye(len(X)), lower=True)
        weights = cho_solve(factor, y)
        sensitivities = (cho_solve(factor, np.eye(len(X))) - np.outer(weights, weights)) / 2
        slopes = sensitivities * decays * (1 + distances) * 5 / 3
        length_gradient = 2 * (
            slopes.sum(axis=1) @ scaled**2 - np.sum(scaled * (slopes @ scaled), axis=0)
        )
        gradient = [
            np.vdot(sensitivities, signal),
            *length_gradient,
            nugget * np.trace(sensitivities),
        ]
        return y @ weights / 2 + np.log(factor[0].diagonal()).sum(), np.array(gradient)

    result = minimize(
        compute_objective, initial_parameters, method="L-BFGS-B", jac=True, bounds=bounds
    )
    return result.x, result.fun


def estimate_by_kriging(X, y, distributions=None):
    """Return the total indices of the mean of a Gaussian process, fitted by maximum likelihood."""
    input_count = X.shape[1]
    distributions = distributions or [uniform()] * input_count
    is_log_uniform = np.array([law.dist.name == "loguniform" for law in distributions])

    def take_logs(rows):
        return np.log(rows, out=rows.copy(), where=is_log_uniform)

    # Every input gets the quartiles of a uniform one, which suit the initial length scales.
    lower, upper = take_logs(np.array([law.ppf([0.25, 0.75]) for law in distributions]).T)

    def scale_inputs(rows):
        return 0.25 + (take_logs(rows) - lower) / (2 * (upper - lower))

    kernel = ConstantKernel() * Matern(np.ones(input_count), (1e-2, 1e3), nu=2.5)
    kernel += WhiteKernel(1e-2, (1e-8, 10))
    optimizer = "fmin_l_bfgs_b"
    if len(X) ** 2 * input_count > MAX_KERNEL_GRADIENT_SIZE:
        optimizer = partial(maximize_likelihood, scale_inputs(X), (y - y.mean()) / y.std())
    # The length scale of an inert input converges to its bound.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process = GaussianProcessRegressor(kernel, normalize_y=True, optimizer=optimizer).fit(
            scale_inputs(X), y
        )

    def predict(columns):
        blocks = np.array_split(
            scale_inputs(columns.T), -(-columns.shape[1] // PREDICTION_BLOCK_SIZE)
        )
        return np.concatenate([process.predict(block) for block in blocks])

    indices = sobol_indices(func=predict, n=2**12, dists=distributions, rng=0)
    return indices.total_order


def convert_to_openturns(values, distribution):
    """Return `values`, or a transform of them that has classical polynomials, and their law."""
    low, high = distribution.support()
    match distribution.dist.name:
        case "uniform" | "loguniform":
            return distribution.cdf(values), ot.Uniform(0, 1)
        case "triang":
            return values, ot.Triangular(low, low + distribution.args[0] * (high - low), high)
        case "gumbel_r":
            return values, ot.Gumbel(*distribution.args[::-1])
        case "truncnorm":
            mean, std = distribution.args[2:]
            return values, ot.TruncatedNormal(mean, std, low, min(high, mean + 8 * std))
    return ndtri(distribution.cdf(values)), ot.Normal()


def estimate_by_sparse_chaos(X, y, distributions=None):
    """Return the total indices of OpenTURNS' polynomial chaos, by least angle regression.

    With `distributions` the degree is chosen by the corrected leave-one-out error too, since the
    largest basis overfits unbounded inputs.
    """
    row_count, input_count = X.shape
    ot.TBB.Disable()
    enumeration = ot.HyperbolicAnisotropicEnumerateFunction(input_count, 0.7)
    basis_sizes = map(enumeration.getBasisSizeFromTotalDegree, range(1, 11))
    basis_sizes = list(takewhile(lambda n: n <= MAX_CHAOS_TERMS_PER_ROW * row_count, basis_sizes))
    if distributions is None:
        distributions, basis_sizes = [uniform()] * input_count, basis_sizes[-1:]
    columns, laws = zip(*map(convert_to_openturns, X.T, distributions, strict=True), strict=True)
    families = [ot.UniVariateDistributionPolynomialFactory(law) for law in laws]
    basis = ot.OrthogonalProductPolynomialFactory(families, enumeration)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())

    def fit_chaos(basis_size):
        chaos = ot.FunctionalChaosAlgorithm(
            np.column_stack(columns),
            y[:, None],
            ot.JointDistribution(list(laws)),
            ot.FixedStrategy(basis, basis_size),
            ot.LeastSquaresStrategy(selection),
        )
        chaos.run()
        return chaos.getResult()

    best_fit = min(map(fit_chaos, basis_sizes), key=lambda fit: min(fit.getErrorHistory()))
    indices = ot.FunctionalChaosSobolIndices(best_fit)
    return np.array([indices.getSobolTotalIndex(j) for j in range(input_count)])


def estimate_by_rbd_fast(X, y):
    """Return first-order indices by SALib's random balance designs."""
    problem = make_salib_problem(X.shape[1])
    # Its bootstrap warns on small samples.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(rbd_fast.analyze(problem, X, y, num_resamples=2, seed=1)["S1"])


def estimate_by_delta(X, y):
    """Return first-order indices by the partitions of SALib's delta method."""
    problem = make_salib_problem(X.shape[1])
    return np.asarray(delta.analyze(problem, X, y, num_resamples=2, method="sobol", seed=1)["S1"])
