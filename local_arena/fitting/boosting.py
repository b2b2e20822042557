"""Fitting the gradient-boosted trees of the 1st and 2nd place entries with LightGBM."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from local_arena.fitting.examples import Examples
from local_arena.players import tree_features
from local_arena.players.boosted import SECOND_MODEL_STEP
from local_arena.players.trees import Forest, create_forest

QUANTILES = (0.6, 0.65)  # the 2nd place's targets, before LATE_STEP and after
LEAF_THRESHOLD = np.finfo(np.float32).max  # no feature exceeds it, so a leaf leads to itself


class BoostingSettings(NamedTuple):
    tree_count: int
    max_leaf_count: int
    max_depth: int
    learning_rate: float


FULL_SETTINGS = BoostingSettings(tree_count=80, max_leaf_count=253, max_depth=14, learning_rate=0.1)
# These trees play ten times as fast.
FAST_SETTINGS = BoostingSettings(tree_count=14, max_leaf_count=160, max_depth=8, learning_rate=0.33)


def train_boosters(
    examples: Examples, method: int, settings: BoostingSettings, seed: int
) -> list[lightgbm.Booster]:
    """Train the two LightGBM models of an entry.

    Args:
        examples: Rows from `extract_tree_examples`, with starting thresholds as targets.
        method: `tree_features.FIRST_PLACE` or `tree_features.SECOND_PLACE`.
        settings: The size and learning rate of each model.
        seed: LightGBM's seed.

    Returns:
        For the 1st place, models of the threshold and of its exponential. For the 2nd place,
        quantile models of the rounds before and after `SECOND_MODEL_STEP`.
    """
    rows, start_thresholds = examples
    shared_options = {
        "num_leaves": settings.max_leaf_count,
        "max_depth": settings.max_depth,
        "learning_rate": settings.learning_rate,
        "min_data_in_leaf": 300,
        "seed": seed,
        "num_threads": 1,
        "verbose": -1,
        "deterministic": True,
        "force_col_wise": True,
        "max_bin": 127,
        "use_missing": False,
    }

    def train_booster(rows: np.ndarray, targets: np.ndarray, **options: Any) -> lightgbm.Booster:
        dataset = lightgbm.Dataset(rows, targets)
        return lightgbm.train(shared_options | options, dataset, settings.tree_count)

    if method == tree_features.FIRST_PLACE:
        # Each model sees the posterior mean of its own target only.
        column_offsets = np.arange(rows.shape[1]) - tree_features.POSTERIOR_COLUMN
        exponential_targets = tree_features.EXPONENTIAL_BASE**start_thresholds
        return [
            train_booster(
                rows * (column_offsets != tree_features.EXPONENTIAL_TARGET), start_thresholds
            ),
            train_booster(
                rows * (column_offsets != tree_features.LINEAR_TARGET), exponential_targets
            ),
        ]
    is_late = rows[:, 0] >= SECOND_MODEL_STEP
    masks = [mask if mask.any() else ~mask for mask in (~is_late, is_late)]
    return [
        train_booster(rows[mask], start_thresholds[mask], objective="quantile", alpha=quantile)
        for mask, quantile in zip(masks, QUANTILES, strict=True)
    ]


def convert_to_forest(boosters: Sequence[lightgbm.Booster], tree_count: int) -> Forest:
    """Return the trees of `boosters` as flat arrays, with `tree_count` trees for each booster.

    A booster that stopped early is padded with leaves of value 0.
    """
    nodes: list[dict[str, Any]] = []
    for booster in boosters:
        roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
        nodes += roots + [{"leaf_value": 0.0}] * (tree_count - len(roots))
    node_table = []
    # Breadth first: the loop appends each node's children.
    for node_index, node in enumerate(nodes):
        if "leaf_value" in node:
            node_table.append((0, LEAF_THRESHOLD, node_index, node["leaf_value"]))
            continue
        threshold = np.float32(node["threshold"])
        if float(threshold) > node["threshold"]:
            threshold = np.nextafter(threshold, -LEAF_THRESHOLD)
        node_table.append((node["split_feature"], threshold, len(nodes), 0.0))
        nodes += [node["left_child"], node["right_child"]]
    root_indices = np.arange(len(boosters) * tree_count).reshape(-1, tree_count)
    return create_forest(root_indices, *zip(*node_table, strict=True))


def fit_forest(
    examples: Examples, method: int, settings: BoostingSettings = FULL_SETTINGS, seed: int = 0
) -> Forest:
    """Return as a `Forest` what `train_boosters(examples, method, settings, seed)` trains."""
    boosters = train_boosters(examples, method, settings, seed)
    return convert_to_forest(boosters, settings.tree_count)
