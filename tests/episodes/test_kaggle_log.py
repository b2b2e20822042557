import codecs
import copy
import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from local_arena.common.errors import InputError
from local_arena.episodes.analysis import analyse
from local_arena.episodes.kaggle_log import create_log, parse_log, read_log
from local_arena.episodes.sources import episode_writer, read_episodes


def run_kaggle_game(second_agent=lambda observation: observation.step % 3, step_count=12):
    from kaggle_environments import make

    environment = make("mab", {"episodeSteps": step_count, "banditCount": 5, "decayRate": 0.9})
    environment.run([lambda observation: observation.step % 2, second_agent])
    return json.loads(json.dumps(environment.toJSON()))


@pytest.fixture(scope="module")
def log(play_game):
    return json.loads(json.dumps(create_log(play_game("random", "vegas", machines=5, steps=12))))


def is_same_game(episode, other_episode):
    field_names = ("rules", "statuses", "teams", "thresholds", "actions", "results")
    return all(
        np.array_equal(getattr(episode, field_name), getattr(other_episode, field_name))
        for field_name in field_names
    )


@pytest.mark.parametrize(
    ("log_name", "round_count", "final_scores", "expected_scores"),
    [
        ("full", 1999, [628, 658], [651.14, 643.54]),
        ("forfeit-late", 1806, [649, 620], None),
        ("both-forfeit-early", 52, [30, 31], None),
        ("both-forfeit-first-move", 0, [0, 0], [0, 0]),
        ("one-machine-only", 1999, [21, 21], [21.17, 21.70]),
    ],
)
def test_ladder_logs_give_the_known_scores_and_round_trip_unchanged(
    log_name, round_count, final_scores, expected_scores, ladder_directory
):
    episode = read_log(ladder_directory / "logs" / f"{log_name}.json.gz")
    assert (episode.rounds, episode.scores) == (round_count, final_scores)
    assert not episode.corrections
    assert not expected_scores or episode.expected_scores == pytest.approx(
        expected_scores, abs=0.005
    )
    assert is_same_game(parse_log(json.dumps(create_log(episode)).encode()), episode)


def test_the_ladder_archive_gives_the_known_totals(ladder_directory):
    episodes = list(read_episodes(ladder_directory / "episodes.npz"))
    assert len(episodes) == 2578
    assert sum(sum(episode.scores) for episode in episodes) == 3_211_953
    assert sum(sum(episode.expected_scores) for episode in episodes) == pytest.approx(
        3_211_532, abs=1
    )


@pytest.mark.parametrize(
    ("second_agent", "round_count"),
    [
        (lambda observation: 1, 11),
        (lambda observation: 1 if observation.step < 4 else 99, 4),
        (lambda observation: 1 // (observation.step - 4) ** 2, 4),
    ],
)
def test_runner_logs_are_exported_with_identical_rows(second_agent, round_count):
    log = run_kaggle_game(second_agent)
    episode = parse_log(json.dumps(log).encode())
    assert episode.rounds == round_count
    assert episode.scores == [
        seat_record["observation"]["reward"] for seat_record in log["steps"][-1]
    ]
    assert create_log(episode)["steps"][: round_count + 1] == log["steps"][: round_count + 1]


@pytest.mark.parametrize(
    ("action", "decayed_machine"), [(3.0, 3), (0.0, 0), (3.5, -1), (7.0, -1), (True, -1)]
)
def test_a_rejected_integral_float_still_decays_its_machine(action, decayed_machine, tmp_path):
    # In step 2, seat 0 pulls machine 0.
    log = run_kaggle_game(lambda observation: action if observation.step == 2 else 4)
    episode = parse_log(json.dumps(log).encode())
    assert (episode.rounds, episode.forfeited, episode.void_pulls) == (
        2,
        [False, True],
        (-1, decayed_machine),
    )
    final_thresholds = log["steps"][-1][0]["observation"]["thresholds"]
    for file_name in ("game.json", "game.santa"):
        with episode_writer(tmp_path / file_name) as save_episode:
            save_episode(episode)
        (loaded_episode,) = read_episodes(tmp_path / file_name)
        assert (
            loaded_episode.void_pulls == (-1, decayed_machine)
            and loaded_episode.thresholds_by_round()[-1].tolist() == final_thresholds
        )


def test_kaggle_loads_and_renders_an_export(log):
    from kaggle_environments import make

    environment = make("mab", configuration=log["configuration"], steps=log["steps"])
    assert environment.done and environment.toJSON()["rewards"] == log["rewards"]
    assert '"lastActions"' in environment.render(mode="html")


def test_common_encodings_give_the_same_episode(log, tmp_path):
    log_text, old_log = json.dumps(log), copy.deepcopy(log)
    for seat_record in (seat_record for step_row in old_log["steps"] for seat_record in step_row):
        del seat_record["observation"]["agentIndex"]
    bytes_by_file_name = {
        "pretty.json": json.dumps(log, indent=2, sort_keys=True).replace("\n", "\r\n").encode(),
        "marked.json": codecs.BOM_UTF8 + log_text.encode(),
        "packed.json.gz": gzip.compress(codecs.BOM_UTF8 + log_text.encode()),
        "wrapped.json": json.dumps(
            {"result": {"replay": log_text}, "wasSuccessful": True}
        ).encode(),
        "powershell.json": log_text.encode("utf-16"),
        "gzipped.json": gzip.compress(log_text.encode()),
        "unpacked_by_a_browser.json.gz": log_text.encode(),
        "old.json": json.dumps(old_log).encode(),
        "rounded.json": json.dumps(
            json.loads(log_text, parse_float=lambda literal: round(float(literal), 10))
        ).encode(),
    }
    for file_name, log_bytes in bytes_by_file_name.items():
        (tmp_path / file_name).write_bytes(log_bytes)
        assert is_same_game(read_log(tmp_path / file_name), parse_log(log_text.encode())), file_name


def test_integers_may_be_written_as_floats(log):
    log_text = json.dumps(log | {"info": {"EpisodeId": 81}})
    episode = parse_log(json.dumps(json.loads(log_text, parse_int=float)).encode())
    assert episode.name == "81" and is_same_game(episode, parse_log(log_text.encode()))


def test_an_unfinished_log_has_no_winner(log):
    summary = analyse(
        parse_log(json.dumps(log | {"steps": log["steps"][:5], "rewards": None}).encode())
    )
    assert (summary["rounds"], summary["winner"], summary["statuses"]) == (4, None, ["ACTIVE"] * 2)


@pytest.mark.parametrize(
    ("key_path", "invalid_value", "expected_message"),
    [
        ((0, "observation", "thresholds", 2), 0.123, "row 4: machine 2 has threshold 0.123"),
        ((0, "observation", "thresholds"), [1], "row 4: has 1 thresholds"),
        ((0, "observation", "thresholds", 2), "x", "row 4: .*not a list of numbers"),
        ((0, "observation", "lastActions"), [9, 9], "row 4: lastActions"),
        ((1, "observation", "reward"), 50, "row 4: seat 1 has a total"),
        ((1, "reward"), 50, "row 4: seat 1 has a reward"),
        ((1, "action"), 77, "row 4: seat 1 has an invalid action"),
        ((1, "status"), "INVALID", "row 4: seat 1 forfeited, but"),
        ((1, "status"), 5, r"malformed log.*steps\[4\]"),
    ],
)
def test_an_inconsistency_is_reported_with_its_row(key_path, invalid_value, expected_message, log):
    invalid_log = copy.deepcopy(log)
    container = invalid_log["steps"][4]
    for key in key_path[:-1]:
        container = container[key]
    container[key_path[-1]] = invalid_value
    with pytest.raises(InputError, match=expected_message):
        parse_log(json.dumps(invalid_log).encode())


@pytest.mark.parametrize(
    ("action", "expected_cause"),
    [
        (3.0, "returned 3.0, a float, not a Python int"),
        (9, "returned 9, but the machines are 0 to 4"),
    ],
)
def test_a_forfeits_cause_is_parsed_from_the_log_and_round_trips(action, expected_cause):
    episode = parse_log(
        json.dumps(
            run_kaggle_game(lambda observation: action if observation.step == 2 else 4)
        ).encode()
    )
    assert episode.forfeits == ((1, 2, expected_cause, ""),)
    assert parse_log(json.dumps(create_log(episode)).encode()).forfeits == episode.forfeits


@given(st.data())
def test_a_mutated_log_is_parsed_or_raises_input_error(log, data_source):
    mutated_log = container = copy.deepcopy(log)
    for depth in range(data_source.draw(st.integers(0, 5)), -1, -1):
        keys = list(container) if isinstance(container, dict) else list(range(len(container)))
        key = (
            "steps"
            if container is mutated_log and depth > 1
            else data_source.draw(st.sampled_from(keys))
        )
        if not (depth and container[key] and isinstance(container[key], dict | list)):
            break
        container = container[key]
    container[key] = data_source.draw(
        st.sampled_from([None, True, -1, 0.5, 1e300, 10**30, "", "x", [], {}])
    )
    try:
        episode = parse_log(json.dumps(mutated_log).encode())
    except InputError:
        return
    assert analyse(episode)["scores"] == log["rewards"]
