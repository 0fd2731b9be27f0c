"""Recognizing numbers, dates and inconsistent spellings among the distinct labels of a column."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Strings that commonly represent a missing or non-finite value among numbers or dates.
_PLACEHOLDERS = frozenset(
    ["", "-", "--", "–", "—", ".", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "\\n"]
) | {"inf", "-inf"}
# Those that are rarely the name of a class, unlike "none" or "-".
_MISSING_MARKERS = frozenset(["", ".", "?", "na", "n/a", "#n/a", "nan", "null", "\\n"])
# Numbers or dates as text may have this fraction of other words among their distinct labels.
_MAX_WORD_FRACTION = 0.05
# Fewer numerals with a unit, such as "10 mg" and "20 mg", lose nothing as levels.
_MIN_LABELS_WITH_UNIT = 20

_NUMERAL = r"(?:\d{1,3}(?:[\s'’_]\d{3})+(?:[.,]\d+)?|\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?"
_SIGN = r"[-+−]?"
_CURRENCY = r"[A-Z]{0,3}[$¢£¤¥֏؋৳฿\u20a0-\u20cf﷼＄￠￡￥￦]"
_AMOUNT = rf"{_SIGN}(?:{_CURRENCY}\s*{_SIGN})?{_NUMERAL}-?(?:\s*(?:{_CURRENCY}|[%‰°]))?"
# Accountants write a negative amount in parentheses.
_NUMBER_PATTERN = re.compile(rf"{_AMOUNT}|(?:{_CURRENCY}\s*)?\({_AMOUNT}\)")
# "101A", "7_b" and "LOT 12" are labels. So a unit follows a space or starts in lower case, and a
# prefix must be a currency code before a fraction.
_UNIT_PATTERN = re.compile(
    rf"{_SIGN}{_NUMERAL}(?:\s|(?=[a-zµ°]))(?P<unit>[^\W\d_][^\d\s]{{0,7}}|°[CF])"
    rf"|(?P<code>[A-Z]{{3}})\s(?=.*[.,]\d){_SIGN}{_NUMERAL}"
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d"
_DATE_PATTERN = re.compile(
    r"(?:[a-z]{3,9},?\s)?"  # a weekday
    r"(?:\d{1,2}([-./])\s?\d{1,2}\1\s?(?:\d{4}|\d\d)|\d{4}([-./])\d{1,2}\2\d{1,2}"
    rf"|(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[-\s/]?)?{_MONTH}[-\s/]?(?:\d{{4}}|\d\d)"
    rf"|{_MONTH}\s+\d{{1,2}}(?:st|nd|rd|th)?,?\s(?:\d{{4}}|{_CLOCK}.*)|\d{{1,2}}/\d{{4}})"
    rf"(?:[T\s,:]+{_CLOCK}.*)?"
    rf"|{_CLOCK}(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?",
    re.IGNORECASE,
)
# The extended ISO 8601 formats. The basic ones, such as "20201231", are numerals.
_ISO_PREFIX = re.compile(r"(?P<date>\d{4}-\d\d-\d\d)|(?P<month>\d{4}-\d\d$)|(?P<time>\d\d:\d\d)")
_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min


def is_numeric_text(labels: Sequence[Any]) -> bool:
    """Return whether `labels` are numerals, amounts, percentages or quantities in one unit."""
    if _is_mostly(_NUMBER_PATTERN.fullmatch, labels):
        return True
    if len(labels) < _MIN_LABELS_WITH_UNIT or not _is_mostly(_UNIT_PATTERN.fullmatch, labels):
        return False
    matches = filter(None, map(_UNIT_PATTERN.fullmatch, map(_convert_to_text, labels)))
    return len({match["unit"] or match["code"] for match in matches}) == 1


def is_date_text(labels: Sequence[Any]) -> bool:
    """Return whether `labels` are dates or times in any common format."""
    return _is_mostly(_DATE_PATTERN.fullmatch, labels)


def parse_iso_labels(labels: Iterable[Any]) -> NDArray | None:
    """Parse ISO 8601 `labels` as datetime64, or times of day as timedelta64. Placeholders are NaT.

    Return None if a label is anything else, or if they mix dates, zoned dates and times of day.
    """
    microseconds, formats = [], set()
    for label in labels:
        if (parsed := parse_iso_label(label)) is not None:
            microseconds.append(parsed[0])
            formats.add(parsed[1])
        elif _convert_to_text(label).lower() in _PLACEHOLDERS:
            microseconds.append(_NOT_A_TIME)
        else:
            return None
    if len(formats) > 1:
        return None
    return np.array(microseconds, np.int64).view("m8[us]" if "time" in formats else "M8[us]")


def parse_iso_label(label: Any) -> tuple[int, str] | None:
    """Return ISO 8601 text in microseconds, and "naive", "zoned" or "time"; otherwise None."""
    text = _convert_to_text(label) if isinstance(label, str | bytes) else ""
    if (match := _ISO_PREFIX.match(text)) is None:
        return None
    try:
        if match.lastgroup == "time":
            value = datetime.combine(date(1970, 1, 1), time.fromisoformat(text), tzinfo=None)
            return (value - _EPOCH) // _MICROSECOND, "time"
        value = datetime.fromisoformat(f"{text}-01" if match.lastgroup == "month" else text)
    except ValueError:
        return None
    if value.tzinfo is None:
        return (value - _EPOCH) // _MICROSECOND, "naive"
    return (value - _UTC_EPOCH) // _MICROSECOND, "zoned"


def find_missing_markers(labels: Iterable[Any]) -> list[str]:
    """Return those of `labels` that files use for a missing value, such as "NA"."""
    texts = (str(label) for label in labels if isinstance(label, str))
    return sorted(text for text in texts if text.strip().lower() in _MISSING_MARKERS)


def _normalize_spelling(label: Any) -> Any:
    """Return a text `label` in lower case and with single inner spaces, and others unchanged."""
    return " ".join(label.split()).casefold() if isinstance(label, str) else label


def find_spelling_variants(labels: Iterable[Any]) -> list[list[str]]:
    """Return each set of the distinct `labels` that differ only by case or spaces."""
    labels_by_spelling = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            labels_by_spelling[_normalize_spelling(label)].append(str(label))
    return [sorted(variants) for variants in labels_by_spelling.values() if len(variants) > 1]


def _is_mostly(is_match: Callable[[str], Any], labels: Sequence[Any]) -> bool:
    """Return whether all `labels` satisfy `is_match`, except placeholders and a few other words."""
    match_count = word_count = 0
    for text in map(_convert_to_text, labels):
        if is_match(text):
            match_count += 1
        elif text.lower() not in _PLACEHOLDERS:
            word_count += 1
            if word_count > _MAX_WORD_FRACTION * len(labels):
                return False
    return match_count > word_count


def _convert_to_text(label: Any) -> str:
    return (label.decode("latin-1") if isinstance(label, bytes) else str(label)).strip()
