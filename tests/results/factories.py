"""Results built from arbitrary numbers, without fitting anything."""

import numpy as np

from first_py.results import (
    Comparison,
    Indices,
    Ranking,
    Selection,
    Stability,
    Step,
    Substitute,
    Substitutes,
)

RESULT_TYPES = ["selection", "indices", "ranking", "stability", "substitutes", "comparison"]


def make_selection(names, importance, support=None, **overrides):
    importance = np.asarray(importance, dtype=float)
    fields = {
        "std_error": importance / 10,
        "support": importance > 0 if support is None else support,
        "explained_variance": 0.9,
        "noise_variance": 2.5,
        "steps": (Step("add", names[:1], "explains most", 0.9, names, importance, names[1:]),),
        "method": "calibrated",
        "n_rows": 1000,
        "n_rows_searched": 1000,
    }
    return Selection(names=names, importance=importance, **fields | overrides)


def make_result(result_type, names=("a", "b", "c")):
    """Return a result of `result_type` that prints one row for each of `names`, in that order."""
    values = np.linspace(0.6, 0.1, len(names))
    errors = values / 10
    return {
        "selection": make_selection(names, values),
        "indices": Indices(names, values, errors, "total", "published", 2.5, 1000),
        "ranking": Ranking(names, range(len(names)), values[::-1], errors, "published", 1000),
        "stability": Stability(names, values, 50, "calibrated"),
        "substitutes": Substitutes(
            tuple(Substitute(name, 0.5, (name,), (), 0.1) for name in names), 0.9, "calibrated"
        ),
        "comparison": Comparison(
            names, (names,) * len(names), np.outer(values, [1, 3]), values, names[0]
        ),
    }[result_type]
