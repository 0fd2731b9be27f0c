"""Measuring the memory that a call allocates."""

import tracemalloc


def measure_peak_bytes(function):
    """Call `function`, and return its result and the peak size of its traced allocations."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
