"""Runs games on an executor, stores them as they finish, and yields them in order."""

import contextlib
import dataclasses
import functools
import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from pathlib import Path

from local_arena.agent_files.jobs import Job, JobResult, Outcome, PlayerPair, Terms, run_job
from local_arena.agent_files.player import Player
from local_arena.agent_files.sources import Sources
from local_arena.agent_files.version import hash_player_version
from local_arena.agent_files.workers import create_worker_executor
from local_arena.common.console import print_notice
from local_arena.common.errors import require_range
from local_arena.common.parallelism import get_worker_count
from local_arena.contests.cluster import connect_to_cluster
from local_arena.contests.compiling import compile_in_background
from local_arena.contests.resumption import PairingResolver
from local_arena.contests.spot_check import get_agent_file_names
from local_arena.contests.store import Store, get_default_store_path
from local_arena.episodes.record import Episode
from local_arena.uploads.dependencies import (
    collect_dependencies,
    format_dependencies,
    require_matching_patterns,
)

MAX_GAME_COUNT = 100_000_000  # in one contest
TARGET_JOB_SECONDS = 0.5  # long enough to amortize a job's setup, short enough to lose little
INITIAL_JOB_SIZE = 2  # games, until the pair's speed is known
MAX_JOB_SIZE = 1024
MAX_JOB_SIZE_WITH_EPISODES = 32
MAX_JOB_GROWTH_FACTOR = 8
MAX_QUEUED_JOBS_PER_WORKER = 8  # whose results may wait behind a slow job's
SHARED_PROCESS_NOTICE = (
    "Kaggle's runner has both seats share a process, where one file can affect the other. "
    "The ladder kept them apart, as the default engine does."
)


@dataclass
class ScheduleEntry:
    """Consecutive games of one pair."""

    pair_index: int
    pairing_id: int  # in the store; 0 if there is no store
    job_result: JobResult | None = None  # None until the games are played


@dataclass
class ExecutionBackend:
    """The resources that stay open from a contest's first game to its last."""

    executor: Executor
    worker_count: int
    store: Store | None
    pairing_resolver: PairingResolver | None
    cluster_sources: dict[tuple[str, str], Sources] = field(default_factory=dict)  # by name, hash


@dataclass
class Arena:
    """Where and how games are played. None of these settings changes a result.

    Attributes:
        jobs: The number of cores to use; all of them by default.
        store: The SQLite file that keeps results, or None to keep and reuse nothing.
        cluster: The address of a Dask scheduler, to play there.
        show_output: Whether to show what agent files print, on standard error.
        on_games: Called with the number of games that have just finished.
        on_episode: Called with each episode, in order. If it is set, no stored game is used.
        reuse: Whether to use agent files' games from finished contests, not only stopped ones.
        include: Patterns of more files to put in a bundle or send to a cluster.
        output_paths: Files, and directories of saved games, that the caller writes. Like the
            store, they do not count as changes to an agent's directory.
        reused_game_count: The number of games taken from the store so far.
    """

    jobs: int | None = None
    store: Path | str | None = field(default_factory=get_default_store_path)
    cluster: str | None = None
    show_output: bool = False
    on_games: Callable[[int], object] | None = None
    on_episode: Callable[[Episode], object] | None = None
    reuse: bool = False
    include: Sequence[str] = ()
    output_paths: Sequence[Path | str] = ()
    reused_game_count: int = field(default=0, init=False)
    _has_printed_shared_process_notice: bool = field(default=False, init=False, repr=False)
    _job_sizes: dict[tuple[str, str], int] = field(default_factory=dict, init=False, repr=False)
    _backend: ExecutionBackend | None = field(default=None, init=False, repr=False)

    @contextlib.contextmanager
    def open_contest(self, jobs: int | None = None) -> Iterator[ExecutionBackend]:
        """Treat all games in the block as one contest, which can be resumed if the block raises.

        Args:
            jobs: Replaces `self.jobs` for this contest. A nested block joins the open contest.

        Raises:
            InputError: `jobs` is out of range, or the store or the cluster cannot be used.
        """
        if self._backend:
            yield self._backend
            return
        with contextlib.ExitStack() as stack:
            store, resolver = None, None
            if self.store is not None:
                store = stack.enter_context(contextlib.closing(Store(Path(self.store))))
                resolver = PairingResolver(
                    store, self.output_paths, can_resume=not self.on_episode, can_reuse=self.reuse
                )
            if self.cluster:
                executor, worker_count = stack.enter_context(connect_to_cluster(self.cluster))
            else:  # threads suffice: compiled games release the GIL, and agent files have processes
                worker_count = get_worker_count(self.jobs if jobs is None else jobs)
                executor = stack.enter_context(create_worker_executor(worker_count))
            self._backend = ExecutionBackend(executor, worker_count, store, resolver)
            stack.callback(setattr, self, "_backend", None)
            yield self._backend
            if store and resolver:
                store.finish_pairings(resolver.active_ids)

    def play_pairs(
        self, pairs: Sequence[PlayerPair], game_indices: range, terms: Terms
    ) -> Generator[tuple[int, Outcome]]:
        """Play the games `game_indices` of each of `pairs` under `terms`, or read stored ones.

        Yields:
            The pair's index and a game's outcome, ordered by pair and then by game.

        Raises:
            InputError: `game_indices` is empty or too large, or the store or cluster fails.
        """
        game_count = (game_indices.stop - game_indices.start) * len(pairs)
        require_range("the number of games", game_count, 1, MAX_GAME_COUNT)
        require_range("the first game", game_indices.start, 0, 2**62)
        if (
            terms.engine == "kaggle"
            and not self._has_printed_shared_process_notice
            and any(map(get_agent_file_names, pairs))
        ):
            self._has_printed_shared_process_notice = True
            print_notice(SHARED_PROCESS_NOTICE)
        players = [player for pair in pairs for player in pair]
        if self.cluster:
            require_matching_patterns(players, self.include)
        with self.open_contest() as backend, contextlib.ExitStack() as stack:
            schedule = self._generate_schedule(pairs, game_indices, terms, backend)
            should_precompile = backend.worker_count > 1 and not self.cluster
            max_running_count = 2 * backend.worker_count
            max_queue_length = MAX_QUEUED_JOBS_PER_WORKER * backend.worker_count
            queue: deque[ScheduleEntry] = deque()
            running_jobs: dict[Future[JobResult], tuple[ScheduleEntry, Job]] = {}
            stack.callback(lambda: [future.cancel() for future in running_jobs])
            while True:
                while len(running_jobs) < max_running_count and len(queue) < max_queue_length:
                    entry, job = next(schedule, (None, None))
                    if not entry:
                        break
                    queue.append(entry)
                    if job:
                        if should_precompile:
                            stack.enter_context(compile_in_background(players))
                            should_precompile = False
                        running_jobs[backend.executor.submit(run_job, job)] = (entry, job)
                if not queue:
                    return
                timeout = 0 if queue[0].job_result else None
                for future in wait(running_jobs, timeout, FIRST_COMPLETED).done:
                    entry, job = running_jobs.pop(future)
                    self._record_result(entry, job, future.result(), backend.store)
                yield from self._pop_finished_outcomes(queue)

    def _pop_finished_outcomes(self, queue: deque[ScheduleEntry]) -> Iterator[tuple[int, Outcome]]:
        while queue and (job_result := queue[0].job_result):
            pair_index = queue.popleft().pair_index
            for outcome_index, outcome in enumerate(job_result.outcomes):
                if self.on_episode:
                    self.on_episode(job_result.episodes[outcome_index])
                yield pair_index, outcome

    def _generate_schedule(
        self,
        pairs: Sequence[PlayerPair],
        game_indices: range,
        terms: Terms,
        backend: ExecutionBackend,
    ) -> Iterator[tuple[ScheduleEntry, Job | None]]:
        """Yield each entry with the job that plays it, or with None if its games are stored."""
        pairing_ids = [0] * len(pairs)
        if backend.pairing_resolver:
            replay_games = functools.partial(self._replay_games, terms, backend)
            pairing_ids = backend.pairing_resolver.resolve_ids(pairs, terms, replay_games)
        store = None if self.on_episode else backend.store
        get_version = functools.cache(hash_player_version)
        for pair_index, (pair, pairing_id) in enumerate(zip(pairs, pairing_ids, strict=True)):
            remaining_indices = game_indices
            later_game_count = len(game_indices) * (len(pairs) - pair_index - 1)
            while remaining_indices:
                next_stored_outcomes = (
                    store.find_outcomes(pairing_id, remaining_indices, 1) if store else []
                )
                next_stored_index = (
                    next_stored_outcomes[0].game_index
                    if next_stored_outcomes
                    else game_indices.stop
                )
                missing_count = next_stored_index - remaining_indices.start
                if store and not missing_count:
                    outcomes = self._reuse_outcomes(store, pairing_id, remaining_indices)
                    yield ScheduleEntry(pair_index, pairing_id, JobResult(outcomes, [], 0.0)), None
                    remaining_indices = remaining_indices[len(outcomes) :]
                    continue
                # Jobs shrink towards the end, so that the workers finish together.
                unscheduled_count = len(remaining_indices) + later_game_count
                balanced_size = math.ceil(unscheduled_count / (2 * backend.worker_count))
                target_size = self._job_sizes.get(_get_player_names(pair), INITIAL_JOB_SIZE)
                job_size = min(target_size, balanced_size, missing_count)
                job = self._create_job(pair, terms, remaining_indices[:job_size], backend)
                if self.on_episode:  # of `pair`, since a cluster's job has other files
                    job = job._replace(versions=(get_version(pair[0]), get_version(pair[1])))
                if len(pairs) > 1:  # all pairs play the same game indices
                    suffix = "-{}-vs-{}".format(*(Path(player.name).name for player in pair))
                    job = job._replace(episode_name_suffix=suffix)
                yield ScheduleEntry(pair_index, pairing_id), job
                remaining_indices = remaining_indices[job_size:]

    def _reuse_outcomes(self, store: Store, pairing_id: int, game_indices: range) -> list[Outcome]:
        """Return the stored games from the start of `game_indices` up to the first gap."""
        stored_outcomes = store.find_outcomes(pairing_id, game_indices, MAX_JOB_SIZE)
        outcomes = [
            outcome
            for outcome, game_index in zip(stored_outcomes, game_indices, strict=False)
            if outcome.game_index == game_index
        ]
        self.reused_game_count += len(outcomes)
        if self.on_games:
            self.on_games(len(outcomes))
        return outcomes

    def _replay_games(
        self, terms: Terms, backend: ExecutionBackend, pair: PlayerPair, game_indices: list[int]
    ) -> Iterator[Outcome]:
        jobs = [self._create_job(pair, terms, [game_index], backend) for game_index in game_indices]
        return (job_result.outcomes[0] for job_result in backend.executor.map(run_job, jobs))

    def _create_job(
        self, pair: PlayerPair, terms: Terms, game_indices: Sequence[int], backend: ExecutionBackend
    ) -> Job:
        player_a, player_b = (self._pack_player(player, terms, backend) for player in pair)
        should_keep_episodes = bool(self.on_episode)
        return Job(
            (player_a, player_b), terms, game_indices, should_keep_episodes, self.show_output
        )

    def _pack_player(self, player: Player, terms: Terms, backend: ExecutionBackend) -> Player:
        """Return `player`, with the files that it needs embedded if it goes to a cluster."""
        if not (self.cluster and player.sources):
            return player
        key = (player.name, player.source_hash)
        if key not in backend.cluster_sources:
            dependencies = collect_dependencies(player, terms, self.include)
            print_notice(
                f"Sending {player.name!r} to the cluster: {format_dependencies(dependencies)}"
            )
            backend.cluster_sources[key] = dependencies.sources
        return dataclasses.replace(player, sources=backend.cluster_sources[key])

    def _record_result(
        self, entry: ScheduleEntry, job: Job, job_result: JobResult, store: Store | None
    ) -> None:
        """Store and report a finished job, and choose the size of the pair's next jobs."""
        entry.job_result = job_result
        if store:
            store.add_outcomes(entry.pairing_id, job_result.outcomes)
        if self.on_games:
            self.on_games(len(job_result.outcomes))
        job_size = min(
            int(TARGET_JOB_SECONDS / job_result.min_game_seconds),
            MAX_JOB_GROWTH_FACTOR * len(job.game_indices),
            MAX_JOB_SIZE_WITH_EPISODES if self.on_episode else MAX_JOB_SIZE,
        )
        self._job_sizes[_get_player_names(job.players)] = max(job_size, 1)


def _get_player_names(pair: PlayerPair) -> tuple[str, str]:
    return pair[0].name, pair[1].name
