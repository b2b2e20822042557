"""A run's directory: its networks, its metrics and its page."""

import contextlib
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from agent.network import Network
from agent.weights import load_weights, save_weights
from local_arena.agent_files.input_paths import list_data_paths, list_named_paths, list_source_paths
from local_arena.agent_files.player import Player
from local_arena.agent_files.workers import create_worker_executor
from local_arena.common.outputs import (
    OptionalPaths,
    get_checksum_path,
    lock_directory,
    require_distinct,
    require_writable,
    write_output,
    write_text,
)
from local_arena.reports.pages import write_learning_curve

# In metrics.csv, by the key of a nested dictionary of metrics
COLUMN_PREFIXES = {"judges": "judge", "opponents": "opponent", "forfeits": "forfeits"}
# The files that `train` and `attack` replace. They replace a checkpoint only after resuming it.
RUN_FILE_PATTERN = re.compile(r"(weights|.*-\d+(-[ab])?)\.npz|metrics\.csv|curve\.html")


@contextlib.contextmanager
def open_run_directory(directory: Path, job_count: int) -> Iterator[Executor]:
    """Lock `directory`, and yield a pool of `job_count` threads to play the games.

    Raises:
        InputError: Another command holds the lock.
    """
    os.environ.setdefault("PJRT_NPROC", "1")  # JAX's threads would only contend with the games'
    with lock_directory(directory), create_worker_executor(job_count) as pool:
        yield pool


def require_distinct_outputs(
    directory: Path,
    players: Sequence[Player] = (),
    inputs: OptionalPaths = (),
    possible_inputs: Iterable[Path] = (),
) -> None:
    """Raise `InputError` if a run in `directory` could replace one of its inputs.

    The inputs are the files of `players`, and `inputs` and `possible_inputs` as `require_distinct`
    takes them.
    """
    inputs = [*inputs, *list_source_paths(players), *list_data_paths(players)]
    possible_inputs = [*possible_inputs, *list_named_paths(players)]
    for path in _list_run_files(directory):
        require_distinct([path], inputs, possible_inputs)


def _list_run_files(directory: Path) -> list[Path]:
    file_names = sorted(path.name for path in directory.resolve().glob("*"))
    return [directory / name for name in file_names if RUN_FILE_PATTERN.fullmatch(name)]


def require_writable_outputs(directory: Path, is_resumed: bool, should_overwrite: bool) -> None:
    """Raise `InputError` if a run in `directory` could overwrite a user's file.

    If `is_resumed`, a file without a checksum counts as the run's: the run may have been moved.
    `should_overwrite` permits users' files too.
    """
    for path in _list_run_files(directory):
        if not is_resumed or get_checksum_path(path).exists():
            require_writable(path, should_overwrite)


def save_run_network(directory: Path, file_stem: str, network: Network) -> None:
    """Write `network` to `file_stem`.npz in `directory`, replacing any such file."""
    with write_output(directory / f"{file_stem}.npz", should_overwrite=True) as temporary_path:
        save_weights(network, temporary_path)


def load_run_network(directory: Path, file_stem: str) -> Network:
    """Return the network in `file_stem`.npz in `directory`."""
    return load_weights(directory / f"{file_stem}.npz")


def write_results(
    directory: Path,
    best_epoch: int,
    curve: list[dict[str, Any]],
    play_off_result: dict[str, Any] | None = None,
) -> None:
    """Write `weights.npz`, `metrics.csv` and `curve.html`.

    Args:
        directory: The run's directory.
        best_epoch: The epoch whose network becomes `weights.npz`.
        curve: Each epoch's `EpochRecord.to_dict`.
        play_off_result: The result of `run_play_off`, once the run has finished.
    """
    save_run_network(directory, "weights", load_run_network(directory, f"epoch-{best_epoch}"))
    write_text(directory / "metrics.csv", _format_metrics_csv(curve), True)
    write_learning_curve(curve, directory / "curve.html", play_off_result, True)


def _format_metrics_csv(curve: list[dict[str, Any]]) -> str:
    rows = []
    for curve_point in curve:
        row = {
            key: value for key, value in curve_point.items() if not isinstance(value, dict | list)
        }
        for key, prefix in COLUMN_PREFIXES.items():
            row |= {f"{prefix}/{label}": value for label, value in curve_point.get(key, {}).items()}
        rows.append(row)
    columns = {key: None for row in rows for key in row if not key.endswith("_interval")}
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(columns), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()
