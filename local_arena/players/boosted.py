"""Boosted trees on the 1st and 2nd places' features: reimplementations of their methods."""

import functools
import math
from typing import Annotated, NamedTuple

import numpy as np

from agent.laws import Rules
from agent.policy import PRIORITY_SCORE, fill_shortlist
from local_arena.players import tree_features
from local_arena.players.concealment import select_concealing_machine
from local_arena.players.network_players import MODEL_DIRECTORY
from local_arena.players.registry import Range, builtin
from local_arena.players.trained_agent import shuffle_in_place
from local_arena.players.tree_features import update_tree_features, write_feature_row
from local_arena.players.trees import Forest, load_forest, predict_with_forest
from local_arena.rules import Turn

SECOND_MODEL_STEP = 750  # from which the 2nd place uses its second model
OPTIMISM_DECAY_STEP_COUNT = 200  # of the 1st place's optimism


class TreePlayerState(NamedTuple):
    """The state of a player that scores machines with boosted trees."""

    feature_state: tree_features.TreeFeatureState
    forest: Forest
    method: int  # FIRST_PLACE or SECOND_PLACE
    step_count: int
    order: np.ndarray  # (machines,) for the rotation and for ties
    scores: np.ndarray  # (machines,) as last computed
    shortlist: np.ndarray  # (size,) machines rescored each round
    row: np.ndarray  # (features,) of the machine being scored
    nodes: np.ndarray  # (trees,) scratch space for `predict_with_forest`


def create_tree_player_state(
    rules: Rules, forest: Forest, method: int, shortlist: int = 16
) -> TreePlayerState:
    """Return the state at step 0 under `rules`, for a `forest` fitted on `method`'s features.

    `shortlist` is the number of machines rescored each round.
    """
    return TreePlayerState(
        feature_state=tree_features.create_tree_feature_state(rules),
        forest=forest,
        method=method,
        step_count=rules.steps,
        order=np.arange(rules.machines),
        scores=np.full(rules.machines, 0.7, np.float32),
        shortlist=np.zeros(shortlist, np.int64),
        row=np.zeros(tree_features.FEATURE_COUNTS[method], np.float32),
        nodes=np.zeros(forest.roots.shape[1], np.uint32),
    )


@functools.cache
def load_named_forest(name: str) -> Forest:
    """Return the Forest stored as `players/models/<name>.npz`."""
    return load_forest(MODEL_DIRECTORY / f"{name}.npz")


def predict_starting_threshold(player_state: TreePlayerState, step: int, optimism: float) -> float:
    """Return the predicted P0 of the machine whose features are in `player_state.row`.

    For the 1st place, the exponential model is blended in, with a weight that falls from `optimism`
    at `step` 0 to zero at the end of the game.
    """
    is_first_place = player_state.method == tree_features.FIRST_PLACE
    model_index = tree_features.LINEAR_TARGET if is_first_place or step < SECOND_MODEL_STEP else 1
    threshold = predict_with_forest(
        player_state.forest, model_index, player_state.row, player_state.nodes
    )
    final_sigmoid = 1 / (
        1 + math.exp(min(max(player_state.step_count, 2) / OPTIMISM_DECAY_STEP_COUNT, 50.0))
    )
    current_sigmoid = 1 / (1 + math.exp(min(step / OPTIMISM_DECAY_STEP_COUNT, 50.0)))
    exponential_weight = optimism * (current_sigmoid - final_sigmoid) / (0.5 - final_sigmoid)
    if is_first_place and exponential_weight > 0.005:
        exponential_prediction = max(
            predict_with_forest(
                player_state.forest,
                tree_features.EXPONENTIAL_TARGET,
                player_state.row,
                player_state.nodes,
            ),
            1.0,
        )
        optimistic_threshold = math.log(exponential_prediction) / math.log(
            tree_features.EXPONENTIAL_BASE
        )
        threshold += exponential_weight * (optimistic_threshold - threshold)
    return threshold


def select_machine_with_trees(
    state: TreePlayerState,
    turn: Turn,
    optimism: Annotated[float, Range(0, 4)] = 1.2,
    discretion: Annotated[float, Range(0, 0.3)] = 0.0,
) -> int:
    """Update `state` with `turn`, rescore the shortlist, and return the machine to pull.

    `optimism` is as in `predict_starting_threshold`. A nonzero `discretion` is the `top_fraction`
    for `select_concealing_machine`.
    """
    feature_state, scores = state.feature_state, state.scores
    if turn.step:
        update_tree_features(feature_state, turn)
        scores[turn.mine] = scores[turn.theirs] = PRIORITY_SCORE
    else:
        shuffle_in_place(state.order)
    fill_shortlist(state.shortlist, scores, state.order, len(state.shortlist) // 3, turn.step)
    best_machine = state.shortlist[0]
    for machine in state.shortlist:
        write_feature_row(feature_state, state.method, turn.step, machine, state.row)
        starting_threshold = predict_starting_threshold(state, turn.step, optimism)
        chance = starting_threshold * feature_state.decay_factors[machine] / 100
        scores[machine] = chance + 1e-5 * state.order[machine] / len(scores)
        best_machine = machine if scores[machine] > scores[best_machine] else best_machine
    if discretion:
        pull_counts = feature_state.counters[tree_features.PULL_COUNT :]
        last_pull_steps = feature_state.counters[tree_features.LAST_PULL :]
        return select_concealing_machine(scores, pull_counts, last_pull_steps, turn, discretion)
    return best_machine


@builtin(
    lambda rules: create_tree_player_state(
        rules, load_named_forest("first_place"), tree_features.FIRST_PLACE
    )
)
def first_place_trees(
    state: TreePlayerState,
    turn: Turn,
    optimism: Annotated[float, Range(0, 4)] = 1.2,
    discretion: Annotated[float, Range(0, 0.3)] = 0.0,
) -> int:
    """1st place's method: trees for P0 and, fading out, for 1.02^P0."""
    return select_machine_with_trees(state, turn, optimism, discretion)


@builtin(
    lambda rules: create_tree_player_state(
        rules, load_named_forest("second_place"), tree_features.SECOND_PLACE
    )
)
def second_place_trees(state: TreePlayerState, turn: Turn) -> int:
    """2nd place's method: trees for a quantile of P0, without a posterior."""
    return select_machine_with_trees(state, turn, 0.0, 0.0)


@builtin(
    lambda rules: create_tree_player_state(
        rules, load_named_forest("first_place"), tree_features.FIRST_PLACE
    )
)
def fifth_place_rule(
    state: TreePlayerState, turn: Turn, discretion: Annotated[float, Range(0.01, 0.3)] = 0.1
) -> int:
    """5th place's choice among the best tenth of machines, as the 1st place's trees rank them."""
    return select_machine_with_trees(state, turn, 1.2, discretion)
