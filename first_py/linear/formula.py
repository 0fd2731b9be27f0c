"""Translation of R's formula language into the Python syntax that formulaic parses.

Every column name is replaced by an alias before formulaic sees it. So names are never evaluated,
and they may contain dots, spaces and Python keywords.
"""

import ast
import re
from collections.abc import Collection

from first_py._extras import import_extra
from first_py._warnings import warn_user
from first_py.linear.expansion import expand_terms
from first_py.linear.terms import NAME_PATTERN, Formula, Variable

_STRING_PATTERN = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_QUOTED_NAME_PATTERN = r"`(?:\\.|[^`\\])*`"
# The named group matches the "nd" of 2nd: a name that lacks its backticks.
_NUMBER_PATTERN = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?P<number_suffix>[\w.]*)"
_R_TOKEN = re.compile(
    rf"{_STRING_PATTERN}|{_QUOTED_NAME_PATTERN}|{_NUMBER_PATTERN}|{NAME_PATTERN}|%in%|\S|\s+",
    re.DOTALL,
)
_PYTHON_TOKEN = re.compile(rf"{_STRING_PATTERN}|\w+| \*\* | / |[=!<>]?=")
# What follows the name of a function or of a keyword argument.
_CALL_OR_KEYWORD = re.compile(r"\s*(\(|=(?!=))")
_ALIAS = re.compile(r"\b_column_([0-9a-f]*)_\b")

_R_TO_PYTHON = {"^": "**", "TRUE": "True", "FALSE": "False", "as.factor": "factor"}
_PYTHON_TO_R = {" ** ": "^", " / ": "/", "=": " = ", "True": "TRUE", "False": "FALSE"}


def make_alias(column_name: str) -> str:
    """Encode `column_name` as a Python identifier. Pickled fits depend on this encoding."""
    return f"_column_{column_name.encode().hex()}_"


def find_column_names(code: str) -> list[str]:
    """Return the names of the columns whose aliases occur in `code`."""
    return [bytes.fromhex(digits).decode() for digits in _ALIAS.findall(code)]


def restore_column_names(text: str) -> str:
    """Replace each alias in `text` with its column name, in backticks where needed."""
    return _ALIAS.sub(lambda match: str(Variable(find_column_names(match.group())[0])), text)


def parse_formula(
    text: str, column_names: Collection[str], previous: Formula | None = None
) -> Formula:
    """Parse the formula `text` and expand its operators.

    A dot means the same side of `previous` or, without that, all `column_names` that the response
    does not use.
    """
    response_code, terms_code = _translate_sides(text, column_names, previous)
    try:
        response = _make_variable(ast.unparse(ast.parse(response_code.strip(), mode="eval")))
        response_columns = find_column_names(response_code)
        dot_variables = [make_alias(name) for name in column_names if name not in response_columns]
        variable_codes, indexed_terms = expand_terms(terms_code, dot_variables)
        variables = [_make_variable(code) for code in variable_codes]
    except (import_extra("formulaic.errors", "formula").FormulaicError, SyntaxError) as error:
        reason = restore_column_names(str(error).splitlines()[0])
        raise ValueError(f"Cannot parse the formula {text!r}: {reason}") from None
    terms = [tuple(variables[index] for index in term) for term in indexed_terms if term]
    if (response,) in terms:
        warn_user(f"The response {response} was dropped from the terms.")
        terms.remove((response,))
    return Formula(response, (), intercept=() in indexed_terms).replace_terms(terms)


def _translate_sides(
    text: str, column_names: Collection[str], previous: Formula | None
) -> tuple[str, str]:
    """Return both sides of `text` as Python code, with `previous` substituted for the dots."""
    tokens = _translate_tokens(text.strip(), column_names)
    if tokens.count("~") != 1:
        raise ValueError(f"The formula {text!r} needs exactly one '~', as in 'y ~ x'.")
    tilde_index = tokens.index("~")
    left_side, right_side = tokens[:tilde_index], tokens[tilde_index + 1 :]
    if previous is not None:
        previous_sum = " + ".join(previous.quoted_labels) or "0"
        previous_terms = "".join(_translate_tokens(previous_sum, column_names))
        previous_response = "".join(_translate_tokens(str(previous.response), column_names))
        left_side = [previous_response if token == "." else token for token in left_side or ["."]]
        right_side = [f"({previous_terms})" if token == "." else token for token in right_side]
        if not previous.intercept:
            right_side = ["0 +", *right_side]
    if not left_side or not right_side:
        raise ValueError(f"The formula {text!r} needs a response and terms, as in 'y ~ x'.")
    return "".join(left_side), "".join(right_side)


def _translate_tokens(text: str, column_names: Collection[str]) -> list[str]:
    """Convert the R code `text` to Python tokens. In particular ^ becomes **, and is never XOR."""
    tokens = []
    for match in _R_TOKEN.finditer(text):
        token = match.group()
        if token == "%in%":
            raise ValueError("%in% is not supported. Write a:f for a %in% f, or f/a to nest.")
        if match["number_suffix"]:
            raise ValueError(f"A name that starts with a digit needs backticks: write `{token}`.")
        if re.fullmatch(_QUOTED_NAME_PATTERN, token, re.DOTALL):
            column_name = re.sub(r"\\([`\\])", r"\1", token[1:-1])
            # The spaces keep the alias from merging with a token adjacent to the backticks.
            token = f" {make_alias(column_name)} "
        elif token in _R_TO_PYTHON:
            token = _R_TO_PYTHON[token]
        elif re.fullmatch(NAME_PATTERN, token) and not _CALL_OR_KEYWORD.match(text, match.end()):
            is_constant = token == "pi" or token.startswith("np.")
            if not is_constant or token in column_names:
                token = make_alias(token)
        tokens.append(" " if token.isspace() else token)
    return tokens


def _make_variable(code: str) -> Variable:
    """Return the Variable for `code`: an alias, or an expression that contains aliases."""
    column_names = find_column_names(code)
    if _ALIAS.fullmatch(code):
        return Variable(column_names[0])
    if not column_names:
        raise SyntaxError(f"{code} uses no column")
    label = restore_column_names(_PYTHON_TOKEN.sub(_format_token_as_r, code))
    return Variable(label, code)


def _format_token_as_r(match: re.Match[str]) -> str:
    """Return the Python token in `match` as R prints it, with double quotes around a string."""
    token = match.group()
    if re.fullmatch("'[^\"]*'", token):
        return f'"{token[1:-1]}"'
    return _PYTHON_TO_R.get(token, token)
