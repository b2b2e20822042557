"""Reads games under the default rules from a NumPy archive, in the layout of docs/formats.md."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from local_arena.common.errors import InputError
from local_arena.episodes.record import Episode, validate_episode
from local_arena.episodes.streams import translate_decompression_errors, validate_zip_member
from local_arena.rules import COMPETITION_RULES, NO_PULL, make_rules

SUFFIX = ".npz"
ARRAY_SHAPES = {
    "episode_id": ("games",),
    "teams": ("games", 2),
    "rounds": ("games",),
    "forfeited": ("games", 2),
    "thresholds": ("games", "machines"),
    "actions": ("games", "rounds", 2),
    "rewards": ("games", "rounds", 2),
}


def read_npz_archive(file: IO[bytes]) -> Iterator[Episode]:
    """Yield the episodes in `file`. Raises InputError if it is corrupt or an array is invalid."""
    for episode_id, *game_arrays in zip(*_load_arrays(file), strict=True):
        try:
            episode = _create_episode(str(episode_id), *game_arrays)
        except InputError as error:
            raise InputError(f"episode {episode_id}: {error}") from None
        validate_episode(episode)
        yield episode


def _load_arrays(file: IO[bytes]) -> list[np.ndarray]:
    """Return the arrays in the order of ARRAY_SHAPES, after checking their shapes."""
    with translate_decompression_errors("NumPy archive"), np.lib.npyio.NpzFile(file) as archive:
        if missing_keys := [key for key in ARRAY_SHAPES if key not in archive]:
            raise InputError(f"not an archive of episodes: it lacks {', '.join(missing_keys)}")
        for member in archive.zip.infolist() if archive.zip else ():
            validate_zip_member(member)
        try:
            game_arrays = [np.asarray(archive[key]) for key in ARRAY_SHAPES]
        except ValueError as error:  # a bad header, or pickled objects
            raise InputError(f"an array cannot be read: {error}") from None
    axis_sizes: dict[object, int] = {2: 2}
    for (key, axes), array in zip(ARRAY_SHAPES.items(), game_arrays, strict=True):
        if array.ndim != len(axes) or any(
            axis_sizes.setdefault(axis, size) != size
            for axis, size in zip(axes, array.shape, strict=True)
        ):
            expected_shape = ", ".join(map(str, axes))
            raise InputError(f"`{key}` has shape {array.shape}, expected ({expected_shape})")
    return game_arrays


def _convert_to_integers(key: str, values: np.ndarray, max_value: int) -> np.ndarray:
    """Return `values` as int32. Raises InputError unless all are integers from 0 to `max_value`."""
    if values.dtype.kind in "biuf":
        is_integer = values.dtype.kind != "f" or values == np.floor(values)
        if np.all((values >= 0) & (values <= max_value) & is_integer):
            return values.astype(np.int32)
    raise InputError(f"`{key}` must be whole numbers from 0 to {max_value:,}")


def _create_episode(
    episode_name: str,
    teams: np.ndarray,
    stored_round_count: np.ndarray,
    forfeited: np.ndarray,
    thresholds: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
) -> Episode:
    """Build an episode from one game's slice of each array in ARRAY_SHAPES."""
    round_count = int(_convert_to_integers("rounds", stored_round_count, len(actions)))
    pulls = _convert_to_integers("actions", actions[:round_count], len(thresholds) - 1).T
    results = _convert_to_integers("rewards", rewards[:round_count], 1).T
    if _convert_to_integers("forfeited", forfeited, 1).any():  # the last round is not stored
        pulls = np.pad(pulls, ((0, 0), (0, 1)), constant_values=NO_PULL)
        results = np.pad(results, ((0, 0), (0, 1)))
    statuses = ["INVALID" if has_forfeited else "DONE" for has_forfeited in forfeited]
    return Episode(
        make_rules({"banditCount": len(thresholds)}),
        _convert_to_integers("thresholds", thresholds, COMPETITION_RULES.resolution),
        np.ascontiguousarray(pulls, np.int16),
        np.ascontiguousarray(results, np.int8),
        (statuses[0], statuses[1]),
        (f"team {teams[0]}", f"team {teams[1]}"),
        episode_name,
    )
