"""The benchmark harness. Run `python -m benchmarks --help`."""
