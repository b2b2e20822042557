"""The commands `check` and `build`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from local_arena.cli.options import BankOption, ForceOption, IncludeOption, JsonOption
from local_arena.cli.output import print_report
from local_arena.common.errors import InputError
lazy from local_arena.agent_files.player import expand_user_path, parse_player
lazy from local_arena.cli.paths import require_distinct_paths
lazy from local_arena.contests.check import check
lazy from local_arena.players.export import build
lazy from local_arena.reports.building import (
    render_build_report,
    render_check_report,
    render_upload_report,
)
lazy from local_arena.uploads.building import build_upload

OUTPUT_HELP = "[default: submission.tar.gz for your file, submission/main.py for our agent]"


def run_check(
    file: Annotated[str, Argument(help="An agent file or a .tar.gz bundle.")],
    bank: BankOption = 60.0,
    real_runner: Annotated[bool, Option(help="Play in Kaggle's runner too, if installed.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Say whether a file is fit to submit."""
    record = check(file, bank, real_runner).as_dict()
    print_report(record, as_json, render_check_report)
    raise Exit(0 if record["fit"] else 1)


def run_build(
    player: Annotated[str, Argument(help="Your agent file, or our `agent`.")] = "agent",
    output: Annotated[Path | None, Option("--output", "-o", help=OUTPUT_HELP)] = None,
    include: IncludeOption = None,
    weights: Annotated[Path | None, Option(help="For our agent: from `santa train`.")] = None,
    sign_test: Annotated[bool, Option("--sign-test", help="Turn our agent's on.")] = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make the file to submit to Kaggle."""
    parsed_player = parse_player(player)
    is_agent_file = parsed_player.sources is not None
    if (weights or sign_test) if is_agent_file else include:
        raise InputError("--weights and --sign-test are for our agent, and --include for a file")
    default_output = "submission.tar.gz" if is_agent_file else "submission/main.py"
    output_path = expand_user_path(output or default_output)
    require_distinct_paths(
        [output_path], inputs=[weights], players=[parsed_player], include_patterns=include
    )
    if is_agent_file:
        record = build_upload(parsed_player, output_path, include or (), force).as_dict()
        print_report(record, as_json, render_upload_report)
        raise Exit(0 if record["fit"] else 1)
    byte_count = build(output_path, parsed_player.label, weights, sign_test, force)
    print_report({"path": str(output_path), "bytes": byte_count}, as_json, render_build_report)
