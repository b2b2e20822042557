"""Offline HTML pages. Each is one file, and makes no network request."""

import functools
from pathlib import Path
from typing import Protocol

import jinja2
from markupsafe import Markup

from agent.laws import Rules
from agent.network import Network
from local_arena.common.outputs import write_text
from local_arena.episodes.analysis import FOLLOW_WINDOW, PHASES, analyse
from local_arena.episodes.record import Episode
from local_arena.reports import account, gauntlet, replay, tournament, training
from local_arena.reports.contests import collect_forfeit_causes, get_match_rows, summarize_match
from local_arena.reports.episode_data import build_episode_data, get_seat_names
from local_arena.reports.formatting import (
    SHARE_GAIN_FORMAT,
    Record,
    escape_controls,
    format_count,
    format_mean,
    format_results,
    join_words,
)
from local_arena.reports.labels import label_gauntlet, label_match, label_tournament, shorten_label
from local_arena.rules import get_round_count, make_rules

ISOLATE_START, ISOLATE_END = "\u2068", "\u2069"  # `escape_controls` removes both from user text


class ContestResult(Protocol):
    """The result of a match, a gauntlet, a comparison with a baseline, or a tournament."""

    def as_dict(self) -> Record: ...


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: escape_controls(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        {
            "PHASES": PHASES,
            "SHARE_GAIN_FORMAT": SHARE_GAIN_FORMAT,
            "shorten_label": shorten_label,
            "KIND_CAPTION": account.KIND_CAPTION,
            "KIND_HEADINGS": account.KIND_HEADINGS,
            "CELL_HEADINGS": account.CELL_HEADINGS,
            "get_kind_rows": account.get_kind_rows,
            "get_cell_rows": account.get_cell_rows,
            "summarize_account": account.summarize_account,
            "format_count": format_count,
            "format_mean": format_mean,
            "format_results": format_results,
            "join_words": join_words,
        }
    )
    return environment


def _render_template(template_name: str, **context: object) -> str:
    """Render a template. `context` holds only JSON-like values, so it reads no attributes."""
    return _get_environment().get_template(template_name).render(**context)


def _describe_rules(rules: Rules) -> str:
    machine_count_text = format_count(rules.machines, "machine")
    round_count_text = format_count(get_round_count(rules), "round")
    return f"{machine_count_text}, decay {rules.decay}, {round_count_text}"


def write_contest_page(contest: ContestResult, path: Path | str, force: bool = False) -> None:
    """Write the page of a match, a tournament, or a gauntlet with its baseline if it has one.

    Args:
        contest: The result of `match`, `tournament`, `gauntlet` or `compare`.
        path: The HTML file to write.
        force: Overwrite `path` even if this program did not write it, or it was edited since.

    Raises:
        InputError: `path` is not writable, or may not be overwritten.
    """
    record = contest.as_dict()
    rules = make_rules(record.get("matches", [record])[0]["configuration"])
    if "standings" in record:
        page = _render_tournament_page(label_tournament(record), rules)
    elif "matches" in record:
        page = _render_gauntlet_page(label_gauntlet(record), rules)
    else:
        page = _render_match_page(label_match(record), rules)
    write_text(Path(path), page, force)


def _round_margins(margins: list[float]) -> list[float]:
    """Round `margins` as the tables do, so that a chart's legend has nothing left to round."""
    return [round(margin, 1) for margin in margins]


def _render_match_page(record: Record, rules: Rules) -> str:
    lead_series = {"name": f"over {record['players'][1]}", "values": _round_margins(record["lead"])}
    return _render_template(
        "match.html",
        match=record,
        summary_lines=summarize_match(record),
        result_rows=get_match_rows(record),
        forfeit_causes=collect_forfeit_causes([record]),
        rules_description=_describe_rules(rules),
        data={"lead": lead_series, "roundCount": get_round_count(rules)},
    )


def _render_gauntlet_page(record: Record, rules: Rules) -> str:
    match_pairs = gauntlet.sort_match_pairs(record)
    lead_series, gain_series = [], []
    for index, (match, _) in enumerate(match_pairs):
        series = {"name": f"over {match['players'][1]}", "styleIndex": index}
        if match["adjusted_margin"] is not None:
            lead_series.append(series | {"values": _round_margins(match["lead"])})
        if match.get("gain") is not None:
            gain_series.append(series | {"values": _round_margins(match["gain_lead"])})
    return _render_template(
        "gauntlet.html",
        gauntlet=record,
        summary_lines=gauntlet.summarize_gauntlet(record),
        match_pairs=match_pairs,
        forfeit_causes=collect_forfeit_causes(gauntlet.get_all_matches(record)),
        rules_description=_describe_rules(rules),
        data={"leads": lead_series, "gains": gain_series, "roundCount": get_round_count(rules)},
    )


def _render_tournament_page(record: Record, rules: Rules) -> str:
    names = tournament.get_ranked_names(record)
    matches_by_player = tournament.group_matches_by_player(record)
    leads = [
        {
            opponent_index: _round_margins(match["lead"])
            for opponent_index, match in matches.items()
            if match["adjusted_margin"] is not None
        }
        for matches in matches_by_player
    ]
    forfeit_causes_by_player = [
        collect_forfeit_causes(match for match in record["matches"] if index in match["standings"])
        for index in range(len(names))
    ]
    return _render_template(
        "tournament.html",
        **record,
        summary_lines=tournament.summarize_tournament(record),
        names=names,
        matches_by_player=matches_by_player,
        forfeit_causes=collect_forfeit_causes(record["matches"]),
        forfeit_causes_by_player=forfeit_causes_by_player,
        rules_description=_describe_rules(rules),
        data={"names": names, "leads": leads, "roundCount": get_round_count(rules)},
    )


def write_learning_curve(
    curve: list[Record],
    path: Path | str,
    best_point: Record | None = None,
    should_overwrite: bool = False,
) -> None:
    """Write the page of a training run.

    Args:
        curve: One record for each epoch, in order.
        path: The HTML file to write.
        best_point: The kept epoch's record from the play-off, or None if the run is unfinished.
        should_overwrite: Overwrite `path` even if this program did not write it.

    Raises:
        InputError: `path` is not writable, or may not be overwritten.
    """
    page = _render_template(
        "curve.html",
        summary_lines=training.summarize_training(curve, best_point),
        judge_rows=training.get_judge_rows(curve, best_point),
        forfeit_totals=training.count_forfeits(curve),
        es_epoch_ranges=training.find_es_epoch_ranges(curve),
        curve=curve,
        best_point=best_point,
        data={"curve": curve, "bestEpoch": best_point["epoch"] if best_point else None},
    )
    write_text(Path(path), page, should_overwrite)


def _summarize_episode_as_html(analysis: Record) -> list[Markup]:
    """Return a game's summary with each team's name in a <bdi> element.

    Without that, a right-to-left name reverses the order of the numbers that follow it.
    """
    labels = [ISOLATE_START + escape_controls(label) + ISOLATE_END for label in analysis["labels"]]
    forfeits = [
        forfeit | {"cause": escape_controls(forfeit["cause"] or "")}
        for forfeit in analysis["forfeits"]
    ]
    lines = replay.summarize_episode(analysis | {"labels": labels, "forfeits": forfeits})
    return [
        Markup.escape(line)
        .replace(ISOLATE_START, Markup("<bdi>"))
        .replace(ISOLATE_END, Markup("</bdi>"))
        for line in lines
    ]


def write_episode_page(
    episode: Episode,
    path: Path | str,
    seat: int = 0,
    network: Network | None = None,
    force: bool = False,
) -> None:
    """Write the page of one game, with our agent's estimates from either seat's observations.

    Args:
        episode: The game.
        path: The HTML file to write.
        seat: The seat whose estimates the page shows first.
        network: The network that makes the estimates, or None for the shipped one.
        force: Overwrite `path` even if this program did not write it, or it was edited since.

    Raises:
        InputError: `path` is not writable, or may not be overwritten.
    """
    analysis = analyse(episode)
    names = get_seat_names(episode)
    page = _render_template(
        "episode.html",
        **analysis,
        summary_lines=_summarize_episode_as_html(analysis),
        names=names,
        phase_regrets=replay.get_phase_regrets(analysis),
        forfeit_causes=[
            (f"Where {names[forfeit.seat]} failed", forfeit.traceback)
            for forfeit in episode.forfeits
            if forfeit.traceback
        ],
        follow_window=FOLLOW_WINDOW,
        data=build_episode_data(episode, seat, network) if episode.rounds else None,
    )
    write_text(Path(path), page, force)
