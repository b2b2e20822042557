import dataclasses
import os
import shutil
from pathlib import Path

import pytest

from local_arena.agent_files.player import parse_player
from local_arena.agent_files.version import hash_player_version
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
from local_arena.episodes import pack
from local_arena.episodes.analysis import TeamTable, analyse
from local_arena.episodes.sources import episode_writer, read_episodes
from local_arena.episodes.team import team_summary

AGENT_SOURCE = """\
import util
ARM = 1
PATHS = ["weights.txt", "game.json", "games.santa"]
def act(observation):
    return ARM
"""


def get_version(player):
    return hash_player_version(parse_player(player))


def test_a_version_changes_with_code_data_and_settings_only(write_file, create_episode, tmp_path):
    path = write_file("mine.py", AGENT_SOURCE)
    versions = [get_version(path), get_version(f"{path}:ARM=2")]
    for file_name in ("util.py", "weights.txt"):
        write_file(file_name, "1")
        versions.append(get_version(path))
    assert len(set(versions)) == 4
    for file_name in ("game.json", "games.santa", "logs"):
        with episode_writer(tmp_path / file_name) as save_episode:
            save_episode(create_episode(0))
    assert get_version(path) == versions[-1]


def test_a_builtin_keeps_its_version_across_releases():
    assert get_version("vegas") == "337c7df9"
    assert get_version("agent") != get_version("agent:sign_test=true")


def test_functions_of_one_name_have_different_versions():
    assert get_version(lambda observation: 0) != get_version(lambda observation: 1)


@pytest.mark.parametrize("target_name", ["logs", "games.santa"])
def test_saved_games_record_each_seats_version(target_name, short_terms, tmp_path):
    with episode_writer(tmp_path / target_name) as save_episode:
        match("random", "vegas", 2, short_terms, Arena(1, None, on_episode=save_episode))
    for episode in read_episodes(tmp_path / target_name):
        assert episode.versions == tuple(map(get_version, episode.teams))
        assert episode.source_path.is_relative_to(tmp_path / target_name)


def test_versions_are_separate_teams_even_with_identical_actions(create_episode, tmp_path):
    for file_name, version, seeds, modification_time in (
        ("a", "new", [0], 2000),
        ("b", "old", [0, 1], 1000),
    ):
        with episode_writer(tmp_path / f"{file_name}.santa") as save_episode:
            for seed in seeds:
                save_episode(create_episode(seed, versions=(version, "fixed")))
        os.utime(tmp_path / f"{file_name}.santa", (modification_time, modification_time))
    episodes = list(read_episodes(tmp_path))
    game_counts = {row["team"]: row["games"] for row in TeamTable(episodes).rows()}
    assert game_counts == {"A@new": 1, "A@old": 2, "B": 3}
    team_record = team_summary(episodes, "A")
    assert (team_record["team"], team_record["games"]) == ("A@new", 1)
    assert [row["team"] for row in team_record["versions"]] == ["A@old", "A@new"]
    assert team_summary(episodes, "A@old")["games"] == 2
    opponent_rows = team_summary(episodes, "B")["opponents"]
    assert {row["opponent"] for row in opponent_rows} == {"A@old", "A@new"}


def test_a_format_2_pack_has_the_games_of_the_format_1_pack():
    paths = [
        Path(__file__).with_name(f"format-{format_version}.santa") for format_version in (1, 2)
    ]
    assert paths[1].read_bytes().startswith(b"santa episodes 2\n")
    expected, actual = (list(map(analyse, read_episodes(path))) for path in paths)
    assert actual == expected and actual[0]["versions"] == [None, None]


def test_an_unfinished_format_2_pack_resumes_as_format_3(create_episode, tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("format-2.santa"), tmp_path))
    pack_bytes = bytearray(path.read_bytes())
    pack_bytes[pack.HEADER.size - 1] = False  # is_finished
    path.write_bytes(pack_bytes)
    episodes = [*read_episodes(path), create_episode(0)]
    with episode_writer(path) as save_episode:
        for episode in episodes:
            save_episode(dataclasses.replace(episode, versions=("a", "b")))
    assert path.read_bytes().startswith(b"santa episodes 3\n")
    with path.open("rb") as file:
        assert [episode.versions[0] for episode in pack.read_pack(file)] == ["", "", "a"]
