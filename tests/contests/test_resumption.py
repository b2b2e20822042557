"""Which stored games of agent files a contest uses."""

import contextlib
from pathlib import Path

import pytest

from local_arena import Arena, Rules, Terms, episode_writer, match, tune
from local_arena.contests import directory_snapshot

pytestmark = pytest.mark.usefixtures("reuse_workers")

CONSTANT_AGENT = "def act(): return 0"
# Reads a file as native code does, invisibly to Python, by a path that no string literal holds.
NATIVE_READER = """
import ctypes
def read_action(*parts):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(9)
    libc.read(libc.open("/".join(parts).encode(), 0), buffer, 8)
    return int(buffer.value)
"""


def test_a_stopped_contest_resumes_and_a_finished_one_needs_reuse(
    write_file, stop_match, count_reused_games
):
    path = write_file("mine.py", CONSTANT_AGENT)  # in the store's own directory
    stop_match(path)
    assert [count_reused_games(path, 4, reuse=False) for _ in range(2)] == [2, 0]
    assert count_reused_games(path, 4) == 4


def test_stored_games_are_reused_only_for_the_same_code_and_terms(write_file, short_terms):
    path = write_file("mine.py", "import helper\ndef act(): return helper.ACTION")
    write_file("helper.py", "ACTION = 1")
    opponent_path = write_file("other.py", "import random\ndef act(): return random.randrange(100)")

    def get_reused_count(game_count=6, **options):
        arena = Arena(1, reuse=True)
        match_result = match(path, opponent_path, game_count, short_terms, arena, **options)
        expected = match(path, opponent_path, game_count, short_terms, Arena(1, None), **options)
        assert match_result.as_dict() == expected.as_dict()
        return arena.reused_game_count

    assert [get_reused_count(2, first_game=3), get_reused_count(), get_reused_count(9)] == [0, 2, 6]
    assert get_reused_count(2, seed=1) == 0
    write_file("helper.py", "ACTION = 2")
    assert get_reused_count(2) == 0


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_data_change_that_affects_only_rare_games_discards_stored_games(
    is_finished, write_file, play_match, capsys
):
    source = """
        import glob, random
        ACTION = int(open(max(glob.glob("parameters/*"))).read())
        def act(): return ACTION if random.random() < 0.02 else 0
        """
    path = write_file("mine.py", source)
    write_file("parameters/a", "0")
    game_counts = []

    def stop_after_last_game(game_count):
        game_counts.append(game_count)
        if not is_finished and sum(game_counts) == 20:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        play_match(path, 20, on_games=stop_after_last_game)
    write_file("parameters/b", "-1")
    match_result, reused_count = play_match(path, 20, reuse=is_finished)
    [(game_index, _)] = match_result.forfeit_causes.values()
    assert 1 < game_index < 18  # not one that the spot check replays
    assert reused_count == 0
    assert capsys.readouterr().err.count("has changed since they were played") == 1


def test_a_change_during_the_stopped_contest_discards_stored_games(
    write_file, play_match, count_reused_games
):
    def edit_agent_and_stop(_game_count):
        write_file("notes.txt", "edited")
        raise KeyboardInterrupt

    path = write_file("mine.py", CONSTANT_AGENT)
    with pytest.raises(KeyboardInterrupt):
        play_match(path, on_games=edit_agent_and_stop)
    assert count_reused_games(path, 2) == 0


def test_a_change_in_the_opponents_directory_discards_stored_games(write_file, short_terms):
    paths = [
        write_file(f"{directory_name}/main.py", CONSTANT_AGENT) for directory_name in ("a", "b")
    ]
    match(*paths, 2, short_terms, Arena(1))
    write_file("b/notes.txt", "")
    match(*paths, 2, short_terms, arena := Arena(1, reuse=True))
    assert arena.reused_game_count == 0


def test_outputs_of_an_earlier_command_do_not_prevent_reuse(
    write_file, play_match, count_reused_games, tmp_path
):
    path = write_file("mine.py", CONSTANT_AGENT)
    save_directory, page_path = tmp_path / "runs" / "logs", tmp_path / "page.html"
    with episode_writer(save_directory) as save_episode:
        play_match(path, 2, on_episode=save_episode, output_paths=[save_directory])
    assert len(list(save_directory.iterdir())) == 2
    assert count_reused_games(path, 2, output_paths=[page_path]) == 2
    page_path.write_text("")
    assert count_reused_games(path, 2) == 2


def test_games_are_not_reused_if_the_directory_exceeds_the_entry_limit(
    write_file, count_reused_games, monkeypatch, capsys
):
    monkeypatch.setattr(directory_snapshot, "MAX_ENTRY_COUNT", 1)
    path = write_file("mine.py", CONSTANT_AGENT)
    assert [count_reused_games(path, 2) for _ in range(2)] == [0, 0]
    assert "holds more than" in capsys.readouterr().err


def test_a_tuning_resumes_across_generations(write_file):
    game_counts = []

    def stop_in_second_generation(game_count):
        game_counts.append(game_count)
        if sum(game_counts) > 16:
            raise KeyboardInterrupt

    path = write_file("mine.py", "X = 9.0\ndef act(): return int(X)")
    arguments = (path, ["one_machine"], None, 2, 2, 2, Terms(Rules(steps=6)))
    with pytest.raises(KeyboardInterrupt):
        tune(*arguments, Arena(1, on_games=stop_in_second_generation))
    tune(*arguments, arena := Arena(1))
    assert arena.reused_game_count == sum(game_counts)


def test_the_same_file_in_another_directory_is_another_player(
    write_file, count_reused_games, monkeypatch
):
    for directory_name in ("v1", "v2"):
        monkeypatch.chdir(Path(write_file(f"{directory_name}/main.py", CONSTANT_AGENT)).parent)
        assert [count_reused_games("main.py", 2) for _ in range(2)] == [0, 2]


def test_the_spot_check_detects_a_changed_file_outside_the_directory(
    write_file, play_match, tmp_path
):
    write_file("outside/model", "1")
    source = f"{NATIVE_READER}def act(): return read_action('{tmp_path}', 'outside', 'model')"
    path = write_file("agent/mine.py", source)
    old_result, _ = play_match(path, 6)
    write_file("outside/model", "2")
    assert play_match(path, 2, first_game=6)[1] == 0  # it checks games outside this range too
    new_result, reused_count = play_match(path, 8)
    assert reused_count == 2
    assert new_result.worst_outcome.action_digest != old_result.worst_outcome.action_digest


def test_the_spot_check_detects_a_changed_library(write_file, count_reused_games, monkeypatch):
    library_directory = Path(write_file("site-packages/policy_library.py", "ACTION = 1")).parent
    monkeypatch.setenv("PYTHONPATH", str(library_directory))
    path = write_file(
        "agent/mine.py", "import policy_library\ndef act(): return policy_library.ACTION"
    )
    assert [count_reused_games(path, 2) for _ in range(2)] == [0, 2]
    write_file("site-packages/policy_library.py", "ACTION = 22")
    assert count_reused_games(path, 2) == 0


def test_the_spot_check_replays_a_rare_forfeit(write_file, play_match, tmp_path):
    write_file("outside/model", "-1")
    action_expression = (
        f"read_action('{tmp_path}', 'outside', 'model') if random.random() < 0.02 else 0"
    )
    path = write_file(
        "agent/mine.py", f"{NATIVE_READER}import random\ndef act(): return {action_expression}"
    )
    [(game_index, _)] = play_match(path, 20)[0].forfeit_causes.values()
    assert 1 < game_index < 18 and play_match(path, 20)[1] == 20
    write_file("outside/model", "0")
    assert play_match(path, 20)[0].tally.forfeit_counts == [0, 0]


def test_the_spot_check_rejects_a_nondeterministic_agent(write_file, count_reused_games, capsys):
    path = write_file("entropy.py", "import os\ndef act(): return os.urandom(1)[0] % 100")
    assert [count_reused_games(path, 2) for _ in range(2)] == [0, 0]
    assert "system's randomness" in capsys.readouterr().err
