"""Seeding the random generators of a seat's process."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_entropy_source = random.Random()  # replaces the system's entropy for generators without a seed
_pending_seeds: dict[str, int] = {}  # by the name of a library that has not been imported yet


def _seed_numba(numba: Any, seed: int) -> None:
    helper_library = numba._helperlib  # the public API would compile a function in every game
    helper_library.rnd_seed(helper_library.rnd_get_np_state_ptr(), seed)
    helper_library.rnd_seed(helper_library.rnd_get_py_state_ptr(), seed ^ 1)


SEED_FUNCTIONS: dict[str, Callable[[Any, int], object]] = {  # each takes (module, seed)
    "numba": _seed_numba,
    "torch": lambda torch, seed: torch.manual_seed(seed),
    "tensorflow": lambda tensorflow, seed: tensorflow.random.set_seed(seed),
}


def replace_entropy() -> None:
    """Make `default_rng()`, `Random()` and `seed()` without a seed depend on the seat's seed."""
    original_seed = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        original_seed(self, _entropy_source.getrandbits(128) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = random.seed.__self__.seed  # type: ignore[attr-defined]
    np.random.bit_generator.randbits = _entropy_source.getrandbits  # type: ignore[attr-defined]


def _seed_python_and_numpy(seed: str) -> None:
    _entropy_source.seed(seed)
    random.seed(_entropy_source.getrandbits(128))
    np.random.seed(_entropy_source.getrandbits(32))


def _seed_library(library_name: str) -> None:
    if library_name in _pending_seeds and library_name in sys.modules:
        seed = _pending_seeds.pop(library_name)
        SEED_FUNCTIONS[library_name](sys.modules[library_name], seed)


def seed_seat(player_seed: int, seat: int) -> None:
    """Seed every global generator from the game's `player_seed` and the index `seat`.

    A library in `SEED_FUNCTIONS` that is not imported yet is seeded when it is.
    """
    _seed_python_and_numpy(f"{player_seed} {seat}")
    _pending_seeds.update({name: _entropy_source.getrandbits(32) for name in SEED_FUNCTIONS})
    for library_name in SEED_FUNCTIONS:
        _seed_library(library_name)


@contextlib.contextmanager
def preserve_random_state(library_name: str) -> Iterator[None]:
    """Restore the global generators after a block that imports `library_name`.

    The import sees fixed seeds, so it has the same effect in a fork server as in a game.
    Libraries in `SEED_FUNCTIONS` that the block imported then get their seeds.
    """
    torch = sys.modules.get("torch")
    torch_state = torch.get_rng_state() if torch and hasattr(torch, "get_rng_state") else None
    entropy_state = _entropy_source.getstate()
    python_state = random.getstate()
    numpy_state = np.random.get_state(legacy=False)
    _seed_python_and_numpy("libraries")
    previous_modules = set(sys.modules) - {library_name}
    try:
        yield
    finally:
        _entropy_source.setstate(entropy_state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch and torch_state is not None:
            torch.set_rng_state(torch_state)
    for new_library_name in SEED_FUNCTIONS.keys() - previous_modules:
        _seed_library(new_library_name)
