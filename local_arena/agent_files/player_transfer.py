"""Passing players to a worker. An agent's files are sent only if the worker has no copy of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from local_arena.agent_files.directory_copy import DirectoryCopy
from local_arena.agent_files.loader import AgentFile
from local_arena.agent_files.player import Player
from local_arena.agent_files.sources import Sources
from local_arena.agent_files.workers import acquire_worker
from local_arena.common.errors import InputError

MAX_COPY_COUNT = 8  # in one worker


class CopyKey(NamedTuple):
    """Identifies a worker's copy of an agent's directory, whatever the player's settings."""

    source_hash: str
    player_name: str
    original_directory: str
    omitted_names_hash: int
    is_second_copy: bool  # two seats that play the same file have a copy each


class FileEntrant(NamedTuple):
    """An agent file as a worker receives it."""

    key: CopyKey
    settings: Mapping[str, float]

    def restore_directory(self) -> AgentFile:
        """In the worker, restore the copy of the agent's directory and return its main file."""
        return _copies[self.key].restore(self.settings)


type Entrant = FileEntrant | Player  # a Player here is a built-in
_copies: dict[CopyKey, DirectoryCopy] = {}  # in a worker; the most recently used last


def _find_missing_keys(keys: list[CopyKey]) -> list[CopyKey]:
    _copies.update({key: _copies.pop(key) for key in keys if key in _copies})
    return [key for key in keys if key not in _copies]


def _add_copy(key: CopyKey, sources: Sources) -> None:
    _copies[key] = DirectoryCopy(sources, key.player_name)
    if len(_copies) > MAX_COPY_COUNT:
        _copies.pop(next(iter(_copies))).delete()


def _call_and_check_access[Result](
    function: Callable[..., Result], entrants: list[Entrant], *arguments: Any
) -> Result:
    return_value = function(entrants, *arguments)
    copy_keys = [entrant.key for entrant in entrants if isinstance(entrant, FileEntrant)]
    try:
        for key in copy_keys:
            _copies[key].require_no_omitted_access()
    except InputError:
        for key in copy_keys:
            _copies.pop(key).delete()
        raise
    return return_value


def call_in_worker[Result](
    function: Callable[..., Result], players: Sequence[Player], *arguments: Any
) -> Result:
    """Return `function(entrants, *arguments)`, called in this thread's worker.

    `entrants` has one Entrant for each of `players`. The call is retried once if the worker dies.

    Raises:
        InputError: An agent file used a path that is not in the copy of its directory.
        ChildProcessError: The worker died in both attempts.
    """
    entrants = list[Entrant](players)
    sources_by_key: dict[CopyKey, Sources] = {}
    # In the order of their labels, so that a player keeps its copy when the seats alternate.
    for player_index, player in sorted(enumerate(players), key=lambda item: item[1].label):
        source_hash = player.source_hash  # cached now: the worker may not know this built-in
        if sources := player.sources:
            directory, omitted_names_hash = str(sources.directory), hash(sources.omitted_names)
            key = CopyKey(source_hash, player.name, directory, omitted_names_hash, False)
            key = key._replace(is_second_copy=key in sources_by_key)
            sources_by_key[key] = sources
            entrants[player_index] = FileEntrant(key, dict(player.settings))

    def attempt_call() -> Result:
        with acquire_worker() as worker:
            for key in worker.call(_find_missing_keys, list(sources_by_key)):
                worker.call(_add_copy, key, sources_by_key[key])
            return worker.call(_call_and_check_access, function, entrants, *arguments)

    try:
        return attempt_call()
    except ChildProcessError:
        return attempt_call()
