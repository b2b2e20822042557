import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.history import estimate
from agent.laws import Rules
from agent.weights import load_weights
from local_arena.contests.match import match
from local_arena.fitting import boosting, descent, regression
from local_arena.fitting.examples import (
    concatenate_examples,
    extract_examples,
    extract_tree_examples,
)
from local_arena.fitting.scouts import Plan, scout
from local_arena.players import tree_features
from local_arena.players.concealment import select_concealing_machine
from local_arena.players.trees import load_forest, predict_with_forest
from local_arena.rules import Turn
from local_arena.training import rivals


@pytest.fixture(scope="module")
def episodes(play_game):
    return [play_game("vegas", "bayes_ucb", game_index) for game_index in range(60)]


@pytest.mark.parametrize("method", [tree_features.FIRST_PLACE, tree_features.SECOND_PLACE])
def test_forest_predictions_equal_lightgbm_predictions(method, episodes):
    generator = np.random.default_rng(0)
    examples = concatenate_examples(
        extract_tree_examples(episode, generator, 0, 200, method) for episode in episodes
    )
    boosters = boosting.train_boosters(examples, method, boosting.FAST_SETTINGS, 0)
    forest = boosting.convert_to_forest(boosters, 20)
    node_buffer = np.zeros(20, np.uint32)
    feature_rows = examples.rows[::200]
    for model_index, booster in enumerate(boosters):
        predictions = [
            predict_with_forest(forest, model_index, feature_row, node_buffer)
            for feature_row in feature_rows
        ]
        assert predictions == pytest.approx(booster.predict(feature_rows), rel=1e-5)
        assert np.std(predictions) > 0.3


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(0, 1)), min_size=1))
def test_incremental_tree_features_equal_those_computed_from_the_history(history):
    feature_state = tree_features.create_tree_feature_state(Rules(machines=5))
    for step, turn in enumerate(history, 1):
        tree_features.update_tree_features(feature_state, Turn(step, *turn))
    step = len(history)
    first_place_row, second_place_row = np.zeros(11), np.zeros(32)
    tree_features.write_feature_row(
        feature_state, tree_features.FIRST_PLACE, step, 0, first_place_row
    )
    tree_features.write_feature_row(
        feature_state, tree_features.SECOND_PLACE, step, 0, second_place_row
    )

    actions, opponent_actions, pull_results = np.array(history).T
    opponent_counts = np.bincount(opponent_actions, minlength=5)
    pull_counts = (actions == 0) * 1 + (opponent_actions == 0)  # of machine 0, in each round
    decay_weights = 0.97 ** -(np.cumsum(pull_counts) - pull_counts)
    last_opponent_step = max([0, *np.flatnonzero(opponent_actions == 0) + 1])
    tokens = [
        f"{pull_result}{'+' * (opponent_action == 0)}" if action == 0 else "x"
        for action, opponent_action, pull_result in history
        if 0 in (action, opponent_action)
    ]
    posterior = estimate(",".join(tokens)).posterior
    expected = [
        step,
        (opponent_actions[1:] == opponent_actions[:-1]).sum(),
        len(set(opponent_actions)),
        opponent_counts.max(),
        np.abs(opponent_counts - opponent_counts[:, None]).sum() / (2 * 5 * step),
        (actions == 0).sum(),
        opponent_counts[0],
        decay_weights @ (opponent_actions == 0),
        step - last_opponent_step,
        posterior @ np.arange(101),
        posterior @ 1.02 ** np.arange(101),
    ]
    assert first_place_row == pytest.approx(expected, rel=1e-4)
    expected = [
        0.97 ** pull_counts.sum(),
        (opponent_counts < opponent_counts[0]).sum(),
        step - opponent_counts[0],
        opponent_counts[0] / step,
    ]
    assert second_place_row[[1, 11, 19, 23]] == pytest.approx(expected)
    machine_results = pull_results[actions == 0]
    expected_win_rate = machine_results.mean() if len(machine_results) else -1
    assert second_place_row[30] == pytest.approx(expected_win_rate)


def test_fifth_place_rule_depends_on_the_opponent_action_and_the_step():
    scores = np.arange(10.0)
    pull_counts, last_steps = np.zeros((2, 10), int), np.zeros((2, 10), int)
    pull_counts[0, 7:] = 2, 1, 3
    last_steps[0, 7:] = 10, 18, 10

    def choose_machine(opponent_action, step=20):
        turn = Turn(step, 0, opponent_action, 0)
        return select_concealing_machine(scores, pull_counts, last_steps, turn, 0.3)

    assert (choose_machine(9), choose_machine(6), choose_machine(6, step=23)) == (9, 7, 8)


def test_fit_rivals_gives_calibrated_quantiles_and_full_forests(episodes, tmp_path, monkeypatch):
    monkeypatch.setattr(rivals, "TREE_EXAMPLES_PER_SEAT", 50)
    rivals.fit_rivals(episodes[:40], tmp_path, updates=150)
    generator = np.random.default_rng(0)
    examples = concatenate_examples(
        extract_examples(episode, generator) for episode in episodes[40:]
    )
    errors = regression.compute_errors(*load_weights(tmp_path / "quantile.npz")[:2], examples)
    assert np.mean(errors < 0, axis=0).tolist() == pytest.approx([0.5, 0.65, 0.8], abs=0.06)
    posterior_means, _ = descent.decode_posterior(examples.rows)
    assert posterior_means.mean() == pytest.approx(examples.targets.mean(), abs=0.03)
    assert load_forest(tmp_path / "second_place.npz").roots.shape == (2, 80)


def test_a_refitted_scout_reduces_the_margin_of_a_deceptive_player(arena):
    game_counts = []
    plan = Plan(rounds=1, games=150, test_games=60)
    report = scout("agent_0_3", plan, on_games=game_counts.append).as_dict()
    initial_margin, final_margin = (
        round_record["adjusted_margin"] for round_record in report["rounds"]
    )
    expected = match("agent_0_3", "optimistic_regression", 150, arena=arena).as_dict()
    assert initial_margin == expected["adjusted_margin"]
    assert report["adjusted_margin"] == final_margin < initial_margin - 10
    assert sum(game_counts) == plan.total_game_count


def test_a_file_can_be_scouted_with_trees_unless_it_always_forfeits(write_file):
    plan = Plan("first_place", rounds=1, games=4, test_games=2)
    agent_path = write_file("cycle.py", "def act(observation): return observation.step % 100")
    assert scout(agent_path, plan).as_dict()["adjusted_margin"] < 0
    with pytest.raises(ValueError, match=r"forfeited every game.*ZeroDivisionError"):
        scout(write_file("broken.py", "1 / 0"), plan)
