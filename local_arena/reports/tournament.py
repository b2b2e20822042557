"""A tournament's report: which player is best, and whether that is decided."""

from rich.console import Group, RenderableType

from local_arena.episodes.analysis import PHASES
from local_arena.reports.contests import render_forfeits
from local_arena.reports.formatting import (
    Record,
    create_summary_text,
    create_table,
    create_text,
    format_count,
    format_mean,
    format_results,
    join_words,
)
from local_arena.reports.labels import label_tournament

OPPOSITE_VERDICTS = {"first": "second", "second": "first"}


def get_ranked_names(tournament: Record) -> list[str]:
    """Return the players in `tournament`, best first, each after its rank, as in "1 vegas"."""
    standings = tournament["standings"]
    return [f"{rank} {standing['player']}" for rank, standing in enumerate(standings, 1)]


def _negate_statistic(record: Record, key: str) -> Record:
    """Return the mean under `key` and its interval, both negated. None stays None."""
    mean, bounds = record[key], record[f"{key}_interval"]
    return {key: mean and -mean, f"{key}_interval": bounds and [-bounds[1], -bounds[0]]}


def _swap_players(match: Record) -> Record:
    """Return the fields of `match` that reports show, from the second player's side."""
    phases: Record = {}
    for phase in PHASES:
        phases |= _negate_statistic(match["phases"], phase)
    return _negate_statistic(match, "adjusted_margin") | {
        "wins": match["losses"],
        "draws": match["draws"],
        "losses": match["wins"],
        "verdict": OPPOSITE_VERDICTS.get(match["verdict"], match["verdict"]),
        "lead": [-value for value in match["lead"]],
        "phases": phases,
    }


def group_matches_by_player(tournament: Record) -> list[dict[int, Record]]:
    """Return the matches in `tournament`, indexed by player and then by opponent.

    Both indices refer to the standings, and each match is from the side of the first index.
    """
    matches_by_player: list[dict[int, Record]] = [{} for _ in tournament["standings"]]
    for match in tournament["matches"]:
        first_index, second_index = match["standings"]
        matches_by_player[first_index][second_index] = match
        matches_by_player[second_index][first_index] = _swap_players(match)
    return [dict(sorted(matches.items())) for matches in matches_by_player]


def _describe_head_to_head(player: str, opponent: str, match: Record) -> str:
    clauses_by_verdict = {
        "first": f"{player} outscores {opponent}",
        "second": f"{player} trails {opponent}",
    }
    outcome_clause = clauses_by_verdict.get(
        match["verdict"], f"{player} has no clear lead over {opponent}"
    )
    line = f"In their own games, {outcome_clause}, with a luck-adjusted margin of "
    line += format_mean(match, "adjusted_margin")
    if match["verdict"] in clauses_by_verdict:
        sign = 1 if match["verdict"] == "first" else -1
        phase = max(PHASES, key=lambda phase: sign * match["phases"][phase])
        line += f"; the largest part, {match['phases'][phase]:+z.1f}, arises in the {phase} phase"
    return f"{line}."


def _describe_best_player(tournament: Record) -> list[str]:
    best_player, runner_up = tournament["best"], tournament["standings"][1]
    best_matches = group_matches_by_player(tournament)[0].values()
    if runner_up["forfeits"]:
        return [f"{best_player} is best, as the only player that never forfeited."]
    if tournament["rivals"]:
        verdict_line = (
            f"Undecided: {best_player} rates highest, but these games cannot tell it from "
            f"{join_words(tournament['rivals'])}."
        )
    elif all(match["verdict"] == "first" for match in best_matches):
        verdict_line = f"{best_player} is best, and that is decided."
    else:
        verdict_line = f"{best_player} is best against the field as a whole."
    elo_lead = format_mean(runner_up, "behind", "z.0f")
    return [verdict_line, f"Its rating is {elo_lead} Elo above that of {runner_up['player']}."]


def summarize_tournament(tournament: Record) -> list[str]:
    """Return the conclusions of the JSON record `tournament`, for the terminal and the page."""
    tournament = label_tournament(tournament)
    standings, best_player = tournament["standings"], tournament["best"]
    if best_player is None:
        return ["Undecided: every player forfeited, and one that did is never declared best."]
    lines = _describe_best_player(tournament)
    for opponent_index, match in group_matches_by_player(tournament)[0].items():
        is_runner_up = opponent_index == 1
        is_defeat = match["verdict"] == "second"
        if (is_runner_up or is_defeat) and match["adjusted_margin"] is not None:
            opponent = standings[opponent_index]["player"]
            lines.append(_describe_head_to_head(best_player, opponent, match))
    forfeiting_players = [standing["player"] for standing in standings if standing["forfeits"]]
    if forfeiting_players:
        lines.append(
            f"{join_words(forfeiting_players)} forfeited, and a player that does ranks last "
            "whatever its rating, since it is not fit to submit."
        )
    return lines


def render_tournament_report(tournament: Record) -> RenderableType:
    """Return the report of `santa tournament`, from its JSON record `tournament`."""
    tournament = label_tournament(tournament)
    names = get_ranked_names(tournament)
    rating_rows = (
        (
            name,
            format_mean(standing, "elo", "+z.0f"),
            format_results(standing),
            standing["forfeits"],
            format_mean(standing, "adjusted_margin"),
        )
        for name, standing in zip(names, tournament["standings"], strict=True)
    )
    margin_rows = (
        (name, *("" if margin is None else f"{margin:+z.1f}" for margin in margins))
        for name, margins in zip(names, tournament["cross_table"], strict=True)
    )
    ranks = map(str, range(1, len(names) + 1))
    game_count_text = format_count(tournament["matches"][0]["games"], "game")
    return Group(
        create_text(
            f"{game_count_text} a pair, rated on luck-adjusted results, 95% intervals", "bold"
        ),
        create_table(("player", "Elo", "W-D-L", "forfeits", "luck-adjusted margin"), rating_rows),
        create_text("\nLuck-adjusted margins", "bold"),
        create_table(("row against column", *ranks), margin_rows),
        *render_forfeits(tournament["matches"]),
        create_text(""),
        create_summary_text(summarize_tournament(tournament)),
    )
