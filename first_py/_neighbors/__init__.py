"""Exact k-nearest-neighbor estimates of T(S), the variance of y that a subset S leaves unexplained.

`scorer` caches scores, `planning` turns the missing ones into tasks, and
`first_py._neighbors.algorithms` chooses and runs the algorithm of each task.
"""
