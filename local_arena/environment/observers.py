"""The three kinds of observation, for a batch of games.

A view holds only its own seat's results, so no observation can depend on the other seat's.
"""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces

from agent.laws import Rules
from agent.memory import FEATURE_NAMES, FeatureNames, get_initial_memory
from agent.observer import COUNT_NAMES, create_counts
from local_arena.engine.seat_batch import find_state_arrays
from local_arena.environment.observer_loops import (
    record_count_rounds,
    record_feature_rounds,
    write_feature_observations,
)
from local_arena.environment.raw_observation import RawObservation
from local_arena.environment.views import Views
from local_arena.rules import get_round_count

MAX_FLOAT = float(np.finfo(np.float32).max)


class RawObserver:
    """Kaggle's own observation, under `rules`.

    `view_shape` is (game_count,), or (game_count, 2) where the learner plays both seats.
    """

    names: FeatureNames | None = None

    def __init__(self, rules: Rules, view_shape: tuple[int, ...]) -> None:
        self.rules, self.view_shape = rules, view_shape

    @classmethod
    def estimate_view_bytes(cls, rules: Rules) -> int:
        """Return the memory that one view takes under `rules`, with its observations."""
        return 0

    def create_space(self) -> spaces.Dict:
        """Return the space of one view's observation."""
        step_count = get_round_count(self.rules) + 1
        return spaces.Dict(
            step=spaces.Discrete(step_count),
            agentIndex=spaces.Discrete(2),
            reward=spaces.Discrete(step_count),
            lastActions=spaces.Box(-1, self.rules.machines - 1, (2,), np.int64),
        )

    def start_game(self, game_index: int) -> None:
        """Reset the views of the game at `game_index`."""

    def record_round(self, views: Views) -> None:
        """Record the last round of the active ones of `views`."""

    def get_observations(self, views: Views) -> dict[str, np.ndarray]:
        """Return the observations of `views`: new arrays, whose shapes begin with `view_shape`."""
        return RawObservation(
            agentIndex=views.seats.reshape(self.view_shape).copy(),
            lastActions=views.last_actions.reshape(*self.view_shape, 2).copy(),
            reward=views.scores.reshape(self.view_shape).copy(),
            step=views.steps.reshape(self.view_shape).copy(),
        )


class ArrayObserver(RawObserver):
    """The base of observers that keep a state for each view, and give a row for each machine."""

    names: FeatureNames

    def __init__(self, rules: Rules, view_shape: tuple[int, ...]) -> None:
        super().__init__(rules, view_shape)
        self.views_per_game = int(np.prod(view_shape[1:]))
        self.state_arrays = tuple(
            np.zeros((view_shape[0] * self.views_per_game, *array.shape), array.dtype)
            for array in find_state_arrays(self.get_initial_state(rules))
        )

    @staticmethod
    def get_initial_state(rules: Rules) -> Any:
        """Return one view's state at step 0 under `rules`, which callers must not modify."""
        raise NotImplementedError

    @classmethod
    def estimate_view_bytes(cls, rules: Rules) -> int:
        state_bytes = sum(array.nbytes for array in find_state_arrays(cls.get_initial_state(rules)))
        # For each value: two float32 observations, and the batched space's bounds and their masks.
        return state_bytes + 18 * rules.machines * len(cls.names.machine)

    def create_space(self) -> spaces.Dict:
        machine_shape = (self.rules.machines, len(self.names.machine))
        return spaces.Dict(
            machines=spaces.Box(-MAX_FLOAT, MAX_FLOAT, machine_shape),
            situation=spaces.Box(-MAX_FLOAT, MAX_FLOAT, (len(self.names.situation),)),
        )

    def start_game(self, game_index: int) -> None:
        view_slice = slice(game_index * self.views_per_game, (game_index + 1) * self.views_per_game)
        initial_arrays = find_state_arrays(self.get_initial_state(self.rules))
        for array, initial_array in zip(self.state_arrays, initial_arrays, strict=True):
            array[view_slice] = initial_array

    def _create_observations(self, rows: np.ndarray, situations: np.ndarray) -> dict[str, Any]:
        return {
            "machines": rows.reshape(self.view_shape + rows.shape[1:]),
            "situation": situations.reshape((*self.view_shape, -1)),
        }


class CountBatchObserver(ArrayObserver):
    """The plain counts of each machine, and the mean and spread of its posterior."""

    names = COUNT_NAMES
    get_initial_state = staticmethod(functools.lru_cache(maxsize=4)(create_counts))

    def create_space(self) -> spaces.Dict:
        round_count = get_round_count(self.rules)
        max_row = np.array([round_count] * 3 + [1, 1], np.float32)
        return spaces.Dict(
            machines=spaces.Box(0, np.tile(max_row, (self.rules.machines, 1))),
            situation=spaces.Box(0, round_count, (len(self.names.situation),)),
        )

    def record_round(self, views: Views) -> None:
        likelihood_table = self.get_initial_state(self.rules)[0].table
        record_count_rounds(likelihood_table, self.state_arrays, tuple(views))

    def get_observations(self, views: Views) -> dict[str, np.ndarray]:
        *_, rows, situations = self.state_arrays
        return self._create_observations(rows.copy(), situations.copy())


class FeatureBatchObserver(ArrayObserver):
    """The inputs of the agent's own network."""

    names = FEATURE_NAMES
    get_initial_state = staticmethod(get_initial_memory)

    def record_round(self, views: Views) -> None:
        template = self.get_initial_state(self.rules)
        record_feature_rounds(template, self.state_arrays, tuple(views))

    def get_observations(self, views: Views) -> dict[str, np.ndarray]:
        view_count = views.steps.size
        rows = np.empty((view_count, self.rules.machines, len(self.names.machine)), np.float32)
        situations = np.empty((view_count, len(self.names.situation)), np.float32)
        template = self.get_initial_state(self.rules)
        write_feature_observations(template, self.state_arrays, views.steps, rows, situations)
        return self._create_observations(rows, situations)


OBSERVER_CLASSES = frozendict(
    raw=RawObserver, counts=CountBatchObserver, features=FeatureBatchObserver
)
