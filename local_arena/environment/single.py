"""One game at a time against an opponent, as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from local_arena.contests.terms import Configuration
from local_arena.environment.core import CoreAttributes, EnvironmentCore, select_values
from local_arena.environment.opponents import OpponentLike, parse_opponents
from local_arena.environment.validation import (
    parse_actions,
    require_known_options,
    require_no_render_mode,
)


class SantaEnv(CoreAttributes, gymnasium.Env[dict[str, Any], Any]):
    """The learner against an opponent.

    Args:
        opponent: A built-in's name, an agent file, a function, or a list from which each game
            draws one.
        configuration: Kaggle's keys, such as `banditCount`.
        observation: "raw", "counts" or "features".
        reward: "payout" (1 if the pull paid), or "adjusted_margin" (the pull's true chance minus
            that of the opponent's pull).
        render_mode: None; there is no rendering.

    Raises:
        InputError: An argument is invalid.
    """

    def __init__(
        self,
        opponent: OpponentLike = "vegas",
        configuration: Configuration | None = None,
        observation: str = "raw",
        reward: str = "payout",
        render_mode: str | None = None,
    ) -> None:
        require_no_render_mode(render_mode)
        players = parse_opponents(opponent)
        self.core = EnvironmentCore(1, players, configuration, observation, reward)
        self.action_space = spaces.Discrete(self.core.rules.machines)
        self.observation_space = self.core.observer.create_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start the next game, or the first of `seed`, and return its observation and info.

        Raises:
            InputError: `options` is not empty.
        """
        require_known_options(options)
        super().reset(seed=seed)
        self.core.start_games([0], [self.np_random])
        return self._get_observation(), self._get_info()

    def step(self, action: int) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Pull the machine `action`; return (observation, reward, terminated, truncated, info).

        Raises:
            InputError: `action` is not a machine. The game is unchanged.
            ResetNeeded: No game is in progress.
        """
        actions = parse_actions(action, (), self.core.rules.machines)
        reward = self.core.play_round(actions, np.array([True])).item()
        is_terminated = self.core.outcomes.is_terminated.item()
        return self._get_observation(), reward, is_terminated, False, self._get_info()

    def close(self) -> None:
        """Abandon the game, and end the opponent's process if it has one."""
        self.core.close()

    def _get_observation(self) -> dict[str, Any]:
        return select_values(self.core.get_observations(), 0)

    def _get_info(self) -> dict[str, Any]:
        return select_values(self.core.get_infos(), 0)
