"""Where a margin comes from and which fault it shows, for the terminal and the pages."""

from rich.table import Table

from local_arena.episodes.faults import FAULT_KINDS, MIN_TRIED_SHARE_GAP
from local_arena.episodes.pull_accounting import (
    FIRST_PULLERS,
    MIN_FAIR_SHARE,
    MIN_GOOD_SHARE,
    QUALITIES,
)
from local_arena.reports.formatting import Record, create_table, format_mean

FAULT_DESCRIPTIONS = {
    "waste": "wastes pulls on machines that it has found poor",
    "bait": "follows bait onto machines that it has found poor",
    "exploration": "explores too little",
    "joining": "is slow to join its opponent's good machines",
}
FAULT_ADVICE = {
    "waste": "leave a machine that keeps failing",
    "bait": "trust your own results over the opponent's pulls",
    "exploration": "try more new machines, and sooner",
    "joining": "try a machine as soon as the opponent returns to it",
}
KIND_HEADINGS = ("pulls", "points a game (95% interval)")
KIND_LABELS = {
    "waste": "waste: of machines found poor",
    "bait": "bait: the same, after the opponent",
    "search": "search: all other pulls",
}
KIND_CAPTION = (
    "Each pull earns its true chance and costs the mean chance of a pull at that stage of the "
    "game. A part is what the player earned on such pulls, less what its opponent did. "
    "A gain is that part less the baseline's."
)
CELL_HEADINGS = ("initial threshold", "it pulled first", "its opponent did", "both at once", "all")
CELL_ROW_LABELS = (
    f"good: {MIN_GOOD_SHARE:.0%} to 100%",
    f"fair: {MIN_FAIR_SHARE:.0%} to under {MIN_GOOD_SHARE:.0%}",
    f"poor: under {MIN_FAIR_SHARE:.0%}",
    "all",
)


def _describe_evidence(fault: str, search_metrics: Record, reference_name: str) -> str:
    """Return the metric that shows `fault`. In `search_metrics`, the faulty player is first."""
    if fault == "joining":
        template = " (it joins after {:.1f} pulls, {name} after {:.1f})"
        return template.format(*search_metrics["join_delay"], name=reference_name)
    if fault != "exploration":
        return ""
    tried_share, reference_share = search_metrics["poor_tried_share"]
    if reference_share - tried_share >= MIN_TRIED_SHARE_GAP:
        template = " (it never tries {:.0%} of the poor machines; {name} {:.0%})"
        return template.format(1 - tried_share, 1 - reference_share, name=reference_name)
    template = " (it is first to try {:.0%} of the machines; {name} {:.0%})"
    return template.format(*search_metrics["first_pull_share"], name=reference_name)


def _describe_fault(breakdown: Record, side: int, names: tuple[str, str]) -> str:
    """Return a clause on the fault of `names[side]`. Side 0 is the player, 1 its reference."""
    fault = breakdown["opponent_fault" if side else "fault"]
    search_metrics = {
        key: [pair[side], pair[1 - side]] for key, pair in breakdown["search"].items()
    }
    cost = abs(breakdown["by_kind"][FAULT_KINDS[fault]]["margin"])
    evidence = _describe_evidence(fault, search_metrics, names[1 - side])
    description = f"{FAULT_DESCRIPTIONS[fault]}{evidence}"
    return f"{names[side]} {description}, which costs {cost:.1f} points a game"


def summarize_account(breakdown: Record, player_name: str, reference_name: str | None) -> list[str]:
    """Return sentences that name the faults in `breakdown`; none if no game was completed.

    Args:
        breakdown: The result of `MarginBreakdown.as_dict`.
        player_name: The player whose margin or gain it is.
        reference_name: Its opponent, or the baseline of a gain. None stands for several opponents.
    """
    kind_margins = [kind_record["margin"] for kind_record in breakdown["by_kind"]]
    if None in kind_margins:
        return []
    names, lines = (player_name, reference_name or "the average opponent"), []
    if sum(kind_margins) > 0 and breakdown["opponent_fault"]:
        explained_margin = kind_margins[FAULT_KINDS[breakdown["opponent_fault"]]]
        verb = "gains" if 2 * explained_margin > sum(kind_margins) else "gains partly"
        lines.append(f"{player_name} {verb} because {_describe_fault(breakdown, 1, names)}.")
    if fault := breakdown["fault"]:
        prefix = "Even so, " if sum(kind_margins) > 0 else ""
        lines.append(f"{prefix}{_describe_fault(breakdown, 0, names)}: {FAULT_ADVICE[fault]}.")
    return lines or [f"No fault of {player_name} stands out beside {names[1]} in these games."]


def describe_kind_margins(subject: str, breakdown: Record) -> str:
    """Return a sentence that splits `subject`, the margin in `breakdown`, by kind of pull."""
    waste_margin, bait_margin, search_margin = (
        kind_record["margin"] for kind_record in breakdown["by_kind"]
    )
    total_margin = waste_margin + bait_margin + search_margin
    return (
        f"{subject}, {total_margin:+z.1f} points a game, is {waste_margin:+z.1f} on machines "
        f"found poor, {bait_margin:+z.1f} on bait and {search_margin:+z.1f} on all other pulls."
    )


def _get_total_cell(record: Record, key: str) -> Record:
    return {"margin": record[key], "margin_interval": record[f"{key}_interval"]}


def get_kind_rows(
    record: Record, account_key: str = "account", total_key: str = "adjusted_margin"
) -> list[tuple[str, Record]]:
    """Return the rows under KIND_HEADINGS for `record[account_key]`, then `record[total_key]`.

    A row is a label and a cell, which has the keys "margin" and "margin_interval".
    """
    rows = [
        (KIND_LABELS[kind_record["kind"]], kind_record)
        for kind_record in record[account_key]["by_kind"]
    ]
    return [*rows, ("all", _get_total_cell(record, total_key))]


def get_cell_rows(
    record: Record, account_key: str = "account", total_key: str = "adjusted_margin"
) -> list[tuple[str, list[Record]]]:
    """Return the rows under CELL_HEADINGS for `record[account_key]`, with the totals last.

    A row is a label and its cells, as in `get_kind_rows`. The last cell is `record[total_key]`.
    """
    breakdown = record[account_key]
    column_count = len(FIRST_PULLERS)
    rows = []
    for quality_index in range(len(QUALITIES)):
        row_cells = breakdown["parts"][
            column_count * quality_index : column_count * (quality_index + 1)
        ]
        rows.append([*row_cells, breakdown["by_quality"][quality_index]])
    rows.append([*breakdown["by_first"], _get_total_cell(record, total_key)])
    return list(zip(CELL_ROW_LABELS, rows, strict=True))


def render_account_table(record: Record) -> Table:
    """Return the margin in `record` by kind of pull, as a terminal table."""
    rows = ((label, format_mean(cell, "margin")) for label, cell in get_kind_rows(record))
    return create_table(KIND_HEADINGS, rows)
