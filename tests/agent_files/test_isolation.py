import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import psutil
import pytest

from agent.laws import Rules
from local_arena.agent_files.jobs import Job, Terms, play_games
from local_arena.agent_files.player import parse_player
from local_arena.contests.arena import Arena
from local_arena.contests.match import match
from local_arena.players import registry
from local_arena.players.baselines import new_notes

RANDOM_AGENT = """
    import random, numpy as np
    stdlib_rng, numpy_rng = random.Random(), np.random.default_rng()
    def act(obs):
        np.float64(1) / 0
        draws = random.random(), np.random.rand(), stdlib_rng.random(), numpy_rng.random()
        return int(100 * draws[obs.step % 4])
    """
PATCHING_AGENT = """
    import random, time, os, numpy as np
    np.seterr(all="raise")
    np.random.rand = time.perf_counter = os.write = None
    def act(obs):
        random.seed(42); np.random.seed(42)
        return 0
    """


def play_moves(player, opponent, game_indices, step_count=13):
    """Return the actions of `player` in each game of `game_indices`."""
    job = Job(
        (parse_player(player), parse_player(opponent)), Terms(Rules(steps=step_count)), game_indices
    )
    episodes = list(play_games(job))
    assert not any(episode.forfeits for episode in episodes), episodes[0].forfeits
    return [
        episode.actions[game_index % 2].tolist()
        for episode, game_index in zip(episodes, game_indices, strict=True)
    ]


def test_a_seats_draws_depend_only_on_the_game_index_and_seat(write_file, play_game):
    random_agent, patching_agent = (
        write_file("random_agent.py", RANDOM_AGENT),
        write_file("patching_agent.py", PATCHING_AGENT),
    )
    first_game_moves, other_game_moves, repeated_moves = play_moves(
        random_agent, patching_agent, [0, 2, 0]
    )
    assert [first_game_moves] == [repeated_moves] == play_moves(random_agent, random_agent, [0])
    self_play_moves = play_game(random_agent, random_agent, steps=13).actions.tolist()
    for generator_index in range(4):
        assert first_game_moves[generator_index::4] != other_game_moves[generator_index::4]
        assert self_play_moves[0][generator_index::4] != self_play_moves[1][generator_index::4]


def test_no_state_persists_between_games(write_file):
    source = """
        import colorsys, os, tempfile
        marks = ["mark", os.path.join(tempfile.gettempdir(), "mark"), "kept.txt"]
        leftover_count = hasattr(colorsys, "mark") + ("MARK" in os.environ)
        leftover_count += sum(os.path.exists(path) and os.path.getsize(path) for path in marks)
        colorsys.mark = os.environ["MARK"] = "x"
        for path in marks:
            open(path, "a").write("x")
        def act(): return leftover_count
        """
    write_file("kept.txt", "")
    path = write_file("marker.py", source)
    assert play_moves(path, path, [0, 1, 2], step_count=2) == [[0]] * 3


def test_memory_does_not_grow_with_the_game_count(write_file):
    source = "import typing\nMODEL = b'1' * 5_000_000\nclass A:\n def f(s): 0\ntyping.List[A]\n"
    path = write_file("typed.py", source + "def act(): return 0")

    def measure_memory_after(game_count):
        play_moves(path, path, range(game_count), step_count=2)
        return sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))

    initial_bytes = measure_memory_after(2)
    assert measure_memory_after(30) - initial_bytes < 5_000_000


CODE_BY_LIBRARY = {
    "numba": "draw = numba.njit(lambda: np.random.randint(50) + random.randrange(50))",
    "lightgbm": """
        from sklearn.ensemble import HistGradientBoostingRegressor as Trees
        rows = np.random.rand(100, 3)
        models = lightgbm.LGBMRegressor(n_estimators=3, n_jobs=2), Trees(max_iter=3)
        models = [model.fit(rows, rows.sum(1)) for model in models]
        def draw(): return sum(m.predict(np.random.rand(100, 3)) for m in models).argmax()""",
}


@pytest.mark.parametrize("library", CODE_BY_LIBRARY)
def test_a_library_plays_identically_whether_or_not_it_is_preloaded(library, write_file):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    source = f"""
        import random, sys, numpy as np
        was_preloaded = {library!r} in sys.modules
        import {library}
        {CODE_BY_LIBRARY[library]}
        def act(obs): return int(draw() if obs.step else was_preloaded)
        """
    first_game_moves, repeated_moves, other_game_moves = play_moves(
        write_file("heavy.py", source), "one_machine", [0, 0, 2], step_count=8
    )
    assert (first_game_moves[0], repeated_moves[0]) == (0, 1)
    assert first_game_moves[1:] == repeated_moves[1:] != other_game_moves[1:]


def test_torch_is_seeded_per_game_and_unaffected_by_later_imports(write_file, monkeypatch):
    fake_torch_source = """
        import os, random
        generator = random.Random(os.urandom(8))
        manual_seed, rand = generator.seed, generator.random
        get_rng_state, set_rng_state = generator.getstate, generator.setstate
        """
    monkeypatch.setenv(
        "PYTHONPATH", str(Path(write_file("site-packages/torch.py", fake_torch_source)).parent)
    )
    write_file("site-packages/vision.py", "import torch\ntorch.rand()")
    source = """
        import sys
        was_preloaded = "torch" in sys.modules and "vision" in sys.modules
        import torch, vision
        def act(obs): return int(100 * torch.rand() if obs.step else was_preloaded)
        """
    first_game_moves, repeated_moves, other_game_moves = play_moves(
        write_file("src/mine.py", source), "one_machine", [0, 0, 2]
    )
    assert (first_game_moves[0], repeated_moves[0]) == (0, 1)
    assert first_game_moves[1:] == repeated_moves[1:] != other_game_moves[1:]


def test_a_library_that_starts_a_thread_or_draws_is_the_same_in_every_game(write_file, monkeypatch):
    write_file(
        "site-packages/drawing.py", "import os, random\nrandom.random()\nSET = os.environ['SET']"
    )
    threaded_source = """
        import threading, time
        thread = threading.Thread(target=time.sleep, args=[60], daemon=True)
        thread.start()
        """
    monkeypatch.setenv(
        "PYTHONPATH", str(Path(write_file("site-packages/busy.py", threaded_source)).parent)
    )
    source = """
        import os, random
        os.environ["SET"] = "7"
        import drawing, busy
        def act(obs):
            return [int(drawing.SET), +busy.thread.is_alive(), random.randrange(99)][obs.step]
        """
    first_game_moves, repeated_moves = play_moves(
        write_file("user.py", source), "one_machine", [0, 0], step_count=4
    )
    assert first_game_moves == repeated_moves and first_game_moves[:2] == [7, 1]


def test_logs_are_flushed_and_subprocesses_are_killed(write_file, play_game, tmp_path):
    source = f"""
        import subprocess
        log = open({str(tmp_path / "log")!r}, "w")
        for is_detached in (False, True):
            print(subprocess.Popen(["sleep", "60"], start_new_session=is_detached).pid, file=log)
        def act(): return 0
        """
    play_game(write_file("parent.py", source), "one_machine", steps=2)
    first_pid, second_pid = map(int, (tmp_path / "log").read_text().split())
    assert not psutil.pid_exists(first_pid) and not psutil.pid_exists(second_pid)


def test_an_integral_float_forfeits_and_still_decays_its_machine(write_file, play_game):
    source = """
        import numpy
        CASE = 0
        def act(o): return [3.0, numpy.float64(4), 3.5, numpy.float32(3), 100.0][CASE]
        """
    float_agent, constant_agent = (
        write_file("float_agent.py", source),
        write_file("constant.py", "def act(): return 3"),
    )
    for case_index, decayed_machine in enumerate([3, 4, -1, -1, -1]):
        arena_episode, kaggle_episode = (
            play_game(
                f"{float_agent}:CASE={case_index}",
                constant_agent,
                2 * case_index,
                steps=5,
                engine=engine,
            )
            for engine in ("arena", "kaggle")
        )
        assert arena_episode.statuses == kaggle_episode.statuses == ("INVALID", "DONE")
        assert arena_episode.void_pulls == kaggle_episode.void_pulls == (decayed_machine, -1)
        assert arena_episode.results.tolist() == kaggle_episode.results.tolist()


def test_kaggles_runner_warns_that_it_shares_a_process(write_file, capsys):
    path, arena = write_file("constant.py", "def act(): return 0"), Arena(1, None)
    match(path, path, 2, Terms(Rules(steps=2), engine="kaggle"), arena)
    assert capsys.readouterr().err.count("share a process") == 1


@pytest.mark.parametrize("engine", ["arena", "kaggle"])
def test_a_built_ins_fault_stops_the_contest(engine, write_file, play_game, monkeypatch):
    def choose_invalid_machine(state, turn, machine: Annotated[float, registry.Range(-9, 9)] = -1):
        return int(machine)

    monkeypatch.setitem(
        registry.get_builtins(), "invalid", registry.Builtin(choose_invalid_machine, new_notes)
    )
    with pytest.raises(ValueError, match="invalid chose machine -1") as error_info:
        play_game(
            "invalid", write_file("constant.py", "def act(): return 0"), steps=3, engine=engine
        )
    assert "Traceback" in error_info.value.__notes__[0]


def test_workers_run_the_commands_own_copy_of_every_package(project_root, tmp_path, write_file):
    for package in ("agent", "local_arena", "submission"):
        shutil.copytree(project_root / package, tmp_path / "copy" / package)
        write_file(f"other/{package}/__init__.py", "raise SystemExit('the other copy')")
    source = "import agent.laws\ndef act(): return 0 if '/copy/' in agent.laws.__file__ else -1"
    script = (
        "from local_arena.contests.match import match;"
        f"print(match(*[{write_file('mine.py', source)!r}] * 2, 1).tally.forfeit_counts)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path / "copy",
        env=os.environ | {"PYTHONPATH": str(tmp_path / "other")},
        capture_output=True,
        text=True,
    )
    assert process.stdout == "[0, 0]\n", process.stderr
