import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import wait
from pathlib import Path

import pytest
from distributed import LocalCluster

from local_arena import Arena, StoppingRule, match
from local_arena.common.errors import InputError
from local_arena.contests.cluster import connect_to_cluster

CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": None,
    "threads_per_worker": 1,
}
# A scheduler and a worker in one process, which shuts them down in order on SIGTERM.
CLUSTER_SCRIPT = f"""
import signal, time
from distributed import LocalCluster
signal.signal(signal.SIGTERM, signal.default_int_handler)
with LocalCluster(n_workers=1, processes=False, protocol="tcp", **{CLUSTER_OPTIONS!r}) as cluster:
    print(cluster.scheduler_address, flush=True)
    while cluster.workers[0].state.executed_count == 0:
        time.sleep(0.05)
    print("a job has finished", flush=True)
    time.sleep(600)
"""
CRASHING_AGENT = """
import os, random, time
NOTE = 'private.txt'
open('p%d' % 1)
def act():
    if random.random() < 0.003:
        os._exit(1)
    time.sleep(0.002)
    return random.randrange(100)
"""


def test_a_cluster_that_loses_a_worker_gives_the_same_results(write_file, short_terms, capsys):
    path = write_file("crashing.py", CRASHING_AGENT)
    write_file("private.txt", "")
    write_file("p1", "")
    expected = match(path, "vegas", 40, short_terms, Arena(store=None)).as_dict()
    with LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as cluster:
        pids_to_kill = [cluster.workers[0].pid]

        def kill_worker(_game_count):
            while pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

        arena = Arena(store=None, cluster=cluster.scheduler_address, on_games=kill_worker)
        assert match(path, "vegas", 40, short_terms, arena).as_dict() == expected
    assert expected["forfeits"][0] > 0 and not pids_to_kill
    assert (
        "['crashing.py', 'p1']. Left out, though it names them: ['private.txt']"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_a_scheduler_that_stops_during_a_match_gives_one_error_line(signal_number, write_bundle):
    path = write_bundle("constant.tar.gz", {"main.py": "def act(): return 0"})
    command = [Path(sys.executable).with_name("santa"), "match", path, path, "--games", "100000"]
    command += ["--config", "episodeSteps=5", "--no-store", "--cluster"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER_SCRIPT], **options) as cluster_process:
        try:
            address = cluster_process.stdout.readline().strip()
            with subprocess.Popen([*command, address], **options) as match_process:
                try:
                    assert cluster_process.stdout.readline() == "a job has finished\n"
                    cluster_process.send_signal(signal_number)
                    _, stderr = match_process.communicate(timeout=120)
                finally:
                    match_process.kill()
        finally:
            cluster_process.kill()
    error_lines = [line for line in stderr.splitlines() if not line.startswith("Sending")]
    assert error_lines == [f"error: the Dask scheduler at {address} stopped"], stderr
    assert match_process.returncode == 2


def test_stopping_early_on_a_cluster_cancels_the_other_jobs_silently(short_terms, caplog):
    arguments = ("random", "thompson", 5000, short_terms)
    expected = match(*arguments, Arena(store=None), StoppingRule()).as_dict()
    options = CLUSTER_OPTIONS | {"threads_per_worker": 2}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **options) as cluster:
        arena = Arena(store=None, cluster=cluster.scheduler_address)
        assert match(*arguments, arena, StoppingRule()).as_dict() == expected
    gc.collect()  # asyncio logs a task's unretrieved exception when it is collected
    assert expected["games"] < 5000
    assert "Task exception was never retrieved" not in caplog.text


def test_futures_fail_after_the_scheduler_closes_the_client_stream():
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **CLUSTER_OPTIONS) as cluster,
        pytest.raises(InputError, match=r"the Dask scheduler at \S+ stopped"),
        connect_to_cluster(cluster.scheduler_address) as (executor, _),
    ):
        assert executor.submit(abs, -1).result(10) == 1
        futures = [executor.submit(abs, -2, resources={"unavailable": 1})]  # never starts
        stream = cluster.scheduler.client_comms[executor.client.id]
        cluster.loop.add_callback(stream.send, {"op": "stream-closed"})
        assert not wait(futures, 10).not_done
        futures.append(executor.submit(abs, -3))
        assert not wait(futures, 10).not_done
        assert all(future.exception() for future in futures)
        futures[0].result()
