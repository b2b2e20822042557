import gzip
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from local_arena.common.errors import InputError
from local_arena.episodes import log_rules, sources, streams
from local_arena.episodes.kaggle_log import encode_log
from local_arena.episodes.sources import EpisodeScanner, episode_writer, read_episodes


def create_zip(file_contents):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for file_name, file_bytes in file_contents.items():
            archive.writestr(zipfile.ZipInfo(file_name), file_bytes, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def create_tar(file_contents):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for file_name, file_bytes in file_contents.items():
            member = tarfile.TarInfo(f"./{file_name}")
            member.size = len(file_bytes)
            archive.addfile(member, io.BytesIO(file_bytes))
    return buffer.getvalue()


def create_tar_gz(file_contents):
    return gzip.compress(create_tar(file_contents), mtime=0)


ARCHIVERS = {
    "a.zip": create_zip,
    "A.ZIP": create_zip,
    "a.tar": create_tar,
    "A.TAR.GZ": create_tar_gz,
}


def write_files(file_contents, path):
    """Write `file_contents` as a directory, or as the archive type for the name of `path`."""
    archiver = ARCHIVERS.get(path.name)
    for file_name, file_bytes in (
        {"": archiver(file_contents)} if archiver else file_contents
    ).items():
        (path / file_name).parent.mkdir(parents=True, exist_ok=True)
        (path / file_name).write_bytes(file_bytes)
    return path


def create_pack(episodes, path):
    with episode_writer(path) as save_episode:
        for episode in episodes:
            save_episode(episode)
    return path.read_bytes()


def create_npz(episode, **overrides):
    arrays_by_key = {
        "episode_id": [7],
        "teams": [[1, 2]],
        "rounds": [episode.rounds],
        "forfeited": [[False, False]],
        "thresholds": [episode.thresholds],
        "actions": [episode.actions.T],
        "rewards": [episode.results.T],
    }
    np.savez_compressed(buffer := io.BytesIO(), **arrays_by_key | overrides)
    return buffer.getvalue()


@pytest.mark.parametrize("file_name", ["directory", *ARCHIVERS])
def test_an_archive_is_read_like_a_directory(file_name, create_episode, tmp_path):
    file_contents = {
        "1.JSON": encode_log(create_episode(1), False),
        "1_info.json": b'{"id": 1, "agents": []}',
        "1-0.json": b'[[{"duration": 0.1, "stdout": ""}]]',
        "._1.JSON": b"\0\5\26\7",
        "__MACOSX/more/2.json.gz": b"\0\5\26\7",
        ".ipynb_checkpoints/9.json": encode_log(create_episode(9), False),
        "more/2.Json.GZ": encode_log(create_episode(2), True),
        "more/3_info.json": encode_log(create_episode(3), False),  # a log, whatever its name
        "more/4.zip": create_zip({"logs\\4.json": encode_log(create_episode(4), False)}),
        "more/5.SANTA": create_pack([create_episode(5, name="5")], tmp_path / "5.santa"),
        "more/7.npz": create_npz(create_episode(7)),
        "notes.txt": b"hello",
        "submission.tar.gz": create_tar_gz({"main.py": b""}),
    }
    episodes = read_episodes(write_files(file_contents, tmp_path / file_name))
    assert [episode.name for episode in episodes] == ["1", "2", "3_info", "4", "5", "7"]


def test_sidecar_files_are_skipped_when_passed_explicitly(create_episode, tmp_path):
    file_contents = {
        "1.json": encode_log(create_episode(1), False),
        "1_INFO.json": b"{}",
        "._1.json": b"\0\5",
    }
    assert len(list(read_episodes(*write_files(file_contents, tmp_path / "logs").iterdir()))) == 1


def test_parallel_reading_preserves_the_order(create_episode, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "TYPICAL_COMPRESSED_LOG_BYTES", 1)
    file_contents = {
        f"{index:02}.json": encode_log(create_episode(index), False) for index in range(20)
    }
    file_contents |= {
        "05.json": b"{",
        "10.santa": create_pack([create_episode(50, name="p")], tmp_path / "p.santa"),
    }
    path = write_files(file_contents, tmp_path / "a.zip")
    serial_results, parallel_results = (
        [
            (scan_result.path, scan_result.error, scan_result.episode and scan_result.episode.name)
            for scan_result in EpisodeScanner([path], job_count)
        ]
        for job_count in (1, 2)
    )
    assert (
        serial_results == parallel_results
        and len(serial_results) == 21
        and "cut short" in serial_results[5][1]
    )


def test_workers_exit_when_their_parent_is_killed(create_episode, project_root, tmp_path):
    directory = write_files(
        {f"{index}.json": encode_log(create_episode(index), False) for index in range(20)},
        tmp_path / "logs",
    )
    script = (
        "import os, sys; from local_arena.episodes.sources import read_episodes;"
        "games = read_episodes(sys.argv[1], jobs=2); next(games); os.kill(os.getpid(), 9)"
    )
    # The workers inherit the stdout pipe, which reaches EOF only when all of them have exited.
    command = [sys.executable, "-c", script, directory]
    assert (
        subprocess.run(command, cwd=project_root, capture_output=True, timeout=60).returncode == -9
    )


def test_a_log_is_read_from_a_pipe(create_episode):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, encode_log(create_episode(1, name="piped"), True))
    os.close(write_descriptor)
    assert [episode.name for episode in read_episodes(f"/dev/fd/{read_descriptor}")] == ["piped"]
    os.close(read_descriptor)


def test_a_game_counts_once_under_any_name_or_wrapper(create_episode, tmp_path):
    log_bytes = encode_log(create_episode(1), False)
    file_contents = {
        "1.json": log_bytes,
        "2.json.gz": gzip.compress(log_bytes),
        "3.json": json.dumps({"result": {"replay": log_bytes.decode()}}).encode(),
        "4.zip": create_zip({"x.json": log_bytes}),
        "5.santa": create_pack(
            [create_episode(1, name="1"), create_episode(1, name="other")], tmp_path / "5.santa"
        ),
    }
    scanner = EpisodeScanner([write_files(file_contents, tmp_path / "logs")])
    assert [scan_result.episode.name for scan_result in scanner] == [
        "1"
    ] and scanner.duplicate_count == 5
    assert [
        scan_result.path.name
        for scan_result in EpisodeScanner([tmp_path / "logs"], name_filter="3")
    ] == ["3.json"]


@pytest.mark.parametrize(
    ("first_fields", "second_fields", "game_count"),
    [
        ({"name": "8"}, {"name": "8", "teams": ("A, renamed", "B")}, 1),
        ({"name": "8"}, {"name": "9"}, 2),
        ({"name": "seed-0-game-0"}, {"name": "seed-0-game-0", "teams": ("C", "B")}, 2),
    ],
)
def test_ids_and_teams_distinguish_games_with_equal_actions(
    first_fields, second_fields, game_count, create_episode, tmp_path
):
    create_pack(
        [create_episode(1, **first_fields), create_episode(1, **second_fields)],
        tmp_path / "two.santa",
    )
    assert len(list(read_episodes(tmp_path / "two.santa"))) == game_count


def test_low_entropy_games_are_not_deduplicated(play_game, tmp_path):
    episodes = [
        play_game("random", "random", index, machines=2, resolution=1, steps=2)
        for index in range(60)
    ]
    create_pack(episodes, tmp_path / "tiny.santa")
    assert len(list(read_episodes(tmp_path / "tiny.santa"))) == 60


def test_every_invalid_file_is_reported_with_its_cause(create_episode, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_UNPACKED_BYTES", 1 << 20)
    log_bytes, oversized_data = (
        encode_log(create_episode(1, teams=("Zoë", "B")), False),
        b" " * (2 << 20),
    )
    log = json.loads(log_bytes)
    file_contents = {
        "a.json": (log_bytes[:500], "cut short"),
        "b.json.gz": (gzip.compress(log_bytes)[:200], "cut short"),
        "c.json": (b'{"name": "connectx", "steps": [[{"reward": []}]]}', "game, 'connectx'"),
        "d.json": (b"[1, 2]", "not a Kaggle episode log"),
        "e.json": (b"", "empty"),
        "f.json": (b"<html>", "not JSON"),
        "g.json": (json.dumps(log | {"steps": [log["steps"][0] * 2]}).encode(), "4 seats"),
        "h.json.gz": (gzip.compress(oversized_data), "more than 1 MB"),
        "i.santa": (b"PK", "damaged pack"),
        "j.json": (log_bytes, ""),
        "k.json": (log_bytes.decode().encode("cp1252"), "save it as UTF-8"),
        "l.zip": (create_zip({"x.json": oversized_data}), "more than 1 MB"),
        "m.tar.gz": (create_tar_gz({"x.json": oversized_data}), "more than 1 MB"),
        "n.zip": (create_zip({"x.json": log_bytes})[:-30], "damaged zip"),
        "o.tar": (create_tar({"x.txt": b"", "x.json": log_bytes})[:512], "marker is missing"),
        "p.tar.gz": (create_tar_gz({"x.txt": log_bytes})[:-9], "cut short"),
        "q.zip": (
            create_zip({"r.zip": create_zip({"s.zip": create_zip({"x.json": log_bytes})})}),
            "2 deep",
        ),
        "r.npz": (
            create_npz(create_episode(2), rounds=[6]),
            "`rounds` must be whole numbers from 0 to 5",
        ),
        "s.npz": (create_npz(create_episode(2), teams=[1]), "`teams` has shape (1,)"),
        "t.npz": (
            create_npz(create_episode(2), rewards=np.full((1, 5, 2), 0.5)),
            "`rewards` must be",
        ),
        "t.zip": (
            re.sub(rb"(?s)(PK\x01\x02....).", b"\\1\x01", create_zip({"x.json": b""})),
            "password",
        ),
        "u.santa": (b"santa episodes 4\n" + bytes(20), "format 1 to 3"),
    }
    directory = write_files(
        {file_name: file_bytes for file_name, (file_bytes, _) in file_contents.items()},
        tmp_path / "logs",
    )
    for scan_result, (_, expected_cause) in zip(
        EpisodeScanner([directory], 1), file_contents.values(), strict=True
    ):
        assert expected_cause in scan_result.error and bool(scan_result.episode) == (
            not expected_cause
        ), scan_result


@pytest.mark.parametrize("file_name", ["directory", "a.zip"])
def test_a_path_without_logs_is_rejected(file_name, tmp_path):
    with pytest.raises(InputError, match=r"holds no \.json"):
        list(read_episodes(write_files({"notes.txt": b""}, tmp_path / file_name)))


@pytest.fixture(scope="module")
def sample_files(create_episode, project_root, tmp_path_factory):
    directory, log_files = (
        tmp_path_factory.mktemp("samples"),
        {"x.json": encode_log(create_episode(1), False)},
    )
    return directory, {
        "a.zip": create_zip(log_files),
        "a.tar.gz": create_tar_gz(log_files),
        "a.json.gz": encode_log(create_episode(1), True),
        "a.npz": create_npz(create_episode(1)),
        "a.santa": create_pack([create_episode(1)], directory / "whole.santa"),
        "old.santa": (project_root / "tests/episodes/format-1.santa").read_bytes(),
    }


@pytest.mark.parametrize(
    "file_name", ["a.zip", "a.tar.gz", "a.json.gz", "a.npz", "a.santa", "old.santa"]
)
@given(relative_offset=st.floats(0, 0.999), corrupt_byte=st.integers(0, 255))
def test_corruption_never_crashes_and_truncation_is_always_detected(
    file_name, relative_offset, corrupt_byte, sample_files
):
    directory, file_bytes = sample_files[0], sample_files[1][file_name]
    offset = int(relative_offset * len(file_bytes))
    (directory / file_name).write_bytes(
        file_bytes[:offset] + bytes([corrupt_byte]) + file_bytes[offset + 1 :]
    )
    assert all(
        scan_result.episode or scan_result.error
        for scan_result in EpisodeScanner([directory / file_name])
    )
    (directory / file_name).write_bytes(file_bytes[:offset])
    assert any(scan_result.error for scan_result in EpisodeScanner([directory / file_name]))


@pytest.mark.parametrize("file_name", ["directory", "a.zip"])
@pytest.mark.parametrize("error_type", [ValueError, IndexError])
def test_an_internal_error_is_not_reported_as_invalid_input(
    error_type, file_name, create_episode, tmp_path, monkeypatch
):
    def raise_error(*_):
        raise error_type("ours")

    monkeypatch.setattr(log_rules, "infer_decay", raise_error)
    with pytest.raises(error_type, match=r"^ours$"):
        list(
            EpisodeScanner(
                [
                    write_files(
                        {"1.json": encode_log(create_episode(1), False)}, tmp_path / file_name
                    )
                ]
            )
        )


def test_symlinked_directories_are_read_once(play_game, tmp_path):
    with episode_writer(tmp_path / "elsewhere") as save_episode:
        save_episode(play_game("random", "random", steps=5))
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "logs")
    assert len(list(read_episodes(tmp_path / "logs"))) == 1
