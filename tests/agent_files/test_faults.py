import psutil
import pytest

from agent.laws import Rules
from local_arena.agent_files.jobs import Terms
from local_arena.contests.arena import Arena
from local_arena.contests.match import match

CONSTANT_AGENT = "def act(observation): return 1"
CAUSES_BY_FAULT = {
    "raise KeyError('oops')": "raised KeyError",
    "return numpy.int64(1)": "numpy.int64, not a Python int",
    "return True": "bool, not a Python int",
    "return 1.0": "float, not a Python int",
    "return 100": "outside 0 to 99",
    "time.sleep(0.5)": "ran out of its 0.1 s time bank",
    "10**10**10": "hung",
    "sys.exit(0)": "called sys.exit",
    "os._exit(0)": "exit code 0",
    "ctypes.string_at(0)": "Segmentation fault",
}


def write_faulty_agent(write_file, faulty_statement):
    source = f"""
        import ctypes, os, sys, time
        import numpy
        def act(observation):
            if observation.step == 5 and observation.agentIndex == 1:
                {faulty_statement}
            return 0
        """
    return write_file("faulty.py", source)


@pytest.mark.parametrize(("faulty_statement", "expected_cause"), CAUSES_BY_FAULT.items())
def test_a_fault_forfeits_only_that_game(
    faulty_statement, expected_cause, write_file, short_terms, arena
):
    initial_children = set(psutil.Process().children())
    match_result = match(
        write_faulty_agent(write_file, faulty_statement),
        write_file("constant.py", CONSTANT_AGENT),
        4,
        Terms(short_terms.rules, bank=0.1),
        arena,
    )
    assert match_result.tally.forfeit_counts == [2, 0]
    assert (match_result.tally.game_count, match_result.tally.margin.count) == (4, 2)
    assert match_result.verdict != "first"
    (reported_forfeit,) = match_result.as_dict()["forfeit_causes"]
    assert (reported_forfeit["game"], reported_forfeit["seat"], reported_forfeit["step"]) == (
        1,
        1,
        5,
    )
    assert expected_cause in reported_forfeit["cause"]
    if any(keyword in expected_cause for keyword in ("raised", "hung", "Segm", "sys.exit")):
        assert f'{match_result.players[0].name}", line 6' in reported_forfeit["traceback"]
    assert set(psutil.Process().children()) <= initial_children


@pytest.mark.parametrize(
    "faulty_statement",
    ["raise KeyError", "return numpy.int64(1)", "sys.exit(0)", "os._exit(1)", "time.sleep(0.5)"],
)
def test_a_forfeit_ends_a_game_as_in_kaggles_runner(faulty_statement, write_file, play_game):
    agent_paths = (
        write_file("constant.py", CONSTANT_AGENT),
        write_faulty_agent(write_file, faulty_statement),
    )
    arena_episode, kaggle_episode = (
        play_game(*agent_paths, steps=30, engine=engine, bank=0.1) for engine in ("arena", "kaggle")
    )
    assert arena_episode.statuses == kaggle_episode.statuses == ("DONE", "INVALID")
    assert arena_episode.actions.tolist() == kaggle_episode.actions.tolist()
    assert (arena_episode.scores, arena_episode.rounds) == (kaggle_episode.scores, 5)
    assert arena_episode.forfeits[0][:3] == kaggle_episode.forfeits[0][:3]


def test_both_seats_may_crash_in_one_round(write_file, short_terms, arena):
    agent_path = write_file("exit.py", "import os\ndef act(): os._exit(3)")
    tally = match(agent_path, agent_path, 2, short_terms, arena).tally
    assert (tally.draw_count, tally.forfeit_counts) == (2, [2, 2])


def test_overruns_are_deducted_from_the_time_bank(write_file, play_game):
    source = """
        import time
        def act(obs):
            time.sleep(0.35 * (obs.step == 0))
            return int(obs.remainingOverageTime < 59.95)
        """
    assert play_game(write_file("slow.py", source), "one_machine", steps=4).actions[0].tolist() == [
        0,
        1,
        1,
    ]


def test_an_agent_that_uses_raw_streams_does_not_corrupt_the_protocol(
    write_file, short_terms, arena
):
    source = """
        import os, sys
        def act(obs):
            os.write(1, b"noise"); sys.stdin.read(); os.chdir("/")
            return 0
        """
    assert match(
        write_file("raw_streams.py", source), "random", 4, short_terms, arena
    ).tally.forfeit_counts == [
        0,
        0,
    ]


@pytest.mark.parametrize("ancestor_index", [0, 1], ids=["server", "worker"])
def test_a_game_is_played_again_if_a_worker_or_fork_server_is_killed(
    ancestor_index, write_file, tmp_path
):
    source = f"""
        import os, psutil, time
        if not os.path.exists({str(tmp_path / "done")!r}):
            os.mkdir({str(tmp_path / "done")!r})
            psutil.Process().parents()[{ancestor_index}].kill()
            time.sleep(60)
        def act(): return 0
        """
    agent_paths = write_file("killer.py", source), write_file("constant.py", CONSTANT_AGENT)
    match_result = match(*agent_paths, 1, Terms(Rules(steps=3)), Arena(1, None))
    assert match_result.tally.forfeit_counts == [0, 0] and (tmp_path / "done").exists()
