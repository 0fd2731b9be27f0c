"""What the scikit-learn estimators share: their parameters, the call to `first`, and copying."""

import sys
from copy import copy, deepcopy
from inspect import Parameter, Signature
from typing import Any, Self, Unpack, get_type_hints

import joblib
import numpy as np
lazy from sklearn.base import BaseEstimator
lazy from sklearn.utils.validation import check_array, validate_data

from first_py._api.selection import first
from first_py._data.inputs import open_inputs
from first_py._data.partitions import is_lazy
from first_py._extras import import_extra
from first_py.options import OPTION_DEFAULTS, EstimatorKeywords, SearchKeywords
from first_py.results import Selection

# This precedes the first use of the lazy imports, so that the error names the extra.
import_extra("sklearn", "sklearn")


class EstimatorParameters(SearchKeywords, EstimatorKeywords):
    """The parameters of every estimator."""


def _build_constructor_signature() -> Signature:
    """Return a signature with the defaults of `first`, except those that suit a pipeline."""
    defaults = OPTION_DEFAULTS | (first.__kwdefaults__ or {}) | {"goal": "predict", "n_jobs": None}
    keywords = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=defaults[name], annotation=hint)
        for name, hint in get_type_hints(EstimatorParameters).items()
    ]
    return Signature([Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *keywords])


_CONSTRUCTOR_SIGNATURE = _build_constructor_signature()


class FirstEstimator(BaseEstimator):
    """The base of `FirstSelector`, `FirstRegressor` and `FirstClassifier`."""

    def __init__(self, **parameters: Unpack[EstimatorParameters]) -> None:
        arguments = _CONSTRUCTOR_SIGNATURE.bind(self, **parameters)
        arguments.apply_defaults()
        for name, value in arguments.kwargs.items():
            setattr(self, name, value)

    # scikit-learn finds an estimator's parameters and their defaults in this signature.
    __init__.__signature__ = _CONSTRUCTOR_SIGNATURE  # type: ignore[attr-defined]

    def _run_first(self, X: Any, y: Any, **overrides: Any) -> Selection:
        """Call `first` with the parameters, and with those `overrides` that are not None."""
        validate_data(self, X, y, skip_check_array=True)
        # Not `get_params`: a subclass can add parameters, or omit some from its constructor.
        options = {name: getattr(self, name) for name in EstimatorParameters.__annotations__}
        if options["n_jobs"] is None:
            options["n_jobs"] = joblib.effective_n_jobs(None)
        options |= {name: value for name, value in overrides.items() if value is not None}
        if options["weight_type"] == "frequency" and options.get("sample_weight") is None:
            options["weight_type"] = None  # A parameter must suit fits with and without weights.
        return first(X, y, **options)

    def __getstate__(self) -> dict[str, Any]:
        # A Dask client is a connection, and cannot be pickled. Every backend gives the same result.
        state = super().__getstate__()
        return state | {"backend": "auto"} if _is_dask_client(self.backend) else state

    # Copies and clones stay in this process, so unlike pickles they share the client.
    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = copy(self)
        memo[id(self.backend)] = self.backend
        duplicate.__dict__.update(deepcopy(self.__dict__, memo))
        return duplicate

    def __sklearn_clone__(self) -> Self:
        # scikit-learn deep-copies each parameter.
        template = copy(self)
        template.backend = "auto"
        clone = BaseEstimator.__sklearn_clone__(template)
        clone.backend = self.backend
        return clone

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def _validate_inputs(self, X: Any, min_row_count: int) -> Any:
        """Validate `X`. A frame is returned unchanged; an array gets scikit-learn's messages."""
        if is_lazy(X):
            raise TypeError("X is a lazy frame. Call X.collect() or X.compute() first.")
        if hasattr(X, "columns"):
            open_inputs(X)  # Raises for an unsupported frame.
            return X
        if isinstance(X, list | tuple):
            # scikit-learn would convert the numbers in mixed rows to strings.
            X = open_inputs(X).columns.T
        array = check_array(
            X,
            accept_sparse=["csr", "csc"],
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=min_row_count,
            estimator=self,
        )
        return X if isinstance(X, np.ma.MaskedArray) else array


def _is_dask_client(backend: Any) -> bool:
    # A caller who has a client has already imported distributed.
    client_type: Any = getattr(sys.modules.get("distributed"), "Client", ())
    return isinstance(backend, client_type)
