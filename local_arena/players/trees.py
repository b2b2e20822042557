"""Boosted trees as flat arrays, which compiled players can evaluate."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent.arrays import freeze_array
from local_arena.common.errors import InputError

FORMAT_VERSION = 1


class Forest(NamedTuple):
    """The trees of several models. A leaf is a node whose left child is itself."""

    roots: np.ndarray  # (models, trees) node indices
    feature: np.ndarray  # (nodes,) the column that a node tests
    threshold: np.ndarray  # (nodes,) a larger value goes right; huge at a leaf
    left: np.ndarray  # (nodes,) the left child's index; the right child's is one more
    value: np.ndarray  # (nodes,) of a leaf


FIELD_DTYPES = (np.uint32, np.uint8, np.float32, np.uint32, np.float32)


def create_forest(*field_arrays: object) -> Forest:
    """Return a read-only Forest from `field_arrays`, its fields in order."""
    return Forest(
        *(
            freeze_array(np.asarray(array, dtype))
            for array, dtype in zip(field_arrays, FIELD_DTYPES, strict=True)
        )
    )


def predict_with_forest(
    forest: Forest, model_index: int, row: np.ndarray, node_indices: np.ndarray
) -> float:
    """Return the prediction of model `model_index` of `forest` for the feature vector `row`.

    `node_indices`, of shape (tree_count,), is scratch space. All trees descend one level together,
    so that consecutive loads are independent.
    """
    for tree_index in range(len(node_indices)):
        node_indices[tree_index] = forest.roots[model_index, tree_index]
    changed_bits = np.uint32(1)
    while changed_bits:
        changed_bits = np.uint32(0)
        for tree_index in range(len(node_indices)):
            node_index = node_indices[tree_index]
            is_right_branch = row[forest.feature[node_index]] > forest.threshold[node_index]
            node_indices[tree_index] = forest.left[node_index] + np.uint32(is_right_branch)
            changed_bits |= np.uint32(node_indices[tree_index] ^ node_index)
    prediction = 0.0
    for tree_index in range(len(node_indices)):
        prediction += forest.value[node_indices[tree_index]]
    return prediction


def save_forest(forest: Forest, file: Path) -> None:
    """Write `forest` to `file` as a compressed NumPy archive."""
    np.savez_compressed(file, format=FORMAT_VERSION, **forest._asdict())


def load_forest(file: Path) -> Forest:
    """Read the Forest that `save_forest` wrote to `file`.

    Raises:
        InputError: If the file has another format version.
    """
    with np.load(file) as archive:
        if archive["format"] != FORMAT_VERSION:
            raise InputError(f"{file} has trees format {archive['format']}, not {FORMAT_VERSION}")
        return create_forest(*(archive[field] for field in Forest._fields))
