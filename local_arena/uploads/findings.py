"""The result of `check`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rich.console import RenderableType

from local_arena.reports.building import render_check_report
from local_arena.reports.notebook import ReportMixin

PASS, WARN, FAIL = "pass", "warn", "fail"


class Finding(NamedTuple):
    """The result of one check. The field names are keys of `santa check --json`."""

    check: str
    status: str  # PASS, WARN or FAIL
    detail: str
    fix: str = ""
    traceback: str = ""


class Findings(ReportMixin, list[Finding]):
    """The `findings` for the upload named `file`, in the order of the checks."""

    def __init__(self, file: str, findings: Iterable[Finding]) -> None:
        super().__init__(findings)
        self.file = file

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `santa check --json` prints."""
        findings = [finding._asdict() for finding in self]
        return {"file": self.file, "fit": is_fit(self), "findings": findings}

    def render_report(self) -> RenderableType:
        """Return the renderable that `santa check` prints."""
        return render_check_report(self.as_dict())


def is_fit(findings: list[Finding]) -> bool:
    """Return whether the upload is fit to submit: none of `findings` has the status FAIL."""
    return all(finding.status != FAIL for finding in findings)
