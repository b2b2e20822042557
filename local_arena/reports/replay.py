"""Terminal reports for replayed games and their teams."""

import math
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from agent.laws import Rules
from local_arena.episodes.analysis import get_phase_slices
from local_arena.reports.formatting import (
    Record,
    create_table,
    create_text,
    drop_unreliable_intervals,
    format_count,
    format_mean,
)
from local_arena.reports.second_guess import render_second_guess_report

# Times the square root of the round count, this is 4.5 in a standard game: about the difference
# in luck-adjusted score between equal players.
MIN_CLEAR_MARGIN_FACTOR = 0.1
MAX_LISTED_GAME_COUNT = 5  # in a report on many games


def _describe_outcome(analysis: Record, seat: int) -> str:
    """State the result from the side of `seat`, which is the winner or else the leader."""
    names, scores, round_count = analysis["labels"], analysis["scores"], analysis["rounds"]
    score_text = f"{scores[seat]:,} to {scores[1 - seat]:,}"
    if "ACTIVE" in analysis["statuses"]:
        if not round_count:
            return "The game is unfinished: it has not begun."
        lead_text = (
            f"{names[seat]} leads {score_text}"
            if analysis["margin"]
            else f"it is level at {score_text}"
        )
        return f"The game is unfinished: after {format_count(round_count, 'round')}, {lead_text}."
    if analysis["winner"] is None:
        if analysis["forfeits"]:
            return "Both forfeited, so the game is drawn."
        return f"Drawn, {score_text}."
    if analysis["forfeits"]:
        score_clause = f", with the score at {score_text}" if round_count else ""
        return f"{names[seat]} won by forfeit{score_clause}."
    return f"{names[seat]} beat {names[1 - seat]}, {score_text}."


def summarize_episode(analysis: Record) -> list[str]:
    """Return the outcome in a game's `analysis` as sentences, for the terminal and the page."""
    names, scores, round_count = analysis["labels"], analysis["scores"], analysis["rounds"]
    winner, forfeits = analysis["winner"], analysis["forfeits"]
    seat = int(scores[1] > scores[0]) if winner is None else winner  # margins are from its side
    sentences = [_describe_outcome(analysis, seat)]
    for forfeit in forfeits:
        cause = forfeit["cause"] or "the log shows no cause"
        name = names[forfeit["seat"]]
        sentences.append(f"{name} forfeited in round {forfeit['round']:,}: {cause.rstrip('.')}.")
    if not round_count:
        return [*sentences, "No round was completed."]
    margin = scores[seat] - scores[1 - seat]
    # Rounded before the subtraction, so that the two printed parts add up to the margin.
    adjusted_margin = round(analysis["adjusted_margin"] * (-1 if seat else 1), 1)
    reward_noise = margin - adjusted_margin
    margin_text = f"{margin:+,}" if margin else "0"
    sentences.append(
        f"The margin of {margin_text} for {names[seat]} is a luck-adjusted "
        f"{adjusted_margin:+z,.1f} (the true chances of its pulls, less the other's) "
        f"and {reward_noise:+z,.1f} of luck."
    )
    min_clear_margin = MIN_CLEAR_MARGIN_FACTOR * math.sqrt(round_count)
    if winner is not None and not forfeits and adjusted_margin < -min_clear_margin:
        sentences.append(f"{names[1 - seat]} chose the better machines, and lost by luck.")
    return sentences


def get_phase_regrets(analysis: Record) -> dict[str, list[float]]:
    """Return both seats' regret in each phase that the game in `analysis` reached.

    Later phases are omitted, because their regret of 0 would read as perfect play.
    """
    phase_slices = get_phase_slices(Rules(steps=analysis["configuration"]["episodeSteps"]))
    return {
        phase: regrets
        for phase, regrets in analysis["regret"].items()
        if phase_slices[phase].start < analysis["rounds"]
    }


def render_episode_report(analysis: Record) -> RenderableType:
    """Return the full report of one game, from its JSON record `analysis`."""
    rows: list[Sequence[object]] = [
        ("status", *analysis["statuses"]),
        ("score", *analysis["scores"]),
        ("summed true chances", *(f"{score:.2f}" for score in analysis["expected_scores"])),
    ]
    for phase, regrets in get_phase_regrets(analysis).items():
        rows.append((f"regret, {phase}", *(f"{regret:.1f}" for regret in regrets)))
    follow_rates = (f"{rate:.1%}" for rate in analysis["follow_rates"])
    rows.append(("pulls that follow the other", *follow_rates))
    good_machines = analysis["good_machines"]
    for label, key in (("found", "found_by"), ("took more from", "most_taken_by")):
        machine_counts = (
            sum(machine[key] == seat for machine in good_machines) for seat in range(2)
        )
        rows.append((f"of {len(good_machines)} good machines, {label}", *machine_counts))
    round_count_text = format_count(
        analysis["rounds"], "completed round" if analysis["forfeits"] else "round"
    )
    sections: list[RenderableType] = [
        create_text(f"{analysis['name']}: {round_count_text}", "bold"),
        *map(create_text, summarize_episode(analysis)),
        create_table(("", *analysis["labels"]), rows),
    ]
    if "second_guess" in analysis:
        sections.append(render_second_guess_report(analysis["second_guess"]))
    return Group(*sections)


def render_episode_line(analysis: Record) -> Text:
    """Return a one-line report of a game, from its JSON record `analysis`."""
    line = (
        "{name} in {path}: {labels[0]} {scores[0]} - {scores[1]} {labels[1]}, "
        "luck-adjusted {adjusted_margin:+z.1f}, luck {luck:+z.1f}"
    ).format(**analysis)
    if set(analysis["statuses"]) != {"DONE"}:
        line += f" ({', '.join(analysis['statuses'])})"
    return create_text(line)


def get_defeat_severity(analysis: Record) -> tuple[bool, float]:
    """Return a sort key for a game's `analysis`: forfeits rank highest, then large margins."""
    return bool(analysis["forfeits"]), abs(analysis["adjusted_margin"])


def render_worst_games_report(analyses: list[Record]) -> RenderableType:
    """Return a heading and one line for each game in `analyses`, in the same order."""
    title = "\nThe worst defeats, forfeits first; margins are seat 0's. --all lists every game."
    return Group(create_text(title, "bold"), *map(render_episode_line, analyses))


def render_teams_report(team_records: list[Record], excluded_count: int) -> RenderableType:
    """Return the ranking of `team_records`, given best first. It omits `excluded_count` games."""
    rows = [
        (
            f"{rank} {team['team']}",
            format_mean(team, "elo", "+z.0f"),
            team["games"],
            team["forfeits"][0],
            format_mean(team, "win_rate", ".0%"),
            format_mean(team, "adjusted_margin"),
        )
        for rank, team in enumerate(map(drop_unreliable_intervals, team_records), 1)
    ]
    headings = ("team", "Elo", "games", "forfeits", "win rate", "luck-adjusted margin")
    caption = "Elo allows for opponents and for few games. 95% intervals."
    if excluded_count:
        caption += f" Left out, as unfinished, copies or a team against itself: {excluded_count:,}."
    return Group(create_table(headings, rows), create_text(caption))
