"""The one list of the options that the public functions share, and their validation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, make_dataclass
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, Self, TypedDict, get_args, get_type_hints

import numpy as np

# Fewer rows than this cannot estimate a standard error.
MIN_OUTER_ROW_COUNT = 10

Goal = Literal["needed", "predict", "relevant"]
Link = Literal["auto", "identity", "log", "logit"]
Method = Literal["calibrated", "published"]
WeightType = Literal["frequency", "relative"]
OutputWeights = Literal["equal", "variance"]


class Default(NamedTuple):
    """The default value of an option, as metadata of its annotation."""

    value: Any


# To add an option, list it here and describe it in `Options`. The fields of `Options` and the
# parameters of `FirstSelector` are generated from these classes, which type checkers read directly.
class EstimatorKeywords(TypedDict, total=False):
    """The options that an estimator takes in its constructor."""

    method: Annotated[Method, Default("calibrated")]
    n_knn: Annotated[int | None, Default(None)]
    n_mc: Annotated[int | None, Default(None)]
    twin_mc: Annotated[bool, Default(False)]
    rescale: Annotated[bool, Default(True)]
    categorical: Annotated[Any, Default(None)]
    factor_groups: Annotated[Mapping[Any, Any] | None, Default(None)]
    time: Annotated[Any, Default("auto")]
    weight_type: Annotated[WeightType | None, Default(None)]
    task: Annotated[Literal["auto", "regression", "classification"], Default("auto")]
    output_weights: Annotated[OutputWeights, Default("equal")]
    drop_missing_y: Annotated[bool, Default(False)]
    n_jobs: Annotated[int | None, Default(-1)]
    backend: Annotated[Any, Default("auto")]
    random_state: Annotated[int | np.random.Generator | np.random.RandomState | None, Default(0)]
    verbose: Annotated[bool, Default(False)]
    progress: Annotated[bool, Default(True)]


class SharedKeywords(EstimatorKeywords, total=False):
    """All shared options: those of an estimator, and those that it takes in `fit`."""

    groups: Annotated[Any, Default(None)]
    sample_weight: Annotated[Any, Default(None)]
    coordinates: Annotated[Any, Default(None)]
    event: Annotated[Any, Default(None)]


class SearchKeywords(TypedDict, total=False):
    """The types of the parameters of `first`, for the functions that forward them."""

    goal: Goal
    n_forward: int
    alpha: float
    fdr: float | None
    importance: Literal["total", "shapley"]
    include: Any
    max_factors: int | None
    link: Link
    positive_class: Any


class FirstKeywords(SearchKeywords, SharedKeywords):
    """All keywords of `first`."""


_OPTION_FIELDS = [
    (name, hint.__origin__, hint.__metadata__[0].value)
    for name, hint in get_type_hints(SharedKeywords, include_extras=True).items()
]
OPTION_DEFAULTS = {name: default for name, _, default in _OPTION_FIELDS}
_OptionFields: Any = make_dataclass("_OptionFields", _OPTION_FIELDS, frozen=True, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Options(_OptionFields):
    """Keyword options of `first`, the index functions, `substitutes` and `stability`.

    Pass them to those functions directly, as in ``first(X, y, method="published")``.

    Parameters
    ----------
    method : {"calibrated", "published"}
        The default tests every factor and gives less biased values. "published" is the
        procedure of Huang and Joseph.
    n_knn : int, optional
        The size of a neighbourhood, the row itself included. "published" uses 2, or 3 where y
        has two values. "calibrated" uses 9, or fewer below 80 rows.
    n_mc : int, optional
        The number of rows in the outer average, at least 10. Neighbours still come from all
        rows.
    twin_mc : bool
        Draw those rows by twinning rather than at random.
    rescale : bool
        Use the method's own scaling, ranks or standardised values. False keeps your units.
    categorical : names or positions, optional
        Columns to treat as unordered levels, whatever their type.
    factor_groups : mapping, optional
        From a factor's name to the columns that form it, such as its dummy columns.
    groups : array-like, optional
        A label for each row. A row's neighbours then come from other groups.
    time : "auto", False or array-like
        A time for each row, which puts the rows in sequence; False says that they are independent.
        "auto" takes an index of dates, or else the given order if the residuals are serially
        correlated in it. The published method takes no times.
    sample_weight : array-like, optional
        A weight for each row, such as a survey weight or an exposure. Their scale plays no part,
        and a weight of 0 leaves the row out. The published method takes no weights.
        Like y, `groups` and `time`, it may be the name of a column of a frame X, which is then
        no factor.
    weight_type : {"frequency", "relative"}, optional
        "frequency" says that `sample_weight` counts identical rows. By default weights are
        relative, with a warning if they are whole numbers that would select more as counts.
    event : array-like or str, optional
        A flag for each row: True if y is the time to an event, and False if it is right-censored.
        Importances and effects are then those of the log hazard ratio. A structured y of a flag
        and a duration, as scikit-survival makes, means the same.
    coordinates : array-like or list of str, optional
        Two or three columns, in one unit, that locate the rows in space. Tests then allow for
        spatially correlated noise. Named columns of X are no factors.
    task : {"auto", "regression", "classification"}
        How to read y. By default numbers are numbers, and labels are classes.
    output_weights : {"equal", "variance"}
        How several outputs count: each as much as the others, or by its variance, which suits a
        curve or a field in one unit.
    drop_missing_y : bool
        Leave out rows whose y is missing, rather than refuse them.
    n_jobs : int
        The number of workers; -1 for every CPU that the process may use.
    backend : {"auto", "threads", "processes"} or dask.distributed.Client
        Where the work runs. The result is the same on all.
    random_state : int or numpy.random.Generator
        The seed. Two calls with the same one give the same answer.
    verbose : bool
        Print each step of a selection.
    progress : bool
        Show a progress bar on long runs, in a terminal or a notebook.
    """

    def __post_init__(self) -> None:
        check_choice("method", self.method, get_args(Method))
        check_choice("output_weights", self.output_weights, get_args(OutputWeights))
        check_count("n_knn", self.n_knn, 2, optional=True)
        check_count("n_mc", self.n_mc, MIN_OUTER_ROW_COUNT, optional=True)
        for name in "twin_mc", "rescale", "drop_missing_y", "verbose", "progress":
            check_flag(name, getattr(self, name))
        is_auto = self.time is None or (isinstance(self.time, str) and self.time == "auto")
        if self.method == "published" and not (is_auto or self.time is False):
            raise ValueError(
                "The published method takes rows as independent. Remove time, or pass "
                "method='calibrated'."
            )
        if self.method == "published" and self.sample_weight is not None:
            raise ValueError(
                "The published method takes no weights. Remove sample_weight, or pass "
                "method='calibrated'."
            )
        if self.weight_type is not None:
            check_choice("weight_type", self.weight_type, get_args(WeightType))
        for name in "coordinates", "event", "weight_type":
            if self.method == "published" and getattr(self, name) is not None:
                raise ValueError(
                    f"The published method takes no {name}. Remove {name}, or pass "
                    "method='calibrated'."
                )
        if self.weight_type == "frequency" and self.sample_weight is None:
            raise ValueError(
                "weight_type='frequency' needs the counts. Pass them as sample_weight."
            )
        if not isinstance(self.random_state, np.random.Generator | np.random.RandomState):
            check_count("random_state", self.random_state, 0, optional=True)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Build options from `keywords`, and raise TypeError if one is unknown."""
        for name in keywords.keys() - OPTION_DEFAULTS.keys():
            known_names = ", ".join(OPTION_DEFAULTS)
            raise TypeError(f"Unknown option {name!r}. The shared ones are {known_names}.")
        return cls(**keywords)

    def create_rng(self) -> np.random.Generator:
        """Return the random number generator that `random_state` specifies."""
        if isinstance(self.random_state, np.random.RandomState):  # as scikit-learn passes
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state)


def draw_seed(rng: np.random.Generator) -> int:
    """Draw from `rng` the seed of an independent random stream."""
    return int(rng.integers(2**62))


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Raise ValueError unless `value` of the option `name` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any, minimum: int, *, optional: bool = False) -> None:
    """Require `value` to be an integer of at least `minimum`, or None if `optional`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")


def check_flag(name: str, value: Any) -> None:
    """Require `value` to be a boolean, since a string such as "False" would count as true."""
    if not isinstance(value, Integral | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")


def check_fraction(name: str, value: Any, *, zero_allowed: bool = False) -> None:
    """Require `value` to be in (0, 1), or in [0, 1) if `zero_allowed`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (0 < float(value) < 1 or (zero_allowed and value == 0)):
        raise ValueError(f"{name} must be between 0 and 1, not {value}.")


def check_non_negative(name: str, values: Any) -> None:
    """Require `values` to be a finite, non-negative number or a vector of them."""
    array = np.atleast_1d(values)
    is_vector = array.dtype.kind in "iuf" and array.ndim == 1 and array.size
    if not is_vector or not np.all(np.isfinite(array) & (array >= 0)):
        raise ValueError(f"{name} must be one or more finite numbers, none of them negative.")
