"""Converts between episodes and Kaggle's logs, and validates every row against the rules."""

import contextlib
import dataclasses
import gzip
import io
import re
import uuid
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from local_arena.common.errors import InputError, require_range
from local_arena.episodes import log_rules
from local_arena.episodes.log_schema import EpisodeInfo, ForfeitInfo, SeatRow, decode_log
from local_arena.episodes.record import NON_FORFEIT_STATUSES, Episode, Forfeit
from local_arena.episodes.streams import read_with_limit, translate_decompression_errors
from local_arena.rules import MAX_MACHINE_STEP_COUNT, NO_PULL, get_kaggle_configuration

SUFFIXES = (".json", ".json.gz")
HTML_SUFFIX = ".html"  # a game rendered by Kaggle's runner, which embeds the log
GZIP_MAGIC_BYTES = b"\x1f\x8b"


def read_log(path: Path) -> Episode:
    """Return the episode in the log at `path`. Raises OSError, or InputError as `parse_log`."""
    with path.open("rb") as file:
        return load_log(file)


def load_log(file: IO[bytes]) -> Episode:
    """Return the episode in `file`, or raise InputError as `parse_log` does.

    Gzip is detected from the contents, since browsers decompress a download and keep its name.
    """
    log_bytes = read_with_limit(file)
    if log_bytes.startswith(GZIP_MAGIC_BYTES):
        with translate_decompression_errors("gzip file"):
            log_bytes = read_with_limit(gzip.GzipFile(fileobj=io.BytesIO(log_bytes)))
    return parse_log(log_bytes)


def parse_log(log_bytes: bytes) -> Episode:
    """Return the episode in `log_bytes`, which is an uncompressed log in any form of `decode_log`.

    Raises:
        InputError: `log_bytes` is not such a log, or contradicts the rules. The message names
            the row.
    """
    log, rows = decode_log(log_bytes)
    logged_thresholds = _decode_thresholds(rows)
    statuses = (rows[-1][0].status, rows[-1][1].status)
    machine_count = logged_thresholds.shape[1]
    rules = log_rules.infer_dimensions(log.configuration, machine_count, len(rows), statuses)

    # Row 0 holds the initial state, and row k + 1 the actions and results of round k.
    rows_by_seat = [[row[seat] for row in rows[1:]] for seat in range(2)]
    is_playing = np.array(
        [[row.status in NON_FORFEIT_STATUSES for row in seat_rows] for seat_rows in rows_by_seat],
        bool,
    )
    actions, void_pulls = _extract_actions(rows_by_seat, is_playing, machine_count)
    results = _extract_results(rows_by_seat, is_playing)
    _validate_last_actions(rows, is_playing)
    if log.rewards not in (None, [seat_row.reward for seat_row in rows[-1]]):
        raise InputError(f"row {len(rows) - 1}: its rewards are not the log's final rewards")

    thresholds = logged_thresholds[0]
    is_in_range = (thresholds >= 0) & (thresholds <= rules.resolution)
    if not (is_in_range & (thresholds == thresholds.round())).all():
        raise InputError(
            f"row 0: thresholds must be integers from 0 to sampleResolution, {rules.resolution}"
        )
    episode_info = log.info or EpisodeInfo()
    episode_name, teams = _extract_names(episode_info)
    forfeits = tuple(
        Forfeit(seat, len(seat_rows) - 1, cause)
        for seat, seat_rows in enumerate(rows_by_seat)
        if seat_rows and (cause := _infer_forfeit_cause(seat_rows[-1], machine_count))
    )
    episode = Episode(
        rules,
        thresholds.astype(np.int32),
        actions,
        results,
        statuses,
        teams,
        episode_name,
        forfeits,
        void_pulls=void_pulls,
        versions=episode_info.TeamVersions or ("", ""),
    )
    episode = log_rules.infer_decay(episode, logged_thresholds)
    corrections = log_rules.describe_corrections(log.configuration, episode)
    episode = dataclasses.replace(episode, corrections=corrections)
    _reject_rows(
        (results == 1) & (episode.pull_thresholds == 0), "was paid by a machine with threshold 0"
    )
    log_rules.validate_resolution(episode)
    return episode


def _reject_rows(is_invalid: np.ndarray, message: str) -> None:
    """Raise InputError for the earliest true cell of `is_invalid`, of shape (2, round_count)."""
    if is_invalid.any():
        round_index, seat = np.argwhere(is_invalid.T)[0]
        raise InputError(f"row {round_index + 1}: seat {seat} {message}")


def _decode_thresholds(rows: list[list[SeatRow]]) -> np.ndarray:
    """Return the thresholds in `rows`, of shape (row_count, machine_count)."""
    decoder = msgspec.json.Decoder(list[float] | None)
    thresholds = np.empty((0, 0))
    for row_index, row in enumerate(rows):
        try:
            row_thresholds = decoder.decode(row[0].observation.thresholds)
        except msgspec.ValidationError as error:
            raise InputError(
                f"row {row_index}: thresholds are not a list of numbers: {error}"
            ) from None
        if not row_thresholds:
            raise InputError(f"row {row_index}: has no thresholds")
        if row_index == 0:
            require_range(
                "rows times thresholds", len(rows) * len(row_thresholds), 1, MAX_MACHINE_STEP_COUNT
            )
            thresholds = np.empty((len(rows), len(row_thresholds)))
        if len(row_thresholds) != thresholds.shape[1]:
            raise InputError(
                f"row {row_index}: has {len(row_thresholds)} thresholds, not {thresholds.shape[1]}"
            )
        thresholds[row_index] = row_thresholds
    return thresholds


def _extract_actions(
    rows_by_seat: list[list[SeatRow]], is_playing: np.ndarray, machine_count: int
) -> tuple[np.ndarray, tuple[int, int]]:
    """Return an Episode's `actions` and `void_pulls`, after checking them against the statuses."""
    machine_by_action = {machine: machine for machine in range(machine_count)}  # 3.0 finds 3
    actions = np.array(
        [
            [
                machine_by_action.get(row.action, NO_PULL)
                if type(row.action) in (int, float)
                else NO_PULL
                for row in seat_rows
            ]
            for seat_rows in rows_by_seat
        ],
        np.int16,
    )
    is_done = np.array([[row.status == "DONE" for row in seat_rows] for seat_rows in rows_by_seat])
    _reject_rows(is_playing & (actions == NO_PULL), "has an invalid action but did not forfeit")
    _reject_rows(~is_playing[:, :-1], "forfeited, but the game continues")
    _reject_rows(is_done[:, :-1], "is DONE, but the game continues")
    void_pulls = [
        int(actions[seat, -1]) if actions.size and not is_playing[seat, -1] else NO_PULL
        for seat in range(2)
    ]
    actions[~is_playing] = NO_PULL
    return actions, (void_pulls[0], void_pulls[1])


def _extract_results(rows_by_seat: list[list[SeatRow]], is_playing: np.ndarray) -> np.ndarray:
    """Return an Episode's `results`, from the differences between the running totals."""
    rewards = np.array([[row.reward for row in seat_rows] for seat_rows in rows_by_seat], float)
    total_rewards = np.array(
        [[row.observation.reward for row in seat_rows] for seat_rows in rows_by_seat], float
    )
    results = np.diff(total_rewards, prepend=0)
    _reject_rows((results != 0) & (results != 1), "has a total that did not grow by 0 or 1")
    _reject_rows(
        is_playing & (rewards != total_rewards), "has a reward unequal to observation.reward"
    )
    return results.astype(np.int8)


def _validate_last_actions(rows: list[list[SeatRow]], is_playing: np.ndarray) -> None:
    for round_index, (first_seat_row, second_seat_row) in enumerate(rows[1:]):
        if (
            first_seat_row.observation.lastActions
            != [first_seat_row.action, second_seat_row.action]
            and is_playing[:, round_index].all()
        ):
            raise InputError(f"row {round_index + 1}: lastActions are not the row's actions")


def _extract_names(episode_info: EpisodeInfo) -> tuple[str, tuple[str, str]]:
    """Return the episode's name and its teams, with an empty string for each that is missing."""
    episode_id = episode_info.EpisodeId
    episode_name = f"{episode_id:.0f}" if isinstance(episode_id, float) else str(episode_id or "")
    teams = [*(episode_info.TeamNames or []), "", ""]
    return episode_name, (teams[0] or "", teams[1] or "")


def _infer_forfeit_cause(last_row: SeatRow, machine_count: int) -> str:
    """Return the cause that `last_row` shows, if any. Exceptions and most bad actions show none."""
    if last_row.status in NON_FORFEIT_STATUSES:
        return ""
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.json.decode(last_row.info, type=ForfeitInfo).forfeit
    remaining_seconds = last_row.observation.remainingOverageTime or 0
    if remaining_seconds < 0:
        return f"ran out of time (remainingOverageTime {remaining_seconds:.2g} s)"
    action = last_row.action
    if type(action) in (int, float) and not 0 <= action < machine_count:
        return f"returned {action}, but the machines are 0 to {machine_count - 1}"
    if type(action) is float:
        return f"returned {action}, a float, not a Python int"
    return {"TIMEOUT": "ran out of time", "ERROR": "raised an error"}.get(last_row.status, "")


def create_log(episode: Episode) -> dict[str, Any]:
    """Return `episode` as the JSON object that Kaggle's runner would have logged."""
    total_rewards = np.pad(episode.results.cumsum(axis=1), ((0, 0), (1, 0))).T.tolist()
    action_pairs = [
        [None if action == NO_PULL else action for action in pair]
        for pair in episode.actions.T.tolist()
    ]
    for seat, machine in enumerate(episode.void_pulls):
        if machine != NO_PULL:
            action_pairs[-1][seat] = float(machine)
    thresholds = [episode.thresholds.tolist(), *episode.thresholds_by_round()[1:].tolist()]
    rows: list[list[dict[str, Any]]] = []
    placeholder_actions: list[int | None] = [0, 0]
    for step, actions in enumerate([placeholder_actions, *action_pairs]):
        statuses = episode.statuses if step == len(action_pairs) else ("ACTIVE", "ACTIVE")
        row: list[dict[str, Any]] = [
            {
                "action": actions[seat],
                "reward": total_reward if statuses[seat] in NON_FORFEIT_STATUSES else None,
                "info": {},
                "observation": {
                    "remainingOverageTime": 60,
                    "agentIndex": seat,
                    "reward": total_reward,
                },
                "status": statuses[seat],
            }
            for seat, total_reward in enumerate(total_rewards[step])
        ]
        last_actions = actions if step else []
        row[0]["observation"].update(
            step=step, lastActions=last_actions, thresholds=thresholds[step]
        )
        rows.append(row)
    for forfeit in episode.forfeits:
        rows[-1][forfeit.seat]["info"] = {"forfeit": forfeit.cause}
    log_id = uuid.uuid5(uuid.NAMESPACE_OID, repr((episode.name, episode.teams, thresholds[-1])))
    is_numeric_name = re.fullmatch("[1-9][0-9]{0,14}", episode.name)
    episode_id = int(episode.name) if is_numeric_name else episode.name
    episode_info = {"EpisodeId": episode_id, "TeamNames": episode.teams}
    if any(episode.versions):
        episode_info["TeamVersions"] = episode.versions
    return {
        "id": str(log_id),
        "name": "mab",
        "title": "Adversarial Multi-armed Bandit",
        "version": "1.0.0",
        "schema_version": 1,
        "configuration": get_kaggle_configuration(episode.rules),
        "info": episode_info,
        "rewards": [seat_row["reward"] for seat_row in rows[-1]],
        "statuses": episode.statuses,
        "steps": rows,
    }


def encode_log(episode: Episode, should_compress: bool) -> bytes:
    """Return `episode` as a Kaggle log in JSON, with gzip if `should_compress`."""
    log_bytes = msgspec.json.encode(create_log(episode))
    return gzip.compress(log_bytes, 6, mtime=0) if should_compress else log_bytes
