"""Terminal reports for matches, tuning and the list of players."""

from collections.abc import Iterable, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from local_arena.episodes.analysis import PHASES
from local_arena.episodes.record import Forfeit
from local_arena.reports.account import render_account_table, summarize_account
from local_arena.reports.building import render_upload_report
from local_arena.reports.formatting import (
    SHARE_GAIN_FORMAT,
    Record,
    create_summary_text,
    create_table,
    create_text,
    format_count,
    format_mean,
    format_results,
    format_round,
)
from local_arena.reports.labels import label_match


def collect_forfeit_causes(matches: Iterable[Record]) -> list[tuple[str, str]]:
    """Return (description, traceback) for each player's first forfeit of a kind in `matches`."""
    causes: dict[tuple[str, str], tuple[str, str]] = {}
    for match in matches:
        for forfeit in match["forfeit_causes"]:
            grouping_key = Forfeit(0, 0, forfeit["cause"], forfeit["traceback"]).grouping_key
            description = (
                f"{forfeit['player']} forfeited game {forfeit['game']} in seat {forfeit['seat']} "
                f"{format_round(forfeit['step'])}: {forfeit['cause']}"
            )
            traceback = forfeit["traceback"].rstrip()
            causes.setdefault((forfeit["player"], grouping_key), (description, traceback))
    return list(causes.values())


def render_forfeits(matches: Iterable[Record]) -> list[Text]:
    """Return a paragraph, with its traceback, for each distinct forfeit cause in `matches`."""
    return [
        create_text(f"\n{description}", "red") + create_text(f"\n{traceback}" if traceback else "")
        for description, traceback in collect_forfeit_causes(matches)
    ]


def describe_forfeit_count(player: str, forfeit_count: int, game_count: int) -> str:
    """Return the sentence that `player` forfeited `forfeit_count` of `game_count` games."""
    return f"{player} forfeited {forfeit_count:,} of {format_count(game_count, 'game')}."


def describe_noisy_results(player: str) -> str:
    """Return the sentence for a `player` that has the better results but loses the verdict."""
    return f"{player} won more of these games only through the luck of the draws."


def describe_largest_phase(
    subject: str, total_margin: float | None, phase_margins: Record
) -> list[str]:
    """Return a line on the largest phase of `total_margin`, or none if that margin prints as 0.

    Args:
        subject: What the line calls `total_margin`, such as "The margin".
        total_margin: A mean margin, or None if no game was completed.
        phase_margins: Its parts, by key of PHASES.
    """
    if total_margin is None or not round(total_margin, 1):
        return []
    phase = max(PHASES, key=lambda phase: total_margin * phase_margins[phase])
    phase_text = ", ".join(f"{name} {phase_margins[name]:+z.1f}" for name in PHASES)
    return [f"{subject}, {total_margin:+.1f}, is largest in the {phase} phase ({phase_text})."]


def _describe_verdict(match: Record) -> list[str]:
    players, verdict = match["players"], match["verdict"]
    forfeit_lines = [
        describe_forfeit_count(player, forfeit_count, match["games"])
        for player, forfeit_count in zip(players, match["forfeits"], strict=True)
        if forfeit_count
    ]
    if verdict in ("first", "second"):
        sign, (winner, loser) = (1, players) if verdict == "first" else (-1, players[::-1])
        lines = [f"{winner} is better.", *forfeit_lines]
        if sign * (match["wins"] - match["losses"]) < 0:
            lines.append(describe_noisy_results(loser))
        return lines
    if verdict == "equal":
        return [f"No difference larger than {match['stopping']['within']:g} a game."]
    if forfeit_lines:
        advice = "A forfeit is a loss, and a player that forfeits is never declared better."
        return [*forfeit_lines, advice]
    return ["Undecided: these games cannot tell them apart."]


def summarize_match(match: Record) -> list[str]:
    """Return the conclusions of the JSON record `match`, for the terminal and the page."""
    match = label_match(match)
    return [*_describe_verdict(match), *summarize_account(match["account"], *match["players"])]


def get_match_rows(match: Record) -> list[tuple[str, str]]:
    """Return the label and the formatted value of each statistic in the JSON record `match`."""
    rows = [
        ("wins-draws-losses", format_results(match)),
        ("win rate", format_mean(match, "win_rate", ".1%")),
        ("real margin", format_mean(match, "margin")),
        ("luck-adjusted margin", format_mean(match, "adjusted_margin")),
    ]
    if bounds := match.get("stopping", {}).get("sequence_interval"):
        rows.append(("  allowing for early stopping", "({:+z.1f}, {:+z.1f})".format(*bounds)))
    if any(match["forfeits"]):
        rows.append(("forfeits", "{} by A, {} by B".format(*match["forfeits"])))
    if match["worst_game"] is not None:
        rows.append(("A's worst game", f"number {match['worst_game']}"))
    return rows


def render_match_report(match: Record) -> RenderableType:
    """Return the report of `santa match`, from its JSON record `match`."""
    match = label_match(match)
    title = "A = {}, B = {}: {}".format(*match["players"], format_count(match["games"], "game"))
    sections: list[RenderableType] = [
        create_text(title, "bold"),
        create_table(("for A", "mean (95% interval)"), get_match_rows(match)),
    ]
    if match["adjusted_margin"] is not None:
        sections.append(create_text("\nWhere A's luck-adjusted margin comes from"))
        sections.append(render_account_table(match))
    return Group(
        *sections,
        *render_forfeits([match]),
        create_text(""),
        create_summary_text(summarize_match(match)),
    )


def _format_tuning_advice(tuning: Record) -> str:
    if not tuning["chosen"]:
        return "Nothing is chosen: both forfeited games."
    if not tuning["confirmed"]:
        return "Keep the starting values: the tuned ones were not shown to win more."
    if tuning["output"] and tuning["start"]["forfeits"]:
        return "The tuned values are chosen, because the starting ones forfeited."
    if tuning["output"]:
        return "The tuned values are better."
    advice = f"Use {tuning['chosen']}"
    if tuning["is_file"]:
        advice += "\nAdd -o FILE to write these values into a copy."
    return advice


def render_tuning_report(tuning: Record) -> RenderableType:
    """Return the report of `santa tune`, from its JSON record `tuning`."""
    start_result, tuned_result = tuning["start"], tuning["tuned"]
    rows: list[Sequence[object]] = [
        (
            f"{name} ({low:g} to {high:g})",
            f"{start_result['values'][name]:g}",
            f"{tuned_result['values'][name]:g}",
        )
        for name, (low, high) in tuning["ranges"].items()
    ]
    win_share_texts = (
        format_mean(result, "win_share", ".1%") for result in (start_result, tuned_result)
    )
    rows.append(("luck-adjusted win share", *win_share_texts))
    margin_texts = (
        format_mean(result, "adjusted_margin") for result in (start_result, tuned_result)
    )
    rows.append(("luck-adjusted margin", *margin_texts))
    rows.append(("forfeits", start_result["forfeits"], tuned_result["forfeits"]))
    title = f"Tested on {format_count(tuned_result['games'], 'fresh game')} each, 95% intervals"
    return Group(
        create_text(title, "bold"),
        create_table(("", "start", "tuned"), rows),
        *render_forfeits(tuning["matches"]),
        create_text(
            f"Gain in win share: {format_mean(tuning, 'win_share_gain', SHARE_GAIN_FORMAT)}"
        ),
        create_text(f"Gain in margin: {format_mean(tuning, 'gain')}"),
        create_text(_format_tuning_advice(tuning), "bold"),
        *([render_upload_report(tuning)] if tuning["output"] else []),
    )


def render_players_report(players: list[Record]) -> RenderableType:
    """Return a table of `players`, whose records have the keys "name", "defaults" and "about"."""
    rows = [
        (
            player["name"],
            " ".join(f"{key}={value}" for key, value in player["defaults"].items()),
            player["about"],
        )
        for player in players
    ]
    return create_table(("player", "parameters", "how it plays"), rows, text_column_count=3)
