"""Failures of the kernel cache, in subprocesses that each compile one small kernel."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KERNEL_MODULE = """
from first_py._kernels.jit import kernel

@kernel
def double(value):
    return 2 * value
"""
# Prints the kernel's result and the number of cache hits.
SCRIPT = "from doubling import double; print(double(21), sum(double.stats.cache_hits.values()))"
CACHE_MISS, CACHE_HIT = ("42 0\n", ""), ("42 1\n", "")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    (tmp_path / "doubling.py").write_text(KERNEL_MODULE)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return tmp_path / "cache"


def run_script(source):
    """Run `source` in a new interpreter, and return its stdout and stderr."""
    command = [sys.executable, "-c", source]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    return process.stdout, process.stderr


def test_stale_files_are_deleted_and_current_files_are_reused(cache_directory):
    assert run_script(SCRIPT) == CACHE_MISS
    current_paths = set(cache_directory.rglob("*.nb?"))
    for path in current_paths:
        path.rename(path.with_name(f"doubling.double_0123abcd-4.py311{path.suffix}"))
    unrelated_path = path.with_name("other.function-4.py311.nbi")
    unrelated_path.touch()
    assert run_script(SCRIPT) == CACHE_MISS
    assert set(cache_directory.rglob("*.nb?")) == {*current_paths, unrelated_path}
    assert run_script(SCRIPT) == CACHE_HIT


@pytest.mark.parametrize(
    ("suffix", "corrupt"),
    [
        (".nbi", lambda content: b""),
        (".nbi", lambda content: content[: len(content) // 2]),
        (".nbi", lambda content: b"not a pickle"),
        (".nbc", lambda content: b""),
    ],
    ids=["empty index", "truncated index", "invalid index", "empty data"],
)
def test_corrupt_file_is_recompiled_and_replaced(cache_directory, suffix, corrupt):
    assert run_script(SCRIPT) == CACHE_MISS
    [path] = cache_directory.rglob(f"*{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    assert run_script(SCRIPT) == CACHE_MISS
    assert run_script(SCRIPT) == CACHE_HIT


@pytest.mark.skipif(sys.platform == "win32", reason="needs RLIMIT_FSIZE")
def test_kernel_runs_when_cache_write_fails(cache_directory):
    limit_file_size = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    stdout, _ = run_script(f"{limit_file_size}; {SCRIPT}")
    assert stdout == "42 0\n"
    assert not [path for path in cache_directory.rglob("*") if path.is_file()]


def test_disabled_jit_allows_import_and_raises_at_first_kernel(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    stdout, stderr = run_script("""
        from first_py import datasets, first
        data = datasets.friedman(100, 6)
        print("imported")
        first(data.X, data.y, method="published")
    """)
    assert stdout == "imported\n"
    assert stderr.splitlines()[-1].endswith("Unset NUMBA_DISABLE_JIT.")
