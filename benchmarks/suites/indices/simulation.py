"""The test functions and simulated runs that several sections share."""

from workloads.designs import MORRIS_LEVEL_COUNT, draw_design
from workloads.functions import TUNING_FUNCTIONS, compute_true_indices, get_function
from workloads.seeding import make_rng

# The default was tuned on the named functions, and on random ones from seed 100 up.
FUNCTION_NAMES = [*TUNING_FUNCTIONS, *(f"random {seed}" for seed in range(20))]
NOISE_LEVELS = 0, 0.4  # in standard deviations of the function


def list_functions(quick):
    return ["ishigami"] if quick else FUNCTION_NAMES


def simulate_runs(name, design, row_count, noise, seed):
    """Return X and y of the function `name` on about `row_count` rows of `design`."""
    evaluate, input_count = get_function(name)
    rng = make_rng(f"{name} {design} {row_count} {noise}", seed)
    X = draw_design(design, row_count, input_count, rng)
    y = evaluate(X)
    return X, y + noise * y.std() * rng.normal(size=len(y))


def get_true_indices(name, design="latin"):
    """Return the indices of the function `name` by kind, for the input distribution of `design`."""
    first_order, total = compute_true_indices(
        name, MORRIS_LEVEL_COUNT if design == "morris" else None
    )
    return {"first_order": first_order, "total": total}
