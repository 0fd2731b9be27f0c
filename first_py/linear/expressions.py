"""Evaluation of a formula's variables: plain columns, and expressions such as log(x)."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from first_py._data.columns import make_infinity_error
from first_py._data.labels import MISSING_CODE
from first_py._extras import import_extra
from first_py.linear.columns import (
    Factor,
    Values,
    compute_missing_mask,
    convert_booleans_to_numbers,
    read_values,
)
from first_py.linear.formula import find_column_names, make_alias, restore_column_names
from first_py.linear.terms import MAX_NAMES_IN_MESSAGE, Variable
from first_py.options import check_count

MAX_POLYNOMIAL_DEGREE = 200  # checked before poly() allocates its columns
_ORTHOGONALITY_TOLERANCE = 1e-3  # for each entry of B'B - I, where B is the basis from poly()
# On an interval of this length, the norms of monic orthogonal polynomials neither grow nor decay.
_POLYNOMIAL_INTERVAL_LENGTH = 4
_NUMPY_NAMES = ("abs", "cos", "exp", "floor", "log10", "log1p", "log2", "pi", "sin", "sqrt", "tan")


def evaluate_variable(variable: Variable, columns: dict[str, Any], state: dict[str, Any]) -> Values:
    """Compute `variable` on every row of `columns`.

    poly() and scale() store their fitted parameters in `state`, and reuse them on new data.
    """
    if not variable.code:
        return _read_named_column(variable.label, columns)
    inputs = {name: _read_named_column(name, columns) for name in find_column_names(variable.code)}
    # Missing values propagate, as in R. In NumPy, `nan > 0` would be False.
    is_complete = ~np.any([compute_missing_mask(values) for values in inputs.values()], axis=0)
    complete_inputs = {name: values[is_complete] for name, values in inputs.items()}
    result = _evaluate_code(variable, complete_inputs, state)
    if np.shape(result)[:1] != (is_complete.sum(),):
        raise ValueError(f"{variable.label} must return one value for each row.")
    is_categorical = hasattr(result, "cat")
    values = read_values(result if is_categorical else np.ravel(result), variable.label)
    if isinstance(values, Factor):
        codes = np.full(len(is_complete), MISSING_CODE)
        codes[is_complete] = values.codes
        return replace(values, codes=codes)
    numbers = np.full((len(is_complete), *np.shape(result)[1:]), np.nan)
    numbers[is_complete] = values.reshape(np.shape(result))
    return numbers


def convert_to_series(values: Values) -> Any:
    """Return `values` as a categorical pandas Series if it is a Factor, and otherwise unchanged."""
    if not isinstance(values, Factor):
        return values
    pandas = import_extra("pandas", "formula")
    return pandas.Series(pandas.Categorical.from_codes(values.codes, values.levels, values.ordered))


def _read_named_column(name: str, columns: dict[str, Any]) -> Values:
    """Convert ``columns[name]``, or raise ValueError if there is no such column."""
    if name not in columns:
        available_names = list(columns)[:MAX_NAMES_IN_MESSAGE]
        raise ValueError(f"The data has no column {name!r}. It has {available_names}.")
    return read_values(columns[name], name)


def _evaluate_code(variable: Variable, inputs: dict[str, Values], state: dict[str, Any]) -> Any:
    """Run `variable.code` with each column of `inputs` bound to its alias."""
    arguments = {
        make_alias(name): convert_to_series(convert_booleans_to_numbers(values))
        for name, values in inputs.items()
    }
    stateful_eval = import_extra("formulaic.utils.stateful_transforms", "formula").stateful_eval
    try:
        # read_values rejects infinite results later, with an error that names the variable.
        with np.errstate(divide="ignore", over="ignore"):
            return stateful_eval(variable.code, _build_namespace() | arguments, {}, state, None)
    except Exception as error:
        reason = restore_column_names(str(error))
        raise ValueError(f"Cannot compute {variable.label}: {reason}") from error


def _build_namespace() -> dict[str, Any]:
    """Return the functions and constants that a formula can use, by name."""
    transforms = import_extra("formulaic.transforms", "formula")
    pandas = import_extra("pandas", "formula")
    return {name: getattr(np, name) for name in _NUMPY_NAMES} | {
        "I": lambda x: x,
        "factor": lambda x: pandas.Series(pandas.Categorical(x)),
        "ordered": lambda x: pandas.Series(pandas.Categorical(x, ordered=True)),
        "log": lambda x, base=math.e: np.log(x) / np.log(base),
        "poly": transforms.stateful_transform(_compute_polynomial_basis),
        "scale": transforms.scale,
        "np": np,
    }


def _compute_polynomial_basis(
    x: Any, degree: int = 1, raw: bool = False, _state: Any = None
) -> np.ndarray:
    """Implement R's poly(`x`, `degree`, `raw`). formulaic passes `_state`, which is empty in a fit.

    formulaic's own poly overflows on wide ranges and can return pure rounding error, so this
    rescales `x` and checks the result.
    """
    check_count("the degree", degree, 1)
    if degree > MAX_POLYNOMIAL_DEGREE and not _state:
        raise ValueError(f"degree={degree} is above the limit of {MAX_POLYNOMIAL_DEGREE}")
    x = np.asarray(x, float)
    if np.isinf(x).any():
        raise make_infinity_error("its argument")
    is_fitting = not raw and not _state
    if is_fitting:
        distinct_values = np.unique(x[~np.isnan(x)])
        if degree >= len(distinct_values):
            raise ValueError(
                f"degree={degree} must be less than the number of distinct values, "
                f"{len(distinct_values)}"
            )
        unit = np.ptp(distinct_values) / _POLYNOMIAL_INTERVAL_LENGTH
        _state.update(shift=distinct_values[0], unit=unit)
    # Both keys are absent for raw powers, and in a fit that was pickled by version 0.1.0.
    x = (x - _state.get("shift", 0)) / _state.get("unit", 1)
    transforms = import_extra("formulaic.transforms", "formula")
    basis = np.asarray(transforms.poly(x, degree, raw, _state=_state))
    if is_fitting:
        complete_basis = basis[~np.isnan(x)]
        gram = complete_basis.T @ complete_basis
        if not np.allclose(gram, np.eye(degree), rtol=0, atol=_ORTHOGONALITY_TOLERANCE):
            raise ValueError(
                f"the basis loses orthogonality to rounding error at degree={degree}. "
                "Lower the degree."
            )
    return basis
