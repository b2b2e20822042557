"""Converting Kaggle's observations into rounds."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from agent.laws import Rules
from agent.memory import FEATURE_NAMES, create_memory, get_all_machine_features, update_features
from agent.posterior import LOST, UNOBSERVED, WON

KAGGLE_KEYS = ("banditCount", "decayRate", "sampleResolution", "episodeSteps")  # as in Rules


class ObservationTracker:
    """Tracks one seat over successive games, and passes each round to `record_round` once."""

    step = total_reward = -1

    def record_observation(
        self, observation: Mapping[str, Any], configuration: Mapping[str, Any]
    ) -> bool:
        """Record Kaggle's `observation`, starting a game under `configuration` if it begins one.

        Returns:
            False if the observation repeats the previous one, which is then ignored.
        """
        step = observation["step"]
        seat = observation["agentIndex"]
        total_reward = observation["reward"]
        if not 0 <= self.step <= step or step == 0:
            self.rules = Rules(*map(configuration.get, KAGGLE_KEYS, Rules()))
            self.start_game(seat)
            self.step = self.total_reward = 0
        elif step == self.step:
            return False
        if step > 0:
            actions = list(observation["lastActions"])
            my_machine = int(actions.pop(seat))
            opponent_machines = [
                int(action) for action in actions if action in range(self.rules.machines)
            ]
            # After a skipped observation, the total may not tell which of the pulls paid.
            reward_gain = total_reward - self.total_reward
            round_count = step - self.step
            result = LOST if reward_gain == 0 else WON if reward_gain == round_count else UNOBSERVED
            self.record_round(step, my_machine, result, opponent_machines)
        self.step, self.total_reward = step, total_reward
        return True

    def start_game(self, seat: int) -> None:
        """Reset the state for a new game in `seat`, under `self.rules`."""
        self.memory = create_memory(self.rules)

    def record_round(
        self, step: int, my_machine: int, result: int, opponent_machines: Sequence[int]
    ) -> None:
        """Record the round before `step`. See `update_features` for the arguments."""
        update_features(self.memory, step, my_machine, result, opponent_machines)


class Features(ObservationTracker):
    """Computes the columns of `santa export` during a game, as inputs for a user's own model."""

    names = FEATURE_NAMES.machine + FEATURE_NAMES.situation

    def rows(self, observation: Mapping[str, Any], configuration: Mapping[str, Any]) -> np.ndarray:
        """Return the features after Kaggle's `observation`, of shape (machine_count, len(names)).

        Call it at every step, with the game's `configuration`.
        """
        self.record_observation(observation, configuration)
        situations = np.tile(self.memory.situation, (self.rules.machines, 1))
        return np.hstack([get_all_machine_features(self.memory, self.step), situations])
