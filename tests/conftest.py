import io
import json
import os
import subprocess
import sys
import tarfile
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import settings

from agent.laws import Rules
from local_arena.agent_files import workers
from local_arena.agent_files.jobs import Job, Terms, run_job
from local_arena.agent_files.player import parse_player
from local_arena.contests.arena import Arena

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

PROJECT_ROOT = Path(__file__).parents[1]
PER_TEST_VARIABLES = ("PYTEST_CURRENT_TEST", "SANTA_STORE")  # no worker reads them as it starts


@pytest.fixture(autouse=True)
def isolate_store(tmp_path, monkeypatch):
    monkeypatch.setenv("SANTA_STORE", str(tmp_path / "results.db"))


class WorkerCache:
    """Idle worker processes, kept because a new one takes over a second to load a built-in."""

    def __init__(self, executor):
        self.executor = executor  # a worker is killed when the thread that started it exits
        self.idle_workers = []
        self.lock = threading.Lock()
        self.startup_state = None  # the environment and `sys.path` of `idle_workers`

    @staticmethod
    def get_startup_state():
        environment = {
            name: value for name, value in os.environ.items() if name not in PER_TEST_VARIABLES
        }
        return environment, list(sys.path)

    def update_startup_state(self):
        """Close the idle workers if a new one would start differently."""
        if self.startup_state != (startup_state := self.get_startup_state()):
            self.startup_state = startup_state
            self.close_workers()

    def close_workers(self):
        while self.idle_workers:
            self.idle_workers.pop().close()

    def acquire_worker(self):
        with self.lock:
            if self.idle_workers:
                return self.idle_workers.pop()
        return self.executor.submit(workers.Worker).result()

    def release_worker(self, worker):
        """Keep the idle `worker`, without its fork servers and its copies of agent directories."""

        def reset_worker():
            from local_arena.agent_files import interpreted, player_transfer, seat_process

            while seat_process.ForkServerClient.instances:
                seat_process.ForkServerClient.instances.popitem()[1].close()
            while player_transfer._copies:
                player_transfer._copies.popitem()[1].delete()
            interpreted._builtin_cache.clear()

        worker.call(reset_worker)
        with self.lock:
            self.idle_workers.append(worker)


@pytest.fixture(scope="session")
def worker_cache():
    with ThreadPoolExecutor(1) as executor:
        cache = WorkerCache(executor)
        yield cache
        cache.close_workers()


@pytest.fixture
def reuse_workers(request, worker_cache, monkeypatch):
    """Make contests and checks share worker processes. Not for tests of a worker's lifetime.

    A test that uses `capfd`, or changes the environment or `sys.path`, still gets new workers.
    """

    class CachingWorkerPool(workers.WorkerPool):
        def __init__(self):
            super().__init__()
            self.cached_workers = set()

        def get_worker(self):
            can_reuse = worker_cache.get_startup_state() == worker_cache.startup_state
            with self.lock:
                if can_reuse and not self.is_closed and threading.get_ident() not in self.workers:
                    worker = self.workers[threading.get_ident()] = worker_cache.acquire_worker()
                    self.cached_workers.add(worker)
            return super().get_worker()

        def close(self):
            with self.lock:
                self.is_closed = True
                for thread_id, worker in list(self.workers.items()):
                    is_idle = not worker.is_busy and worker.process.poll() is None
                    if is_idle and worker in self.cached_workers:
                        worker_cache.release_worker(self.workers.pop(thread_id))
            super().close()

    worker_cache.update_startup_state()
    if "capfd" not in request.fixturenames:  # a worker keeps the standard error that it inherited
        monkeypatch.setattr(workers, "WorkerPool", CachingWorkerPool)


@pytest.fixture(scope="session")
def project_root():
    return PROJECT_ROOT


@pytest.fixture
def ladder_directory():
    directory = PROJECT_ROOT.parent / "shared" / "ladder"
    if not directory.is_dir():
        pytest.skip("the real ladder episodes are not beside this checkout")
    return directory


@pytest.fixture
def arena():
    return Arena(jobs=2, store=None)


@pytest.fixture
def short_terms():
    return Terms(Rules(steps=30))


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, source):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return str(path)

    return write_file


@pytest.fixture
def write_bundle(tmp_path):
    def write_bundle(name, files, mode="w:gz"):
        with tarfile.open(tmp_path / name, mode) as archive:
            for member, text in files.items():
                header, content = tarfile.TarInfo(member), textwrap.dedent(text).encode()
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
        return str(tmp_path / name)

    return write_bundle


@pytest.fixture(scope="session")
def play_game():
    def play_game(player, opponent, game_index=0, seed=0, engine="arena", bank=60, **rules):
        terms = Terms(Rules(**rules), seed, engine, bank)
        return run_job(
            Job((parse_player(player), parse_player(opponent)), terms, [game_index], True)
        ).episodes[0]

    return play_game


@pytest.fixture
def run_santa(tmp_path):
    """Runs the command as a user would. With --json, `.json` holds each line parsed."""

    def run_santa(*arguments, status=0, cwd=tmp_path):
        command = [Path(sys.executable).with_name("santa"), *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=300)
        assert process.returncode == status, process.stderr
        if "--json" in arguments:
            process.json = [json.loads(line) for line in process.stdout.splitlines()]
        return process

    return run_santa
