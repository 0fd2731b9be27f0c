"""Analysis-of-variance tables: sequential, between nested models, and for single terms."""

import numpy as np

from first_py._warnings import warn_user
from first_py.linear.criteria import (
    compare_nested_models,
    compute_criterion,
    compute_mean_square,
    run_f_test,
)
from first_py.linear.formula import find_column_names, parse_formula
from first_py.linear.frame import ModelFrame, build_model_frame
from first_py.linear.model import LinearModel
from first_py.linear.search import Candidates, Submodel, build_null_model
from first_py.linear.table import Table, format_title
from first_py.linear.terms import Term, Variable


def anova(model: LinearModel, *others: LinearModel) -> Table:
    """Decompose one model's sum of squares by term, or compare a sequence of nested models.

    Parameters
    ----------
    model, *others : LinearModel
        Fits of the same response on the same rows. As in R, nesting is not checked.

    Returns
    -------
    Table
        For one model: df, sum_sq, mean_sq, f and p of each term, given the preceding terms.
        For several: df_resid, rss, df, sum_sq, f and p of each model against the preceding model.
    """
    return _build_nested_table([model, *others]) if others else _build_sequential_table(model)


def drop1(model: LinearModel) -> Table:
    """Test each term that can be dropped from `model` without violating marginality.

    Parameters
    ----------
    model : LinearModel

    Returns
    -------
    Table
        df, sum_sq, rss, aic, f and p. The first row, "<none>", is `model` itself.
    """
    full_model = Submodel(model._frame, model._coding, model._qr, tuple(range(len(model.terms))))
    title = format_title("drop1", model.formula)
    return _build_single_term_table(title, full_model, full_model.evaluate_removals())


def add1(model: LinearModel, scope: str | None = None) -> Table:
    """Test each term that can be added to `model` without violating marginality.

    Parameters
    ----------
    model : LinearModel
    scope : str, optional
        A formula with the candidates, in which a dot means `model`: ``"~ . + x"``, ``"~ .^2"``.
        The default is every column of the data that the response does not use.

    Returns
    -------
    Table
        As from `drop1`, on the rows that are complete for every candidate.
    """
    frame = model._frame
    model_terms = frame.formula.terms
    full_formula = frame.formula.replace_terms(model_terms + _list_scope_terms(frame, scope))
    full_frame = build_model_frame(full_formula, frame.columns, frame.positions, frame.kept)
    if full_frame.row_count < model.n:
        warn_user(
            f"Only {full_frame.row_count} of the model's {model.n} rows have every candidate. "
            "The table uses those."
        )
    term_indices = [full_formula.terms.index(term) for term in model_terms]
    base_model = build_null_model(full_frame).add_terms(term_indices)
    additions = base_model.evaluate_additions(range(len(full_formula.terms)))
    return _build_single_term_table(format_title("add1", model.formula), base_model, additions)


def _list_scope_terms(frame: ModelFrame, scope: str | None) -> tuple[Term, ...]:
    """Return the terms of `scope` or, by default, the columns of `frame` outside its response."""
    if scope is not None:
        return parse_formula(scope, frame.columns, frame.formula).terms
    response = frame.formula.response
    response_columns = find_column_names(response.code) or [response.label]
    names = frame.positions or frame.columns
    return tuple((Variable(name),) for name in names if name not in response_columns)


def _build_single_term_table(title: str, model: Submodel, candidates: Candidates) -> Table:
    """Tabulate `model`, followed by the F test of each of `candidates` against it."""
    qr = model.qr
    row_count = model.frame.row_count
    tests = compare_nested_models(qr.rss, qr.rank, candidates.rss, candidates.rank, row_count)
    rss = np.append(qr.rss, candidates.rss)
    columns = {
        "df": np.append(np.nan, tests.df),
        "sum_sq": np.append(np.nan, tests.sum_of_squares),
        "rss": rss,
        "aic": compute_criterion("aic", rss, np.append(qr.rank, candidates.rank), row_count),
        "f": np.append(np.nan, tests.f_statistic),
        "p": np.append(np.nan, tests.p_value),
    }
    labels = model.frame.formula.labels
    return Table(["<none>", *(labels[term] for term in candidates.terms)], columns, title)


def _build_sequential_table(model: LinearModel) -> Table:
    """Tabulate the sequential (type I) sum of squares of each term of `model`."""
    squared_effects = dict(zip(model._qr.basis, model._qr.effects**2, strict=True))
    labels, term_dfs, term_sums = [], [], []
    for label, group in zip(model.terms, model._coding.groups, strict=True):
        estimable_columns = [column for column in group if column in squared_effects]
        if estimable_columns:  # As in R, a term whose columns are all aliased has no row.
            labels.append(label)
            term_dfs.append(len(estimable_columns))
            term_sums.append(sum(squared_effects[column] for column in estimable_columns))
    df = np.array([*term_dfs, model.df_resid])
    sums_of_squares = np.array([*term_sums, model.rss])
    f_statistics, p_values = run_f_test(sums_of_squares, df, model.rss, model.df_resid)
    f_statistics[-1] = p_values[-1] = np.nan  # The residual row has no test.
    columns = {
        "df": df,
        "sum_sq": sums_of_squares,
        "mean_sq": compute_mean_square(sums_of_squares, df),
        "f": f_statistics,
        "p": p_values,
    }
    return Table([*labels, "Residuals"], columns, format_title("anova", model.formula))


def _build_nested_table(models: list[LinearModel]) -> Table:
    """Test each of `models` against the preceding one, with the largest model's variance."""
    if not all(np.array_equal(model._frame.y, models[0]._frame.y) for model in models):
        raise ValueError(
            "The models must have the same response and the same rows. "
            "Drop the rows with missing values before fitting them."
        )
    residual_df = np.array([model.df_resid for model in models])
    rss = np.array([model.rss for model in models])
    df = -np.diff(residual_df, prepend=np.nan)
    sums_of_squares = -np.diff(rss, prepend=np.nan)
    largest = residual_df.argmin()
    f_statistics, p_values = run_f_test(sums_of_squares, df, rss[largest], residual_df[largest])
    f_statistics[f_statistics < 0] = np.nan  # The models are not nested.
    columns = {
        "df_resid": residual_df,
        "rss": rss,
        "df": df,
        "sum_sq": sums_of_squares,
        "f": f_statistics,
        "p": p_values,
    }
    return Table([model.formula for model in models], columns)
