import json
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

from agent.laws import Rules
from local_arena.common.errors import InputError
from local_arena.episodes.sources import episode_writer, read_episodes

SAVE_THEN_KILL_PROGRAM = """
import os, pickle, signal, sys
from local_arena.episodes.sources import episode_writer

with episode_writer(sys.argv[1]) as save:
    for episode in pickle.load(sys.stdin.buffer):
        save(episode)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def save_episodes(episodes, path):
    with episode_writer(path) as save_episode:
        for episode in episodes:
            save_episode(episode)


def read_episode_names(path):
    return [episode.name for episode in read_episodes(path)]


def get_comparable_fields(episode):
    episode_arrays = (episode.thresholds, episode.actions, episode.results)
    forfeit_summaries = [forfeit[:3] for forfeit in episode.forfeits]
    return (
        episode.rules,
        episode.statuses,
        episode.teams,
        forfeit_summaries,
        *(array.tolist() for array in episode_arrays),
    )


@pytest.fixture
def episodes(create_episode):
    return [create_episode(seed, name=f"game-{seed}") for seed in range(4)]


@pytest.mark.parametrize("target_name", ["games.santa", "directory"])
def test_saved_episodes_are_read_back_unchanged(target_name, play_game, write_file, tmp_path):
    forfeiting_agent = write_file("quit.py", "def act(o): return 1 if o.step < 3 else -5")
    episodes = [
        play_game("random", "vegas", game_index, machines=300, steps=9)
        for game_index in range(10, 30)
    ]
    episodes.append(play_game(forfeiting_agent, "random", 99))
    save_episodes(episodes, tmp_path / target_name)
    assert list(map(get_comparable_fields, read_episodes(tmp_path / target_name, jobs=1))) == list(
        map(get_comparable_fields, episodes)
    )


@pytest.mark.parametrize(
    ("target_name", "saved_count"), [("games.santa", 2), ("directory", 2), ("one.json", 1)]
)
def test_saved_games_persist_after_sigkill_and_resuming_appends_the_rest(
    target_name, saved_count, episodes, project_root, tmp_path
):
    path, input_bytes = tmp_path / target_name, pickle.dumps(episodes[:saved_count])
    process = subprocess.run(
        [sys.executable, "-c", SAVE_THEN_KILL_PROGRAM, path], input=input_bytes, cwd=project_root
    )
    assert process.returncode == -signal.SIGKILL and list(tmp_path.iterdir()) == [path]
    assert list(map(get_comparable_fields, read_episodes(path))) == list(
        map(get_comparable_fields, episodes[:saved_count])
    )
    if saved_count > 1:
        save_episodes(episodes, path)
        save_episodes(episodes, complete_path := tmp_path / f"whole-{target_name}")
        assert read_episode_names(path) == [episode.name for episode in episodes]
        assert (
            len(list(path.iterdir())) == 4
            if path.is_dir()
            else path.read_bytes() == complete_path.read_bytes()
        )


def test_a_partial_record_is_ignored(episodes, tmp_path):
    path = tmp_path / "games.santa"
    with pytest.raises(KeyboardInterrupt), episode_writer(path) as save_episode:
        save_episode(episodes[0])
        raise KeyboardInterrupt
    path.write_bytes(path.read_bytes() + b"\xff\x01\0\0half")
    assert read_episode_names(path) == ["game-0"]
    save_episodes(episodes[:2], path)
    assert read_episode_names(path) == ["game-0", "game-1"]


def test_a_pack_allows_one_writer_and_concurrent_readers(episodes, tmp_path):
    path = tmp_path / "games.santa"
    with episode_writer(path) as save_episode:
        save_episode(episodes[0])
        with pytest.raises(InputError, match="another command"):
            save_episodes(episodes, path)
        assert read_episode_names(path) == ["game-0"]


@pytest.mark.parametrize("file_name", ["games.santa", "one.json", "theirs.santa"])
def test_a_finished_file_is_never_overwritten(file_name, episodes, tmp_path):
    (tmp_path / "theirs.santa").write_text("another's")
    save_episodes(episodes, tmp_path / "games.santa")
    save_episodes(episodes[:1], tmp_path / "one.json")
    original_bytes = (tmp_path / file_name).read_bytes()
    with pytest.raises(InputError, match="exists already"):
        save_episodes(episodes[1:2], tmp_path / file_name)
    assert (tmp_path / file_name).read_bytes() == original_bytes


def test_an_empty_pack_is_deleted(tmp_path):
    save_episodes([], tmp_path / "games.santa")
    assert not list(tmp_path.iterdir())


def test_a_directory_keeps_different_games_with_the_same_name(create_episode, tmp_path):
    save_episodes([create_episode(seed, name="x") for seed in (1, 1, 2)], tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x-2.json.gz", "x.json.gz"]


def test_suffixes_match_in_any_case(episodes, tmp_path):
    for file_name in ("OUT.JSON", "OUT.JSON.GZ", "OUT.Santa"):
        save_episodes(episodes[:1], tmp_path / file_name)
        assert (tmp_path / file_name).is_file() and read_episode_names(tmp_path / file_name) == [
            "game-0"
        ]
    assert json.loads((tmp_path / "OUT.JSON").read_bytes())["name"] == "mab"
    with pytest.raises(InputError, match="only read"):
        save_episodes(episodes, tmp_path / "OUT.ZIP")


def test_a_pack_is_compact(play_game, tmp_path):
    save_episodes(
        [play_game("bayes_ucb", "vegas", game_index) for game_index in range(10)],
        tmp_path / "games.santa",
    )
    assert (tmp_path / "games.santa").stat().st_size < 10 * 4500


def test_a_format_1_pack_is_read_completely(project_root):
    first_episode, second_episode = read_episodes(project_root / "tests/episodes/format-1.santa")
    assert (first_episode.name, second_episode.name) == ("17", "seed-0-game-1")
    assert get_comparable_fields(first_episode) == (
        *(Rules(3, 0.5, 8, 4), ("DONE", "DONE"), ("A", "队伍 B"), []),
        *([8, 3, 0], [[0, 1, 0], [2, 0, 0]], [[1, 0, 0], [0, 1, 1]]),
    )
    assert second_episode.forfeits == ((1, 1, "raised KeyError", "  File b.py"),)
    assert (second_episode.actions.tolist(), second_episode.scores) == (
        [[299, 256], [7, -1]],
        [2, 0],
    )
    assert np.array_equal(second_episode.thresholds, np.arange(300) % 101)
