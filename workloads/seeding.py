"""Random streams that depend only on a workload's name and a seed."""

import zlib

import numpy as np


def make_rng(name, seed):
    """Return the generator for `name` and `seed`, so that every method gets the same data."""
    return np.random.default_rng([zlib.crc32(name.encode()), seed])
