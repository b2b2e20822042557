"""Detects records of the same game."""

import hashlib
import math

import numpy as np

from local_arena.episodes.record import Episode

MIN_UNIQUE_ENTROPY_BITS = 64  # thresholds with this much entropy do not repeat by chance


class EpisodeSet:
    """A set of games, at about 400 bytes each.

    Two episodes are one game if they have the same rules, thresholds, actions, results and Kaggle
    id. If either lacks an id, the teams are compared instead, since its name is often a file name.
    Different recorded `versions` are different teams; an episode without any matches them all.
    """

    def __init__(self) -> None:
        self._id_digests: set[bytes] = set()
        self._has_id_by_team_digest: dict[bytes, bool] = {}
        self._versioned_digests: set[tuple[bytes, str]] = set()  # team digest, joined versions

    def __contains__(self, episode: Episode) -> bool:
        if not self._has_id_by_team_digest:
            return False
        return self._has_digests(*_compute_digests(episode), "".join(episode.versions))

    def add(self, episode: Episode) -> bool:
        """Add `episode`, and return whether it was new."""
        id_digest, team_digest = _compute_digests(episode)
        versions = "".join(episode.versions)
        if self._has_digests(id_digest, team_digest, versions):
            return False
        if id_digest:
            self._id_digests.add(id_digest)
        self._has_id_by_team_digest[team_digest] = bool(id_digest)
        self._versioned_digests.add((team_digest, versions))
        return True

    def _has_digests(self, id_digest: bytes | None, team_digest: bytes, versions: str) -> bool:
        if id_digest in self._id_digests:
            return True
        if team_digest not in self._has_id_by_team_digest:
            return False
        if versions and self._versioned_digests.isdisjoint(
            [(team_digest, versions), (team_digest, "")]
        ):
            return False
        return not (id_digest and self._has_id_by_team_digest[team_digest])


def _compute_digests(episode: Episode) -> tuple[bytes | None, bytes]:
    """Hash the game with its Kaggle id (None if it has none), and with its teams."""
    rules = episode.rules
    metadata = (*map(float, rules), episode.forfeited, episode.is_finished)
    game_hash = hashlib.sha256(repr(metadata).encode())
    game_hash.update(episode.thresholds.astype(np.int32).tobytes())
    for round_array in (episode.actions, episode.results):
        # An .npz archive lacks the round of a forfeit, so only completed rounds count.
        game_hash.update(round_array[:, : episode.rounds].astype(np.int16).tobytes())

    def hash_with_labels(*labels: str) -> bytes:
        return hashlib.sha256(game_hash.digest() + ascii(labels).encode()).digest()[:16]

    is_unique = rules.machines * math.log2(rules.resolution + 1) >= MIN_UNIQUE_ENTROPY_BITS
    team_digest = hash_with_labels(*episode.teams, "" if is_unique else episode.name)
    id_digest = hash_with_labels(episode.name) if episode.name.isdecimal() else None
    return id_digest, team_digest
