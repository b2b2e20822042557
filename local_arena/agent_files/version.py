"""The hash that distinguishes two versions of one player in saved games."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from agent.weights import hash_network, load_weights
from local_arena.agent_files.functions import FUNCTION_FILE_NAME
from local_arena.agent_files.player import Player
from local_arena.agent_files.sources import Sources, is_os_metadata
from local_arena.players.registry import BUILTIN_MODULES

VERSION_DIGIT_COUNT = 8
SAVED_GAME_NAME_PATTERN = re.compile(r"(?i).*\.santa|seed-\d+-game-\d+.*\.json\.gz")
SAVED_LOG_PREFIX_PATTERN = re.compile(rb'\{"id":"[\w-]+","name":"mab"')
FUNCTION_PAYLOAD_PATTERN = re.compile(rb"^PAYLOAD = .*", re.MULTILINE)


def hash_player_version(player: Player) -> str:
    """Return VERSION_DIGIT_COUNT hex digits that identify the code and settings of `player`.

    Unlike `Player.source_hash`, the result is independent of the workbench's own code, so a
    built-in of this project is identified by its name, settings and weights.
    """
    hash_inputs = [repr(sorted(player.settings.items())).encode()]
    hash_inputs += (
        _iterate_file_hash_inputs(player.sources)
        if player.sources
        else _list_builtin_hash_inputs(player)
    )
    digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in hash_inputs))
    return digest.hexdigest()[:VERSION_DIGIT_COUNT]


def _iterate_file_hash_inputs(sources: Sources) -> Iterator[bytes]:
    for name, content in sorted(sources.files.items()):
        if name == FUNCTION_FILE_NAME:  # the other lines depend on the directory's contents
            yield from FUNCTION_PAYLOAD_PATTERN.findall(content)
        elif not _is_generated_file(PurePosixPath(name), content):
            yield name.encode(errors="surrogateescape")
            yield content


def _is_generated_file(path: PurePosixPath, content: bytes) -> bool:
    """Return whether the file is a saved game, cached bytecode or macOS metadata."""
    return bool(
        SAVED_GAME_NAME_PATTERN.fullmatch(path.name)
        or SAVED_LOG_PREFIX_PATTERN.match(content)
        or "__pycache__" in path.parts
        or is_os_metadata(path.name)
    )


def _list_builtin_hash_inputs(player: Player) -> list[bytes]:
    hash_inputs = [player.name.encode()]
    if player.builtin.move_function.__module__ not in BUILTIN_MODULES:
        hash_inputs.append(player.builtin.read_source())
    if player.weights or player.name == "agent":
        hash_inputs.append(hash_network(player.weights or load_weights()))
    return hash_inputs
