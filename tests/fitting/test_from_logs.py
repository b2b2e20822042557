import dataclasses

import pytest

from local_arena.contests.match import match
from local_arena.episodes.sources import episode_writer, read_episodes
from local_arena.fitting.examples import select_seats
from local_arena.fitting.from_logs import fit


def test_fit_improves_on_the_posterior_and_beats_a_logged_player(play_game, tmp_path, arena):
    episodes = [
        play_game("vegas", "optimistic_regression", game_index) for game_index in range(150)
    ]
    report = fit(episodes, tmp_path / "fitted.py")
    assert (report["games"], report["held_out_games"]) == (135, 15)
    assert report["gain_interval"][0] > 0
    assert report["rmse"] < report["posterior_rmse"]
    assert match(tmp_path / "fitted.py", "vegas", 6, arena=arena).tally.adjusted.mean > 10


def test_fit_rejects_too_few_games_an_unknown_team_and_an_existing_output(
    play_game, tmp_path, write_file
):
    episodes = [play_game("vegas", "greedy", game_index, steps=9) for game_index in range(2)]
    for arguments, expected_message in [
        ((tmp_path / "out.py",), "needs 3 games"),
        ((tmp_path / "out.py", "vegaz"), "nearest names are 'vegas'"),
        ((write_file("mine.py", "x = 1"),), "exists already"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            fit(episodes, *arguments)
    assert not (tmp_path / "out.py").exists()


def test_fit_does_not_overwrite_the_source_of_an_episode(play_game, tmp_path):
    path = tmp_path / "games.santa"
    with episode_writer(path) as save_episode:
        for game_index in range(3):
            save_episode(play_game("vegas", "greedy", game_index, steps=9))
    original_bytes = path.read_bytes()
    with pytest.raises(ValueError, match=r"games\.santa"):
        fit(read_episodes(path), path, force=True)
    assert path.read_bytes() == original_bytes


def test_select_seats_distinguishes_the_versions_of_a_team(play_game):
    episode = play_game("vegas", "greedy", steps=9)
    episodes = [
        dataclasses.replace(episode, versions=(version, "fixed")) for version in ("a", "b", "")
    ]

    def get_selection(team):
        return [(episode.versions[0], seats) for episode, seats in select_seats(episodes, team)]

    assert get_selection("vegas@b") == [("b", [0])]
    assert get_selection("vegas@none") == [("", [0])]
    assert get_selection("greedy") == [("a", [1]), ("b", [1]), ("", [1])]
    assert get_selection(None) == [("a", [0, 1]), ("b", [0, 1]), ("", [0, 1])]
    with pytest.raises(ValueError, match="choose one of 'vegas@a', 'vegas@b', 'vegas@none'"):
        get_selection("vegas")
    with pytest.raises(ValueError, match="nearest names are 'vegas@a'"):
        get_selection("vegas@c")
