"""Terminal reports for a machine's posterior and for a sign test."""

import math
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from local_arena.reports.formatting import (
    Record,
    create_summary_text,
    create_table,
    create_text,
    format_count,
)

BAR_CHARACTERS = " ▁▂▃▄▅▆▇█"  # indexed by height, in eighths of a line
MAX_HISTOGRAM_WIDTH = 51  # characters
EXCLUDED_GAME_LABELS = frozendict(
    draws="drawn", unfinished="unfinished", other_games="of other pairs"
)


def _render_histogram(weights: Sequence[float], max_value: float, height: int = 6) -> Text:
    """Draw `weights`, of evenly spaced values from 0 to `max_value`, in `height` lines."""
    bin_size = math.ceil(len(weights) / MAX_HISTOGRAM_WIDTH)
    bar_width = max(MAX_HISTOGRAM_WIDTH // len(weights), 1)
    bin_weights = [
        max(weights[start : start + bin_size]) for start in range(0, len(weights), bin_size)
    ]
    bar_heights = [round(8 * height * weight / max(bin_weights)) for weight in bin_weights]
    lines = []
    for line_index in reversed(range(height)):
        character_indices = (
            min(max(bar_height - 8 * line_index, 0), 8) for bar_height in bar_heights
        )
        lines.append("".join(BAR_CHARACTERS[index] * bar_width for index in character_indices))
    max_label = f"{max_value:g}"
    axis_text = "0" + "P0".center(len(lines[0]) - 1 - len(max_label)) + max_label
    return Text("\n".join([*lines, axis_text]))


def _format_mode(estimate: Record) -> str:
    return "all are equal" if estimate["most_likely"] is None else str(estimate["most_likely"])


def _render_steps_table(step_estimates: list[Record], max_threshold: float) -> Table:
    rows = [
        (
            pull_count,
            step_estimate["pull"],
            _format_mode(step_estimate),
            f"{step_estimate['mean']:.1f}",
            f"{step_estimate['spread']:.1f}",
            _render_histogram(step_estimate["posterior"], max_threshold, height=1).split()[0],
        )
        for pull_count, step_estimate in enumerate(step_estimates)
    ]
    histogram_heading = f"posterior, P0 from 0 to {max_threshold:g}"
    headings = ("after", "pull", "most likely", "mean", "spread", histogram_heading)
    return create_table(headings, rows, text_column_count=0)


def render_estimate_report(estimate: Record) -> RenderableType:
    """Return the report of `santa estimate`, from its JSON record `estimate`."""
    likelihood, max_threshold = estimate["likelihood"], estimate["starts"][-1]
    likelihood_text = f"{likelihood:.5g}" if likelihood else f"e^{estimate['log_likelihood']:.1f}"
    rows = [
        ("most likely P0", _format_mode(estimate)),
        ("likelihood there", likelihood_text),
        ("mean", f"{estimate['mean']:.2f}"),
        ("spread", f"{estimate['spread']:.2f}"),
    ]
    for level, threshold in estimate["quantiles"].items():
        rows.append((f"{float(level):.0%} quantile", threshold))
    rows.append(("chance that the next pull pays", f"{estimate['next_chance']:.4f}"))
    if "true_start" in estimate:
        rows.append(("true P0", estimate["true_start"]))
    sections: list[RenderableType] = []
    if "history" in estimate:
        sections.append(create_text(f"History: {estimate['history'] or 'no pull'}"))
    if step_estimates := estimate.get("steps"):
        sections += [_render_steps_table(step_estimates, max_threshold), Text()]
    return Group(
        *sections,
        create_table((f"under the {estimate['law']} law", ""), rows),
        Text(),
        _render_histogram(estimate["posterior"], max_threshold),
    )


def _describe_input(test_record: Record) -> str:
    """State how many results or games were read, and account for every game that has no result."""
    result_count_text = format_count(test_record["result_count"], "result")
    if "sides" in test_record:
        sentence = f"Read {format_count(test_record['games'], 'game')}: {result_count_text}"
        for key, label in EXCLUDED_GAME_LABELS.items():
            if test_record[key]:
                sentence += f", {test_record[key]:,} {label}"
        return sentence + ". The first side is {}, and the second is {}.".format(
            *test_record["sides"]
        )
    if test_record.get("column") is not None:
        return f"Read {result_count_text} under the heading {test_record['column']!r}."
    return (
        f"Read {result_count_text}, and no heading. "
        "If the first value is a heading, name it with --column."
    )


def _describe_binomial_test(test_record: Record) -> str:
    first_score, second_score = test_record.get("final_score") or test_record["score"]
    binomial_record = test_record["binomial"]
    conclusion = f"favours the {binomial_record['verdict']} side"
    if binomial_record["verdict"] == "undecided":
        conclusion = "favours neither side"
    two_sided_text, one_sided_text = (
        f"= {binomial_record[key]:.3g}" if binomial_record[key] else "< 1e-300"
        for key in ("p_value", "one_sided_p_value")
    )
    return (
        f"The exact binomial test on {first_score:,} to {second_score:,} {conclusion}: "
        f"p {two_sided_text} two-sided, p {one_sided_text} one-sided. It needs no order, "
        "but holds only if the number of results was fixed in advance."
    )


def _format_sign_test_verdict(test_record: Record) -> str:
    """Return the first line of the report, which names both tests if their verdicts differ."""
    binomial_verdict = test_record["binomial"]["verdict"]
    if binomial_verdict == test_record["verdict"]:
        return "{score[0]} to {score[1]}: {verdict} (delta {delta:g})".format(**test_record)
    line = "{score[0]} to {score[1]}: {verdict} by the sequential test (delta {delta:g})"
    scope_text = " of all the results" if test_record.get("stopped_at") else ""
    return f"{line.format(**test_record)}, {binomial_verdict} by the exact test{scope_text}"


def render_sign_test_report(test_record: Record) -> RenderableType:
    """Return the report of `santa sign-test`, from its JSON record `test_record`."""
    lines = [_format_sign_test_verdict(test_record)]
    if test_record.get("stopped_at"):
        final_score = "{} to {}".format(*test_record["final_score"])
        lines.append(
            f"The test stopped at result {test_record['stopped_at']:,}. "
            f"All the results make {final_score}."
        )
    for side, (victory_score, survival_score) in zip(
        ("first", "second"), test_record["next"] or (), strict=False
    ):
        lines.append(
            f"In the sequential test, the {side} side wins by reaching {victory_score:,} "
            f"before the other reaches {survival_score:,}."
        )
    if test_record["next"] and "stopped_at" not in test_record:
        lines.append(
            "That test decides only at certain scores along the way, so a final tally can hide an "
            "earlier verdict: give the points in order with --results."
        )
    if "result_count" in test_record:
        lines.append(_describe_input(test_record))
    lines.append(_describe_binomial_test(test_record))
    sections = []
    if "table" in test_record:
        sections.append(
            create_table(("victory", "survival"), test_record["table"], text_column_count=0)
        )
    return Group(*sections, create_summary_text(lines))
