"""Formatting of names and counts as short plain text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_NAME_LENGTH = 32
_ELLIPSIS = "..."
# The significant digits of a value, and the most that are used to tell several apart.
_VALUE_DIGIT_COUNT, _MAX_DIGIT_COUNT = 4, 15


def truncate_name(name: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """Escape the unprintable characters of `name`, and truncate it to `max_length`.

    The middle is removed, because names often differ only in their suffix.
    """
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in name)
    if len(text) <= max_length:
        return text
    suffix_length = (max_length - len(_ELLIPSIS)) // 2
    prefix_length = max_length - len(_ELLIPSIS) - suffix_length
    return f"{text[:prefix_length]}{_ELLIPSIS}{text[-suffix_length:]}"


def format_count(count: int, noun: str) -> str:
    """Return `count` and the singular or plural of `noun`, as in "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: float, digit_count: int = 3) -> str:
    """Format `value` to `digit_count` significant digits, with an exponent only if extreme."""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:z.{digit_count}g}"
    decimal_count = digit_count - 1 - math.floor(math.log10(abs(value)))
    text = f"{round(value, decimal_count):,.{max(decimal_count, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_value(value: Any, digit_count: int = _VALUE_DIGIT_COUNT) -> str:
    """Format one value of a column, of any type. Integers, such as years, stay exact."""
    if isinstance(value, np.datetime64) and not np.isnat(value):
        return str(np.datetime_as_string(value.astype("M8[s]"), unit="auto"))
    if isinstance(value, np.timedelta64) and not np.isnat(value):
        return f"{format_number(value / np.timedelta64(1, 'h'))} hours"
    is_present = value == value  # False for NaN and NaT, and NA for the NA of pandas.
    if value is None or not (is_present is True or is_present is np.True_):
        return "missing"
    if isinstance(value, float | np.floating):
        is_exact = float(value).is_integer() and abs(float(value)) < 1e15
        return f"{value:z.0f}" if is_exact else format_number(float(value), digit_count)
    return str(value)


def format_distinct_values(values: Sequence[Any] | NDArray[Any]) -> list[str]:
    """Format `values`, with as many digits as it takes to tell them apart."""
    for digit_count in range(_VALUE_DIGIT_COUNT, _MAX_DIGIT_COUNT + 1):
        labels = [format_value(value, digit_count) for value in values]
        if len(set(labels)) == len(labels):
            break
    return labels


def format_output(target_name: str, output_name: str, is_probability: bool) -> str:
    """Return the name of an output, or the probability of a class, as in "P(churn = yes)"."""
    output_name = truncate_name(output_name)
    return f"P({truncate_name(target_name)} = {output_name})" if is_probability else output_name
