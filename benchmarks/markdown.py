"""Markdown tables. A value that was not measured is None, and is formatted as a dash."""

from benchmarks.records import get_field

MISSING = "–"


def format_table(rows):
    """Format `rows`, each a dict of heading to cell. Columns without any value are omitted."""
    rows = list(rows)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    headings = [key for key in headings if any(row.get(key, MISSING) != MISSING for row in rows)]
    if not headings:
        return ""
    lines = [headings, ["---"] * len(headings)]
    lines += [[str(row.get(key, MISSING)).replace("|", r"\|") for key in headings] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_number(value, spec=".3f", unit=""):
    return MISSING if value is None else f"{value:{spec}}{unit}"


def format_three_digits(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_duration(seconds):
    if seconds is None:
        return MISSING
    if seconds < 1:
        return f"{format_three_digits(1000 * seconds)} ms"
    return f"{format_three_digits(seconds)} s"


def format_ratio(numerator, denominator):
    if numerator is None or not denominator:
        return MISSING
    return f"{format_three_digits(numerator / denominator)}×"


def format_speedup(case, method, baseline):
    """Format the time of `baseline` divided by the time of `method`, both in `case`."""
    return format_ratio(get_field(case, baseline), get_field(case, method))


def format_durations(case, methods):
    """Return a dict of each of `methods` to its formatted time in `case`."""
    return {method: format_duration(get_field(case, method)) for method in methods}


def format_draw_counts(records):
    return " or ".join(map(str, sorted({record["draws"] for record in records})))


def format_boolean(value):
    return "yes" if value else "no"


def format_shape(row_count, column_count):
    return f"{row_count:,} × {column_count:,}"
