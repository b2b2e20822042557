"""Many games at once, as Gymnasium vector environments that behave as `SyncVectorEnv` does."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from local_arena.common.errors import InputError
from local_arena.contests.terms import Configuration
from local_arena.environment.core import ArraysByKey, CoreAttributes, EnvironmentCore, select_values
from local_arena.environment.opponents import OpponentLike, parse_opponents
from local_arena.environment.seeding import draw_seed
from local_arena.environment.validation import (
    parse_actions,
    require_choice,
    require_count,
    require_known_options,
    require_no_render_mode,
)

type Seeds = int | Sequence[int | None] | None
NO_STEP_LIMIT = -1  # as `gymnasium.make` takes it


class BaseVectorEnv(CoreAttributes, VectorEnv[ArraysByKey, np.ndarray, np.ndarray]):
    """Gymnasium's seeding, resets and infos for the games of `core`.

    `max_episode_steps`, `autoreset_mode` and `render_mode` are as in `SantaVectorEnv`.
    """

    def __init__(
        self,
        core: EnvironmentCore,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
        render_mode: str | None,
    ) -> None:
        require_no_render_mode(render_mode)
        if max_episode_steps is None or max_episode_steps == NO_STEP_LIMIT:
            max_episode_steps = sys.maxsize
        require_count("max_episode_steps", max_episode_steps, sys.maxsize)
        if not isinstance(autoreset_mode, AutoresetMode):
            require_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.core, self.max_episode_steps = core, max_episode_steps
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.num_envs = int(core.view_shape[0])
        self.single_action_space = spaces.Discrete(core.rules.machines)
        self.single_observation_space = core.observer.create_space()
        if not core.opponents:
            self.single_action_space = batch_space(self.single_action_space, 2)
            self.single_observation_space = batch_space(self.single_observation_space, 2)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self._generators: list[np.random.Generator] = []  # by game
        self._parent_generator: np.random.Generator | None = None  # the `np_random` behind those
        self._needs_reset = np.zeros(self.num_envs, bool)
        self._full_mask = np.ones(self.num_envs, bool)

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[ArraysByKey, dict[str, Any]]:
        """Start new games, and return every game's observation and the new games' infos.

        Args:
            seed: An integer gives game i the seed `seed + i`. A list has a seed or None for each.
            options: May hold `reset_mask`, a boolean array of shape (num_envs,) that selects games.

        Raises:
            InputError: An option is unknown, or `seed` or `reset_mask` has the wrong length.
            TypeError: `reset_mask` is not a boolean array.
            ResetNeeded: `reset_mask` leaves out a game that has not started.
        """
        require_known_options(options, ["reset_mask"])
        reset_mask = (options or {}).get("reset_mask", self._full_mask)
        self._require_valid_mask(reset_mask)
        self._seed_games(seed, reset_mask)
        self._start_games(reset_mask)
        return self.core.get_observations(), add_masks(self.core.get_infos(), reset_mask)

    def step(
        self, actions: np.ndarray
    ) -> tuple[ArraysByKey, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Play a round; return (observations, rewards, terminations, truncations, infos).

        `actions` and the rewards have shape (num_envs,), or (num_envs, 2) for two seats.

        Raises:
            InputError: An action is not a machine. No game is changed.
            ResetNeeded: The games have not started, or one is over and autoreset is disabled.
        """
        core = self.core
        core.require_started()
        actions = parse_actions(actions, core.view_shape, core.rules.machines)
        is_active = ~self._needs_reset
        if np.count_nonzero(self._needs_reset):
            if self.autoreset_mode is AutoresetMode.DISABLED:
                game_index = self._needs_reset.argmax()
                raise ResetNeeded(
                    f"game {game_index} is over, and autoreset_mode is disabled: reset it"
                )
            self._start_games(~is_active)
        rewards = core.play_round(actions, is_active)
        terminations = core.outcomes.is_terminated.copy()
        truncations = core.games.steps >= self.max_episode_steps
        self._needs_reset = terminations | truncations
        infos = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._needs_reset.any():
            infos = self._get_final_infos(self._needs_reset)
            self._start_games(self._needs_reset)
        infos |= add_masks(core.get_infos(), self._full_mask)
        return core.get_observations(), rewards, terminations, truncations, infos

    def close_extras(self, **kwargs: Any) -> None:
        """Abandon the games, and terminate the opponents' processes. `kwargs` is ignored."""
        self.core.close()

    def _require_valid_mask(self, reset_mask: Any) -> None:
        if not isinstance(reset_mask, np.ndarray) or reset_mask.dtype != bool:
            raise TypeError(f"reset_mask must be a NumPy array of booleans, not {reset_mask!r}")
        if reset_mask.shape != (self.num_envs,):
            raise InputError(
                f"reset_mask must have shape ({self.num_envs},), not {reset_mask.shape}"
            )
        if not reset_mask.any():
            raise InputError("reset_mask must select at least one game, but it is all False")
        if not (self.core.is_started or reset_mask.all()):
            raise ResetNeeded("reset_mask leaves out a game that has not started: reset all first")

    def _seed_games(self, seed: Any, reset_mask: np.ndarray) -> None:
        if isinstance(seed, Sequence):
            if len(seed) != self.num_envs:
                raise InputError(f"seed must have {self.num_envs} elements, not {len(seed)}")
            seeds = seed
        elif seed is None:
            seeds = [None] * self.num_envs
        else:
            super().reset(seed=seed)
            seeds = range(seed, seed + self.num_envs)
            if self._generators:  # the games that `reset_mask` leaves out keep theirs
                self._parent_generator = self.np_random
        if self._parent_generator is not self.np_random:  # it is new, or the user has assigned it
            self._parent_generator = self.np_random
            first_seed = draw_seed(self.np_random)
            self._generators = [
                np.random.default_rng(first_seed + index) for index in range(self.num_envs)
            ]
        for index in np.flatnonzero(reset_mask).tolist():
            if seeds[index] is not None:
                self._generators[index] = seeding.np_random(seeds[index])[0]

    def _start_games(self, reset_mask: np.ndarray) -> None:
        self.core.start_games(np.flatnonzero(reset_mask).tolist(), self._generators)
        self._needs_reset = self._needs_reset & ~reset_mask
        self.closed = False

    def _get_final_infos(self, is_finished: np.ndarray) -> dict[str, Any]:
        observations = self.core.get_observations()
        final_observations = np.full(self.num_envs, None)
        for game_index in np.flatnonzero(is_finished).tolist():
            final_observations[game_index] = select_values(observations, game_index)
        return {
            "final_obs": final_observations,
            "_final_obs": is_finished.copy(),
            "final_info": add_masks(self.core.get_infos(), is_finished),
            "_final_info": is_finished.copy(),
        }


def add_masks(infos: ArraysByKey, mask: np.ndarray) -> ArraysByKey:
    """Return `infos` with a copy of `mask` (num_envs,) as `_key`, and zeros outside the mask."""
    if np.count_nonzero(mask) < len(mask):
        for array in infos.values():
            array[~mask] = 0
    return infos | {f"_{key}": mask.copy() for key in infos}


class SantaVectorEnv(BaseVectorEnv):
    """`num_envs` games against opponents.

    Args:
        num_envs: The number of games at once.
        opponent, configuration, observation, reward, render_mode: As in `SantaEnv`.
        max_episode_steps: The number of steps after which a game is truncated.
        autoreset_mode: When a finished game is replaced: one of Gymnasium's three modes.

    Raises:
        InputError: An argument is invalid, or the games would not fit in memory.
    """

    def __init__(
        self,
        num_envs: int = 1,
        opponent: OpponentLike = "vegas",
        configuration: Configuration | None = None,
        observation: str = "raw",
        reward: str = "payout",
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        players = parse_opponents(opponent)
        core = EnvironmentCore(num_envs, players, configuration, observation, reward)
        super().__init__(core, max_episode_steps, autoreset_mode, render_mode)


class SantaSelfPlayVectorEnv(BaseVectorEnv):
    """`num_envs` games in which the caller plays both seats.

    The second axis of actions, observations and rewards is by seat. The arguments and errors are
    those of `SantaVectorEnv`, without `opponent`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        configuration: Configuration | None = None,
        observation: str = "raw",
        reward: str = "payout",
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        core = EnvironmentCore(num_envs, [], configuration, observation, reward)
        super().__init__(core, max_episode_steps, autoreset_mode, render_mode)
