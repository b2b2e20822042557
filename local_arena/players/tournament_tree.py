"""An argmax in logarithmic time, for players that change few scores in a round.

The tree is stored in an array. Node n holds the index of the larger score of nodes 2n and 2n + 1.
"""

import numpy as np

UNSIGNED_ONE = np.uint64(1)  # unsigned indices let numba skip its check for negative ones


def create_tournament_tree(machine_count: int) -> np.ndarray:
    """Return a tree over `machine_count` scores, valid after `update_tree` for every machine.

    Its length is twice a power of two. The unused leaves hold the last machine.
    """
    leaf_count = 1 << (machine_count - 1).bit_length()
    tree = np.full(2 * leaf_count, machine_count - 1, np.uint32)
    tree[leaf_count : leaf_count + machine_count] = range(machine_count)
    return tree


def update_tree(tree: np.ndarray, scores: np.ndarray, machine: int) -> None:
    """Update `tree` from the leaf of `machine` to the root, after `scores[machine]` has changed."""
    node = np.uint64(len(tree) // 2 + machine)
    best_machine, best_score = np.uint32(machine), scores[machine]
    while node > UNSIGNED_ONE:
        sibling_machine = tree[node ^ UNSIGNED_ONE]
        is_sibling_better = (scores[sibling_machine] > best_score) | (
            (scores[sibling_machine] == best_score) & (sibling_machine < best_machine)
        )
        best_machine = sibling_machine if is_sibling_better else best_machine
        best_score = max(best_score, scores[sibling_machine])
        node = node >> UNSIGNED_ONE
        tree[node] = best_machine


def get_argmax(tree: np.ndarray) -> int:
    """Return the index of the first largest score in `tree`."""
    return int(tree[1])
