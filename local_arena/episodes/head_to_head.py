"""The sign test on a user's data: results, a contest's rows, or saved games."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from local_arena.common.errors import InputError
from local_arena.episodes.analysis import summarize_result
from local_arena.episodes.discovery import ARCHIVE_SUFFIXES, EPISODE_SUFFIXES, has_suffix
from local_arena.episodes.record import Episode
from local_arena.episodes.sources import read_episodes
from local_arena.episodes.team import MAX_SUGGESTION_COUNT, create_unknown_team_error
from local_arena.episodes.team_versions import TeamVersion, get_team_versions, label_teams
from local_arena.statistics.results import (
    ResultTable,
    convert_results,
    get_records,
    parse_number,
    parse_table,
    select_results,
)
from local_arena.statistics.sign_test import evaluate_results
from local_arena.statistics.tally import Tally

OUTCOME_KEYS = ("score", "opponent_score", "forfeited", "opponent_forfeited")
ROW_KEYS = ("player", "opponent", *OUTCOME_KEYS)  # those of a contest's `rows()` that are used
GAME_NAME_PATTERN = re.compile(r"seed-(\d+)-game-(\d+)")


class GameResult(NamedTuple):
    """One game, from the side of `player`."""

    player: TeamVersion
    opponent: TeamVersion
    sign: int | None  # 1 for a win, 0 for a draw, -1 for a loss; None if the game is unfinished

    def swap_sides(self) -> GameResult:
        """Return the same game from the side of `opponent`."""
        return GameResult(self.opponent, self.player, self.sign and -self.sign)


def evaluate_sign_test(
    data: Iterable[Any] | Path | str,
    delta: float = 0.05,
    schedule: str = "gentle",
    *,
    column: str | None = None,
    team: str | None = None,
    opponent: str | None = None,
) -> dict[str, Any]:
    """Apply the sign test to `data`, and return the JSON of `santa sign-test --results`.

    Args:
        data: Results (1 or true for the first side), a contest's `rows()`, or episodes. A string
            is the text of results or of a table, and a Path holds such text or saved games.
        delta: The probability with which the worse side may be declared better.
        schedule: "gentle" or "halving".
        column: The heading of the results in a table.
        team: For games, the first side. By default it is the first game's first player.
        opponent: For games, the second side, which is needed if `team` has several opponents.

    Raises:
        InputError: `data` is empty or invalid, or its column or pair of players is not determined.
    """
    content = _read_path(data) if isinstance(data, Path) else data
    if isinstance(content, str):
        content = _parse_text(content, column)
    if isinstance(content, ResultTable) and column is None and {*ROW_KEYS} <= {*content.headings}:
        content = get_records(content)
    input_details: dict[str, Any] = {}
    if isinstance(content, ResultTable):
        results, input_details["column"] = select_results(content, column)
    elif column is not None:
        raise InputError(f"--column {column} needs a table, but these are games or plain results")
    else:
        entries = [
            _convert_episode(entry) if isinstance(entry, Episode) else entry for entry in content
        ]
        if game_results := _collect_games(entries):
            results, input_details = _select_pair(game_results, team, opponent)
        else:
            results = convert_results(entries)
    if "sides" not in input_details and (team, opponent) != (None, None):
        raise InputError("--team and --opponent need saved games or a contest's rows, not results")
    return evaluate_results(results, delta, schedule) | input_details


def _read_path(path: Path) -> Iterable[Episode] | str:
    is_json = has_suffix(path, ".json")
    if path.is_dir() or (has_suffix(path, *EPISODE_SUFFIXES, *ARCHIVE_SUFFIXES) and not is_json):
        return read_episodes(path)
    file_bytes = path.read_bytes()
    text = file_bytes.decode(json.detect_encoding(file_bytes), "replace")
    return read_episodes(path) if is_json and text.lstrip().startswith("{") else text


def _parse_text(text: str, column: str | None) -> ResultTable:
    """Parse `text`, which is a JSON list of objects or else as `parse_table` takes it."""
    if not re.match(r"\s*\[\s*\{", text):
        return parse_table(text, column)
    try:
        records = msgspec.json.decode(text, type=list[dict[str, Any]])
    except msgspec.DecodeError as error:
        raise InputError(f"not a JSON list of rows: {error}") from None
    headings = list(records[0])
    return ResultTable(headings, [[str(row.get(key, "")) for key in headings] for row in records])


class OrderedGame(NamedTuple):
    """A saved game's result, with the key that restores the order of play."""

    sort_key: tuple[int, ...]  # the seed and the game's index, or Kaggle's id, or empty
    result: GameResult


def _convert_episode(episode: Episode) -> OrderedGame:
    """Return the result of `episode`, from the side of a contest's first player or of seat 0."""
    sign = {0: 1, None: 0, 1: -1}[summarize_result(episode)["winner"]]
    first_team, second_team = get_team_versions(episode)
    game_result = GameResult(first_team, second_team, sign if episode.is_finished else None)
    if name_match := GAME_NAME_PATTERN.match(episode.name):
        seed, game_index = map(int, name_match.groups())
        return OrderedGame(
            (seed, game_index), game_result.swap_sides() if game_index % 2 else game_result
        )
    return OrderedGame((int(episode.name),) if episode.name.isdecimal() else (), game_result)


def _convert_row(row: Mapping[str, Any], row_number: int) -> GameResult:
    """Return the result in `row`, which is number `row_number` of a contest's `rows()`."""
    if missing_keys := [key for key in ROW_KEYS if key not in row]:
        raise InputError(f"row {row_number:,} lacks {', '.join(missing_keys)}")
    outcome_values = []
    for key in OUTCOME_KEYS:
        value = parse_number(row[key])
        if value is None or not value.is_integer():
            raise InputError(
                f"row {row_number:,}: {key} is {row[key]!r}, not an integer or boolean"
            )
        outcome_values.append(value)
    score, opponent_score, *forfeit_flags = outcome_values
    sign = Tally().add(score - opponent_score, 0.0, list(map(bool, forfeit_flags)))
    return GameResult(TeamVersion(str(row["player"])), TeamVersion(str(row["opponent"])), sign)


def _collect_games(entries: list[Any]) -> list[GameResult]:
    """Return `entries` in the order of play if all are saved games or all are rows, or else []."""
    if all(isinstance(entry, OrderedGame) for entry in entries):
        return [entry.result for entry in sorted(entries, key=lambda entry: entry.sort_key)]
    if all(isinstance(entry, Mapping) for entry in entries):
        return [_convert_row(row, row_number) for row_number, row in enumerate(entries, 1)]
    return []


def _select_pair(
    game_results: list[GameResult], team: str | None, opponent: str | None
) -> tuple[list[int], dict[str, Any]]:
    """Return the results of `team` against `opponent`, and the JSON keys that count the rest."""
    labels = label_teams(side for game in game_results for side in (game.player, game.opponent))
    for team_name in (team, opponent):
        if team_name is not None and not any(side.is_named(team_name) for side in labels):
            raise create_unknown_team_error(team_name, labels.values())
    games_by_pair: dict[frozenset[TeamVersion], list[GameResult]] = {}
    for game in game_results:
        for oriented_game in (game, game.swap_sides()):
            if (team is None or oriented_game.player.is_named(team)) and (
                opponent is None or oriented_game.opponent.is_named(opponent)
            ):
                pair_key = frozenset((oriented_game.player, oriented_game.opponent))
                games_by_pair.setdefault(pair_key, []).append(oriented_game)
                break
    if not games_by_pair:
        raise InputError(f"no game is between {team!r} and {opponent!r}")
    label_pairs = [
        [labels[pair_games[0].player], labels[pair_games[0].opponent]]
        for pair_games in games_by_pair.values()
    ]
    if len(label_pairs) > 1:
        examples = ", ".join(
            "{!r} and {!r}".format(*pair) for pair in label_pairs[:MAX_SUGGESTION_COUNT]
        )
        raise InputError(
            f"the sign test compares two players, but these games have {len(label_pairs):,} pairs: "
            f"choose one with --team and --opponent, such as {examples}"
        )
    [pair_games] = games_by_pair.values()
    signs = [
        (game if game.player == pair_games[0].player else game.swap_sides()).sign
        for game in pair_games
    ]
    return [int(sign > 0) for sign in signs if sign], {
        "sides": label_pairs[0],
        "games": len(game_results),
        "draws": signs.count(0),
        "unfinished": signs.count(None),
        "other_games": len(game_results) - len(pair_games),
    }
