"""The command `replay`."""

import contextlib
import io
import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from local_arena.cli.options import BankOption, ForceOption, JobsOption, JsonOption
from local_arena.cli.output import (
    print_error,
    print_message,
    print_renderable,
    print_report,
    track_progress,
    write_stdout,
)
from local_arena.common.errors import InputError
lazy from local_arena.agent_files.player import parse_player
lazy from local_arena.cli.paths import require_distinct_paths
lazy from local_arena.common.outputs import require_writable
lazy from local_arena.contests.second_guess import ActionComparison, second_guess
lazy from local_arena.engine.accounting import classify_pulls_compiled
lazy from local_arena.episodes.analysis import TeamTable, analyse
lazy from local_arena.episodes.record import Episode
lazy from local_arena.episodes.sources import EpisodeScanner, episode_writer
lazy from local_arena.episodes.team import TeamRecord, get_game_sort_key
lazy from local_arena.reports.pages import write_episode_page
lazy from local_arena.reports.replay import (
    MAX_LISTED_GAME_COUNT,
    get_defeat_severity,
    render_episode_line,
    render_episode_report,
    render_teams_report,
    render_worst_games_report,
)
lazy from local_arena.reports.second_guess import render_second_guess_summary
lazy from local_arena.reports.spreadsheet import write_teams
lazy from local_arena.reports.team import render_team_report

type Games = Iterable[tuple[Path, Episode]]
type EpisodeCallback = Callable[[Episode], None]


class ActionComparator:
    """Compares logged actions with those of the `--agent` player, and accumulates the results."""

    def __init__(self, player_name: str, bank_seconds: float) -> None:
        self.player = parse_player(player_name)
        self.bank_seconds = bank_seconds
        self.totals = ActionComparison()

    def compare_actions(self, episode: Episode, seat: int) -> dict[str, Any]:
        """Return the `second_guess` record for `seat` in `episode`, and add it to `totals`."""
        comparison = second_guess(episode, self.player, seat, self.bank_seconds)
        self.totals.add_record(comparison)
        return comparison


def run_replay(
    paths: Annotated[
        list[Path], Argument(help="Kaggle logs, .santa packs, or directories or archives of them.")
    ],
    team: Annotated[
        str | None, Option(help="Report on this team, or NAME@VERSION: why it wins or loses.")
    ] = None,
    agent: Annotated[str | None, Option(help="Ask this player for each of a seat's moves.")] = None,
    seat: Annotated[
        int | None, Option(min=0, max=1, help="For --agent and --html; 0 by default.")
    ] = None,
    html: Annotated[Path | None, Option(help="Write one game as an offline page.")] = None,
    episode_name: Annotated[
        str | None, Option("--episode", help="Only the episode of this name.")
    ] = None,
    should_list_all: Annotated[
        bool, Option("--all", help="List every game, not the worst.")
    ] = False,
    teams: Annotated[bool, Option("--teams", help="Print only the table of teams.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print the table of teams as CSV.")] = False,
    save: Annotated[
        Path | None, Option(help="Copy to a .santa pack, a log or a directory.")
    ] = None,
    jobs: JobsOption = None,
    bank: BankOption = 60.0,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Check logged games, and show why each was won or lost."""
    if as_csv and as_json:
        raise InputError("choose --csv or --json, not both")
    if (agent is not None or team is not None) and (as_csv or teams):
        raise InputError("--teams and --csv print the table of teams alone: drop --agent or --team")
    if team is not None and seat is not None:
        raise InputError("--team takes the team's own seat in each game: drop --seat")
    comparator = None if agent is None else ActionComparator(agent, bank)
    scanner = EpisodeScanner(paths, jobs, episode_name)
    players = [comparator.player] if comparator else []
    require_distinct_paths([html], save_path=save, inputs=paths, players=players, scan=scanner)
    if html:
        require_writable(html, force)
    with contextlib.ExitStack() as stack:
        games = stack.enter_context(contextlib.closing(read_valid_games(scanner)))
        first_games = list(itertools.islice(games, 2))
        if not first_games and scanner.failure_count:
            raise Exit(1)
        if not first_games:
            raise InputError(
                f"no episode is named {episode_name!r}" if episode_name else "there are no episodes"
            )
        has_multiple_games = len(first_games) > 1
        if html and team is None and has_multiple_games:
            example = f"add, say, --episode {first_games[0][1].name}"
            hint = "name one log, or add --team" if episode_name else example
            raise InputError(f"--html shows one game: {hint}")
        min_game_count = len(first_games) if team is None else None
        save_episode = (
            stack.enter_context(episode_writer(save, min_game_count))
            if save
            else lambda episode: None
        )
        all_games = itertools.chain(first_games, games)
        page_episode, page_seat = first_games[0][1], seat or 0
        if team is not None:
            page_episode, page_seat = _print_team_report(
                all_games, team, save_episode, comparator, as_json, should_list_all
            )
        elif teams or as_csv:
            _print_team_table(all_games, scanner, save_episode, as_csv, as_json)
        else:
            _print_games(
                all_games,
                has_multiple_games,
                seat or 0,
                save_episode,
                comparator,
                as_json,
                should_list_all,
            )
    if scanner.duplicate_count:
        print_message(f"Copies of a game, which counts once: {scanner.duplicate_count:,}")
    if html:
        weights = comparator.player.weights if comparator else None
        write_episode_page(page_episode, html, page_seat, weights, force)
        detail = f": {page_episode.name}, the team's worst game" if team else ""
        print_message(f"Wrote {html}{detail}")
    if scanner.failure_count:
        raise Exit(1)


def read_valid_games(scanner: EpisodeScanner) -> Generator[tuple[Path, Episode]]:
    """Yield (path, episode) for each game in `scanner`, and print an error for each bad file."""
    with track_progress("episodes", scanner.estimated_game_count) as advance_progress:
        for path, episode, error in scanner:
            if episode:
                yield path, episode
            else:
                print_error(f"{path}: {error}")
            advance_progress(1)


def _print_games(
    games: Games,
    has_multiple_games: bool,
    seat: int,
    save_episode: EpisodeCallback,
    comparator: ActionComparator | None,
    as_json: bool,
    should_list_all: bool,
) -> None:
    """Print every game, or else the table of teams and the most one-sided games."""
    team_table = TeamTable()
    worst_games: list[dict[str, Any]] = []
    render_record = (
        render_episode_line if has_multiple_games and not comparator else render_episode_report
    )
    for path, episode in games:
        team_table.add(episode)
        save_episode(episode)
        record = {"path": str(path), **analyse(episode)}
        if comparator:
            record["second_guess"] = comparator.compare_actions(episode, seat)
        if as_json or should_list_all or not has_multiple_games:
            print_report(record, as_json, render_record)
        else:
            worst_games = sorted([*worst_games, record], key=get_defeat_severity, reverse=True)[
                :MAX_LISTED_GAME_COUNT
            ]
    if has_multiple_games and not as_json:
        print_renderable(render_teams_report(team_table.rows(), team_table.excluded_count))
        if worst_games:
            print_renderable(render_worst_games_report(worst_games))
        if comparator:
            print_renderable(render_second_guess_summary(comparator.totals.get_summary()))


def _print_team_table(
    games: Games,
    scanner: EpisodeScanner,
    save_episode: EpisodeCallback,
    as_csv: bool,
    as_json: bool,
) -> None:
    team_table = TeamTable()
    for _, episode in games:
        team_table.add(episode)
        save_episode(episode)
    excluded_count = team_table.excluded_count + scanner.duplicate_count
    if as_csv:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # the locale's may not encode a team name
        csv_buffer = io.StringIO()
        write_teams(team_table.rows(), csv_buffer)
        write_stdout(csv_buffer.getvalue())
    elif as_json:
        write_stdout(json.dumps({"teams": team_table.rows(), "left_out": excluded_count}) + "\n")
    else:
        print_renderable(render_teams_report(team_table.rows(), excluded_count))


def _print_team_report(
    games: Games,
    team: str,
    save_episode: EpisodeCallback,
    comparator: ActionComparator | None,
    as_json: bool,
    should_list_all: bool,
) -> tuple[Episode, int]:
    """Print the report on `team`, and return its worst episode and its seat in that."""
    team_record = TeamRecord(team, classify_pulls_compiled)
    worst_games: dict[str | None, tuple[dict[str, Any], Episode]] = {}  # by version
    comparisons: defaultdict[str | None, ActionComparison] = defaultdict(ActionComparison)
    for path, episode in games:
        rows = team_record.add(episode)
        if rows:
            save_episode(episode)
        for row in rows:
            version = row["versions"][row["seat"]]
            row["path"] = str(path)
            if comparator:
                comparison = comparator.compare_actions(episode, row["seat"])
                comparisons[version].add_record(comparison)
                row["second_guess"] = {
                    key: comparison[key] for key in comparison if key != "differences"
                }
            worst_row, _ = worst_games.setdefault(version, (row, episode))
            if get_game_sort_key(row) < get_game_sort_key(worst_row):
                worst_games[version] = (row, episode)
    summary = team_record.get_summary()
    if comparator:
        summary["second_guess"] = comparisons[summary["version"]].get_summary()
    print_report(summary, as_json, lambda summary: render_team_report(summary, should_list_all))
    worst_row, worst_episode = worst_games[summary["version"]]
    return worst_episode, worst_row["seat"]
