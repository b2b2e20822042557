"""The arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

PLAYER_HELP = (
    "A built-in (see `santa players`) or an agent file, with any parameters: bayes_ucb:c=0.6"
)
PlayerArgument = Annotated[str, Argument(help=PLAYER_HELP)]
JobsOption = Annotated[int | None, Option(help="Cores to use.  [default: all]")]
BankOption = Annotated[float, Option(help="Seconds in each agent file's time bank.")]
IncludeOption = Annotated[
    list[str] | None, Option(help="A file, directory or pattern to bundle or send too; repeatable.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
ForceOption = Annotated[
    bool, Option("--force", help="Replace an output that is yours, or that you changed.")
]
