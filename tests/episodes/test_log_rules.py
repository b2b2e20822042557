import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from local_arena.common.errors import InputError
from local_arena.episodes.analysis import analyse
from local_arena.episodes.kaggle_log import create_log, parse_log
from local_arena.episodes.log_rules import validate_resolution
from local_arena.episodes.sources import read_episodes


def encode_with_configuration(episode, **overrides):
    log = create_log(episode)
    log["configuration"] |= overrides
    return json.dumps(log).encode()


@pytest.mark.parametrize("logged_step_count", [10, 2000, 10**9])
def test_episode_steps_that_the_runner_ignored_are_replaced(logged_step_count, tmp_path, capsys):
    from kaggle_environments import make

    environment = make("mab", {"episodeSteps": 30})
    environment.configuration["episodeSteps"] = logged_step_count
    environment.run(["random", "round_robin"])
    (tmp_path / "game.json").write_text(json.dumps(environment.toJSON()))
    (episode,) = read_episodes(tmp_path)
    assert (episode.rounds, episode.rules.steps) == (29, 30)
    assert episode.scores == [seat_state.reward for seat_state in environment.state]
    assert f"episodeSteps {logged_step_count}, but the rows show 30" in capsys.readouterr().err


@given(
    decay=st.sampled_from([0, 0.5, 0.9, 0.97, 1 / 3, 1]) | st.floats(0.01, 0.99),
    machine_count=st.sampled_from([2, 30]),
    overrides=st.fixed_dictionaries(
        {},
        optional={
            "episodeSteps": st.integers(0, 3000),
            "banditCount": st.integers(0, 300),
            "decayRate": st.sampled_from([0, 0.123, 2]),
        },
    ),
    seed=st.integers(0, 100),
)
def test_an_edited_configuration_gives_the_same_chances(
    play_game, decay, machine_count, overrides, seed
):
    expected = play_game(
        "random", "random", seed=seed, machines=machine_count, steps=20, decay=decay
    )
    episode = parse_log(encode_with_configuration(expected, **overrides))
    assert min(episode.rules.decay, 1) == pytest.approx(decay)  # rates from 1 up are equivalent
    assert episode.rules._replace(decay=decay) == expected.rules
    assert np.array_equal(episode.chances, expected.chances)
    assert analyse(episode)["regret"] == analyse(expected)["regret"]
    assert overrides or not episode.corrections


def test_the_decay_rate_is_recovered_from_rounded_thresholds(play_game):
    log_bytes = encode_with_configuration(
        play_game("random", "random", steps=40, decay=0.937), decayRate=0.5
    )
    log = json.loads(log_bytes, parse_float=lambda literal: round(float(literal), 10))
    assert parse_log(json.dumps(log).encode()).rules.decay == 0.937


def test_a_decay_rate_that_changed_during_the_game_is_refused(play_game):
    first_log, second_log = (
        create_log(play_game("round_robin", "round_robin", steps=9, decay=decay))
        for decay in (0.9, 0.5)
    )
    first_log["steps"][5:] = second_log["steps"][5:]
    with pytest.raises(InputError, match=r"row 5: .* with decayRate 0\.9"):
        parse_log(json.dumps(first_log).encode())


@pytest.mark.parametrize(
    ("statuses", "logged_step_count", "expected_step_count"),
    [
        (("ACTIVE", "ACTIVE"), 20, 21),
        (("ACTIVE", "ACTIVE"), 50, 50),
        (("DONE", "INVALID"), 5, 20),
        (("DONE", "INVALID"), 50, 50),
    ],
)
def test_a_stopped_game_gets_a_step_count_consistent_with_its_rows(
    statuses, logged_step_count, expected_step_count, play_game
):
    episode = play_game("random", "random", steps=20)
    log = json.loads(encode_with_configuration(episode, episodeSteps=logged_step_count))
    for seat_row, status in zip(log["steps"][-1], statuses, strict=True):
        seat_row["status"] = status
    if "INVALID" in statuses:
        log["steps"][-1][1]["observation"] = log["steps"][-2][1]["observation"]
    parsed_episode = parse_log(json.dumps(log).encode())
    assert parsed_episode.rules.steps == expected_step_count
    assert ("at least" in "".join(parsed_episode.corrections)) == (
        logged_step_count != expected_step_count
    )


@pytest.mark.parametrize("step_count", [1, 2])
def test_a_game_of_one_round_needs_no_correction(step_count, play_game):
    episode = parse_log(encode_with_configuration(play_game("random", "random", steps=step_count)))
    assert (episode.rules.steps, episode.corrections) == (step_count, ())


def test_rows_after_the_end_are_refused(play_game):
    log = create_log(play_game("random", "random", steps=5, decay=1.0))
    log["steps"].append(log["steps"][-1])
    with pytest.raises(InputError, match="row 4: seat 0 is DONE, but"):
        parse_log(json.dumps(log).encode())


@pytest.mark.parametrize("logged_resolution", [50, 150, 1000])
def test_an_edited_resolution_is_refused(logged_resolution, play_game):
    episode = play_game("random", "random", steps=100)
    with pytest.raises(InputError, match="sampleResolution"):
        parse_log(encode_with_configuration(episode, sampleResolution=logged_resolution))


def test_a_lowered_resolution_above_every_threshold_is_refused(play_game):
    episode = play_game("random", "random", machines=2, steps=400, decay=1.0)
    max_threshold = int(episode.thresholds.max())
    assert max_threshold < 90
    with pytest.raises(InputError, match="rewards fit about"):
        parse_log(encode_with_configuration(episode, sampleResolution=max_threshold))


def test_real_and_scripted_games_pass_the_resolution_test(play_game):
    for seed in range(50):
        validate_resolution(play_game("random", "random", seed=seed, machines=2 + seed, steps=200))
    episode = play_game("random", "random")
    validate_resolution(dataclasses.replace(episode, results=np.zeros_like(episode.results)))


def test_a_correction_is_reported_once_for_many_logs(play_game, tmp_path, capsys):
    for game_index in range(3):
        log_bytes = encode_with_configuration(
            play_game("random", "random", game_index, steps=5), episodeSteps=9
        )
        (tmp_path / f"{game_index}.json").write_bytes(log_bytes)
    assert len(list(read_episodes(tmp_path))) == 3
    assert len(capsys.readouterr().err.splitlines()) == 1
