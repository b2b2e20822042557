"""The adapter between Kaggle's runner and the policy."""

from __future__ import annotations

import random
from typing import Any, Mapping, Sequence

import numpy as np

from agent.network import Network
from agent.observations import ObservationTracker
from agent.policy import create_policy_state, observe_round, select_machine


class Player(ObservationTracker):
    """Plays one seat over successive games.

    Args:
        network: The network that scores machines.
        use_sign_test: Whether the sign test may reorder the two best machines.
    """

    def __init__(self, network: Network, use_sign_test: bool = False) -> None:
        self.network = network
        self.use_sign_test = use_sign_test
        self.action = -1

    def get_action(self, observation: Mapping[str, Any], configuration: Mapping[str, Any]) -> int:
        """Return the machine to pull, given Kaggle's `observation` and `configuration`."""
        # A runner may share its process with an agent that makes NumPy raise on every underflow.
        with np.errstate(all="ignore"):
            if self.record_observation(observation, configuration):
                self.action = int(self.select_action())
        return self.action

    def start_game(self, seat: int) -> None:
        """Reset the policy state, and seed a private generator for `seat`."""
        self.policy_state = create_policy_state(self.rules, self.network, self.use_sign_test)
        # Reading the global generator's state does not advance it, and makes seeded games repeat.
        self.generator = np.random.default_rng([seat, *random.getstate()[1]])
        self.generator.shuffle(self.policy_state.order)

    def record_round(
        self, step: int, my_machine: int, result: int, opponent_machines: Sequence[int]
    ) -> None:
        """Update the policy state with the round before `step`."""
        observe_round(self.policy_state, step, my_machine, result, opponent_machines)

    def select_action(self) -> int:
        """Return the machine to pull at the current step."""
        return select_machine(self.policy_state, self.step, self.generator.random())
