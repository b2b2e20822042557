"""The commands `match`, `gauntlet`, `tournament`, `tune` and `players`."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from local_arena.cli.options import (
    BankOption,
    ForceOption,
    IncludeOption,
    JobsOption,
    JsonOption,
    PlayerArgument,
)
from local_arena.cli.output import print_message, print_report, track_progress
from local_arena.common.errors import InputError
lazy from local_arena.agent_files.jobs import Terms
lazy from local_arena.agent_files.player import (
    Player,
    expand_user_path,
    parse_player,
    parse_players,
)
lazy from local_arena.cli.paths import require_distinct_paths
lazy from local_arena.common.outputs import require_writable
lazy from local_arena.contests import pools, tuning
lazy from local_arena.contests.arena import Arena
lazy from local_arena.contests.baseline import compare
lazy from local_arena.contests.match import match
lazy from local_arena.contests.store import get_default_store_path
lazy from local_arena.episodes.sources import episode_writer
lazy from local_arena.players.registry import get_builtins
lazy from local_arena.reports.contests import (
    render_match_report,
    render_players_report,
    render_tuning_report,
)
lazy from local_arena.reports.gauntlet import render_gauntlet_report
lazy from local_arena.reports.pages import write_contest_page
lazy from local_arena.reports.tournament import render_tournament_report
lazy from local_arena.rules import parse_rules
lazy from local_arena.statistics.stopping import StoppingRule

OpponentsArgument = Annotated[
    list[str] | None, Argument(help="Players or directories; else a default pool.")
]
ReportOption = Annotated[
    Path | None, Option("--report", dir_okay=False, help="Also write an offline HTML page.")
]
UntilDecidedOption = Annotated[bool, Option("--until-decided", help="Stop once it knows.")]
StatisticalTestOption = Annotated[
    str, Option(help="Until decided: margin to test the mean, or sign to count wins.")
]
AlphaOption = Annotated[float, Option(help="Until decided: the error rate.")]
WithinOption = Annotated[
    float,
    Option(help="Until decided: a margin (with --baseline, a win share in %) that counts as none."),
]

# The defaults of --games.
DEFAULT_MATCH_GAME_COUNT = 200
DEFAULT_GAUNTLET_GAME_COUNT = 100
MAX_UNDECIDED_GAME_COUNT = 10_000


@dataclass
class ContestOptions:
    """The options that every contest command has. A field's name is its option's name."""

    seed: int = 0
    jobs: JobsOption = None
    config: Annotated[list[str] | None, Option(help="Such as banditCount=10,decayRate=0.9.")] = None
    engine: Annotated[
        str, Option(help="arena, or kaggle for the real runner, where both seats share a process.")
    ] = "arena"
    bank: BankOption = 60.0
    store: Annotated[Path | None, Option(help="The SQLite file that keeps results.")] = None
    no_store: Annotated[bool, Option("--no-store", help="Neither keep nor reuse results.")] = False
    reuse: Annotated[
        bool, Option("--reuse", help="Take agent files' games from finished contests too.")
    ] = False
    save: Annotated[
        Path | None, Option(help="Save the games: a directory, a .santa pack or one .json.")
    ] = None
    cluster: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None
    include: IncludeOption = None
    show_output: Annotated[bool, Option("--show-output", help="Show what agents print.")] = False
    force: ForceOption = False
    as_json: JsonOption = False

    @contextlib.contextmanager
    def open_contest(
        self,
        game_count: int,
        players: Sequence[Player] = (),
        output_path: Path | None = None,
        can_stop_early: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """Validate the contest's paths, then show its progress and save its games for the block.

        Args:
            game_count: The maximum number of games.
            players: Every player, whose files no output may replace.
            output_path: The file that the command writes after the contest, if any.
            can_stop_early: Whether a stopping rule may end the contest before `game_count` games.

        Yields:
            The keyword arguments `terms` and `arena` for a contest function.

        Raises:
            InputError: An option is invalid, or an output cannot be written.
        """
        terms = Terms(parse_rules(self.config or ()), self.seed, self.engine, self.bank)
        if self.reuse and self.no_store:
            raise InputError("choose --reuse or --no-store, not both")
        store_path = None if self.no_store else self.store or get_default_store_path()
        require_distinct_paths(
            [output_path],
            save_path=self.save,
            store_path=store_path,
            players=players,
            include_patterns=self.include,
        )
        if output_path:
            require_writable(output_path, self.force)
        arena = Arena(self.jobs, store_path, self.cluster, self.show_output)
        arena.reuse = self.reuse
        arena.include = self.include or ()
        arena.output_paths = [path for path in (self.save, output_path) if path]
        with contextlib.ExitStack() as stack:
            expected_game_count = None if can_stop_early else game_count
            progress = track_progress(
                "games", expected_game_count, should_redraw=not self.show_output
            )
            arena.on_games = stack.enter_context(progress)
            if self.save:
                arena.on_episode = stack.enter_context(episode_writer(self.save, game_count))
            try:
                yield {"terms": terms, "arena": arena}
            except KeyboardInterrupt:
                can_resume = store_path or self.save
                print_message("Stopped." + (" The same command resumes." if can_resume else ""))
                raise
        if arena.reused_game_count:
            print_message(
                f"Stored games reused: {arena.reused_game_count:,}, from {store_path}. "
                "--no-store plays afresh."
            )


def add_contest_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the fields of `ContestOptions` in place of its first parameter."""
    command_parameters = list(inspect.signature(command).parameters.values())[1:]
    option_parameters = inspect.signature(ContestOptions).parameters

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        options = ContestOptions(**{name: arguments.pop(name) for name in option_parameters})
        command(options, **arguments)

    parameters = [*command_parameters, *option_parameters.values()]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _create_stopping_rule(
    is_enabled: bool, test: str, alpha: float, within: float
) -> StoppingRule | None:
    rule = StoppingRule(test, alpha, within)
    if rule != StoppingRule() and not is_enabled:
        raise InputError("--test, --alpha and --within go with --until-decided")
    return rule if is_enabled else None


def _write_report(contest: Any, report_path: Path | None, should_overwrite: bool) -> None:
    if report_path:
        write_contest_page(contest, report_path, should_overwrite)
        print_message(f"Wrote {report_path}")


@add_contest_options
def run_match(
    options: ContestOptions,
    a: PlayerArgument,
    b: PlayerArgument,
    games: Annotated[
        int | None, Option(help="[default: 200, or 10,000 with --until-decided]")
    ] = None,
    until_decided: UntilDecidedOption = False,
    test: StatisticalTestOption = "margin",
    alpha: AlphaOption = 0.05,
    within: WithinOption = 1.0,
    first_game: Annotated[int, Option(help="Start at this game, to play one again.")] = 0,
    report_path: ReportOption = None,
) -> None:
    """Play two players against each other."""
    rule = _create_stopping_rule(until_decided, test, alpha, within)
    if games is None:
        games = MAX_UNDECIDED_GAME_COUNT if rule else DEFAULT_MATCH_GAME_COUNT
    player, opponent = parse_player(a), parse_player(b)
    with options.open_contest(games, [player, opponent], report_path, until_decided) as arguments:
        match_result = match(
            player, opponent, games, until=rule, first_game=first_game, **arguments
        )
    print_report(match_result.as_dict(), options.as_json, render_match_report)
    _write_report(match_result, report_path, options.force)


@add_contest_options
def run_gauntlet(
    options: ContestOptions,
    a: PlayerArgument,
    opponents: OpponentsArgument = None,
    games: Annotated[
        int | None,
        Option(help="Against each opponent.  [default: 100, or 10,000 with --until-decided]"),
    ] = None,
    baseline: Annotated[
        str | None, Option(help="An older version, to compare with on the same deals.")
    ] = None,
    until_decided: UntilDecidedOption = False,
    test: StatisticalTestOption = "margin",
    alpha: AlphaOption = 0.05,
    within: WithinOption = 1.0,
    report_path: ReportOption = None,
) -> None:
    """Play one player against a pool, and compare it with an older version."""
    rule = _create_stopping_rule(until_decided, test, alpha, within)
    if rule and baseline is None:
        raise InputError("--until-decided needs a --baseline to decide against")
    if games is None:
        games = MAX_UNDECIDED_GAME_COUNT if rule else DEFAULT_GAUNTLET_GAME_COUNT
    pool = parse_players(opponents or pools.DEFAULT_POOL)
    versions = [parse_player(name) for name in (a, baseline) if name is not None]
    game_count = games * len(pool) * len(versions)
    players = [*versions, *pool]
    contest_result: Any
    with options.open_contest(game_count, players, report_path, until_decided) as arguments:
        if baseline is None:
            contest_result = pools.gauntlet(versions[0], pool, games, **arguments)
        else:
            contest_result = compare(versions[0], versions[1], pool, games, until=rule, **arguments)
    print_report(contest_result.as_dict(), options.as_json, render_gauntlet_report)
    _write_report(contest_result, report_path, options.force)


@add_contest_options
def run_tournament(
    options: ContestOptions,
    entrants: Annotated[list[str], Argument(help="Built-ins, agent files or directories of them.")],
    games: Annotated[int, Option(help="For each pair.")] = 100,
    report_path: ReportOption = None,
) -> None:
    """Play a round robin and rate the players."""
    players = parse_players(entrants)
    pair_count = len(players) * (len(players) - 1) // 2
    with options.open_contest(games * pair_count, players, report_path) as arguments:
        contest = pools.tournament(players, games, **arguments)
    print_report(contest.as_tournament(), options.as_json, render_tournament_report)
    _write_report(contest, report_path, options.force)


def _parse_bounds(text: str) -> tuple[str, tuple[float, float] | None]:
    """Return the name and the bounds, if any, in a value of `--param`."""
    name, _, bounds_text = text.partition("=")
    if not bounds_text:
        return name, None
    try:
        lower_bound, upper_bound = map(float, bounds_text.split(":"))
    except ValueError:
        raise InputError(f"--param takes NAME or NAME=LOW:HIGH, not {text!r}") from None
    return name, (lower_bound, upper_bound)


@add_contest_options
def run_tune(
    options: ContestOptions,
    a: PlayerArgument,
    opponents: OpponentsArgument = None,
    param: Annotated[list[str] | None, Option(help="NAME or NAME=LOW:HIGH; repeatable.")] = None,
    generations: int = 10,
    games: Annotated[int, Option(help="For each candidate and opponent.")] = 20,
    confirm_games: Annotated[int, Option(help="For each opponent, on fresh seeds.")] = 200,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write confirmed values into this copy.")
    ] = None,
) -> None:
    """Search a player's parameters, or a file's constants."""
    player = parse_player(a)
    pool = parse_players(opponents or tuning.TUNING_POOL)
    bounds = dict(map(_parse_bounds, param or ()))
    dimension_count = len(tuning.get_search_ranges(player, bounds))
    candidate_count = generations * tuning.get_population_size(dimension_count)
    game_count = len(pool) * (candidate_count * games + 2 * confirm_games)
    output_path = expand_user_path(output) if output else None
    with options.open_contest(game_count, [player, *pool], output_path) as contest_keywords:
        tuning_result = tuning.tune(
            player,
            pool,
            bounds,
            generations,
            games,
            confirm_games,
            output=output_path,
            force=options.force,
            **contest_keywords,
        )
    record = tuning_result.as_dict()
    print_report(record, options.as_json, render_tuning_report)
    if output and not tuning_result.output_path:
        print_message(f"{output} was not written, since no gain was confirmed.")
    if record["fit"] is False:
        raise Exit(1)


def list_players(as_json: JsonOption = False) -> None:
    """List the built-in players and their parameters."""
    records = [
        {
            "name": name,
            "about": builtin.move_function.__doc__,
            "defaults": builtin.parameters | builtin.options,
        }
        for name, builtin in get_builtins().items()
    ]
    print_report(records, as_json, render_players_report)
