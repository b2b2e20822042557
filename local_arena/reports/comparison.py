"""The verdict on a new version against its baseline, from the JSON record of `compare`."""

from local_arena.reports.contests import describe_noisy_results
from local_arena.reports.formatting import (
    SHARE_GAIN_FORMAT,
    Record,
    format_mean,
    get_interval_sign,
    join_words,
)


def _format_verdict(comparison: Record) -> str:
    player, baseline = comparison["player"], comparison["baseline"]
    verdict = comparison["verdict"]
    if verdict in ("first", "second"):
        comparative = "better" if verdict == "first" else "worse"
        return f"{player} is {comparative} than {baseline['player']}."
    if verdict == "equal":
        return f"No difference in win share larger than {comparison['stopping']['within']:g}%."
    if comparison["forfeits"]:
        return f"{player} forfeited, and a player that does is never declared better."
    if baseline["forfeits"] and comparison["win_share_gain"] < 0:
        return f"{baseline['player']} forfeited, and a player that does is never declared better."
    return f"Undecided: these games do not show whether {player} or {baseline['player']} wins more."


def _describe_opposing_results(comparison: Record) -> list[str]:
    """Return a line if the version that loses the verdict has the better real results."""
    if comparison["verdict"] not in ("first", "second"):
        return []
    versions = [comparison, comparison["baseline"]]
    winner, loser = versions if comparison["verdict"] == "first" else versions[::-1]
    if loser["wins"] - loser["losses"] > winner["wins"] - winner["losses"]:
        return [describe_noisy_results(loser["player"])]
    return []


def _describe_win_share(comparison: Record) -> str:
    line = (
        f"The luck-adjusted win share is {comparison['win_share']:.1%} against the baseline's "
        f"{comparison['baseline']['win_share']:.1%}: a gain of "
        f"{format_mean(comparison, 'win_share_gain', SHARE_GAIN_FORMAT)}"
    )
    if bounds := comparison.get("stopping", {}).get("win_share_sequence_interval"):
        line += ", or ({:+z.1%}, {:+z.1%}) allowing for early stopping".format(*bounds)
    return f"{line}."


def _describe_margin_gain(comparison: Record) -> str:
    if comparison["gain"] is None:
        return "There is no gain in margin to measure: no deal was completed by both."
    line = f"The gain in luck-adjusted margin is {format_mean(comparison, 'gain')} a game"
    verdict_sign = {"first": 1, "second": -1}.get(comparison["verdict"], 0)
    is_opposed = verdict_sign * comparison["gain"] < 0
    if is_opposed or (not verdict_sign and get_interval_sign(comparison, "gain")):
        line += "; the verdict counts wins, not points"
    return f"{line}."


def _describe_regressions(comparison: Record) -> list[str]:
    """Name the opponents against which the whole interval of the win share gain is negative."""
    lines, matches = [], sorted(comparison["matches"], key=lambda match: match["win_share_gain"])
    for is_significant, template in (
        (True, "That share is below the baseline's against {}."),
        (False, "That share may be below the baseline's against {}: more games would tell."),
    ):
        regressions = [
            f"{match['players'][1]} ({match['win_share_gain']:{SHARE_GAIN_FORMAT}})"
            for match in matches
            if match["real_loss"] == is_significant
            and get_interval_sign(match, "win_share_gain") < 0
            and round(match["win_share_gain"], 3)
        ]
        if regressions:
            lines.append(template.format(join_words(regressions)))
    return lines


def summarize_comparison(comparison: Record) -> list[str]:
    """Return the verdict of `comparison`, its gains, and the opponents where it lost win share."""
    return [
        _format_verdict(comparison),
        *_describe_opposing_results(comparison),
        _describe_win_share(comparison),
        *_describe_regressions(comparison),
        _describe_margin_gain(comparison),
    ]
