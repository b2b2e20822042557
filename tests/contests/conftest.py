import pytest

from local_arena import Arena, match


def interrupt_contest(_game_count):
    raise KeyboardInterrupt


@pytest.fixture
def play_match(tmp_path_factory):
    """Plays a very short stored match. Returns the result and the number of reused games."""
    opponent_path = tmp_path_factory.mktemp("opponent") / "constant.py"
    opponent_path.write_text("def act(): return 50")

    def play_match(path, game_count=12, first_game=0, **arena_options):
        arena = Arena(1, **{"reuse": True} | arena_options)
        options = {"arena": arena, "first_game": first_game, "configuration": {"episodeSteps": 6}}
        return match(path, opponent_path, game_count, **options), arena.reused_game_count

    return play_match


@pytest.fixture
def count_reused_games(play_match):
    return lambda *arguments, **options: play_match(*arguments, **options)[1]


@pytest.fixture
def stop_match(play_match):
    """Starts a match, and interrupts it once its first two games are stored."""

    def stop_match(path, **arena_options):
        with pytest.raises(KeyboardInterrupt):
            play_match(path, reuse=False, on_games=interrupt_contest, **arena_options)

    return stop_match
