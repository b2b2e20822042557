"""Exporting features and true values to Parquet, for users' own models."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from agent.memory import create_memory
from agent.schema import MACHINE_FEATURES, SITUATION_FEATURES
from local_arena.common.errors import InputError, require_range
from local_arena.common.outputs import require_distinct, require_writable, write_output, write_text
from local_arena.episodes.record import Episode
from local_arena.episodes.source_guard import guard_source_files
from local_arena.fitting.examples import (
    compute_thresholds,
    get_seat_view,
    replay_features,
    select_seats,
)
from local_arena.rules import compute_payout_chance
from submission.bundler import bundle_features

FORMAT_VERSION = 2
DEFAULT_SAMPLE_RATE = 0.002  # 400 rows for each seat of a standard game
ROW_GROUP_SIZE = 50_000  # rows that are buffered before they are written
SCHEMA = pa.schema(
    [
        ("game", pa.string()),
        ("seat", pa.int8()),
        ("round", pa.int32()),
        ("machine", pa.int16()),
        *(
            pa.field(feature.name, pa.float32(), metadata={"meaning": feature.description})
            for feature in (*MACHINE_FEATURES, *SITUATION_FEATURES)
        ),
        *((name, pa.float32()) for name in ("threshold", "start_threshold", "chance")),
        ("team", pa.string()),
        ("pulled", pa.int16()),
    ],
    metadata={"santa rows": str(FORMAT_VERSION)},
)


def export(
    episodes: Iterable[Episode],
    output: Path | str,
    sample: float = DEFAULT_SAMPLE_RATE,
    team: str | None = None,
    seed: int = 0,
    features: Path | str | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write a Parquet file with the columns of `SCHEMA`, streaming the rows.

    Args:
        episodes: The games to export.
        output: The path of the Parquet file.
        sample: The probability that each (seat, round, machine) gets a row.
        team: Export only this team's seats. By default both seats are exported.
        seed: Seeds the choice of rows.
        features: The path of a module to write too, which computes the features during a game.
        force: Overwrite files even if they were edited or written by another program.

    Returns:
        The JSON of `santa export`: `path`, `games`, `rows` and `features`.

    Raises:
        InputError: `sample` or `seed` is out of range, `team` is unknown, a file may not be
            overwritten, an output is the other one or the source of an episode, or no episode has
            a completed round.
    """
    output = Path(output)
    require_range("the sample", sample, 1e-9, 1)
    require_range("the seed", seed, 0, 2**63 - 1)
    require_distinct([output, features])
    for path in filter(None, (output, features)):
        require_writable(Path(path), force)
    generator = np.random.default_rng(seed)
    name_counts = Counter[str]()
    row_count = 0
    with (
        write_output(output, force) as temporary_path,
        _open_buffered_writer(temporary_path) as write_table,
    ):
        for episode, seats in select_seats(guard_source_files(episodes, [output, features]), team):
            game_name = episode.name or "game"
            name_counts[game_name] += 1
            if name_counts[game_name] > 1:
                game_name += f" ({name_counts[game_name]})"
            for seat in seats:
                for table in _generate_tables(episode, seat, game_name, sample, generator):
                    write_table(table)
                    row_count += len(table)
        if not name_counts:
            raise InputError("there is no game with a completed round to export")
    if features:
        write_text(Path(features), bundle_features(), force)
    return {
        "path": str(output),
        "games": name_counts.total(),
        "rows": row_count,
        "features": features and str(features),
    }


@contextlib.contextmanager
def _open_buffered_writer(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends a table to `path`, in groups of `ROW_GROUP_SIZE` rows."""
    buffered_tables: list[pa.Table] = []

    def write_table(table: pa.Table, min_row_count: int = ROW_GROUP_SIZE) -> None:
        buffered_tables.append(table)
        if sum(map(len, buffered_tables)) >= min_row_count:
            writer.write_table(pa.concat_tables(buffered_tables))
            buffered_tables.clear()

    with (
        path.open("wb") as file,  # pyarrow rejects a path that is not UTF-8
        pq.ParquetWriter(
            file, SCHEMA, compression="zstd", use_dictionary=["game", "team"]
        ) as writer,
    ):
        yield write_table
        write_table(SCHEMA.empty_table(), min_row_count=1)


def _generate_tables(
    episode: Episode, seat: int, game_name: str, sample_rate: float, generator: np.random.Generator
) -> Iterator[pa.Table]:
    """Yield the sampled rows of `seat`, about `ROW_GROUP_SIZE` at a time.

    A row holds the features from which the seat chose in that round, and the true values then.
    """
    seat_view = get_seat_view(episode, seat)
    machine_count = episode.rules.machines
    cell_count = episode.rounds * machine_count  # a cell is a (round, machine) pair
    max_chunk_size = int(ROW_GROUP_SIZE / sample_rate)
    memory = create_memory(episode.rules)
    step = 0
    team_name = episode.names[seat].encode(errors="backslashreplace").decode()
    for chunk_start in range(0, cell_count, max_chunk_size):
        chunk_size = min(max_chunk_size, cell_count - chunk_start)
        row_count = generator.binomial(chunk_size, sample_rate)
        cell_indices = chunk_start + np.sort(generator.choice(chunk_size, row_count, False))
        if not row_count:
            continue
        steps, machines = np.divmod(cell_indices, machine_count)
        rows = replay_features(memory, seat_view, step, steps, machines)
        step = int(steps[-1])
        thresholds = compute_thresholds(episode, seat_view, steps, machines)
        targets = (
            thresholds,
            episode.thresholds[machines],
            compute_payout_chance(thresholds, episode.rules),
        )
        columns = [
            *([game_name] * row_count, np.full(row_count, seat), steps, machines),
            *np.ascontiguousarray(rows.T),
            *(target.astype(np.float32) for target in targets),
            *([team_name] * row_count, seat_view.actions[0, steps]),
        ]
        yield pa.Table.from_arrays(columns, schema=SCHEMA)
