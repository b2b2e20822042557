"""Results in SQLite: a row for each game, keyed by everything that decided it."""

import contextlib
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from local_arena.agent_files.jobs import Outcome, PlayerPair, Terms
from local_arena.common.errors import InputError
from local_arena.common.hashing import hash_playing_sources
from local_arena.episodes.record import Forfeit
from local_arena.rules import get_kaggle_configuration

APPLICATION_ID = int.from_bytes(b"SNTA")  # SQLite's application_id
MIGRATIONS = (  # the statements that produce each format from the one before
    (
        """CREATE TABLE pairings (
            id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL,
            a TEXT, a_source_hash TEXT, a_parameters TEXT,
            b TEXT, b_source_hash TEXT, b_parameters TEXT,
            configuration TEXT, seed INTEGER, engine TEXT, bank REAL, platform_hash TEXT
        )""",
        """CREATE TABLE games (
            pairing INTEGER REFERENCES pairings, game INTEGER, a_score INTEGER, b_score INTEGER,
            adjusted_margin REAL, gains BLOB, forfeits TEXT, PRIMARY KEY (pairing, game)
        ) WITHOUT ROWID""",
        f"PRAGMA application_id = {APPLICATION_ID}",
    ),
    ("ALTER TABLE games ADD COLUMN moves BLOB",),
    (
        "ALTER TABLE pairings ADD COLUMN finished INTEGER NOT NULL DEFAULT 1",
        "ALTER TABLE games ADD COLUMN parts BLOB",
    ),
    (
        "ALTER TABLE pairings ADD COLUMN directory_digest TEXT",
        "ALTER TABLE pairings ADD COLUMN output_paths TEXT NOT NULL DEFAULT '[]'",
    ),
)
FORMAT_VERSION = len(MIGRATIONS)  # SQLite's user_version
SELECT_OUTCOMES = (
    "SELECT game, a_score, b_score, adjusted_margin, gains, forfeits, moves, parts FROM games"
)
SQLITE_FILE_SUFFIXES = ("", "-wal", "-shm", "-journal")


class DirectoryState(NamedTuple):
    """The state of a pair's directories before its stored games were played."""

    digest: str | None  # None if it is unknown
    output_paths: frozenset[str]  # excluded from `digest`


class Pairing(NamedTuple):
    """A row of the `pairings` table: two players under one set of terms."""

    id: int
    is_finished: bool  # whether the last contest that used it ran to its end
    directory_state: DirectoryState


def get_default_store_path() -> Path:
    """Return $SANTA_STORE, or else the store's path in the user's data directory."""
    return Path(
        os.environ.get("SANTA_STORE") or platformdirs.user_data_path("santa-2020") / "results.db"
    )


class Store:
    """A connection to the results store at `path`, which is created or migrated if necessary.

    The constructor and the methods raise InputError if the file cannot be read or written, belongs
    to another program, or has a newer format.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._translate_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.connection = sqlite3.connect(path, timeout=60)
            if self.read_format_version() < FORMAT_VERSION:
                self._migrate_schema()
            self.connection.execute("PRAGMA synchronous = NORMAL")

    @property
    def file_paths(self) -> list[str]:
        """The database, and the temporary files that SQLite may keep beside it."""
        return [f"{self.path.resolve()}{suffix}" for suffix in SQLITE_FILE_SUFFIXES]

    def read_format_version(self) -> int:
        """Return the file's format version, which is 0 for an empty file."""
        application_id, version, table_count = self.connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not table_count:
            return 0
        if application_id != APPLICATION_ID:
            raise InputError(f"{self.path} is another program's database, not a results store")
        if not 1 <= version <= FORMAT_VERSION:
            raise InputError(
                f"{self.path} has store format {version}; this version reads {FORMAT_VERSION}"
            )
        return version

    def close(self) -> None:
        """Close the connection."""
        self.connection.close()

    def get_pairing(self, players: PlayerPair, terms: Terms) -> Pairing:
        """Return the pairing of `players` under `terms`, inserting it if there is none."""
        directories = [player.sources.directory for player in players if player.sources]
        platform_hash = hashlib.sha256(
            hash_playing_sources() + ascii(directories).encode()
        ).hexdigest()
        row: list[object] = []
        for player in players:
            parameters = json.dumps(player.settings, sort_keys=True)
            row += [_escape_surrogates(player.label), player.source_hash, parameters]
        configuration = json.dumps(get_kaggle_configuration(terms.rules))
        row += [configuration, terms.seed, terms.engine, float(terms.bank), platform_hash]
        pairing_key = hashlib.sha256(repr(tuple(row)).encode()).hexdigest()
        placeholders = ", ".join("?" * (1 + len(row)))
        with self._translate_errors(), self.connection as connection:
            connection.execute(
                f"INSERT OR IGNORE INTO pairings VALUES (NULL, {placeholders}, 1, NULL, '[]')",
                (pairing_key, *row),
            )
            pairing_id, is_finished, digest, output_paths = connection.execute(
                "SELECT id, finished, directory_digest, output_paths FROM pairings WHERE key = ?",
                (pairing_key,),
            ).fetchone()
        directory_state = DirectoryState(digest, frozenset(json.loads(output_paths)))
        return Pairing(pairing_id, bool(is_finished), directory_state)

    def invalidate_pairing(self, pairing_id: int) -> None:
        """Make `get_pairing` never return `pairing_id` again. Its games stay in the file."""
        statement = "UPDATE pairings SET key = key || ' retired ' || id WHERE id = ?"
        self._write_rows(statement, [(pairing_id,)])

    def start_pairing(self, pairing_id: int, directory_state: DirectoryState) -> None:
        """Mark `pairing_id` as unfinished, and record the `directory_state` of its games."""
        statement = (
            "UPDATE pairings SET finished = 0, directory_digest = ?, output_paths = ? WHERE id = ?"
        )
        output_paths = json.dumps(sorted(directory_state.output_paths))
        self._write_rows(statement, [(directory_state.digest, output_paths, pairing_id)])

    def finish_pairings(self, pairing_ids: Iterable[int]) -> None:
        """Mark `pairing_ids` as belonging to a contest that ran to its end."""
        rows = [(pairing_id,) for pairing_id in pairing_ids]
        self._write_rows("UPDATE pairings SET finished = 1 WHERE id = ?", rows)

    def add_outcomes(self, pairing_id: int, outcomes: list[Outcome]) -> None:
        """Store `outcomes` under `pairing_id`, replacing any with the same game index."""
        rows = (_encode_outcome(pairing_id, outcome) for outcome in outcomes)
        self._write_rows("REPLACE INTO games VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def find_outcomes(self, pairing_id: int, game_indices: range, max_count: int) -> list[Outcome]:
        """Return the first `max_count` stored games of `pairing_id` within `game_indices`."""
        rows = self._read_rows(
            f"{SELECT_OUTCOMES} WHERE pairing = ? AND game >= ? AND game < ? ORDER BY game LIMIT ?",
            (pairing_id, game_indices.start, game_indices.stop, max_count),
        )
        return list(map(_decode_outcome, rows))

    def count_games(self, pairing_id: int) -> int:
        """Return the number of games stored under `pairing_id`."""
        query = "SELECT count(*) FROM games WHERE pairing = ?"
        [(game_count,)] = self._read_rows(query, (pairing_id,))
        return game_count

    def get_outcome(self, pairing_id: int, offset: int) -> Outcome:
        """Return the stored game of `pairing_id` that has `offset` stored games before it."""
        query = f"{SELECT_OUTCOMES} WHERE pairing = ? ORDER BY game LIMIT 1 OFFSET ?"
        [row] = self._read_rows(query, (pairing_id, offset))
        return _decode_outcome(row)

    def find_forfeited_outcomes(self, pairing_id: int) -> Iterator[Outcome]:
        """Yield the stored games of `pairing_id` that ended in a forfeit, in order."""
        query = f"{SELECT_OUTCOMES} WHERE pairing = ? AND forfeits IS NOT NULL ORDER BY game"
        return map(_decode_outcome, self._read_rows(query, (pairing_id,)))

    def _migrate_schema(self) -> None:
        with contextlib.suppress(sqlite3.OperationalError):  # another process is setting the mode
            self.connection.execute("PRAGMA journal_mode = WAL")
        with self.connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            for statements in MIGRATIONS[self.read_format_version() :]:
                for statement in statements:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _read_rows(self, query: str, parameters: tuple[object, ...]) -> Iterator[Any]:
        with self._translate_errors():
            yield from self.connection.execute(query, parameters)

    def _write_rows(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self._translate_errors(), self.connection as connection:
            connection.executemany(statement, rows)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise InputError(
                f"cannot keep results in {self.path}: {error}; use --store FILE or --no-store"
            ) from None


def _encode_outcome(pairing_id: int, outcome: Outcome) -> tuple[object, ...]:
    *leading_fields, forfeits, action_digest, margin_breakdown = outcome
    forfeits_json = json.dumps(forfeits) if forfeits else None
    return pairing_id, *leading_fields, forfeits_json, action_digest, margin_breakdown


def _decode_outcome(row: Any) -> Outcome:
    """The last two columns are NULL in rows written by older formats."""
    *leading_fields, forfeits_json, action_digest, margin_breakdown = row
    forfeits = tuple(map(Forfeit._make, json.loads(forfeits_json))) if forfeits_json else ()
    return Outcome._make((*leading_fields, forfeits, action_digest or b"", margin_breakdown or b""))


def _escape_surrogates(text: str) -> str:
    """SQLite refuses a file name that is not valid UTF-8."""
    return text.encode(errors="backslashreplace").decode()
