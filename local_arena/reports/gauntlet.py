"""A gauntlet's report: the player's hardest opponent, and whether it beats its baseline."""

import itertools

from rich.console import Group, RenderableType

from local_arena.reports.account import describe_kind_margins, summarize_account
from local_arena.reports.comparison import summarize_comparison
from local_arena.reports.contests import (
    describe_forfeit_count,
    describe_largest_phase,
    render_forfeits,
)
from local_arena.reports.formatting import (
    SHARE_GAIN_FORMAT,
    Record,
    create_summary_text,
    create_table,
    create_text,
    format_count,
    format_mean,
    format_results,
    join_words,
)
from local_arena.reports.labels import label_gauntlet

MAX_NAMED_OPPONENT_COUNT = 3  # in one clause of the summary; more are only counted
VERDICT_VERBS = {"first": "beats", "second": "loses to", "undecided": "cannot be told from"}

type MatchPair = tuple[Record, Record | None]  # the player's match, and the baseline's if any


def _get_baseline_matches(gauntlet: Record) -> list[Record]:
    return gauntlet["baseline"]["matches"] if "baseline" in gauntlet else []


def get_all_matches(gauntlet: Record) -> list[Record]:
    """Return the player's matches in `gauntlet`, followed by the baseline's."""
    return gauntlet["matches"] + _get_baseline_matches(gauntlet)


def sort_match_pairs(gauntlet: Record) -> list[MatchPair]:
    """Pair each match in `gauntlet` with the baseline's, and return the pairs worst first.

    The order is by the player's forfeits, then by its gain in win share, or by its margin if there
    is no baseline.
    """

    def get_sort_key(pair: MatchPair) -> tuple[int, bool, float]:
        match, baseline_match = pair
        margin = match["win_share_gain" if baseline_match else "adjusted_margin"]
        return -match["forfeits"][0], margin is None, margin or 0

    pairs = itertools.zip_longest(gauntlet["matches"], _get_baseline_matches(gauntlet))
    return sorted(pairs, key=get_sort_key)


def _describe_forfeits(gauntlet: Record) -> list[str]:
    """Name each version and each opponent that forfeited."""
    versions = [gauntlet, gauntlet["baseline"]] if "baseline" in gauntlet else [gauntlet]
    lines = [
        describe_forfeit_count(version["player"], version["forfeits"], version["games"])
        for version in versions
        if version["forfeits"]
    ]
    names = [match["players"][1] for match in get_all_matches(gauntlet) if match["forfeits"][1]]
    if names:
        lines.append(
            f"{join_words(dict.fromkeys(names))} forfeited. "
            "Such games count in the results, but not in the margins."
        )
    return lines


def _describe_hardest_opponent(gauntlet: Record) -> str:
    player = gauntlet["player"]
    hardest_matches = [gauntlet["matches"][index] for index in gauntlet["hardest"]]
    opponent, *tied_opponents = (match["players"][1] for match in hardest_matches)
    margin_text = f"a luck-adjusted margin of {format_mean(hardest_matches[0], 'adjusted_margin')}"
    if len(gauntlet["matches"]) == 1:
        return f"{player} has {margin_text} against {opponent}."
    if tied_opponents:
        return (
            f"{player} does worst against {opponent}, with {margin_text}, but these games "
            f"cannot tell that from {join_words(tied_opponents)}."
        )
    return f"{player} is weakest against {opponent}, with {margin_text}."


def _describe_verdicts(player: str, matches: list[Record]) -> str:
    clauses = []
    for verdict, verb in VERDICT_VERBS.items():
        names = [match["players"][1] for match in matches if match["verdict"] == verdict]
        if len(names) > MAX_NAMED_OPPONENT_COUNT:
            clauses.append(f"{verb} {format_count(len(names), 'opponent')}")
        elif names:
            clauses.append(f"{verb} {join_words(names)}")
    return f"Head to head, {player} {'; it '.join(clauses)}."


def _explain_hardest_match(gauntlet: Record) -> list[str]:
    match = gauntlet["matches"][gauntlet["hardest"][0]]
    return [
        describe_kind_margins("That margin", match["account"]),
        *summarize_account(match["account"], *match["players"]),
    ]


def _explain_gain(gauntlet: Record) -> list[str]:
    """Explain the overall gain or, if it opposes the verdict, that of the decisive opponent."""
    if gauntlet["gain"] is None:
        return []
    subject, record = "That gain", gauntlet
    verdict_sign = {"first": 1, "second": -1}.get(gauntlet["verdict"], 0)
    if verdict_sign * gauntlet["gain"] < 0:
        matches = [match for match in gauntlet["matches"] if match["gain"] is not None]
        record = max(matches, key=lambda match: verdict_sign * match["win_share_gain"])
        subject = f"The gain against {record['players'][1]}"
    breakdown = record["gain_account"]
    if not any(round(kind_record["margin"], 1) for kind_record in breakdown["by_kind"]):
        return []
    return [
        describe_kind_margins(subject, breakdown),
        *describe_largest_phase("That gain", record["gain"], record["gain_phases"]),
        *summarize_account(breakdown, gauntlet["player"], gauntlet["baseline"]["player"]),
    ]


def summarize_gauntlet(gauntlet: Record) -> list[str]:
    """Return the conclusions of the JSON record `gauntlet`, for the terminal and the page."""
    gauntlet = label_gauntlet(gauntlet)
    has_baseline = "baseline" in gauntlet
    lines = _describe_forfeits(gauntlet)
    if has_baseline:
        verdict_line, *gain_lines = summarize_comparison(gauntlet)
        lines = [verdict_line, *lines, *gain_lines, *_explain_gain(gauntlet)]
    if not gauntlet["hardest"]:
        return [*lines, "No game was completed, so there are no margins."]
    # Head-to-head results beside a comparison's verdict would read as a second verdict.
    if not has_baseline:
        lines.append(_describe_hardest_opponent(gauntlet))
        lines += _explain_hardest_match(gauntlet)
        if len(gauntlet["matches"]) > 1:
            lines.append(_describe_verdicts(gauntlet["player"], gauntlet["matches"]))
        margin, phases = gauntlet["adjusted_margin"], gauntlet["phases"]
        lines += describe_largest_phase("Its overall margin", margin, phases)
    return lines


def _format_result_row(
    label: str, player_record: Record, baseline_record: Record | None
) -> tuple[str, ...]:
    if baseline_record:
        gain = format_mean(player_record, "win_share_gain", SHARE_GAIN_FORMAT)
        return label, format_results(player_record), format_results(baseline_record), gain
    real_margin = format_mean(player_record, "margin") if "margin" in player_record else ""
    return (
        label,
        format_results(player_record),
        real_margin,
        format_mean(player_record, "adjusted_margin"),
    )


def _format_margin_row(
    label: str, player_record: Record, baseline_record: Record
) -> tuple[str, ...]:
    baseline_margin = format_mean(
        baseline_record | {"adjusted_margin_interval": None}, "adjusted_margin"
    )
    margin, gain = format_mean(player_record, "adjusted_margin"), format_mean(player_record, "gain")
    return label, margin, baseline_margin, gain


def _render_tables(gauntlet: Record) -> list[RenderableType]:
    rows = [
        (match["players"][1], match, baseline_match)
        for match, baseline_match in sort_match_pairs(gauntlet)
    ]
    rows.append(("all", gauntlet, gauntlet.get("baseline")))
    result_rows = itertools.starmap(_format_result_row, rows)
    if "baseline" not in gauntlet:
        headings = ("opponent", "W-D-L", "real margin", "luck-adjusted margin")
        return [create_table(headings, result_rows)]
    return [
        create_table(("opponent", "W-D-L", "baseline", "gain in win share"), result_rows),
        create_text(""),
        create_table(
            ("opponent", "luck-adjusted margin", "baseline", "gain in margin"),
            itertools.starmap(_format_margin_row, rows),
        ),
    ]


def render_gauntlet_report(gauntlet: Record) -> RenderableType:
    """Return the report of `santa gauntlet`, from its JSON record `gauntlet`."""
    gauntlet = label_gauntlet(gauntlet)
    game_count_text = format_count(gauntlet["matches"][0]["games"], "game")
    return Group(
        create_text(f"{gauntlet['player']}: {game_count_text} an opponent, 95% intervals", "bold"),
        *_render_tables(gauntlet),
        *render_forfeits(get_all_matches(gauntlet)),
        create_text(""),
        create_summary_text(summarize_gauntlet(gauntlet)),
    )
