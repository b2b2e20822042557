"""The commands `train`, `attack`, `scout`, `fit` and `export`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from local_arena.cli.options import ForceOption, JobsOption, JsonOption, PlayerArgument
from local_arena.cli.output import print_message, print_report, track_progress
from local_arena.cli.replay import read_valid_games
from local_arena.common.errors import InputError, require_extra
lazy from agent.weights import load_weights
lazy from local_arena.agent_files.player import expand_user_path, parse_player, parse_players
lazy from local_arena.cli.paths import require_distinct_paths
lazy from local_arena.common.outputs import write_text
lazy from local_arena.episodes.record import Episode
lazy from local_arena.episodes.sources import EpisodeScanner
lazy from local_arena.fitting import from_logs, parquet, scouts
lazy from local_arena.players.network_players import get_agent_network
lazy from local_arena.reports.fitting import (
    render_export_report,
    render_fit_report,
    render_scout_report,
)
lazy from local_arena.reports.training import render_attack_report, render_training_report
lazy from local_arena.training import attack as attacks
lazy from local_arena.training import run
lazy from local_arena.training.checkpoint import load_checkpoint
lazy from local_arena.training.recipe import Recipe, parse_recipe
lazy from local_arena.training.run_directory import require_distinct_outputs
lazy from submission.bundler import bundle_features

TRAINING_MODULES = ("jax", "optax", "lightgbm")
LOGS_HELP = "Kaggle logs, packs, archives, or directories of them."
DEFAULT_ROWS_PATH = Path("rows.parquet")
TeamOption = Annotated[str | None, Option(help="Only this team's side of its games.")]


@contextlib.contextmanager
def _open_episodes(scanner: EpisodeScanner) -> Iterator[Iterator[Episode]]:
    """Yield the episodes of `scanner`. A bad file prints an error, and exits with 1 afterwards."""
    with contextlib.closing(read_valid_games(scanner)) as games:
        yield (episode for _, episode in games)
    if scanner.failure_count:
        raise Exit(1)


def _print_epoch(metrics: dict[str, Any]) -> None:
    margins = ", ".join(
        f"{name} {'forfeited' if margin is None else format(margin, '+z.1f')}"
        for name, margin in metrics["judges"].items()
    )
    print_message("epoch {epoch}, {games:,} games, {seconds:.0f} s: ".format(**metrics) + margins)


def run_train(
    output: Annotated[Path, Option("--output", "-o", help="The run's directory.")] = Path(
        "runs/agent"
    ),
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    epochs: Annotated[int | None, Option(help="More than a finished run has extends it.")] = None,
    episodes: Annotated[
        list[Path] | None, Option(help="Logs, packs or directories to learn from too.")
    ] = None,
    start: Annotated[
        str | None,
        Option(help="Weights to start from; `agent`, `agent_0_4` or `agent_0_3` for ours."),
    ] = None,
    against: Annotated[
        list[str] | None, Option(help="A player or agent file, in place of the league.")
    ] = None,
    league: Annotated[Path | None, Option(help="A TOML file of opponents and judges.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="Such as width=64,games=12.")
    ] = None,
    jobs: JobsOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train the network. The same command resumes a stopped run."""
    require_extra("train", *TRAINING_MODULES)
    checkpoint = load_checkpoint(output)
    base_recipe = checkpoint.recipe if checkpoint else Recipe()
    recipe = parse_recipe(settings or (), base_recipe, seed=seed, epochs=epochs)
    network = (get_agent_network(start) or load_weights(expand_user_path(start))) if start else None
    opponents = parse_players(against or ())
    scanner = EpisodeScanner(episodes or [], jobs)
    input_paths = [expand_user_path(start) if start else None, league, *(episodes or ())]
    require_distinct_outputs(output, inputs=input_paths, possible_inputs=scanner.files)

    with contextlib.ExitStack() as stack:
        progress_callbacks = []  # one, once the number of remaining batches is known

        def start_progress(batch_count: int) -> None:
            progress_callbacks.append(stack.enter_context(track_progress("batches", batch_count)))

        games = stack.enter_context(_open_episodes(scanner))
        run_record = run.train(
            output,
            recipe,
            games,
            network,
            opponents,
            jobs=jobs,
            league=league,
            on_start=start_progress,
            on_batch=lambda increment: progress_callbacks[0](increment),
            on_epoch=_print_epoch,
            force=force,
        )
        print_report(run_record, as_json, render_training_report)


def run_attack(
    player: PlayerArgument,
    games: Annotated[
        int, Option(help="In all; the default takes 20 to 30 minutes on two cores.")
    ] = 100_000,
    seed: int = 0,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Its directory.  [default: one in runs]")
    ] = None,
    jobs: JobsOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train rivals to beat a player, and report how it does against the best. It resumes."""
    require_extra("train", *TRAINING_MODULES)
    target = parse_player(player)
    with track_progress("batches", sum(attacks.get_batch_counts(games))) as advance_progress:
        attack_result = attacks.attack(target, games, seed, output, jobs, advance_progress, force)
    print_report(attack_result.as_dict(), as_json, render_attack_report)


def run_scout(
    player: PlayerArgument,
    model: Annotated[str, Option(help="network, first_place or second_place.")] = "network",
    rounds: Annotated[int, Option(help="Of playing and fitting.")] = 3,
    games: Annotated[int, Option(help="Played in each round.")] = 1200,
    test_games: Annotated[int, Option(help="Fresh ones, for the last scout.")] = 400,
    seed: int = 0,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """See how a player's lead holds up against a rival that is fitted on its games."""
    require_extra("train", *TRAINING_MODULES)
    plan = scouts.Plan(model, rounds, games, test_games, seed)
    with track_progress("games", plan.total_game_count) as advance_progress:
        scout_result = scouts.scout(player, plan, jobs, advance_progress)
    print_report(scout_result.as_dict(), as_json, render_scout_report)


def run_fit(
    logs: Annotated[list[Path], Argument(help=LOGS_HELP)],
    output: Annotated[Path, Option("--output", "-o", help="The agent file.")] = Path("fitted.py"),
    team: TeamOption = None,
    seed: int = 0,
    jobs: JobsOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit a model of the machines on logged games, and write it as a file to submit."""
    require_extra("train", *TRAINING_MODULES)
    scanner = EpisodeScanner(logs, jobs)
    require_distinct_paths([output], inputs=logs, scan=scanner)
    with _open_episodes(scanner) as episodes:
        fit_record = from_logs.fit(episodes, output, team, seed, force=force)
        print_report(fit_record, as_json, render_fit_report)


def run_export(
    logs: Annotated[list[Path] | None, Argument(help=LOGS_HELP)] = None,
    output: Annotated[Path, Option("--output", "-o")] = DEFAULT_ROWS_PATH,
    sample: Annotated[float, Option(help="The share of all rows to keep; 1 for all.")] = 0.002,
    team: TeamOption = None,
    features: Annotated[
        Path | None,
        Option(help="Write a module that computes the features in a game. It needs no logs."),
    ] = None,
    seed: int = 0,
    jobs: JobsOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write what each seat knew of each machine, and the truth, to Parquet."""
    if not logs:
        if not features or team is not None or output != DEFAULT_ROWS_PATH:
            raise InputError("give LOGS to export, or only --features FILE to write that module")
        write_text(features, bundle_features(), force)
        export_record = {"path": None, "games": 0, "rows": 0, "features": str(features)}
        print_report(export_record, as_json, render_export_report)
        return
    require_extra("data", "pyarrow")
    scanner = EpisodeScanner(logs, jobs)
    require_distinct_paths([output, features], inputs=logs, scan=scanner)
    with _open_episodes(scanner) as episodes:
        export_record = parquet.export(episodes, output, sample, team, seed, features, force=force)
        print_report(export_record, as_json, render_export_report)
