"""Warnings that are attributed to the calling code."""

import contextlib
import functools
import os
import warnings

_PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep
# Context managers and cached properties of this package put frames of these modules on the stack.
_WRAPPER_FILES = tuple(
    str(module.__file__).removesuffix(".py") for module in (contextlib, functools)
)


def warn_user(message: str, *, skipped_directories: tuple[str, ...] = ()) -> None:
    """Emit `message` as a UserWarning, attributed to the first stack frame outside first_py.

    Frames in `skipped_directories`, such as that of a package that wraps the call, are skipped too.
    """
    prefixes = (_PACKAGE_DIRECTORY, *_WRAPPER_FILES, *skipped_directories)
    warnings.warn(message, UserWarning, skip_file_prefixes=prefixes)
