"""attack.json: what identifies an attack, and the searches that it has finished."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agent.weights import hash_network
from local_arena.agent_files.player import Player
from local_arena.common.errors import InputError
from local_arena.players.network_players import get_agent_network

type Header = dict[str, Any]  # the keys of attack.json besides "searches"

FORMAT_VERSION = 2
# Format 1, of version 0.5.0, identified a built-in by these SHA-256 digests of that version: one
# of all its playing code, and one of the module that defined the built-in.
FORMAT_1_PROJECT_DIGEST = "5186164f596cca1c0fabc746db753066db070b45d17cfad502ab27c5f2462799"
FORMAT_1_MODULE_DIGESTS = (
    "18ee8c978c0d3744731598c0cf7a3231fac22eee6e54eac33ed76592c45ee066",
    "3a61b15873392d44599024e5e326b72817bf3d5a1a68ba9e2d981ecf37928df2",
    "b08a85f4f0e7889a3ab516d1e16046df722eb2e75ad4046d5424e2d8b3abec08",
    "e5376bef4807b26611635c77acef8a3fa1350ff48cc2ebc03e111974d6ca7054",
    "edcaa1a01ae602aa9e3ae3891854e47ea74cf073ae7946312fa076a8de7a922f",
)
# The `hash_network` of that version's `agent`
FORMAT_1_AGENT_DIGEST = "0ba391d543e233c3c9217b424125d8980d0147abffa6309cf2f2e6a92f119c1a"


def create_headers(target: Player, game_count: int, seed: int) -> list[Header]:
    """Return the header of an attack on `target` with `game_count` games and `seed`.

    The headers that the same attack may have in format 1 follow it.
    """
    player_hashes = [(FORMAT_VERSION, _hash_player(target))]
    player_hashes += [(1, player_hash) for player_hash in _list_format_1_hashes(target)]
    return [
        {
            "format": version,
            "player": [player_hash, target.label],
            "games": game_count,
            "seed": seed,
        }
        for version, player_hash in player_hashes
    ]


def _hash_player(target: Player) -> str:
    """Return a digest of the user's code and the weights, which an upgrade leaves unchanged."""
    if target.sources:
        return target.source_hash
    is_project_builtin = target.builtin.move_function.__module__.startswith("local_arena.")
    source = b"" if is_project_builtin else target.builtin.read_source()
    network = target.weights or get_agent_network(target.name)
    hash_inputs = [target.name.encode(), source, hash_network(network) if network else b""]
    return _combine_digests(map(_compute_digest, hash_inputs))


def _list_format_1_hashes(target: Player) -> list[str]:
    if target.sources:
        return [target.source_hash]
    shipped_network = target.name == "agent" and not target.weights and get_agent_network("agent")
    if shipped_network and hash_network(shipped_network).hex() != FORMAT_1_AGENT_DIGEST:
        return []
    prefix_digests = list(
        map(_compute_digest, [target.name.encode(), bytes.fromhex(FORMAT_1_PROJECT_DIGEST)])
    )
    suffix_digests = [_compute_digest(hash_network(target.weights))] if target.weights else []
    module_digests = list(map(bytes.fromhex, FORMAT_1_MODULE_DIGESTS))
    module_digests.append(_compute_digest(target.builtin.read_source()))  # for a user's built-in
    return [
        _combine_digests([*prefix_digests, digest, *suffix_digests]) for digest in module_digests
    ]


def _compute_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _combine_digests(digests: Iterable[bytes]) -> str:
    return _compute_digest(b"".join(digests)).hex()


def find_default_directory(target: Player, headers: list[Header]) -> Path:
    """Return the directory in `runs/` that exists for one of `headers`, or else the first's."""
    stem = re.sub(r"\W", "_", Path(target.name).stem)
    directories = [
        Path(f"runs/attack-{stem}-{_compute_digest(ascii(header).encode()).hex()[:8]}")
        for header in headers
    ]
    return next(filter(Path.is_dir, directories), directories[0])


def load_finished_searches(record_path: Path, headers: list[Header]) -> list[dict[str, Any]]:
    """Return the searches in `record_path`, or none if it does not exist.

    Raises:
        InputError: The file is invalid, or its other keys match none of `headers`.
    """
    if not record_path.exists():
        return []
    try:
        attack_record = json.loads(record_path.read_text())
        changed_keys_by_header = [
            [key for key in header if attack_record[key] != header[key]] for header in headers
        ]
        searches = attack_record["searches"]
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"{record_path} is not from `santa attack`: choose another directory"
        ) from None
    if changed_keys := min(changed_keys_by_header, key=len):
        raise InputError(
            f"{record_path.parent} holds an attack with another {changed_keys[-1]}: "
            "choose another directory"
        )
    return searches
