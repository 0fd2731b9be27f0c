"""Reading `distributions`, and checking the runs against them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
lazy from scipy import stats

from first_py._data.columns import ColumnKind
from first_py._data.inputs import describe_column
from first_py._data.source import Source
from first_py._sobol.surrogate.marginals import Marginal, tabulate_distribution

# A run may be this many interquartile ranges outside a distribution, as after rounding in a file.
_ROUNDING_TOLERANCE = 1e-3
# A run may be between the last node and the end of the support, if they are at most so many
# interquartile ranges apart. Otherwise it has a tail probability below 1e-9.
_MAX_SUPPORT_GAP = 0.5


def is_salib_problem(distributions: Any) -> bool:
    """Return whether `distributions` is a SALib problem, rather than a mapping from names."""
    return (
        isinstance(distributions, Mapping)
        and isinstance(distributions.get("bounds"), Iterable)
        and "names" in distributions
    )


def read_salib_groups(problem: Mapping[str, Any], by_name: bool) -> dict[str, list[Any]] | None:
    """Return the `factor_groups` of a SALib `problem`, with columns `by_name` or by position."""
    if problem.get("groups") is None:
        return None
    groups: dict[str, list[Any]] = {}
    for position, (name, group) in enumerate(zip(problem["names"], problem["groups"], strict=True)):
        groups.setdefault(str(group), []).append(str(name) if by_name else position)
    return groups


def read_marginals(distributions: Any, source: Source) -> list[Marginal | None]:
    """Return the marginal of each column of X, or None for one that `distributions` leaves open."""
    container = source.container
    if is_salib_problem(distributions):
        by_name = _convert_salib_problem(distributions)
        distributions = by_name if container.has_names else list(by_name.values())
    marginals: list[Marginal | None] = []
    for position, distribution in enumerate(_list_by_column(distributions, container.names)):
        marginal = distribution
        # A refit on fewer runs passes marginals, against which those runs have been checked.
        if distribution is not None and not isinstance(distribution, Marginal):
            marginal = _tabulate(distribution, container.names[position])
            _check_column(source, position, distribution, marginal)
        marginals.append(marginal)
    return marginals


def _list_by_column(distributions: Any, names: tuple[str, ...]) -> list[Any]:
    if isinstance(distributions, str) or not isinstance(distributions, Iterable):
        raise TypeError(
            "distributions must be a list with a SciPy distribution for each column of X, a "
            f"mapping from names to those, or a SALib problem, not {type(distributions).__name__}."
        )
    if not isinstance(distributions, Mapping):
        if len(distributions := list(distributions)) != len(names):
            raise ValueError(
                f"distributions has {len(distributions)} entries, but X has {len(names)} columns."
            )
        return distributions
    by_name = {}
    for key, distribution in distributions.items():
        is_position = isinstance(key, int | np.integer) and 0 <= key < len(names)
        name = names[key] if is_position and str(key) not in names else str(key)
        if name not in names:
            raise ValueError(f"distributions names {key!r}, which is not a column of X.")
        by_name[name] = distribution
    for name in names:
        if name not in by_name:
            raise ValueError(
                f"distributions lacks {name!r}. Give it a SciPy distribution, or None for that of "
                "its values in X."
            )
    return [by_name[name] for name in names]


def _convert_salib_problem(problem: Mapping[str, Any]) -> dict[str, Any]:
    """Return SciPy's equivalent of each input of `problem`, by name."""
    names, bounds = list(map(str, problem["names"])), problem["bounds"]
    kinds = ["unif"] * len(names) if problem.get("dists") is None else problem["dists"]
    if not len(set(names)) == len(names) == len(bounds) == len(kinds):
        raise ValueError(
            "In distributions, a SALib problem needs distinct 'names', and one entry of 'bounds' "
            "and of 'dists' for each."
        )
    return dict(
        zip(names, map(_convert_salib_input, names, kinds, bounds, strict=True), strict=True)
    )


def _convert_salib_input(name: str, kind: str, parameters: Iterable[float]) -> Any:
    match kind, tuple(parameters):
        case "unif", (low, high):
            return stats.uniform(low, high - low)
        case "logunif", (low, high):
            return stats.loguniform(low, high)
        case "triang", (high, peak):
            return stats.triang(peak, 0, high)
        case "triang", (low, high, peak):
            return stats.triang(peak, low, high - low)
        case "norm", (mean, std):
            return stats.norm(mean, std)
        case "truncnorm", (low, high, mean, std) if std > 0:
            return stats.truncnorm((low - mean) / std, (high - mean) / std, mean, std)
        case "lognorm", (log_mean, log_std):
            return stats.lognorm(log_std, scale=np.exp(log_mean))
        case "weibull", (shape, scale):
            return stats.weibull_min(shape, scale=scale)
        case "weibull", (shape, scale, location):
            return stats.weibull_min(shape, location, scale)
    raise ValueError(
        f"In distributions, {name!r} has the type {kind!r} and the bounds {parameters!r}, which "
        "are not those of a SALib distribution."
    )


def _tabulate(distribution: Any, name: str) -> Marginal:
    try:
        marginal = tabulate_distribution(distribution)
    except (AttributeError, TypeError, ValueError) as error:
        raise TypeError(
            f"distributions has {distribution!r} for {name!r}. It needs one SciPy distribution "
            "with its parameters, such as scipy.stats.uniform(2, 3), or None."
        ) from error
    if not np.isfinite(marginal.nodes).all() or np.ptp(marginal.nodes) == 0:
        raise ValueError(
            f"The distribution of {name!r} has invalid parameters, or only one value. Correct it "
            "in distributions."
        )
    return marginal


def _check_column(source: Source, position: int, distribution: Any, marginal: Marginal) -> None:
    """Raise unless the column of X at `position` could have come from `distribution`."""
    inputs, description = source.inputs, describe_column(source.container.names[position])
    if position in inputs.codes or inputs.kinds[position] != ColumnKind.NUMBER:
        raise TypeError(
            f"{description} is categorical or holds dates, so it cannot have a SciPy distribution. "
            "Give it None in distributions."
        )
    values = np.asarray(inputs.numbers[position], np.float64) + inputs.origins.get(position, 0.0)
    nodes = marginal.nodes
    spread = np.ptp(marginal.compute_values(marginal.invert_cdf(np.array([0.25, 0.75]))))
    tolerance = _ROUNDING_TOLERANCE * spread
    support, ends = np.array(distribution.support(), np.float64), nodes[[0, -1]]
    low, high = np.where(np.abs(support - ends) <= _MAX_SUPPORT_GAP * spread, support, ends)
    is_valid = (values >= low - tolerance) & (values <= high + tolerance)
    if not marginal.is_continuous:
        is_valid &= np.isin(values, nodes)
    if not is_valid.all():
        kind = "values" if marginal.is_continuous else "discrete values"
        raise ValueError(
            f"{description} is outside its stated distribution in {np.count_nonzero(~is_valid):,} "
            f"of {len(values):,} runs, as with {values[~is_valid][0]:g}. The distribution has "
            f"{kind} from {low:g} to {high:g}. Correct distributions, or remove those runs."
        )
    if np.ptp(values) == 0:
        raise ValueError(
            f"{description} is constant, so its effect under its stated distribution is unknown. "
            "Vary it, or give it None in distributions."
        )
