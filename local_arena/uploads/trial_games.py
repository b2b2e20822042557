"""The games that `check` plays with the upload alone, and the findings from them."""

import dataclasses
import functools
import importlib.util
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from local_arena.agent_files.channel import GameSettings
from local_arena.agent_files.interpreted import play_interpreted_game
from local_arena.agent_files.jobs import Job, Terms, run_job
from local_arena.agent_files.player import Player
from local_arena.agent_files.player_transfer import call_in_worker
from local_arena.agent_files.seat_process import IMPORT_TIMEOUT_SECONDS, GameReport
from local_arena.agent_files.sources import KAGGLE_AGENT_DIRECTORY
from local_arena.common.errors import get_install_hint
from local_arena.episodes.record import Forfeit
from local_arena.reports.formatting import format_round
from local_arena.rules import MOVE_TIMEOUT_SECONDS, generate_randomness
from local_arena.uploads.dependencies import TRIAL_OPPONENT
from local_arena.uploads.entry_point import EntryPoint, check_entry_point
from local_arena.uploads.findings import FAIL, PASS, WARN, Finding
from local_arena.uploads.isolation import hide_external_files
from local_arena.uploads.observer import (
    Access,
    AccessKind,
    GameSummary,
    ObserverSettings,
    play_observed_seat,
)
from local_arena.uploads.remedies import (
    ADD_TO_UPLOAD,
    BUILD_BUNDLE,
    USE_ABSOLUTE_PATH,
    choose_remedy,
)
from local_arena.uploads.static_checks import find_locally_installed_modules

MAX_REPORTED_FILE_COUNT = 5
RUNNER_CHECK = "Kaggle's runner"
UPLOAD_SEATS_BY_GAME = {"seat 0": (0,), "seat 1": (1,), "self-play": (0, 1)}
FAILURE_TEMPLATES = {  # the check, the detail and the fix; `{}` is the accessed name
    AccessKind.EXTERNAL_READ: ("files", "opens {}, which the upload lacks", ADD_TO_UPLOAD),
    AccessKind.EXTERNAL_LOOKUP: ("files", "looks for {}, which the upload lacks", ADD_TO_UPLOAD),
    AccessKind.EXTERNAL_IMPORT: ("imports", "imports {}, which the upload lacks", BUILD_BUNDLE),
    AccessKind.EXTERNAL_WRITE: (
        "files",
        "writes {}, in a directory that Kaggle lacks",
        "remove that, or write under /tmp",
    ),
    AccessKind.RELATIVE_LOOKUP: (
        "files",
        "looks for {} in the working directory",
        USE_ABSOLUTE_PATH,
    ),
}


class TrialGames:
    """Plays an upload under an `Observer`, and keeps the report of each game."""

    def __init__(
        self, upload: Player, user_directories: list[Path], terms: Terms, is_single_file: bool
    ) -> None:
        """Prepare the games of `upload` under `terms`.

        Args:
            upload: The player, with only the files that Kaggle would get.
            user_directories: The directories in which the user may have meant a relative path.
            terms: The rules, seed and time bank.
            is_single_file: Whether the caller also compares `upload` with the agent in its
                directory. Only that can tell a cache at a relative path from a trained model.
        """
        self.upload = upload
        self.settings = ObserverSettings(user_directories)
        self.terms = terms
        self.is_single_file = is_single_file
        self.reports: list[GameReport] = []

    @property
    def imported_modules(self) -> set[str]:
        """The dotted names of the modules that the games so far have imported."""
        summaries = _get_observations(self.reports, GameSummary)
        return {module for summary in summaries for module in summary.imported_modules}

    @property
    def created_paths(self) -> set[str]:
        """The paths that the agent has created in the games so far."""
        return _get_accessed_names(self.reports, AccessKind.CREATION)

    def run_checks(self) -> Iterator[Finding]:
        """Play in each seat and in self-play, up to the first forfeit, and yield the findings."""
        findings: list[Finding] = []
        for game_index, (game_name, seats) in enumerate(UPLOAD_SEATS_BY_GAME.items()):
            is_self_play = len(seats) == 2
            forfeits = self.record_game(game_index, seats, is_self_play).forfeits
            has_raised = any(forfeit.cause.startswith("raised") for forfeit in forfeits)
            if has_raised and not is_self_play:  # a profiled game may show the missing file
                self.record_game(game_index, seats, should_profile=True)
            for finding in self.check_observations():
                if finding not in findings:
                    findings.append(finding)
                    yield finding
            yield _check_forfeits(game_name, forfeits, self.upload, findings)
            if forfeits:
                return
        yield _check_actions(_get_observations(self.reports, GameSummary))
        if unprofiled_summaries := _get_observations(self.reports[:2], GameSummary):
            yield _check_time(unprofiled_summaries, self.terms.bank)

    def record_game(
        self, game_index: int, seats: Sequence[int], should_profile: bool
    ) -> GameReport:
        """Play a game with the upload in `seats`, and keep and return its report.

        An external file that the agent reads may be its own cache, left by an earlier command. So
        the game is replayed with that file hidden. If the agent then creates it, the replay counts
        instead, and the file stays hidden in later games.
        """
        settings = self.settings._replace(should_profile=should_profile)
        report = self.play_game(self.upload, settings, game_index, seats)
        external_paths = {
            name
            for kind, name in self.find_failures([*self.reports, report])
            if kind in (AccessKind.EXTERNAL_READ, AccessKind.EXTERNAL_LOOKUP)
            and Access(kind, name) in report.observations
            and Path(name).is_absolute()
        }
        if external_paths:
            assert self.upload.sources
            sources = hide_external_files(self.upload.sources, map(Path, external_paths))
            upload = dataclasses.replace(self.upload, sources=sources)
            settings = settings._replace(should_hide_home=True)
            replay_report = self.play_game(upload, settings, game_index, seats)
            if external_paths & _get_accessed_names([replay_report], AccessKind.CREATION):
                self.upload, self.settings, report = upload, settings, replay_report
            else:  # it may have lacked the input from which it computes the cache
                missing_names = _get_accessed_names([replay_report], AccessKind.EXTERNAL_LOOKUP)
                lookups = [Access(AccessKind.EXTERNAL_LOOKUP, name) for name in missing_names]
                report.observations += sorted(lookups)
        self.reports.append(report)
        return report

    def play_game(
        self, upload: Player, settings: ObserverSettings, game_index: int, seats: Sequence[int]
    ) -> GameReport:
        """Return the report of game `game_index` with `upload` in `seats`."""
        players = [upload if seat in seats else TRIAL_OPPONENT for seat in range(2)]
        randomness = generate_randomness(self.terms.rules, self.terms.seed, game_index)
        profiling_seconds = IMPORT_TIMEOUT_SECONDS if settings.should_profile else 0
        bank_seconds = self.terms.bank + profiling_seconds
        game_settings = GameSettings(self.terms.rules, bank_seconds, False, randomness.player_seed)
        play_seat = functools.partial(play_observed_seat, settings)
        _, report = call_in_worker(
            play_interpreted_game, players, randomness, game_settings, play_seat
        )
        return report

    def check_observations(self) -> Iterator[Finding]:
        """Yield the findings on the entry point, files and modules in the games so far."""
        yield from map(check_entry_point, _get_observations(self.reports, EntryPoint)[:1])
        for access in self.find_failures(self.reports)[:MAX_REPORTED_FILE_COUNT]:
            check_name, detail, fix = FAILURE_TEMPLATES[access.kind]
            yield Finding(check_name, FAIL, detail.format(access.name), fix.format(access.name))
        libraries = _get_accessed_names(self.reports, AccessKind.LIBRARY_IMPORT)
        for module in find_locally_installed_modules(libraries):
            detail = f"imports {module}, which is installed here from no package index"
            yield Finding("imports", FAIL, detail, BUILD_BUNDLE)
        if sibling_modules := sorted(_get_accessed_names(self.reports, AccessKind.SIBLING_IMPORT)):
            module_names = ", ".join(sibling_modules)
            detail = f"the competition's runner (1.7.11) would not have found {module_names}"
            fix = f"begin with sys.path.insert(0, {KAGGLE_AGENT_DIRECTORY!r})"
            yield Finding("imports", WARN, detail, fix)

    def find_failures(self, reports: list[GameReport]) -> list[Access]:
        """Return the distinct accesses in `reports` that make the upload unfit, in order."""
        accesses = dict.fromkeys(_get_observations(reports, Access))
        return [access for access in accesses if self.is_failure(access, accesses)]

    def is_failure(self, access: Access, accesses: Collection[Access]) -> bool:
        """Return whether `access` makes the upload unfit, given all the agent's `accesses`."""
        kind, name = access
        if kind in (AccessKind.EXTERNAL_IMPORT, AccessKind.EXTERNAL_WRITE):
            return True
        if kind not in FAILURE_TEMPLATES:
            return False
        is_created = Access(AccessKind.CREATION, name) in accesses
        if is_created and (Path(name).is_absolute() or self.is_single_file):
            return False
        if kind is AccessKind.EXTERNAL_READ:
            return True
        # An agent may try several locations, and find the file in the upload at the last.
        is_uploaded = Access(AccessKind.UPLOAD_READ, Path(name).name) in accesses
        is_reported_as_read = Access(AccessKind.EXTERNAL_READ, name) in accesses
        return not is_uploaded and not is_reported_as_read


def check_in_kaggle_runner(upload: Player, terms: Terms) -> Finding:
    """Return the finding from one game of `upload` in Kaggle's runner, or a warning without it."""
    if not importlib.util.find_spec("kaggle_environments"):
        return Finding(
            RUNNER_CHECK, WARN, "not installed, so not tried", get_install_hint("kaggle")
        )
    job = Job((upload, TRIAL_OPPONENT), dataclasses.replace(terms, engine="kaggle"), [0])
    return _check_forfeits(RUNNER_CHECK, run_job(job).outcomes[0].forfeits, upload, [])


def _get_observations[Observation](
    reports: list[GameReport], observation_type: type[Observation]
) -> list[Observation]:
    return [
        observation
        for report in reports
        for observation in report.observations
        if isinstance(observation, observation_type)
    ]


def _get_accessed_names(reports: list[GameReport], *kinds: AccessKind) -> set[str]:
    return {access.name for access in _get_observations(reports, Access) if access.kind in kinds}


def _check_forfeits(
    game_name: str, forfeits: Sequence[Forfeit], upload: Player, findings: list[Finding]
) -> Finding:
    if not forfeits:
        return Finding(game_name, PASS, "played a full game")
    forfeit = forfeits[0]
    detail = f"forfeited {format_round(forfeit.step)}: {forfeit.cause}"
    fix = choose_remedy(forfeit, upload, findings)
    return Finding(game_name, FAIL, detail, fix, forfeit.traceback)


def _check_actions(summaries: list[GameSummary]) -> Finding:
    none_action_steps = [step for summary in summaries for step in summary.none_action_steps]
    if not none_action_steps:
        return Finding("actions", PASS, "every action is a Python int in range")
    detail = (
        f"returned None {len(none_action_steps)} times, "
        f"first {format_round(none_action_steps[0])}; that plays machine 0"
    )
    return Finding("actions", FAIL, detail, "make every path of the agent return an int")


def _check_time(summaries: list[GameSummary], bank_seconds: float) -> Finding:
    move_seconds = [seconds for summary in summaries for seconds in summary.move_seconds]
    overage_seconds = max(map(_compute_overage_seconds, summaries))
    detail = (
        f"loads in {summaries[0].load_seconds:.2f} s; "
        f"{1e3 * sum(move_seconds) / len(move_seconds):.3f} ms a move, "
        f"{1e3 * max(move_seconds):.1f} ms at most; "
        f"{overage_seconds:.1f} s of the {bank_seconds:g} s bank used"
    )
    if overage_seconds > bank_seconds / 2:
        return Finding("time", WARN, detail, "use less time: Kaggle's machines may be slower")
    return Finding("time", PASS, detail)


def _compute_overage_seconds(summary: GameSummary) -> float:
    """The time bank that a game used. Kaggle charges the loading to the first move."""
    first_move_seconds, *later_move_seconds = summary.move_seconds
    charged_seconds = [summary.load_seconds + first_move_seconds, *later_move_seconds]
    return sum(max(seconds - MOVE_TIMEOUT_SECONDS, 0) for seconds in charged_seconds)
