"""Both seats of one game, as a PettingZoo environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv

from local_arena.common.errors import InputError
from local_arena.contests.terms import Configuration
from local_arena.environment.core import CoreAttributes, EnvironmentCore, select_values
from local_arena.environment.validation import (
    parse_actions,
    require_known_options,
    require_no_render_mode,
)

type ByAgent[Value] = dict[str, Value]
AGENT_NAMES = ("player_0", "player_1")  # by seat
API_TEST_OPTIONS = {"options": 1}  # PettingZoo's API test requires `reset` to accept these


class SantaParallelEnv(CoreAttributes, ParallelEnv):
    """A game between `player_0` and `player_1`.

    `configuration`, `observation`, `reward` and `render_mode` are as in `SantaEnv`.

    Raises:
        InputError: An argument is invalid.
    """

    def __init__(
        self,
        configuration: Configuration | None = None,
        observation: str = "raw",
        reward: str = "payout",
        render_mode: str | None = None,
    ) -> None:
        require_no_render_mode(render_mode)
        self.core = EnvironmentCore(1, [], configuration, observation, reward)
        self.metadata = {"name": "santa_2020_v0", "render_modes": [], "is_parallelizable": True}
        self.render_mode = render_mode
        self.possible_agents = list(AGENT_NAMES)
        self.agents: list[str] = []
        machine_count = self.core.rules.machines
        self.action_spaces = {agent: spaces.Discrete(machine_count) for agent in AGENT_NAMES}
        self.observation_spaces = {
            agent: self.core.observer.create_space() for agent in AGENT_NAMES
        }
        self.np_random, self.np_random_seed = seeding.np_random()

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        """Return the observation space of `agent`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """Return the action space of `agent`."""
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent[Any], ByAgent[Any]]:
        """Start the next game, or the first of `seed`, and return the observations and infos.

        Raises:
            InputError: `options` has an unknown key.
        """
        if options != API_TEST_OPTIONS:
            require_known_options(options)
        if seed is not None:
            self.np_random, self.np_random_seed = seeding.np_random(seed)
        self.core.start_games([0], [self.np_random])
        self.agents = list(AGENT_NAMES)
        return self._get_observations(), self._get_infos()

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[ByAgent[Any], ByAgent[float], ByAgent[bool], ByAgent[bool], ByAgent[Any]]:
        """Play a round; return (observations, rewards, terminations, truncations, infos).

        Raises:
            InputError: `actions` does not have exactly one machine for each agent.
            ResetNeeded: No game is in progress.
        """
        if not self.agents:
            raise ResetNeeded("no game is in progress: call reset() before step()")
        if not isinstance(actions, Mapping) or actions.keys() != set(AGENT_NAMES):
            raise InputError(f"actions must be a dict with the keys {AGENT_NAMES}, not {actions!r}")
        machine_count = self.core.rules.machines
        machines = [parse_actions(actions[agent], (), machine_count) for agent in AGENT_NAMES]
        rewards = self.core.play_round(np.array([machines], np.int64), np.array([True]))
        is_terminated = self.core.outcomes.is_terminated.item()
        if is_terminated:
            self.agents = []
        return (
            self._get_observations(),
            dict(zip(AGENT_NAMES, rewards[0].tolist(), strict=True)),
            dict.fromkeys(AGENT_NAMES, is_terminated),
            dict.fromkeys(AGENT_NAMES, False),
            self._get_infos(),
        )

    def _get_observations(self) -> ByAgent[Any]:
        observations = self.core.get_observations()
        return {
            agent: select_values(observations, (0, seat)) for seat, agent in enumerate(AGENT_NAMES)
        }

    def _get_infos(self) -> ByAgent[Any]:
        infos = {}
        for seat, agent in enumerate(AGENT_NAMES):
            info = infos[agent] = select_values(self.core.get_infos(), 0)
            info["adjusted_margin"] = info["adjusted_margin"][seat].item()
        return infos
