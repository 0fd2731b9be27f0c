"""The Numba decorators that all compiled code uses, and the disk cache of kernels."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import event
from numba.core.caching import FunctionCache

from first_py._kernels.compiler import HelperCompiler, KernelCompiler

# Without Numba's runtime, passing an array costs no reference counting. In return, compiled
# code cannot allocate: callers pass in outputs and scratch buffers.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba invalidates a function's cache only when its own file changes, but kernels inline functions
# from other files. So each kernel's name, and with it the name of its cache files, ends in a
# checksum of this whole directory.
_SOURCE_PATHS = sorted(Path(__file__).parent.glob("*.py"))
_CHECKSUM_SUFFIX = f"_{zlib.crc32(b''.join(path.read_bytes() for path in _SOURCE_PATHS)):08x}"
_CACHE_FILE_PATTERN = f"*_{'[0-9a-f]' * 8}-*.nb[ic]"


class _CompilationListener(event.Listener):
    """Prints one notice per process when a kernel is compiled, which is only on a cache miss."""

    has_printed = False

    def on_start(self, compilation: event.Event) -> None:
        module_name = str(compilation.data["dispatcher"].py_func.__module__)
        if not self.has_printed and module_name.startswith("first_py."):
            self.has_printed = True
            print(
                "first_py is compiling its kernels, once; this takes some seconds.", file=sys.stderr
            )

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())


class _KernelCache(FunctionCache):
    """Numba's cache, made to tolerate corrupt files and write errors, and to delete stale files."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # Unpickling a corrupt file can raise any type of exception.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # On a full disk the kernel still runs, from memory.
            self._delete_stale_files()
            try:
                super().save_overload(signature, compiled)
            except OSError:
                raise
            except Exception:  # Saving reads the index first, so a corrupt one must be reset.
                self.flush()
                super().save_overload(signature, compiled)

    def _delete_stale_files(self) -> None:
        """Delete the cache files whose names have another checksum than `_CHECKSUM_SUFFIX`."""
        for path in Path(self.cache_path).glob(_CACHE_FILE_PATTERN):
            if f"{_CHECKSUM_SUFFIX}-" not in path.name:
                path.unlink(missing_ok=True)


def _raise_jit_disabled(*arguments: Any, **keywords: Any) -> None:
    raise RuntimeError(
        "first_py's kernels use vector instructions, and run only when compiled. "
        "Unset NUMBA_DISABLE_JIT."
    )


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a `function` that Python calls, with Numba `options`, and cache it on disk."""
    if config.DISABLE_JIT:
        return _raise_jit_disabled
    function.__qualname__ += _CHECKSUM_SUFFIX
    compiled = njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No cache directory is writable, as in a read-only install.
        compiled._cache = _KernelCache(function)  # cache=True would assign a FunctionCache.
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` as a kernel whose sums LLVM may reassociate, and so vectorize."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `function` that only compiled code calls, and inline it there."""
    return njit(
        forceinline=True, no_cpython_wrapper=True, pipeline_class=HelperCompiler, **_OPTIONS
    )(function)
