import contextlib

import pytest

from local_arena.cli.contests import ContestOptions
from local_arena.contests.match import match
from local_arena.episodes.sources import read_episodes


@pytest.mark.parametrize("no_store", [False, True])
@pytest.mark.parametrize("save_name", ["games", "games.santa"])
def test_an_interrupted_save_reports_that_it_resumes_and_resumes(
    save_name, no_store, tmp_path, capsys
):
    options = ContestOptions(
        jobs=1, config=["episodeSteps=5"], no_store=no_store, save=tmp_path / save_name
    )
    with contextlib.suppress(KeyboardInterrupt), options.open_contest(4) as arguments:
        match("random", "vegas", 2, **arguments)
        raise KeyboardInterrupt
    assert "Stopped. The same command resumes." in capsys.readouterr().err
    with options.open_contest(4) as arguments:
        match("random", "vegas", 4, **arguments)
    episode_names = [episode.name for episode in read_episodes(options.save)]
    assert episode_names == [f"seed-0-game-{game_index}" for game_index in range(4)]


def test_an_interrupted_contest_without_storage_does_not_offer_to_resume(capsys):
    with contextlib.suppress(KeyboardInterrupt), ContestOptions(no_store=True).open_contest(4):
        raise KeyboardInterrupt
    assert capsys.readouterr().err == "Stopped.\n"


def test_a_contests_outputs_are_declared_to_the_arena(tmp_path):
    save_path, page_path = tmp_path / "games", tmp_path / "page.html"
    with ContestOptions(save=save_path).open_contest(4, output_path=page_path) as arguments:
        assert arguments["arena"].output_paths == [save_path, page_path]
