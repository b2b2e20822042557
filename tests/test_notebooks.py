import functools
import importlib
import subprocess
import sys

import pandas as pd
import pytest

import local_arena
from local_arena import Arena, Rules, Terms

TERMS, ARENA = Terms(Rules(steps=4)), Arena(1, None)
CELL_SOURCE = """
calls = []
def counter(observation):
    calls.append(1)
    return len(calls) // (observation.agentIndex < LAST_SEAT)
"""


def define_counter(last_seat):
    namespace = {"__name__": "__main__", "LAST_SEAT": last_seat}
    exec(compile(CELL_SOURCE, "<cell>", "exec"), namespace)
    return namespace["counter"]


def test_importing_the_package_does_not_import_numpy_or_rich():
    script = "import sys, local_arena; print({'numpy', 'rich'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
    assert all(
        callable(getattr(local_arena, exported_name)) for exported_name in local_arena.__all__
    )


def test_a_function_plays_with_fresh_state_in_every_game():
    episodes, counting_agent = [], define_counter(2)
    local_arena.match(
        counting_agent, counting_agent, 3, TERMS, Arena(1, None, on_episode=episodes.append)
    )
    assert [episode.actions.tolist() for episode in episodes] == [[[1, 2, 3]] * 2] * 3
    assert not counting_agent.__globals__["calls"]
    with pytest.raises(ValueError, match="cannot be uploaded"):
        local_arena.check(counting_agent)


def test_a_result_renders_its_report_and_returns_its_rows():
    match_result = local_arena.match(define_counter(1), "random", 4, TERMS, ARENA)
    assert '"<cell>", line 5, in counter' in repr(match_result) and len(repr(match_result)) < 2500
    html = match_result._repr_html_()
    assert "<table>" in html and "&lt;cell&gt;" in html and "<cell>" not in html
    game_table = pd.DataFrame(match_result.rows())
    assert (
        game_table.forfeited.tolist()
        == game_table.adjusted_margin.isna().tolist()
        == [False, True] * 2
    )
    assert game_table.adjusted_margin.mean() == pytest.approx(match_result.tally.adjusted.mean)
    contest = local_arena.tournament(["vegas", "random", "ucb"], 3, TERMS, ARENA)
    assert len(contest.rows()) == 9 and "Elo" in repr(contest)


def test_an_imported_function_uses_the_current_values_of_its_globals(
    write_file, tmp_path, monkeypatch
):
    write_file(
        "my_bot.py", "ARM = 1\ndef bot(observation, configuration, shift=0): return ARM + shift"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("my_bot")
    module.ARM = 99
    agent_functions = [module.bot, module.bot, functools.partial(module.bot, shift=1)]
    standings = local_arena.tournament(agent_functions, 1, TERMS, ARENA).as_dict()["standings"]
    assert {row["player"]: row["forfeits"] for row in standings} == {
        "bot 1": 0,
        "bot 2": 0,
        "bot(shift=1)": 2,
    }
