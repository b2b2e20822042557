"""The commands `estimate` and `sign-test`."""

import itertools
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from local_arena.cli.options import JsonOption
from local_arena.cli.output import print_report
from local_arena.common.errors import InputError
lazy from agent import history as histories
lazy from agent.laws import Rules
lazy from agent.sign_test import score_table
lazy from local_arena.episodes.analysis import get_machine_history
lazy from local_arena.episodes.head_to_head import evaluate_sign_test
lazy from local_arena.episodes.record import Episode
lazy from local_arena.episodes.sources import EpisodeScanner
lazy from local_arena.reports.inference import render_estimate_report, render_sign_test_report
lazy from local_arena.statistics.sign_test import evaluate_score

QUANTILE_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
MAX_SCORE = 10**15
HISTORY_HELP = (
    "Pulls in order, such as 1,0,x,1: 1 won, 0 lost, x the opponent's pull, "
    "1+ or 0+ a round in which both pulled."
)
RESULTS_HELP = (
    "Who took each point, in order: 1,0,1 (1 is the first side). "
    "Or a file of those, a file of a contest's rows, or saved games."
)


def run_estimate(
    history: Annotated[list[str] | None, Argument(help=HISTORY_HELP)] = None,
    law: Annotated[str, Option(help="kaggle (what the game pays) or ideal.")] = "kaggle",
    decay: Annotated[float | None, Option(help="[default: 0.97, or the log's]")] = None,
    resolution: Annotated[int | None, Option(help="[default: 100, or the log's]")] = None,
    steps: Annotated[bool, Option("--steps", help="Show the posterior after each pull.")] = False,
    log: Annotated[Path | None, Option(help="Take the history from this game.")] = None,
    episode_name: Annotated[
        str | None, Option("--episode", help="With --log: the game's name, if it holds several.")
    ] = None,
    machine: Annotated[int | None, Option(help="With --log.")] = None,
    seat: Annotated[int, Option(min=0, max=1, help="With --log: whose view to take.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Estimate one machine's starting threshold from its history."""
    if bool(history) == bool(log) or (machine is None) == bool(log):
        raise InputError("give a history such as 1,0,1, or else --log with --machine")
    if episode_name is not None and not log:
        raise InputError(f"--episode {episode_name} needs --log")
    rules = Rules()
    record: dict[str, Any] = {"law": law}
    if log and machine is not None:
        episode = _read_single_episode(log, episode_name)
        history = get_machine_history(episode, seat, machine)
        rules = episode.rules
        record |= {"history": ",".join(history), "true_start": int(episode.thresholds[machine])}
    history_text = ",".join(history or ())
    decay = rules.decay if decay is None else decay
    resolution = rules.resolution if resolution is None else resolution
    step_estimates = histories.estimate_prefixes(history_text, law, decay, resolution)
    final_estimate = step_estimates[-1]
    record |= _summarize_estimate(final_estimate) | {
        "starts": final_estimate.starting_thresholds.tolist()
    }
    record |= {"log_likelihood": final_estimate.log_likelihoods.max()}
    record |= {
        "quantiles": {str(level): final_estimate.quantile(level) for level in QUANTILE_LEVELS}
    }
    if steps:
        pull_symbols = ["", *histories.parse_history(history_text)]  # the prior precedes any pull
        record["steps"] = [
            {"pull": symbol} | _summarize_estimate(estimate)
            for symbol, estimate in zip(pull_symbols, step_estimates, strict=True)
        ]
    print_report(record, as_json, render_estimate_report)


def _read_single_episode(path: Path, episode_name: str | None) -> Episode:
    """Return the only game in `path` that matches `episode_name`, or raise InputError."""
    episodes = []
    for scan_result in itertools.islice(EpisodeScanner([path], name_filter=episode_name), 2):
        if not scan_result.episode:
            raise InputError(f"{scan_result.path}: {scan_result.error}")
        episodes.append(scan_result.episode)
    if not episodes:
        raise InputError(f"{path} has no episode named {episode_name!r}")
    if len(episodes) == 1:
        return episodes[0]
    if episodes[0].name == episodes[1].name:
        raise InputError(f"{path} has several games named {episodes[0].name!r}: name one log")
    raise InputError(f"{path} holds several games: choose one, as in --episode {episodes[0].name}")


def _summarize_estimate(estimate: histories.Estimate) -> dict[str, Any]:
    field_names = ("most_likely", "likelihood", "mean", "spread", "next_chance")
    summary = {name: getattr(estimate, name) for name in field_names}
    return summary | {"posterior": estimate.posterior.tolist()}


def run_sign_test(
    first: Annotated[int, Argument(min=0, max=MAX_SCORE, help="The first side's points.")] = 0,
    second: Annotated[int, Argument(min=0, max=MAX_SCORE, help="The second side's.")] = 0,
    results: Annotated[str | None, Option(help=RESULTS_HELP)] = None,
    column: Annotated[str | None, Option(help="The heading of the results in the file.")] = None,
    team: Annotated[str | None, Option(help="For games or rows: the first side.")] = None,
    opponent: Annotated[str | None, Option(help="For games or rows: the second side.")] = None,
    delta: Annotated[float, Option(help="How often the worse side may win.")] = 0.05,
    schedule: Annotated[str, Option(help="gentle (0.3 * 1.2^-i) or halving (2^-i).")] = "gentle",
    table: Annotated[bool, Option("--table", help="Print victory and survival scores.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Say whether a score, or results in order, show which side is better."""
    if results is None:
        if (column, team, opponent) != (None, None, None):
            raise InputError("--column, --team and --opponent need --results")
        record = evaluate_score(first, second, delta, schedule)
    elif first or second:
        raise InputError("give a score or --results, not both")
    else:
        is_path = (results and Path(results).exists()) or re.search(r"/|\.[a-zA-Z]+$", results)
        results_source = Path(results) if is_path else results
        record = evaluate_sign_test(
            results_source, delta, schedule, column=column, team=team, opponent=opponent
        )
    if table:
        record["table"] = score_table(max(*record["score"], 2000), delta, schedule).tolist()
    print_report(record, as_json, render_sign_test_report)
