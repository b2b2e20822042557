"""The ways in which an agent file forfeits, as in Kaggle's runner."""

from typing import Any

from local_arena.agent_files.loader import AgentFile
from local_arena.episodes.record import Forfeit
from local_arena.rules import NO_PULL

MAX_SHOWN_ACTION_BITS = 100
CLOSED_STREAM_CAUSE = "closed sys.stdout or sys.stderr, which Kaggle's runner reads after the move"
ADVICE_BY_MESSAGE = {  # for errors that only occur under Kaggle's conditions
    "I/O operation on closed file": (
        "Kaggle's runner closes sys.stdout and sys.stderr after every move. If this is one of "
        "them, write to sys.stderr itself, not to a reference saved earlier."
    ),
    "'Struct' object has no attribute '__raw_path__'": (
        "Kaggle's runner has this only as a key: write configuration['__raw_path__']."
    ),
}


def check_action(
    action: Any, seat: int, step: int, machine_count: int
) -> tuple[Forfeit, int] | None:
    """Return None if Kaggle accepts `action` from `seat` at `step`, among `machine_count` machines.

    Otherwise return the forfeit, and the machine that decays despite it or else NO_PULL.
    """
    if action is None:
        return None
    if isinstance(action, bool) or not isinstance(action, int):
        action_type = type(action)
        type_name = f"{action_type.__module__}.{action_type.__name__}".removeprefix("builtins.")
        forfeit = Forfeit(seat, step, f"returned a {type_name}, not a Python int")
        # Kaggle's engine refuses 3.0, and yet counts it among the pulls that decay machine 3.
        is_whole_float = isinstance(action, float) and action.is_integer()
        return forfeit, int(action) if is_whole_float and 0 <= action < machine_count else NO_PULL
    if 0 <= action < machine_count:
        return None
    shown_action = action if action.bit_length() < MAX_SHOWN_ACTION_BITS else "a huge number"
    cause = f"returned {shown_action}, outside 0 to {machine_count - 1}"
    return Forfeit(seat, step, cause), NO_PULL


def create_exception_forfeit(
    file: AgentFile, seat: int, step: int, error: BaseException
) -> Forfeit:
    """Return the forfeit of `file`, which raised `error` in `seat` at `step`."""
    cause = "called sys.exit" if isinstance(error, SystemExit) else f"raised {type(error).__name__}"
    traceback = file.format_traceback(error)
    for message, advice in ADVICE_BY_MESSAGE.items():
        if message in traceback:
            traceback += f"{advice}\n"
    return Forfeit(seat, step, cause, traceback)


def create_timeout_forfeit(seat: int, step: int, bank_seconds: float) -> Forfeit:
    """Return the forfeit of `seat`, whose time bank of `bank_seconds` ran out at `step`."""
    return Forfeit(seat, step, f"ran out of its {bank_seconds:g} s time bank")
