"""A simpler policy for a regression network: the best estimate, with decaying optimism."""

from __future__ import annotations

from agent.kaggle import Player
from agent.network import Network
from agent.policy import PolicyState, evaluate_shortlist, pop_best_index, store_score

# The network's outputs. Each is a correction to the posterior mean, in standard deviations.
EXPECTED_OUTPUT, OPTIMISTIC_OUTPUT = range(2)


def get_corrected_mean(policy_state: PolicyState, shortlist_index: int, deviations: float) -> float:
    """Return the posterior mean plus `deviations` spreads, for `policy_state.shortlist[index]`."""
    posterior, machine = policy_state.memory.posterior, policy_state.shortlist[shortlist_index]
    return posterior.mean[machine] + deviations * posterior.spread[machine]


def select_optimistic_machine(
    policy_state: PolicyState, step: int, optimism: float, horizon: float
) -> int:
    """Return the best machine of the shortlist in `policy_state`, after `evaluate_shortlist`.

    The weight of the optimistic output falls linearly with `step`, from `optimism` at step 0 to
    zero at step `horizon`.
    """
    optimism_weight = optimism * max(1 - step / horizon, 0.0)
    for index in range(len(policy_state.shortlist)):
        expected_output = policy_state.outputs[index, EXPECTED_OUTPUT]
        optimistic_output = policy_state.outputs[index, OPTIMISTIC_OUTPUT]
        deviations = expected_output + optimism_weight * (optimistic_output - expected_output)
        store_score(policy_state, index, get_corrected_mean(policy_state, index, deviations))
    return policy_state.shortlist[pop_best_index(policy_state)]


class OptimisticPlayer(Player):
    """Plays a regression `network` with `select_optimistic_machine`'s `optimism` and `horizon`."""

    def __init__(self, network: Network, optimism: float, horizon: float) -> None:
        super().__init__(network)
        self.optimism, self.horizon = optimism, max(horizon, 1)

    def select_action(self) -> int:
        """Return the machine to pull at the current step."""
        evaluate_shortlist(self.policy_state, self.step)
        return select_optimistic_machine(self.policy_state, self.step, self.optimism, self.horizon)
