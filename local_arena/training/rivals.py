"""Fitting the models of the rebuilt top entries, which are kept in local_arena/players/models."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from agent.weights import save_weights
from local_arena.episodes.record import Episode
from local_arena.fitting import regression
from local_arena.fitting.examples import concatenate_examples, extract_examples
from local_arena.fitting.model_families import MODEL_FAMILIES, FitOptions

NETWORK_WIDTH = 32
TREE_EXAMPLES_PER_SEAT = 1000
# The features nearest to those in each entry's write-up
SHARED_FEATURES = (*regression.BASE_FEATURES, "their_count", "their_tried", "their_lately", "clock")
FIRST_PLACE_FEATURES = (
    *SHARED_FEATURES,
    *("their_earliness", "their_recently", "their_long_ago", "their_repeats", "returning"),
)
SECOND_PLACE_FEATURES = (
    *SHARED_FEATURES,
    *("their_just_now", "their_middle_trace", "their_slow_trace", "their_bunching"),
    *("my_lately", "going_rate"),
)
NETWORK_SPECS = {  # the loss and the features, by file stem
    "optimistic": (regression.compute_optimistic_loss, FIRST_PLACE_FEATURES),
    "quantile": (regression.compute_quantile_loss, SECOND_PLACE_FEATURES),
    "mean": (regression.compute_mean_loss, regression.ALL_FEATURES),
}


def fit_rivals(
    episodes: Iterable[Episode], folder: Path, updates: int = 4000, seed: int = 0
) -> None:
    """Fit the two forests and the three networks of the built-in regression players.

    Args:
        episodes: The games to learn from.
        folder: The existing directory in which each model is saved as `NAME.npz`.
        updates: The number of gradient steps for each network.
        seed: Seeds the examples and the models.
    """
    episodes = list(episodes)
    generator = np.random.default_rng(seed)
    for model_name in ("first_place", "second_place"):
        model_family = MODEL_FAMILIES[model_name]
        examples = concatenate_examples(
            model_family.sample_examples(episode, generator, seat, TREE_EXAMPLES_PER_SEAT)
            for episode in episodes
            for seat in range(2)
        )
        forest = model_family.fit_model(examples, FitOptions(updates), generator)
        model_family.save_model(forest, folder / f"{model_name}.npz")
    examples = concatenate_examples(extract_examples(episode, generator) for episode in episodes)
    for model_name, (loss_function, feature_names) in NETWORK_SPECS.items():
        network = regression.create_regression_network(NETWORK_WIDTH, generator)
        network = regression.fit_regression(
            network, examples, updates, generator, loss_function, feature_names
        )
        save_weights(network, folder / f"{model_name}.npz")
