"""These tests need only the `test` extra. `python -m benchmarks --quick` runs the real peers."""

import pytest

from benchmarks import cli


@pytest.fixture
def run_quick(tmp_path):
    """Return a function that runs a quick command line, with its records in `tmp_path`."""
    return lambda *arguments: cli.main([*arguments, "--quick", "--results", str(tmp_path)])
