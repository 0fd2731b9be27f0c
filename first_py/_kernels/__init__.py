"""Numba kernels. They take plain arrays, allocate nothing, release the GIL and check no bounds."""
