"""Shapley effects: exact for a few factors, and estimated by permutation sampling for more."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress
from math import comb

import numpy as np
from numpy.typing import NDArray

from first_py._data.subsets import Subset, make_subset
from first_py._sobol.conditional_variance import ProjectionScorer
from first_py._sobol.estimates import Estimates
from first_py._sobol.explained_variance import ExplainedVariances

# Sampling evaluates about this many coalitions, which is all those of `MAX_EXACT_PLAYERS` players.
_SAMPLED_COALITION_COUNT = 1024
MAX_EXACT_PLAYERS = 10
# With more players, that budget would allow fewer than 8 draws for the standard error.
MAX_PLAYERS = 64

# Maps coalitions to their values, of shape (coalitions, components). A component is a batch total
# or an output.
type ValueFunction = Callable[[Iterable[Subset]], NDArray[np.float64]]


class TooManyPlayersError(ValueError):
    """Shapley effects were requested for more than `MAX_PLAYERS` factors."""


def check_player_count(players: Subset) -> None:
    """Raise `TooManyPlayersError` if there are more than `MAX_PLAYERS` `players`."""
    if len(players) > MAX_PLAYERS:
        raise TooManyPlayersError(
            f"Shapley effects are limited to {MAX_PLAYERS} factors, and {len(players)} or more "
            'take part. Use total_sobol, or first(X, y, importance="shapley", max_factors=...).'
        )


def compute_shapley_effects(
    variances: ExplainedVariances, players: Subset, rng: np.random.Generator
) -> Estimates:
    """Return the Shapley value of V(S) for each of `players`, over the signal variance.

    The standard errors include the Monte Carlo error of any permutations drawn from `rng`.
    """
    check_player_count(players)
    scorer = variances.scorer
    if isinstance(scorer, ProjectionScorer):
        scorer = scorer.get_coalition_scorer(players)
    value_function = partial(variances.compute_explained_totals, scorer=scorer)
    draws = draw_shapley_values(value_function, players, rng)
    values, std_errors = variances.normalize_totals(draws.mean(axis=0))
    if len(draws) == 1:
        return Estimates(values, std_errors)
    draw_values = np.array([variances.normalize_totals(draw).values for draw in draws])
    monte_carlo_variances = draw_values.var(axis=0, ddof=1) / len(draws)
    return Estimates(values, np.sqrt(std_errors**2 + monte_carlo_variances))


def draw_shapley_values(
    value_function: ValueFunction, players: Subset, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return unbiased draws of the Shapley values of `players`; shape (draws, players, components).

    For at most `MAX_EXACT_PLAYERS` players there is one draw, which is exact.
    """
    check_player_count(players)
    if len(players) <= MAX_EXACT_PLAYERS:
        return _compute_exact_values(value_function, players)[None]
    return _sample_permutations(value_function, players, rng)


def _compute_exact_values(value_function: ValueFunction, players: Subset) -> NDArray[np.float64]:
    """Return Shapley values of shape (players, components), from every coalition of `players`."""
    player_count = len(players)
    membership = (np.arange(1 << player_count)[:, None] >> np.arange(player_count)) & 1 == 1
    values = value_function(tuple(compress(players, mask)) for mask in membership.tolist())
    # A player's marginal contribution to a coalition S has the weight size_weights[|S|]. So the
    # value of S is added for each member, and subtracted for each other player.
    size_weights = np.zeros(player_count + 1)
    for size in range(player_count):
        size_weights[size] = 1 / (player_count * comb(player_count - 1, size))
    sizes = membership.sum(axis=1, keepdims=True)
    weights = np.where(membership, size_weights[sizes - 1], -size_weights[sizes])
    return np.einsum("sp,sb->pb", weights, values)


def _sample_permutations(
    value_function: ValueFunction, players: Subset, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return marginal contributions of `players`, each draw averaged over an antithetic pair."""
    player_count = len(players)
    permutations = []
    for _ in range(_SAMPLED_COALITION_COUNT // (2 * player_count)):
        permutation = rng.permutation(player_count)
        permutations += [permutation, permutation[::-1]]
    values = value_function(
        make_subset(np.take(players, permutation[:size]).tolist())
        for permutation in permutations
        for size in range(player_count + 1)
    )
    increments = np.diff(values.reshape(len(permutations), player_count + 1, -1), axis=1)
    player_positions = np.argsort(permutations, axis=1)
    contributions = np.take_along_axis(increments, player_positions[:, :, None], axis=1)
    return (contributions[::2] + contributions[1::2]) / 2
