"""The hashes that key compiled code and stored games."""

import functools
import hashlib
from collections.abc import Iterable
from typing import Any

from local_arena.common.imports import find_imported_files, find_runtime_files, hash_files
from local_arena.common.paths import PROJECT_ROOT

JOB_MODULE = "local_arena.agent_files.jobs"  # every stored game is played through it


@functools.cache
def hash_playing_sources() -> bytes:
    """Return the SHA-256 digest of the project's code and models that can decide a game."""
    return hash_files(PROJECT_ROOT, find_runtime_files(PROJECT_ROOT, [JOB_MODULE]))


@functools.cache
def hash_module_sources(*module_names: str) -> str:
    """Return 16 hex digits that change with `module_names` or any project code that they import."""
    return hash_files(PROJECT_ROOT, find_imported_files(PROJECT_ROOT, module_names)).hex()[:16]


def hash_arrays(arrays: Iterable[Any]) -> str:
    """Return 12 hex digits that change with the contents of `arrays`."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:12]
