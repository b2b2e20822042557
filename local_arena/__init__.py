"""Everything around the agent: games, contests, replays and training.

Every documented name is exported here. Each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

lazy from agent.laws import Rules
lazy from local_arena.agent_files.jobs import Terms
lazy from local_arena.contests.arena import Arena
lazy from local_arena.contests.baseline import compare
lazy from local_arena.contests.check import check, is_fit
lazy from local_arena.contests.match import match
lazy from local_arena.contests.pools import gauntlet, tournament
lazy from local_arena.contests.second_guess import second_guess
lazy from local_arena.contests.tuning import tune
lazy from local_arena.episodes.analysis import TeamTable, analyse
lazy from local_arena.episodes.beliefs import beliefs
lazy from local_arena.episodes.head_to_head import evaluate_sign_test
lazy from local_arena.episodes.record import Episode
lazy from local_arena.episodes.sources import episode_writer, read_episodes
lazy from local_arena.episodes.team import team_summary
lazy from local_arena.players.baselines import any_machine, new_notes
lazy from local_arena.players.export import build
lazy from local_arena.players.registry import Range, builtin
lazy from local_arena.reports.pages import write_contest_page, write_episode_page
lazy from local_arena.statistics.stopping import StoppingRule
lazy from local_arena.training.recipe import Recipe
lazy from local_arena.uploads.building import build_upload

if TYPE_CHECKING:
    from local_arena.fitting.from_logs import fit as fit
    from local_arena.fitting.parquet import export as export
    from local_arena.fitting.scouts import scout as scout
    from local_arena.training.attack import attack as attack
    from local_arena.training.rivals import fit_rivals as fit_rivals
    from local_arena.training.run import train as train

__all__ = [
    "Arena",
    "Episode",
    "Range",
    "Recipe",
    "Rules",
    "StoppingRule",
    "TeamTable",
    "Terms",
    "analyse",
    "any_machine",
    "beliefs",
    "build",
    "build_upload",
    "builtin",
    "check",
    "compare",
    "episode_writer",
    "evaluate_sign_test",
    "gauntlet",
    "is_fit",
    "match",
    "new_notes",
    "read_episodes",
    "second_guess",
    "team_summary",
    "tournament",
    "tune",
    "write_contest_page",
    "write_episode_page",
]
# These functions' modules import an extra. They stay out of `__all__` and the module's namespace,
# since `import *` and `help` resolve every name there.
_OPTIONAL_FUNCTION_MODULES = {
    "attack": "local_arena.training.attack",
    "export": "local_arena.fitting.parquet",
    "fit": "local_arena.fitting.from_logs",
    "fit_rivals": "local_arena.training.rivals",
    "scout": "local_arena.fitting.scouts",
    "train": "local_arena.training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _OPTIONAL_FUNCTION_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_OPTIONAL_FUNCTION_MODULES[name]), name)
