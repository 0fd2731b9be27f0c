"""The scratch buffers of the kNN kernels, which cannot allocate.

A vector load or store touches 16 elements with no bounds check, so the sizes include padding.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.kd_tree import KDTree, Traversal
from first_py._kernels.knn_candidates import Candidates
from first_py._kernels.knn_leaf_traversal import POINTS_PER_NODE, LeafTraversal
from first_py._kernels.losses import BUCKET_COUNT
from first_py._kernels.simd import VECTOR_WIDTH


def allocate_sums(moments: NDArray) -> NDArray[np.float64]:
    """Allocate the sums of `first_py._kernels.losses`, for `moments` of shape (rows, moments)."""
    return np.empty((BUCKET_COUNT, moments.shape[1], VECTOR_WIDTH))


def allocate_candidates(point_count: int, k: int) -> Candidates:
    """Allocate for `point_count` candidates and `k` neighbors. Untouched pages take no memory."""
    capacity = point_count + VECTOR_WIDTH + 1
    distances = np.empty((k + capacity, VECTOR_WIDTH), np.float32)
    return Candidates(np.empty(capacity, np.uint32), distances[k:], top_distances=distances[:k])


def allocate_traversal(tree: KDTree) -> Traversal:
    """Allocate the state of one query's traversal of `tree`."""
    level_count = len(tree.level_starts)
    return Traversal(
        query=np.empty(len(tree.weights), np.float32),
        nodes=np.empty(level_count, np.int64),
        distances=np.empty((level_count, VECTOR_WIDTH), np.float32),
    )


def allocate_leaf_traversal(
    tree: KDTree, order: NDArray, groups: NDArray | None, initial_leaf_count: int
) -> LeafTraversal:
    """Allocate the state of a leaf's traversal of `tree`, whose point i is row ``order[i]``."""
    point_groups = np.zeros(0 if groups is None else len(tree.leaves) * VECTOR_WIDTH, np.int32)
    if groups is not None:
        point_groups[: len(order)] = groups[order]
    return LeafTraversal(
        tree,
        order,
        point_groups,
        stack=allocate_traversal(tree),
        radii=np.empty(VECTOR_WIDTH, np.float32),
        point_masks=np.empty(VECTOR_WIDTH, np.int64),
        lane_pairs=np.empty(POINTS_PER_NODE + VECTOR_WIDTH, np.uint8),
        initial_leaf_count=initial_leaf_count,
    )
