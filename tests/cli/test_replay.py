import json

import pytest

from local_arena.cli.replay import run_replay
from local_arena.common.errors import InputError
from local_arena.episodes.sources import episode_writer, read_episodes


@pytest.fixture
def log_directories(play_game, tmp_path):
    """Two directories, with one log in each."""
    for game_index, directory_name in enumerate("ab"):
        with episode_writer(tmp_path / directory_name) as save_episode:
            save_episode(play_game("random", "vegas", game_index, steps=5))
    return [tmp_path / directory_name for directory_name in "ab"]


@pytest.mark.parametrize("save_name", ["a/z.santa", "b/z.santa", "b/copies"])
def test_games_saved_into_an_input_directory_are_not_read_back(
    save_name, log_directories, tmp_path, capsys
):
    run_replay(log_directories, teams=True, save=tmp_path / save_name, as_json=True)
    captured_output = capsys.readouterr()
    assert json.loads(captured_output.out)["left_out"] == 0 and "Copies" not in captured_output.err
    assert len(list(read_episodes(tmp_path / save_name))) == 2


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"save": "one.json"}, "holds one game"),
        ({"html": "a/seed-0-game-0.json.gz", "team": "vegas"}, "is an input"),
        ({"agent": "vegas", "bank": -5.0}, "the time bank"),
        ({"agent": ""}, "name is empty"),
    ],
)
def test_an_invalid_option_is_refused_before_any_output(
    options, expected_message, log_directories, tmp_path, capsys
):
    paths = {key: tmp_path / options[key] for key in options.keys() & {"save", "html"}}
    original_paths = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=expected_message):
        run_replay(log_directories, **options | paths)
    assert capsys.readouterr().out == "" and sorted(tmp_path.rglob("*")) == original_paths
