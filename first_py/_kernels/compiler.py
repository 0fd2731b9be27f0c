"""Numba compilers that optimize a kernel once, after its helpers are linked into it.

By default Numba runs three LLVM pipelines on every function, so that it can prune reference counts
between them, and generates machine code for every helper. Kernels count no references and inline
all their helpers, so one pipeline gives code that is as fast, in about three quarters of the time.
"""

from collections.abc import Callable
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    """The LLVM module of a function that Python calls."""

    def _optimize_functions(self, module: Any) -> None:
        """Skip the function pipeline, whose passes the module pipeline repeats."""

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _HelperLibrary(_KernelLibrary):
    """The LLVM module of a function that is only inlined."""

    def _optimize_final_module(self) -> None:
        """Keep a copy for callers to link, and exclude the original from code generation."""
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class KernelCompiler(Compiler):
    """The `pipeline_class` of a kernel."""

    library_class = _KernelLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """Compile `function` into a new `library_class`."""
        library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(function)


class HelperCompiler(KernelCompiler):
    """The `pipeline_class` of a function that kernels inline."""

    library_class = _HelperLibrary
