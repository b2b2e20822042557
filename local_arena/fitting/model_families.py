"""The kinds of model that can be fitted to games and then played, behind one interface."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.network import Settings
from agent.weights import load_weights, save_weights
from local_arena.agent_files.player import Player
from local_arena.common.hashing import hash_arrays
from local_arena.episodes.record import Episode
from local_arena.fitting import boosting, regression
from local_arena.fitting.examples import (
    FEATURE_COUNT,
    Examples,
    extract_examples,
    extract_tree_examples,
)
from local_arena.players import tree_features
from local_arena.players.boosted import create_tree_player_state, select_machine_with_trees
from local_arena.players.registry import Builtin
from local_arena.players.trees import Forest, load_forest, save_forest

FAST_NETWORK_SETTINGS = Settings(shortlist=8, rotation=2, refresh=2)
FAST_TREE_SHORTLIST_SIZE = 6


class FitOptions(NamedTuple):
    """How a model is fitted."""

    update_count: int  # gradient steps; trees ignore it
    is_fast: bool = False  # a model to train against, which plays several times as fast
    is_randomised: bool = False  # a network gets random features and loss, as entrants' differ


class NetworkFamily:
    """Regression networks on the agent's features, played as `optimistic_regression`."""

    player_name = "optimistic_regression"
    feature_count = FEATURE_COUNT
    parameter_grid: Sequence[dict[str, float]] = [
        {"optimism": optimism, "horizon": horizon}
        for optimism in (0.0, 0.6, 1.0, 1.5, 2.0, 3.0)
        for horizon in ((800.0, 2000.0) if optimism else (800.0,))
    ]
    save_model: Callable[[Any, Path], None] = staticmethod(save_weights)
    load_model: Callable[[Path], Any] = staticmethod(load_weights)

    def sample_examples(
        self, episode: Episode, generator: np.random.Generator, seat: int, example_count: int
    ) -> Examples:
        """Return up to `example_count` examples from `seat` in `episode`, drawn by `generator`."""
        return extract_examples(episode, generator, [seat], example_count)

    def fit_model(
        self,
        examples: Examples,
        options: FitOptions,
        generator: np.random.Generator,
        initial_model: Any = None,
    ) -> Any:
        """Return a network fitted to `examples` under `options`.

        It starts from `initial_model`, or else from weights drawn by `generator`.
        """
        settings = FAST_NETWORK_SETTINGS if options.is_fast else None
        width = 32 if options.is_randomised else 64
        network = initial_model or regression.create_regression_network(width, generator, settings)
        feature_names = list(regression.ALL_FEATURES)
        loss_function = regression.compute_optimistic_loss
        if options.is_randomised:
            feature_names = regression.sample_feature_names(generator)
            if generator.random() < 0.4:
                loss_function = regression.compute_quantile_loss
        return regression.fit_regression(
            network, examples, options.update_count, generator, loss_function, feature_names
        )

    def create_player(self, model: Any, is_fast: bool = False) -> Player:
        """Return a player of `model`. `is_fast` is unused: a network holds its own settings."""
        return Player(self.player_name, weights=model)


@dataclass(frozen=True)
class TreeFamily:
    """The 1st or 2nd place's trees, on that entry's features."""

    method: int  # `tree_features.FIRST_PLACE` or `tree_features.SECOND_PLACE`
    parameter_grid: Sequence[dict[str, float]]
    player_name = "first_place_trees"
    save_model = staticmethod(save_forest)
    load_model = staticmethod(load_forest)

    @property
    def feature_count(self) -> int:
        return tree_features.FEATURE_COUNTS[self.method]

    def sample_examples(
        self, episode: Episode, generator: np.random.Generator, seat: int, example_count: int
    ) -> Examples:
        """Return up to `example_count` examples from `seat` in `episode`, drawn by `generator`."""
        return extract_tree_examples(episode, generator, seat, example_count, self.method)

    def fit_model(
        self,
        examples: Examples,
        options: FitOptions,
        generator: np.random.Generator,
        initial_model: Any = None,
    ) -> Any:
        """Return a forest fitted to `examples` under `options`, seeded from `generator`.

        `initial_model` is unused: trees are always fitted from scratch.
        """
        settings = boosting.FAST_SETTINGS if options.is_fast else boosting.FULL_SETTINGS
        return boosting.fit_forest(examples, self.method, settings, int(generator.integers(2**31)))

    def create_player(self, model: Any, is_fast: bool = False) -> Player:
        """Return a player of `model`, which scores fewer machines in each round if `is_fast`."""
        options: dict[str, Any] = {"shortlist": FAST_TREE_SHORTLIST_SIZE} if is_fast else {}
        state_factory = functools.partial(
            create_tree_player_state, forest=model, method=self.method, **options
        )
        return ForestPlayer(self.player_name, forest=model, state_factory=state_factory)


@dataclass(frozen=True, eq=False)
class ForestPlayer(Player):
    """The built-in tree policy, with a forest that exists only in memory."""

    forest: Forest | None = dataclasses.field(default=None, repr=False)
    state_factory: Any = dataclasses.field(default=None, repr=False)

    @functools.cached_property
    def builtin(self) -> Builtin:
        return Builtin(select_machine_with_trees, self.state_factory)

    @functools.cached_property
    def source_hash(self) -> str:
        return hash_arrays(self.forest or ())


ModelFamily = NetworkFamily | TreeFamily
MODEL_FAMILIES: dict[str, ModelFamily] = {
    "network": NetworkFamily(),
    "first_place": TreeFamily(
        tree_features.FIRST_PLACE, [{"optimism": optimism} for optimism in (0.6, 1.2, 1.8)]
    ),
    "second_place": TreeFamily(tree_features.SECOND_PLACE, [{}]),
}
