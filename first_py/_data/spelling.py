"""Warnings about text that was read as labels, but probably is not meant as those labels."""

from collections.abc import Sequence
from typing import Any

from first_py._data.columns import Column, ColumnKind
from first_py._data.inputs import Inputs, describe_column
from first_py._data.text import find_missing_markers, find_spelling_variants
from first_py._warnings import warn_user

# In shorter labels of X, such as the genotypes "Aa" and "aa", case usually has a meaning.
_MIN_CASE_INSENSITIVE_LENGTH = 3
_MAX_VARIANT_SETS_IN_MESSAGE = 3


def warn_of_spelling(inputs: Inputs, outputs: Sequence[Column], groups: Sequence[Column]) -> None:
    """Warn of unparsed `inputs`, text for missing `outputs`, and labels with several spellings."""
    for output in outputs:
        warn_of_variants("y", find_spelling_variants(output.labels), "different classes")
        if markers := find_missing_markers(output.labels):
            warn_user(
                f"y has the label {markers[0]!r}, which was read as a class. If it marks a missing "
                "value, replace it with null and pass drop_missing_y=True."
            )
    for column in groups:
        warn_of_variants("groups", _find_unintended_variants(column.labels), "different groups")
    for index, labels in inputs.labels.items():
        description = describe_column(inputs.names[index])
        if inputs.kinds[index] == ColumnKind.DATE_TEXT:
            warn_user(
                f"{description} holds dates or times as text that is not all ISO 8601, such as "
                f"{min(map(str, labels), key=lambda text: (not text[:1].isdigit(), text))!r}, so "
                "they were read as unordered labels. Parse them, for example with "
                "pandas.to_datetime and their format, or list the column in `categorical`."
            )
        elif len(labels) < inputs.row_count:
            warn_of_variants(description, _find_unintended_variants(labels), "different levels")


def warn_of_variants(description: str, variant_sets: list[list[str]], outcome: str) -> None:
    """Warn if `variant_sets` is not empty. The column `description` read them as `outcome`."""
    if not variant_sets:
        return
    shown_sets = sorted(variant_sets)[:_MAX_VARIANT_SETS_IN_MESSAGE]
    listing = "; ".join(" and ".join(map(repr, variants)) for variants in shown_sets)
    warn_user(
        f"{description} has labels that differ only by case or spaces, such as {listing}. They "
        f"were read as {outcome}. If they mean the same, give them one spelling."
    )


def _find_unintended_variants(labels: Sequence[Any]) -> list[list[str]]:
    return [
        variants
        for variants in find_spelling_variants(labels)
        if len(variants[0]) >= _MIN_CASE_INSENSITIVE_LENGTH or len(set(map(len, variants))) > 1
    ]
