"""The terminal output of `check` and `build`."""

from rich.console import Group, RenderableType
from rich.text import Text

from local_arena.reports.formatting import Record, create_text, join_words

STATUS_STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red"}


def render_check_report(record: Record) -> RenderableType:
    """Return each finding and the verdict in `record`, which is from `Findings.as_dict`."""
    lines = []
    for finding in record["findings"]:
        status = create_text(finding["status"].upper(), STATUS_STYLES[finding["status"]])
        lines.append(Text.assemble(status, create_text("  {check}: {detail}".format(**finding))))
        if finding["traceback"]:
            lines.append(create_text(finding["traceback"].rstrip()))
        if finding["fix"]:
            lines.append(create_text(f"      fix: {finding['fix']}"))
    verdict = "fit" if record["fit"] else "not fit"
    return Group(*lines, create_text(f"{record['file']} is {verdict} to submit.", "bold"))


def render_upload_report(record: Record) -> RenderableType:
    """Return the contents, warnings and failures in `record`, which is from `Upload.as_dict`."""
    lines = [f"Wrote {record['path']}, which holds {join_words(record['members'])}."]
    if record["left_out"]:
        lines.append(
            f"Left out, though the code names them: {join_words(record['left_out'])}. "
            "--include adds a file to a .tar.gz."
        )
    has_traceback = any(finding["traceback"] for finding in record["findings"])
    if len(record["members"]) > 1 and has_traceback:
        lines.append("Line numbers in main.py may be four higher than in your own file.")
    non_passing_findings = [
        finding for finding in record["findings"] if finding["status"] != "pass"
    ]
    return Group(
        *map(create_text, lines), render_check_report(record | {"findings": non_passing_findings})
    )


def render_build_report(record: Record) -> RenderableType:
    """Return the line that gives the `path` and `bytes` in `record`, for our own agent's file."""
    return create_text("Wrote {path} ({bytes:,} bytes).".format(**record))
