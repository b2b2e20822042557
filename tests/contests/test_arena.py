import contextlib
import os
import signal
import sqlite3
import sys
import time
from pathlib import Path

import psutil
import pytest

from local_arena import Arena, Rules, StoppingRule, Terms, gauntlet, match, tournament

SLOW_AGENT = "import random, time\ndef act(): time.sleep(0.002); return random.randrange(100)"


def wait_until(predicate):
    for _ in range(1200):
        if predicate():
            return
        time.sleep(0.05)
    pytest.fail("the condition was still false after 60 seconds")


def count_stored_games():
    with contextlib.suppress(sqlite3.Error):
        uri = f"file:{os.environ['SANTA_STORE']}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            return connection.execute("SELECT count(*) FROM games").fetchone()[0]
    return 0


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_results_depend_on_the_seed_but_not_on_jobs():
    serial_result, parallel_result, reseeded_result = (
        match(
            "agent", "thompson", 21, Terms(Rules(steps=300), seed), Arena(job_count, None)
        ).as_dict()
        for job_count, seed in [(1, 0), (3, 0), (1, 1)]
    )
    assert serial_result == parallel_result
    assert serial_result["margin"] != reseeded_result["margin"]


@pytest.mark.parametrize("step_count", [5, 300])
def test_seats_alternate_and_statistics_agree_with_the_episodes(step_count):
    episodes = []
    terms = Terms(Rules(steps=step_count))
    match_result = match("greedy", "random", 4, terms, Arena(on_episode=episodes.append))
    seats = [episode.teams.index("greedy") for episode in episodes]
    assert seats == [0, 1, 0, 1]
    margins = [
        episode.expected_scores[seat] - episode.expected_scores[1 - seat]
        for episode, seat in zip(episodes, seats, strict=True)
    ]
    assert match_result.tally.adjusted.mean == pytest.approx(sum(margins) / 4)
    assert match_result.cumulative_margins[-1] == pytest.approx(sum(margins) / 4, abs=1e-4)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_killed_match_leaves_no_worker_and_resumes(
    signal_number, write_file, run_santa, tmp_path, monkeypatch
):
    (temporary_directory := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    path = write_file("slow.py", SLOW_AGENT)
    arguments = ["match", path, path, "--games", "40", "--config", "episodeSteps=30", "--json"]
    with (tmp_path / "output.json").open("w") as stdout:
        process = psutil.Popen([Path(sys.executable).with_name("santa"), *arguments], stdout=stdout)
    wait_until(count_stored_games)
    workers = process.children(recursive=True)
    initial_game_count = count_stored_games()
    process.send_signal(signal_number)
    assert process.wait() != 0 and workers
    wait_until(lambda: not any(map(is_alive, workers)))
    assert not any(temporary_directory.iterdir())
    stored_game_count = count_stored_games()
    assert initial_game_count <= stored_game_count < 40
    if signal_number != signal.SIGKILL:
        assert process.wait() == 128 + signal_number
        return
    (tmp_path / "output.json").write_text("an output, not a change to the agent's directory")
    resumed_run = run_santa(*arguments)
    repeated_run = run_santa(*arguments)
    assert f"reused: {stored_game_count:,}," in resumed_run.stderr
    assert "reused" not in repeated_run.stderr
    assert resumed_run.json == repeated_run.json


def test_a_stopping_rule_stops_at_the_same_game_for_any_jobs():
    serial_result, parallel_result = (
        match(
            "bayes_ucb", "bayes_ucb:c=0.6", 5000, arena=Arena(job_count, None), until=StoppingRule()
        )
        for job_count in (1, 2)
    )
    assert serial_result.as_dict() == parallel_result.as_dict()
    assert 30 <= serial_result.tally.game_count < 5000 and serial_result.verdict != "undecided"


def test_a_player_that_forfeits_is_never_declared_better(write_file, arena):
    source = """
        import random
        def act(obs): return obs.step % 100 if obs.step or random.random() < 0.9 else -1
        """
    flaky_path = write_file("flaky.py", source)
    terms = Terms(Rules(steps=300))
    for stopping_rule in (None, StoppingRule()):
        match_result = match(flaky_path, "one_machine", 60, terms, arena, stopping_rule)
        assert match_result.tally.win_count > match_result.tally.loss_count > 0
        assert match_result.verdict == "undecided"
    assert tournament([flaky_path, "one_machine"], 60, terms, arena).rank_players() == [1, 0]
    match_result = match(
        "random", write_file("broken.py", "1 / 0"), 500, terms, arena, StoppingRule()
    )
    assert match_result.verdict == "first" and match_result.tally.game_count < 30


def test_a_tournament_ranks_players_and_agrees_with_a_gauntlet(arena):
    tournament_result = tournament(["random", "bayes_ucb", "one_machine"], 10, arena=arena)
    tournament_record = tournament_result.as_tournament()
    ranked_names = [standing["player"] for standing in tournament_record["standings"]]
    assert ranked_names == ["bayes_ucb", "random", "one_machine"]
    assert tournament_record["cross_table"][0][1] == -tournament_record["cross_table"][1][0] > 0
    gauntlet_result = gauntlet("random", ["bayes_ucb", "one_machine"], 10, arena=arena)
    assert gauntlet_result.get_standing(0) == tournament_result.get_standing(0)
