"""The built-in players, by name."""

import importlib
import inspect
import marshal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

from agent.laws import Rules
lazy from local_arena.engine.seats import Seat

# Full names, so that `common.imports` finds these dependencies.
BUILTIN_MODULES = (
    "local_arena.players.trained_agent",
    "local_arena.players.baselines",
    "local_arena.players.network_players",
    "local_arena.players.pseudo_counts",
    "local_arena.players.boosted",
)


class Range(NamedTuple):
    """A parameter's bounds: `c: Annotated[float, Range(0, 5)] = 0.75`."""

    low: float
    high: float


@dataclass(frozen=True)
class Builtin:
    """A built-in player: its move function, and the factory of its state."""

    move_function: Callable[..., int]  # (state, turn, *parameters) -> machine; numba compiles it
    create_state: Callable[..., Any]  # (rules, **options) -> state; plain Python

    @property
    def parameters(self) -> dict[str, float]:
        """The numbers that `move_function` takes, with their defaults."""
        return {
            name: float(parameter.default)
            for name, parameter in get_trailing_parameters(self.move_function, 2).items()
        }

    @property
    def ranges(self) -> dict[str, Range]:
        """The bounds of each number that `move_function` takes."""
        move_parameters = get_trailing_parameters(self.move_function, 2)
        return {
            name: get_args(parameter.annotation)[1] for name, parameter in move_parameters.items()
        }

    @property
    def options(self) -> dict[str, Any]:
        """The switches and files that `create_state` takes, with their defaults."""
        return {
            name: parameter.default
            for name, parameter in get_trailing_parameters(self.create_state, 1).items()
        }

    def read_source(self) -> bytes:
        """Return bytes that identify the code of `move_function`, which may be a user's."""
        source_path = Path(self.move_function.__code__.co_filename)
        return (
            source_path.read_bytes()
            if source_path.is_file()
            else marshal.dumps(self.move_function.__code__)
        )

    def create_seat(self, rules: Rules, **settings: Any) -> Seat:
        """Return a compiled seat under `rules`, with any parameters and options in `settings`."""
        seat = self.create_uncompiled_seat(rules, **settings)
        _ = seat.handle  # compile now, so that no move is charged for it
        return seat

    def create_uncompiled_seat(self, rules: Rules, **settings: Any) -> Seat:
        """Return what `create_seat` does for `rules` and `settings`, but not yet compiled."""
        parameter_values = [
            float(settings.pop(name, default)) for name, default in self.parameters.items()
        ]
        return Seat(
            self.move_function,
            self.create_state(rules, **settings),
            tuple(parameter_values),
            self.move_function.__name__,
        )


def get_trailing_parameters(
    function: Callable[..., Any], skip_count: int
) -> dict[str, inspect.Parameter]:
    """Return the parameters of `function` after the first `skip_count`, by name."""
    return dict(list(inspect.signature(function).parameters.items())[skip_count:])


_builtins: dict[str, Builtin] = {}


def builtin[Move: Callable[..., int]](start: Callable[..., Any]) -> Callable[[Move], Move]:
    """Return a decorator that registers a move function as a built-in, under its own name.

    `start(rules, **options)` returns the player's state at step 0.
    """

    def register_move(move: Move) -> Move:
        _builtins[move.__name__] = Builtin(move, start)
        return move

    return register_move


def get_builtins() -> dict[str, Builtin]:
    """Return all registered built-ins by name, after importing the project's own."""
    for module_name in BUILTIN_MODULES:
        importlib.import_module(module_name)
    return _builtins
