"""The `santa` command. It only parses and prints.

Imports are lazy, so that the quick commands start quickly.
"""

import inspect
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer

from local_arena.cli import building, contests, learning, maths, replay
from local_arena.cli.output import print_error
from local_arena.common.errors import InputError

INPUT_ERROR_STATUS = 2
SIGNAL_STATUS_OFFSET = 128  # a shell's exit status for a signal is this plus its number
ERROR_CONTEXT_LENGTH = 60  # characters quoted on each side of one that cannot be encoded

_received_signals: list[int] = []  # besides SIGINT
app = typer.Typer(
    help="An agent for Kaggle's Santa 2020 game, and a workbench for writing yours.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class StrictCommand(typer.core.TyperCommand):
    """A command that rejects a repeated text or path option, where typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse `args` into the context `ctx`, and raise InputError for a repeated option."""
        parsed_options: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option in parsed_options:
            is_text = option.type_descriptor.annotation in (str, Path) and not option.multiple
            if is_text and parsed_options.count(option) > 1:
                raise InputError(f"{option.opts[0]} takes one value, but was given more")
        return super().parse_args(ctx, args)


COMMANDS: dict[str, Any] = {
    "match": contests.run_match,
    "gauntlet": contests.run_gauntlet,
    "tournament": contests.run_tournament,
    "tune": contests.run_tune,
    "players": contests.list_players,
    "check": building.run_check,
    "replay": replay.run_replay,
    "build": building.run_build,
    "train": learning.run_train,
    "attack": learning.run_attack,
    "scout": learning.run_scout,
    "fit": learning.run_fit,
    "export": learning.run_export,
    "estimate": maths.run_estimate,
    "sign-test": maths.run_sign_test,
}
for command_name, command_function in COMMANDS.items():
    # Without `short_help`, the list of commands truncates each description to one line.
    description = inspect.cleandoc(command_function.__doc__).partition("\n\n")[0]
    app.command(command_name, cls=StrictCommand, short_help=description)(command_function)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(version("santa-2020"))
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _raise_interrupt(signal_number: int, _: object) -> None:
    """Handle a signal like Ctrl-C, so that context managers clean up."""
    _received_signals.append(signal_number)
    raise KeyboardInterrupt


def _format_error(error: Exception) -> str:
    """Return the one-line message for an `error` that the user's input caused."""
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, UnicodeEncodeError):  # an argument or a path held undecodable bytes
        start = max(error.start - ERROR_CONTEXT_LENGTH, 0)
        excerpt = error.object[start : error.end + ERROR_CONTEXT_LENGTH]
        return f"{excerpt!r} cannot be encoded as {error.encoding}: choose another name"
    return str(error)


def main() -> None:
    """Run the command in `sys.argv`, and exit. Bad input prints one line and exits with 2."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # nohup ignores SIGHUP
            signal.signal(signal_number, _raise_interrupt)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # every matrix here is small
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        exit_status = app(standalone_mode=False)
    except (InputError, OSError, UnicodeEncodeError, typer.TyperException) as error:
        if len(sys.argv) == 1:  # the message is the help text
            sys.exit(_format_error(error))
        print_error(_format_error(error))
        exit_status = INPUT_ERROR_STATUS
    except typer.Abort, KeyboardInterrupt:
        exit_status = SIGNAL_STATUS_OFFSET + signal.SIGINT
    if _received_signals:
        exit_status = SIGNAL_STATUS_OFFSET + _received_signals[0]
    sys.exit(exit_status)
