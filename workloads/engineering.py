"""Simulators with stated input distributions, thresholds, kinks and differential equations.

The surrogate was tuned on `TUNING_MODELS`. `HELD_OUT_MODELS` follow the literature that their
docstrings name, from memory, so a constant may differ from the published one.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.stats import qmc

UNIT = stats.uniform()
_BLOCK_SIZE = 1 << 14


class EngineeringModel(NamedTuple):
    """A vectorized function of physical inputs, and the SciPy distribution of each input."""

    evaluate: Callable[[np.ndarray], np.ndarray]
    distributions: list

    def transform_points(self, points):
        """Map rows of the unit cube to physical inputs."""
        columns = zip(self.distributions, points.clip(1e-12, 1 - 1e-12).T, strict=True)
        return np.column_stack([distribution.ppf(column) for distribution, column in columns])

    def draw_runs(self, run_count, seed):
        """Return X and y on a Latin hypercube."""
        points = qmc.LatinHypercube(len(self.distributions), rng=seed).random(run_count)
        X = self.transform_points(points)
        return X, self.evaluate(X)

    def compute_total_indices(self, log2_base_count=16):
        """Return the total indices, by Jansen's estimator on Sobol' points."""
        input_count = len(self.distributions)
        sampler = qmc.Sobol(2 * input_count, rng=0)
        block_size = min(_BLOCK_SIZE, 1 << log2_base_count)
        responses, squares = [], np.zeros(input_count)
        for _ in range((1 << log2_base_count) // block_size):
            base, other = map(self.transform_points, np.hsplit(sampler.random(block_size), 2))
            responses.append(self.evaluate(base))
            for column in range(input_count):
                hybrid = base.copy()
                hybrid[:, column] = other[:, column]
                squares[column] += np.sum((responses[-1] - self.evaluate(hybrid)) ** 2)
        return squares / (2 * np.size(responses) * np.var(responses))


def make_uniform(low, high):
    return stats.uniform(low, high - low)


def make_lognormal(median, sigma):
    return stats.lognorm(sigma, scale=median)


def make_lognormal_from_moments(mean, variation):
    return make_lognormal(mean / np.hypot(1, variation), np.sqrt(np.log1p(variation**2)))


def make_gumbel_from_moments(mean, std):
    scale = std * np.sqrt(6) / np.pi
    return stats.gumbel_r(mean - np.euler_gamma * scale, scale)


def compute_overflow(X):
    flow, roughness, downstream, upstream, dyke, bank, length, width = X.T
    slope = (upstream - downstream) / length
    return downstream + (flow.clip(100) / (width * roughness * np.sqrt(slope))) ** 0.6 - dyke - bank


def compute_epidemic_curves(X, step_count=600):
    """Return the infected fraction of an SEIR model every half day; shape (rows, steps)."""
    transmission, incubation, recovery, initial = np.ascontiguousarray(X.T[:4])
    susceptible, exposed, infected = 1 - initial, initial.copy(), np.zeros(len(X))
    curves = np.empty((step_count, len(X)))
    for step in range(step_count):
        new_exposed = 0.5 * transmission * susceptible * infected
        new_infected = 0.5 * exposed / incubation
        susceptible, exposed = susceptible - new_exposed, exposed + new_exposed - new_infected
        curves[step] = infected = infected + new_infected - 0.5 * infected / recovery
    return curves.T


def compute_corner_breakdown(X):
    depth = np.maximum(X[:, 0] - X[:, 1] - 0.86, 0) / 0.14
    return X[:, 2] + 0.5 * X[:, 3] + (depth > 0) * (4 + 6 * depth)


def compute_series_margin(X):
    margins = X[:, 0] + X[:, 1] - X[:, 4], 1.5 * X[:, 2] - X[:, 4], X[:, 3] + X[:, 1] - X[:, 5]
    return np.min(margins, axis=0)


def compute_failure_load(X):
    """Return the smooth response that exceeds `FAILURE_THRESHOLD` in "failure_indicator"."""
    return X[:, 0] + 0.7 * X[:, 1] + 0.4 * X[:, 2] ** 2


def compute_sparse_response(X):
    return np.exp(X[:, 7] + X[:, 31]) + 3 * X[:, 55] * X[:, 80] + np.sin(5 * X[:, 99])


FAILURE_THRESHOLD = 2.4
FLOOD_INPUTS = [
    stats.gumbel_r(1300, 400),
    stats.truncnorm(-15 / 8, np.inf, 30, 8),
    stats.triang(0.5, 49, 2),
    stats.triang(0.5, 54, 2),
    make_uniform(7, 9),
    stats.triang(0.5, 55, 1),
    stats.triang(0.5, 4990, 20),
    stats.triang(0.5, 295, 10),
]

TUNING_MODELS = {
    "flood": EngineeringModel(compute_overflow, FLOOD_INPUTS),
    "beam": EngineeringModel(
        lambda X: X[:, 0] * X[:, 1] ** 3 / (3 * X[:, 2] * X[:, 3]),
        [
            make_lognormal(300, 0.3),
            make_uniform(2.3, 2.8),
            make_lognormal(7e10, 0.2),
            make_lognormal(1.4e-7, 0.25),
        ],
    ),
    "lognormal_product": EngineeringModel(
        lambda X: X[:, 0] * X[:, 1] / X[:, 2] + X[:, 3],
        [make_lognormal(1, sigma) for sigma in (0.7, 0.5, 0.4, 0.6, 0.5, 0.5)],
    ),
    "epidemic": EngineeringModel(
        lambda X: compute_epidemic_curves(X).argmax(axis=1) / 2,
        [
            make_uniform(0.3, 0.9),
            make_uniform(2, 7),
            make_uniform(5, 12),
            stats.loguniform(1e-6, 1e-3),
            UNIT,
            UNIT,
        ],
    ),
    "series_system": EngineeringModel(compute_series_margin, [stats.norm(1, 0.3)] * 6),
    "failure_indicator": EngineeringModel(
        lambda X: (compute_failure_load(X) > FAILURE_THRESHOLD) * 1.0, [stats.norm()] * 5
    ),
    "regime_switch": EngineeringModel(
        lambda X: np.where(X[:, 0] + X[:, 1] > 1.1, 2 + X[:, 2], X[:, 3]), [UNIT] * 6
    ),
    "corner_breakdown": EngineeringModel(compute_corner_breakdown, [UNIT] * 6),
    "sparse_hundred": EngineeringModel(compute_sparse_response, [UNIT] * 100),
}


def compute_circuit_voltage(X):
    """Return the midpoint voltage of a push-pull circuit (Ben-Ari and Steinberg)."""
    rb1, rb2, rf, rc1, rc2, beta = X.T
    gain = beta * (rc2 + 9)
    base_voltage = 12 * rb2 / (rb1 + rb2)
    return ((base_voltage + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def compute_wing_weight(X):
    """Return the weight of a light aircraft's wing (Forrester, Sóbester and Keane)."""
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = X.T
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    loading = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * loading + area * paint


def compute_short_column_margin(X):
    """Return the limit state of a short column (Kuschel and Rackwitz)."""
    strength, moment, force, width, depth = X.T
    capacity = width * depth * strength
    return 1 - 4 * moment / (capacity * depth) - (force / capacity) ** 2


def compute_steel_column_margin(X):
    """Return the limit state of a steel column that can buckle (Kuschel and Rackwitz)."""
    strength, dead, first, second, breadth, thickness, height, deflection, modulus = X.T
    load, area = dead + first + second, breadth * thickness
    euler_load = np.pi**2 * modulus * area * height**2 / (2 * 7500**2)
    amplification = euler_load / (euler_load - load)
    return strength - load * (1 / (2 * area) + deflection * amplification / (area * height))


def compute_oscillator_margin(X):
    """Return the margin of an undamped oscillator under a pulse (Bucher and Bourgund)."""
    mass, first_spring, second_spring, yield_point, force, duration = X.T
    stiffness = first_spring + second_spring
    phase = np.sqrt(stiffness / mass) * duration / 2
    return 3 * yield_point - np.abs(2 * force / stiffness * np.sin(phase))


def compute_secondary_spring_force(X):
    """Return the peak force in a primary-secondary system (Der Kiureghian and De Stefano)."""
    mp, ms, kp, ks, zp, zs, intensity = X.T
    wp, ws = np.sqrt(kp / mp), np.sqrt(ks / ms)
    wa, za = (wp + ws) / 2, (zp + zs) / 2
    resonance = za * zs / (zp * zs * (4 * za**2 + ((wp - ws) / wa) ** 2) + ms / mp * za**2)
    transfer = (zp * wp**3 + zs * ws**3) * wp / (4 * za * wa**4)
    return 3 * ks * np.sqrt(np.pi * intensity / (4 * zs * ws**3) * resonance * transfer)


def compute_four_branch_margin(X):
    """Return the margin of a series system with four branches (Waarts)."""
    total, difference = X[:, 0] + X[:, 1], X[:, 0] - X[:, 1]
    curved = 3 + 0.1 * difference**2 - np.abs(total) / np.sqrt(2)
    return np.minimum(curved, 6 / np.sqrt(2) - np.abs(difference))


def compute_dyke_cost(X):
    """Return the cost of a dyke and of its floods (Iooss and Lemaître)."""
    overflow = compute_overflow(X)
    maintenance = 0.2 + 0.8 * -np.expm1(-1000 / (overflow**4 + 1e-12))
    return np.where(overflow > 0, 1, maintenance) + np.maximum(X[:, 4], 8) / 20


def compute_minimum_oxygen(X):
    """Return the least dissolved oxygen below an outfall, at least 0 (Streeter and Phelps)."""
    demand, decay, aeration, deficit, temperature = np.ascontiguousarray(X.T)
    decay, aeration = decay * 1.047 ** (temperature - 20), aeration * 1.024 ** (temperature - 20)
    peak = deficit
    for _ in range(100):
        deficit = deficit + 0.1 * (decay * demand - aeration * deficit)
        demand, peak = demand * (1 - 0.1 * decay), np.maximum(peak, deficit)
    return np.maximum(468 / (31.6 + temperature) - peak, 0)


def compute_final_prey(X):
    """Return the prey population at time 8, in a predator-prey model (Lotka and Volterra)."""
    growth, predation, death, conversion, prey, predators = np.ascontiguousarray(X.T)
    for _ in range(80):
        prey = prey * np.exp(0.1 * (growth - predation * predators))
        predators = predators * np.exp(0.1 * (conversion * prey - death))
    return prey


def make_uniforms(*bounds):
    return [make_uniform(low, high) for low, high in bounds]


HELD_OUT_MODELS = {
    "circuit": EngineeringModel(
        compute_circuit_voltage,
        make_uniforms((50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)),
    ),
    "wing_weight": EngineeringModel(
        compute_wing_weight,
        make_uniforms((150, 200), (220, 300), (6, 10), (-10, 10), (16, 45))
        + make_uniforms((0.5, 1), (0.08, 0.18), (2.5, 6), (1700, 2500), (0.025, 0.08)),
    ),
    "short_column": EngineeringModel(
        compute_short_column_margin,
        [
            make_lognormal_from_moments(5, 0.1),
            stats.norm(2000, 400),
            stats.norm(500, 100),
            *make_uniforms((5, 15), (15, 25)),
        ],
    ),
    "steel_column": EngineeringModel(
        compute_steel_column_margin,
        [
            make_lognormal_from_moments(400, 35 / 400),
            stats.norm(5e5, 5e4),
            make_gumbel_from_moments(6e5, 9e4),
            make_gumbel_from_moments(6e5, 9e4),
            make_lognormal_from_moments(300, 0.01),
            make_lognormal_from_moments(20, 0.1),
            make_lognormal_from_moments(300, 5 / 300),
            stats.norm(30, 10),
            stats.weibull_min(60, scale=2.12e5),
        ],
    ),
    "oscillator": EngineeringModel(
        compute_oscillator_margin,
        list(
            map(stats.norm, (1, 1, 0.1, 0.5, 1, 1), (0.05, 0.1, 0.01, 0.05, 0.2, 0.2), strict=True)
        ),
    ),
    "secondary_spring": EngineeringModel(
        compute_secondary_spring_force,
        list(
            map(
                make_lognormal_from_moments,
                (1.5, 0.01, 1, 0.01, 0.05, 0.02, 100),
                (0.1, 0.1, 0.2, 0.2, 0.4, 0.5, 0.1),
                strict=True,
            )
        ),
    ),
    "four_branch": EngineeringModel(compute_four_branch_margin, [stats.norm()] * 2),
    "dyke_cost": EngineeringModel(compute_dyke_cost, FLOOD_INPUTS),
    "river_oxygen": EngineeringModel(
        compute_minimum_oxygen,
        [
            make_lognormal(20, 0.4),
            stats.loguniform(0.1, 0.7),
            stats.loguniform(0.2, 2),
            make_uniform(0, 3),
            stats.triang(0.5, 10, 20),
        ],
    ),
    "predator_prey": EngineeringModel(
        compute_final_prey,
        make_uniforms((0.8, 1.2), (0.08, 0.12), (1.2, 1.8), (0.06, 0.09), (8, 12), (4, 6)),
    ),
}
MODELS = TUNING_MODELS | HELD_OUT_MODELS
# Slow models get fewer points.
_LOG2_BASE_COUNTS = {
    "sparse_hundred": 15,
    "epidemic": 18,
    "river_oxygen": 19,
    "predator_prey": 19,
}


def compute_lognormal_product_totals():
    """Return the total indices in closed form, since its tails make sampling converge slowly."""
    distributions = MODELS["lognormal_product"].distributions
    # A lognormal input with a median of 1 has the distribution of its reciprocal.
    means, variances = np.array([law.stats() for law in distributions[:4]]).T
    squares = (means**2 + variances)[:3]
    totals = [*(squares.prod() * variances[:3] / squares), variances[3], 0, 0]
    return np.array(totals) / (squares.prod() - means[:3].prod() ** 2 + variances[3])


@cache
def compute_true_totals(name):
    """Return the total indices of `MODELS[name]`, to about 1e-4 unless it is a rare event."""
    if name == "lognormal_product":
        return compute_lognormal_product_totals()
    return MODELS[name].compute_total_indices(_LOG2_BASE_COUNTS.get(name, 21))
