"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import and return `module`, or raise an ImportError that names the `extra` to install.

    Call it before the first use of a lazy import from an optional dependency, whose own error
    would not name the extra.
    """
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{module} is required. It is installed by the '{extra}' extra of first_py: "
            f'in a clone, run pip install ".[{extra}]"'
        ) from error
