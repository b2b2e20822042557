"""The names that `local_arena` exports, and the keyword arguments of its contest functions."""

import importlib
import subprocess
import sys

import pytest

import local_arena
from local_arena import Arena, Rules, Terms
from local_arena.contests import arena as arena_module

DOCUMENTED_NAMES = {
    "contests.arena": ["Arena"],
    "contests.baseline": ["compare"],
    "contests.check": ["check", "is_fit"],
    "contests.jobs": ["Terms"],
    "contests.match": ["match"],
    "contests.pools": ["gauntlet", "tournament"],
    "contests.second_guess": ["second_guess"],
    "contests.tuning": ["tune"],
    "episodes.analysis": ["TeamTable", "analyse"],
    "episodes.beliefs": ["beliefs"],
    "episodes.sources": ["episode_writer", "read_episodes"],
    "episodes.team": ["team_summary"],
    "fitting.from_logs": ["fit"],
    "fitting.parquet": ["export"],
    "fitting.scouts": ["scout"],
    "players.baselines": ["any_machine", "new_notes"],
    "players.export": ["build"],
    "players.registry": ["Range", "builtin"],
    "reports.pages": ["write_contest_page", "write_episode_page"],
    "statistics.stopping": ["StoppingRule"],
    "training.attack": ["attack"],
    "training.recipe": ["Recipe"],
    "training.rivals": ["fit_rivals"],
    "training.run": ["train"],
}
EXTRA_MODULES = ("jax", "optax", "lightgbm", "pyarrow", "gymnasium", "distributed")
CONTEST_ARGUMENTS = {
    "match": ("random", "thompson", 4),
    "gauntlet": ("random", ["thompson"], 4),
    "compare": ("random", "thompson", ["random"], 4),
    "tournament": (["random", "thompson"], 4),
    "tune": ("ucb", ["random"], None, 1, 2, 2),
}


@pytest.mark.parametrize("module_name", DOCUMENTED_NAMES)
def test_documented_names_import_at_both_paths(module_name):
    module = importlib.import_module(f"local_arena.{module_name}")
    for exported_name in DOCUMENTED_NAMES[module_name]:
        assert getattr(local_arena, exported_name) is getattr(module, exported_name)


def test_importing_is_lazy_and_needs_no_extra():
    script = f"""
import pydoc, sys
sys.modules.update(dict.fromkeys({EXTRA_MODULES!r}))
import local_arena
assert "numpy" not in sys.modules
from local_arena import *
assert all(callable(globals()[name]) for name in local_arena.__all__)
assert "tournament" in pydoc.render_doc(local_arena)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("function_name", CONTEST_ARGUMENTS)
def test_keyword_arguments_override_terms_and_arena(function_name, monkeypatch):
    contest_function, arguments = (
        getattr(local_arena, function_name),
        CONTEST_ARGUMENTS[function_name],
    )
    arena = Arena(jobs=1, store=None)
    expected = contest_function(
        *arguments, terms=Terms(Rules(machines=7, steps=20), seed=0), arena=arena
    )
    requested_jobs = []
    monkeypatch.setattr(
        arena_module, "get_worker_count", lambda job_count: requested_jobs.append(job_count) or 1
    )
    actual = contest_function(
        *arguments,
        terms=Terms(Rules(machines=7, steps=9), seed=5),
        arena=arena,
        seed=0,
        jobs=3,
        configuration={"episodeSteps": 20},
    )
    assert actual.as_dict() == expected.as_dict()
    assert requested_jobs == [3] and arena.jobs == 1


def test_a_results_own_seed_and_configuration_reproduce_it():
    expected = local_arena.match("random", "ucb", 2, Terms(Rules(9, steps=20), seed=3)).as_dict()
    options = {"seed": expected["seed"], "configuration": expected["configuration"], "jobs": 1}
    assert local_arena.match("random", "ucb", 2, **options).as_dict() == expected


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"configuration": {"banditcount": 5}}, "did you mean 'banditCount'"),
        ({"configuration": {"banditCount": 1}}, "banditCount"),
        ({"configuration": {"actTimeout": 9}}, "actTimeout is always 0.25, not 9"),
        ({"configuration": "banditCount=5"}, "must be a dict"),
        ({"seed": 1.5}, "seed must be an integer, not 1.5"),
        ({"seed": -1}, "seed"),
        ({"jobs": 0}, "jobs"),
    ],
)
def test_invalid_keyword_arguments_are_refused(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        local_arena.match("random", "random", 2, **options)
