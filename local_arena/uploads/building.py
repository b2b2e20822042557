"""Turning a user's agent into a checked upload: find its dependencies, pack them, check that."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import PlayerLike, expand_user_path, parse_player
from local_arena.reports.building import render_upload_report
from local_arena.reports.notebook import ReportMixin
from local_arena.uploads.checking import check
from local_arena.uploads.dependencies import Dependencies
from local_arena.uploads.findings import Findings
from local_arena.uploads.packing import write_upload


@dataclass(repr=False)
class Upload(ReportMixin):
    """The file at `path`, its contents, and the result of checking it."""

    path: Path
    dependencies: Dependencies
    findings: Findings

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `santa build --json` prints."""
        return self.findings.as_dict() | {
            "path": str(self.path),
            "bytes": self.path.stat().st_size,
            "members": list(self.dependencies.sources.files),
            "left_out": self.dependencies.excluded_names,
        }

    def render_report(self) -> RenderableType:
        """Return the renderable that `santa build` prints."""
        return render_upload_report(self.as_dict())


def build_upload(
    file: PlayerLike,
    output: Path | str = "submission.tar.gz",
    include: Sequence[str] = (),
    force: bool = False,
    terms: Terms | None = None,
) -> Upload:
    """Write an agent with the files that it depends on, and check the result as `check` does.

    Args:
        file: The path of an agent file, with any parameters.
        output: The file to write: a bundle, or a single file if the name ends in .py.
        include: Glob patterns of files to pack although no trial game uses them.
        force: Whether a file of the user's at `output` may be replaced.
        terms: The rules, seed and time bank of the trial games; by default the competition's.

    Returns:
        The upload, which is written even if it is not fit to submit.

    Raises:
        InputError: If `file` cannot be uploaded, or `output` cannot be written.
    """
    output_path = expand_user_path(output)
    terms = terms or Terms()
    player = parse_player(file)
    dependencies = write_upload(player, output_path, terms, include, force)
    source_directory = player.sources.directory if player.sources else None
    findings = check(output_path, terms.bank, source_directory=source_directory)
    return Upload(output_path, dependencies, findings)
