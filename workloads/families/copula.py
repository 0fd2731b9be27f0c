"""The main families. Most have Gaussian-copula columns and a random sum of products as signal."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import norm

from workloads.families.problem import Problem, draw_log_uniform, draw_sizes

EFFECT_FUNCTIONS = [
    lambda z: z,
    lambda z: z,
    lambda z: np.tanh(2 * z),
    lambda z: np.abs(z - 0.3),
    lambda z: np.sin(2 * z),
    lambda z: (z > 0.4) * 1.0,
    lambda z: np.exp(0.6 * z),
    lambda z: np.maximum(z, 0),
    lambda z: np.exp(-2 * z**2),
]
MARGINAL_TRANSFORMS = [lambda z: z, norm.cdf, np.exp, lambda z: np.sinh(1.5 * z)]
DEFAULT_TERM_ORDERS = 1, 1, 1, 2
# A column is detectable if rows × (variance that only it explains) / (noise variance) reaches this.
MIN_NONCENTRALITY = 60
CORRELATED_BLOCK_SIZE = 5
DERIVED_COLUMN_COUNT = 6


def draw_signal_function(rng, active_count, term_orders=DEFAULT_TERM_ORDERS):
    """Return a random sum of centered products that uses the first `active_count` columns."""
    reference = rng.normal(size=4000)
    unused_columns = list(rng.permutation(active_count))
    terms = []
    while unused_columns:
        order = rng.choice(term_orders)
        columns, unused_columns = unused_columns[:order], unused_columns[order:]
        weight = rng.uniform(0.5, 1.5) * rng.choice([-1, 1])
        effects = [(j, EFFECT_FUNCTIONS[rng.integers(len(EFFECT_FUNCTIONS))]) for j in columns]
        terms.append((weight, effects))

    def apply_standardized(effect, column):
        return (effect(column) - effect(reference).mean()) / effect(reference).std()

    def evaluate(z):
        return sum(
            weight * np.prod([apply_standardized(effect, z[:, j]) for j, effect in effects], axis=0)
            for weight, effects in terms
        )

    return evaluate


def estimate_total_effects(rng, evaluate, z, correlation, active_count):
    """Return the variance of `evaluate(z)` that only column j explains, for j < `active_count`.

    Each column of `z` is redrawn from its Gaussian distribution given the others.
    """
    precision = np.linalg.inv(correlation)
    signal = evaluate(z)
    variances = np.zeros(active_count)
    for j in range(active_count):
        redrawn = z.copy()
        innovation = rng.normal(size=len(z)) / np.sqrt(precision[j, j])
        redrawn[:, j] += innovation - z @ precision[j] / precision[j, j]
        variances[j] = np.mean((evaluate(redrawn) - signal) ** 2) / 2
    return variances


def draw_copula_problem(
    rng,
    row_count,
    column_count,
    active_count,
    *,
    correlation=None,
    term_orders=DEFAULT_TERM_ORDERS,
    signal_fraction=None,
    draw_noise=None,
    filter_rows=lambda innovations: innovations,
):
    """Return a problem whose signal is `signal_fraction` of the variance of y.

    The latent normal columns z have `correlation`, and pass through `filter_rows`.
    `draw_noise(z)` returns errors of about unit variance.
    """
    correlation = np.eye(column_count) if correlation is None else correlation
    z = filter_rows(rng.normal(size=(row_count, column_count))) @ np.linalg.cholesky(correlation).T
    X = np.column_stack(
        [MARGINAL_TRANSFORMS[rng.integers(len(MARGINAL_TRANSFORMS))](column) for column in z.T]
    )
    error_choices = [
        rng.normal(size=row_count),
        rng.standard_t(5, row_count) / 1.29,
        rng.exponential(size=row_count) - 1,
    ]
    errors = draw_noise(z) if draw_noise else error_choices[rng.integers(3)]
    if not active_count:
        return Problem(X, errors, set(), set())

    evaluate = draw_signal_function(rng, active_count, term_orders)
    signal_fraction = signal_fraction or rng.uniform(0.4, 0.95)
    noise_variance = np.var(evaluate(z)) * (1 / signal_fraction - 1)
    effects = estimate_total_effects(rng, evaluate, z, correlation, active_count)
    detectable = np.flatnonzero(row_count * effects >= MIN_NONCENTRALITY * noise_variance)

    active_correlation = correlation[:active_count, :active_count]
    population = rng.normal(size=(200_000 // active_count, active_count))
    population = population @ np.linalg.cholesky(active_correlation).T
    true_effects = estimate_total_effects(
        rng, evaluate, population, active_correlation, active_count
    )
    return Problem(
        X,
        evaluate(z) + np.sqrt(noise_variance) * errors,
        set(range(active_count)),
        set(detectable.tolist()),
        importance=true_effects / np.var(evaluate(population)),
    )


def draw_independent_columns(rng):
    return draw_copula_problem(rng, *draw_sizes(rng))


def draw_null_response(rng):
    row_count, column_count, _ = draw_sizes(rng, rows=(30, 3000))
    return draw_copula_problem(rng, row_count, column_count, active_count=0)


def draw_correlated_columns(rng):
    """Return a problem with an AR(1), equicorrelated or block-diagonal correlation matrix."""
    row_count, column_count, active_count = draw_sizes(rng, rows=(500, 5000))
    position = rng.permutation(column_count)
    rho = rng.uniform(0.7, 0.95)
    lag = np.abs(position[:, None] - position)
    block = position // CORRELATED_BLOCK_SIZE
    correlations = [
        rho**lag,
        np.where(lag, rho, 1),
        np.where(lag, rho * (block[:, None] == block), 1),
    ]
    correlation = correlations[rng.integers(3)]
    return draw_copula_problem(rng, row_count, column_count, active_count, correlation=correlation)


def draw_derived_columns(rng):
    """Return a problem whose last columns are noisy functions of the active columns."""
    sizes = draw_sizes(rng, rows=(500, 5000), columns=(12, 30), active=(2, 4))
    problem = draw_copula_problem(rng, *sizes)
    ranks = pd.DataFrame(problem.X[:, : len(problem.active)]).rank().to_numpy()
    z = norm.ppf(ranks / (len(problem.y) + 1))
    for j in range(1, DERIVED_COLUMN_COUNT + 1):
        derived = draw_signal_function(rng, z.shape[1])(z)
        problem.X[:, -j] = derived + 0.7 * derived.std() * rng.normal(size=len(z))
    return problem


def draw_three_way_interaction(rng):
    sizes = draw_sizes(rng, rows=(1000, 5000), columns=(6, 25), active=(3, 3))
    return draw_copula_problem(
        rng, *sizes, term_orders=(3,), signal_fraction=rng.uniform(0.6, 0.95)
    )


def draw_large_active_set(rng):
    sizes = draw_sizes(rng, rows=(2000, 8000), columns=(50, 120), active=(12, 40))
    return draw_copula_problem(rng, *sizes, signal_fraction=rng.uniform(0.8, 0.97))


def draw_small_sample(rng):
    sizes = draw_sizes(rng, rows=(25, 80), columns=(5, 12), active=(1, 4))
    return draw_copula_problem(rng, *sizes, signal_fraction=rng.uniform(0.85, 0.99))


def draw_wide_table(rng):
    sizes = draw_sizes(rng, rows=(100, 400), columns=(300, 3000), active=(2, 6))
    return draw_copula_problem(
        rng, *sizes, term_orders=(1,), signal_fraction=rng.uniform(0.7, 0.95)
    )


def draw_heteroscedastic_noise(rng):
    """Return a problem whose last column scales skewed noise, and has no effect on the mean."""

    def draw_noise(z):
        return (rng.lognormal(size=len(z)) - np.exp(0.5)) / 2.16 * (0.2 + 1.4 * norm.cdf(z[:, -1]))

    sizes = draw_sizes(rng, rows=(2000, 30000), columns=(8, 15))
    return draw_copula_problem(rng, *sizes, draw_noise=draw_noise)


def draw_time_series(rng):
    """Return a problem whose columns and noise are AR(1) series."""
    sizes = draw_sizes(rng, rows=(500, 5000), columns=(8, 30))
    phi = rng.choice([0.5, 0.8, 0.95, 0.99])

    def filter_rows(innovations):
        initial_state = phi * rng.normal(size=(1, *innovations.shape[1:]))
        return lfilter([np.sqrt(1 - phi**2)], [1, -phi], innovations, axis=0, zi=initial_state)[0]

    problem = draw_copula_problem(
        rng,
        *sizes,
        signal_fraction=rng.uniform(0.7, 0.95),
        filter_rows=filter_rows,
        draw_noise=lambda z: filter_rows(rng.normal(size=len(z))),
    )
    problem.options = {"time": np.arange(len(problem.y))}
    return problem


def draw_clustered_rows(rng):
    """Return a problem with random intercepts, and three null columns constant within subjects."""
    sizes = draw_sizes(rng, rows=(600, 3000), columns=(10, 20))
    problem = draw_copula_problem(rng, *sizes, signal_fraction=rng.uniform(0.7, 0.95))
    subject = rng.integers(draw_log_uniform(rng, 20, 150), size=len(problem.y))
    problem.X[:, -3:] = rng.normal(size=(150, 3))[subject]
    problem.y += 0.4 * problem.y.std() * rng.normal(size=150)[subject]
    problem.options = {"groups": subject}
    return problem


def draw_rare_event(rng):
    """Return a problem in which 50 to 120 rows, in a small box, hold most of the variance."""
    row_count, column_count, _ = draw_sizes(rng, rows=(5000, 50000), columns=(6, 20))
    u = rng.random((row_count, column_count))
    rate = rng.uniform(50, 120) / row_count
    dimension = rng.integers(1, 3)
    low = rng.choice([0, 0.6], size=dimension)
    high = low + rate ** (1 / dimension)
    is_event = np.all((u[:, :dimension] > low) & (u[:, :dimension] < high), axis=1)
    y = 2 * u[:, dimension] + 2 * is_event / np.sqrt(rate) + 0.5 * rng.normal(size=row_count)
    return Problem(u, y, set(range(dimension + 1)), set(range(dimension + 1)))


def draw_oscillating_surface(rng):
    """Return a plane wave, a radial wave or a checkerboard in two columns, plus a linear term."""
    row_count, column_count, _ = draw_sizes(rng, rows=(1500, 6000), columns=(6, 25))
    u = rng.random((row_count, column_count))
    frequency = rng.uniform(12, 25)
    a, b = u[:, :2].T
    surfaces = [
        np.sin(frequency * (a + b)),
        np.sin(1.5 * frequency * np.hypot(a - 0.5, b - 0.5)),
        np.sign(np.sin(frequency * a) * np.sin(frequency * b)),
    ]
    y = surfaces[rng.integers(3)] + u[:, 2] + 0.3 * rng.normal(size=row_count)
    return Problem(u, y, {0, 1, 2}, {0, 1, 2})


def draw_high_cardinality(rng):
    """Return numeric columns, then an active and a null categorical with many unbalanced levels."""
    row_count, column_count, active_count = draw_sizes(
        rng, rows=(3000, 10000), columns=(15, 25), active=(3, 12)
    )
    problem = draw_copula_problem(rng, row_count, column_count, active_count, signal_fraction=0.9)
    level_count = draw_log_uniform(rng, 30, 500)
    codes = (level_count * rng.random((2, row_count)) ** 2).astype(int)
    problem.y += 0.25 * problem.y.std() * rng.normal(size=level_count)[codes[0]]
    numeric = pd.DataFrame(problem.X).rename(columns=str)
    problem.X = numeric.assign(shop=pd.Categorical(codes[0]), clerk=pd.Categorical(codes[1]))
    problem.active.add(column_count)
    problem.detectable.add(column_count)
    problem.importance = None
    return problem


def draw_class_labels(rng):
    """Return two to six unbalanced classes, cut from a noisy latent score."""
    sizes = draw_sizes(rng, rows=(1500, 6000), active=(2, 4))
    problem = draw_copula_problem(
        rng, *sizes, term_orders=(1,), signal_fraction=rng.uniform(0.6, 0.9)
    )
    thresholds = np.quantile(problem.y, np.sort(rng.uniform(0.1, 0.9, rng.integers(1, 6))))
    problem.y = np.array(list("abcdef"))[np.digitize(problem.y, thresholds)]
    problem.importance = None
    return problem


def draw_parity(rng):
    """Return the parity of three bits among 15. No two of them affect the mean or the variance."""
    bits = rng.integers(2, size=(1500, 15))
    active = rng.permutation(15)[:3].tolist()
    y = bits[:, active].sum(axis=1) % 2 + rng.uniform(0.2, 1) * rng.normal(size=1500)
    return Problem(bits, y, set(active), set(active))


COPULA_FAMILIES = {
    "ordinary": draw_independent_columns,
    "nothing": draw_null_response,
    "correlated": draw_correlated_columns,
    "derived": draw_derived_columns,
    "triples": draw_three_way_interaction,
    "many": draw_large_active_set,
    "few_rows": draw_small_sample,
    "wide": draw_wide_table,
    "spread": draw_heteroscedastic_noise,
    "in_time": draw_time_series,
    "clustered": draw_clustered_rows,
    "rare_event": draw_rare_event,
    "rough": draw_oscillating_surface,
    "levels": draw_high_cardinality,
    "classes": draw_class_labels,
    "parity": draw_parity,
}
