from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.network import shift_output_weights
from agent.policy import CANDIDATE_COUNT
from local_arena.agent_files.player import Player
from local_arena.contests.match import match
from local_arena.fitting import descent
from local_arena.fitting.examples import concatenate_examples
from local_arena.players.network_players import load_model
from local_arena.training import es, ppo, recording
from local_arena.training.advantages import compute_game_weight
from local_arena.training.epoch_metrics import EpochMetrics
from local_arena.training.league import create_league
from local_arena.training.opponents import Opponent
from local_arena.training.recipe import MARGIN_ONLY_OBJECTIVE, ESSettings, Recipe
from local_arena.training.rollout import collect_rollouts
from local_arena.training.sampler import Sampler


@given(st.floats(-200, 200), st.floats(1, 10_000))
def test_the_derivative_of_the_utility_is_the_game_weight(margin, margin_scale):
    upper_utility = es.compute_utility(margin + 1e-4, margin_scale)
    lower_utility = es.compute_utility(margin - 1e-4, margin_scale)
    derivative = (upper_utility - lower_utility) / 2e-4
    assert derivative == pytest.approx(compute_game_weight(margin, margin_scale), abs=1e-4)


def test_a_perturbation_changes_the_scores_by_its_norm_and_not_the_estimates():
    network, recipe = load_model("self_play"), Recipe()
    with ThreadPoolExecutor(1) as executor:
        directions = es.find_directions(network, recipe, 8, np.random.default_rng(0), executor)
    assert len(directions) == 8
    policy = network._replace(settings=recipe.exploration_settings)
    _, [rollout] = collect_rollouts(policy, Opponent(0, Player("trace_follower")), 1, 0)
    candidate_rows = rollout.trajectory.rows[:, :CANDIDATE_COUNT]

    def score_candidates(network):
        outputs = descent.compute_outputs(
            *network[:2], candidate_rows, rollout.trajectory.situations
        )
        return ppo.compute_estimates_and_scores(candidate_rows, outputs)

    perturbation = 0.02 * directions.sum(axis=0) / 8**0.5
    perturbed_network = shift_output_weights(network, es.PERTURBED_OUTPUTS, perturbation)
    estimates, scores = score_candidates(network)
    perturbed_estimates, perturbed_scores = score_candidates(perturbed_network)
    assert np.array_equal(estimates, perturbed_estimates)
    probabilities = candidate_rows[..., recording.PROBABILITY_COLUMN]
    score_changes = np.array(perturbed_scores - scores)
    mean_changes = (probabilities * score_changes).sum(axis=1)
    variances = (probabilities * score_changes**2).sum(axis=1) - mean_changes**2
    assert variances.mean() ** 0.5 == pytest.approx(0.02, rel=0.35)


def test_evolution_strategies_improve_a_degraded_policy(arena):
    generator, recipe = np.random.default_rng(0), Recipe()
    network, opponent = load_model("self_play"), Opponent(0, Player("vegas"))
    with ThreadPoolExecutor(1) as executor:
        direction = es.find_directions(network, recipe, 4, generator, executor)[-1]
        degraded_network = shift_output_weights(network, es.PERTURBED_OUTPUTS, 0.08 * direction)
        metrics = EpochMetrics(create_league(["vegas"]))
        sampler = Sampler(
            recipe,
            MARGIN_ONLY_OBJECTIVE,
            lambda _: opponent,
            metrics,
            concatenate_examples([]),
            generator,
            executor,
        )
        settings = ESSettings(batches=12, directions=4, learning_rate=1e-3)
        optimised_network = es.optimise_network(degraded_network, settings, sampler)
    degraded_margin, optimised_margin = (
        match(Player("agent", weights=weights), "vegas", 60, arena=arena).tally.adjusted.interval()
        for weights in (degraded_network, optimised_network)
    )
    assert optimised_margin.low > degraded_margin.high
