import contextlib
import os
import sqlite3
from pathlib import Path

import pytest

from local_arena import Arena, match
from local_arena.contests.store import FORMAT_VERSION, Store


def query_store(query, *parameters):
    with contextlib.closing(sqlite3.connect(os.environ["SANTA_STORE"])) as connection:
        return connection.execute(query, parameters).fetchall()


def test_forfeited_games_are_stored_and_reused(write_file, play_match):
    path = write_file("crashing.py", "import os\ndef act(): os.kill(os.getpid(), 9)")
    for expected_reused_count in (0, 2):
        match_result, reused_count = play_match(path, 2)
        assert (match_result.tally.forfeit_counts, reused_count) == ([2, 0], expected_reused_count)
        assert query_store("SELECT count(*) FROM games") == [(2,)]


def test_games_of_an_invalidated_pairing_stay_in_the_store(write_file, count_reused_games):
    path = write_file("mine.py", "def act(): return 0")
    assert [count_reused_games(path, 2, reuse=False) for _ in range(2)] == [0, 0]
    assert query_store("SELECT count(*) FROM games") == [(4,)]


def test_a_foreign_or_newer_store_is_refused_and_not_modified(tmp_path, short_terms):
    match("random", "random", 2, short_terms, Arena(store=tmp_path / "new" / "results.db"))
    for path, sql_script, expected_message in [
        (tmp_path / "other.db", "CREATE TABLE mine (x)", "another program"),
        (tmp_path / "new" / "results.db", "PRAGMA user_version = 99", "format 99"),
    ]:
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.executescript(sql_script)
        expected_bytes = path.read_bytes()
        with pytest.raises(ValueError, match=expected_message):
            match("random", "random", 2, short_terms, Arena(store=path))
        assert path.read_bytes() == expected_bytes


@pytest.mark.parametrize("format_version", [1, 2, 3])
def test_an_older_store_is_migrated_without_losing_rows(
    format_version, count_reused_games, write_file
):
    store_path = Path(os.environ["SANTA_STORE"])
    Path(__file__).with_name(f"format-{format_version}.db").copy(store_path)
    [(last_pairing_id,)] = query_store("SELECT max(id) FROM pairings")

    def read_old_rows():
        game_rows = query_store("SELECT * FROM games WHERE pairing <= ?", last_pairing_id)
        pairing_rows = query_store("SELECT * FROM pairings WHERE id <= ?", last_pairing_id)
        return [row[: 6 + format_version] for row in game_rows], [row[:13] for row in pairing_rows]

    expected_rows = read_old_rows()
    path = write_file("mine.py", "def act(): return 0")
    assert [count_reused_games(path, 2) for _ in range(2)] == [0, 2]
    assert read_old_rows() == expected_rows and len(expected_rows[0]) == 6
    with contextlib.closing(Store(store_path)) as store:
        assert store.read_format_version() == FORMAT_VERSION
        outcome = store.get_outcome(last_pairing_id, 0)
    assert outcome.forfeits[0].cause == "raised ZeroDivisionError"
