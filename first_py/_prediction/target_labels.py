"""The names by which explanations refer to y, and the class whose probability they describe."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from first_py._data.source import Source


class TargetLabels(NamedTuple):
    """How explanations refer to y.

    Attributes
    ----------
    name
        The name of y.
    output_names
        The name of each output or class. Of two classes, only the positive one.
    sign
        -1 if the positive class is the first of two, since the model fits the second; otherwise 1.
    """

    name: str = "y"
    output_names: tuple[str, ...] = ("y",)
    sign: int = 1


def read_target_labels(
    source: Source, classes: NDArray | None, positive_class: Any
) -> TargetLabels:
    """Return the labels of the y of `source`, which has the sorted `classes` or holds numbers."""
    container = source.target
    name = container.names[0] if len(container.names) == 1 else "y"
    if container.is_one_dimensional:  # A series has a name of its own.
        series_name = getattr(container.columns[0], "name", None)
        name = series_name if isinstance(series_name, str) and series_name else "y"
    if positive_class is not None and (classes is None or len(classes) != 2):
        content = "numbers" if classes is None else f"{len(classes):,} classes"
        raise ValueError(f"positive_class needs a y of two classes, but y holds {content}.")
    if classes is None:
        return TargetLabels(name, container.names if len(container.names) > 1 else (name,))
    if len(classes) != 2:
        return TargetLabels(name, tuple(map(str, classes)))
    index = 1 if positive_class is None else _find_class(classes, positive_class)
    return TargetLabels(name, (str(classes[index]),), 2 * index - 1)


def _find_class(classes: NDArray, label: Any) -> int:
    for index, candidate in enumerate(classes):
        is_equal = candidate == label
        if getattr(is_equal, "ndim", 0) == 0 and is_equal:
            return index
    choices = " or ".join(map(repr, classes.tolist()))
    raise ValueError(f"positive_class must be {choices}, not {label!r}.")
