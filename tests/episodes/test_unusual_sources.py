import os
import zipfile

import pytest

from local_arena.episodes.kaggle_log import encode_log
from local_arena.episodes.sources import EpisodeScanner, read_episodes


def test_a_game_that_kaggles_runner_rendered_is_read(tmp_path):
    from kaggle_environments import make

    environment = make("mab", {"episodeSteps": 9})
    environment.run(["random", "random"])
    (tmp_path / "game.html").write_text(environment.render(mode="html"))
    (tmp_path / "ours.html").write_text("<!doctype html><p>A report")
    (episode,) = read_episodes(tmp_path)
    assert (episode.name, episode.scores) == (
        "game",
        [seat_state.reward for seat_state in environment.state],
    )


def test_an_unreadable_directory_is_reported(tmp_path, play_game, monkeypatch):
    def deny_locked_directory(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", str(path))
        return original_scandir(path)

    (tmp_path / "locked").mkdir()
    (tmp_path / "a.json").write_bytes(encode_log(play_game("random", "random", steps=3), False))
    original_scandir = os.scandir
    monkeypatch.setattr(os, "scandir", deny_locked_directory)
    assert [
        (scan_result.path.name, bool(scan_result.error))
        for scan_result in EpisodeScanner([tmp_path])
    ] == [
        ("a.json", False),
        ("locked", True),
    ]


def test_a_corrupt_zstandard_member_raises_input_error(tmp_path, play_game):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("a.json", encode_log(play_game("random", "random", steps=30), False))
    assert len(list(read_episodes(path))) == 1
    archive_bytes = path.read_bytes()
    path.write_bytes(archive_bytes[:36] + bytes(20) + archive_bytes[56:])
    with pytest.raises(ValueError, match="damaged zip archive"):
        list(read_episodes(path))
