"""Whether an agent file or a bundle is fit to submit."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player, PlayerLike, expand_user_path, parse_player
from local_arena.agent_files.workers import create_worker_executor
from local_arena.common.errors import InputError
from local_arena.uploads.dependencies import find_required_files, list_candidate_files, play_trial
from local_arena.uploads.findings import FAIL, Finding, Findings, is_fit
from local_arena.uploads.isolation import isolate_upload
from local_arena.uploads.missing_imports import check_unreached_imports
from local_arena.uploads.remedies import ADD_TO_UPLOAD
from local_arena.uploads.static_checks import check_container, check_source_code
from local_arena.uploads.trial_games import (
    MAX_REPORTED_FILE_COUNT,
    TrialGames,
    check_in_kaggle_runner,
)


def check(
    file: PlayerLike,
    bank: float = Terms.bank,
    real_runner: bool = True,
    source_directory: Path | None = None,
) -> Findings:
    """Check `file` as an upload to Kaggle, without any of the files beside it.

    Args:
        file: The path of an agent file, a notebook or a bundle.
        bank: The time bank, in seconds.
        real_runner: Whether to play a game in Kaggle's runner too, or to warn if it is missing.
        source_directory: The directory that a bundle was built from, in which missing files are
            looked for. The default is the directory of `file`.

    Returns:
        The findings, of which `is_fit` gives the verdict.

    Raises:
        InputError: If `file` is unreadable, a function or a built-in, or has parameters.
    """
    if callable(file):
        raise InputError("a function cannot be uploaded: write it to a file, and check that")
    file_name = file.name if isinstance(file, Player) else str(file)
    findings = Findings(file_name, check_container(expand_user_path(file_name)))
    if any(finding.check == "size" for finding in findings):
        return findings
    player = parse_player(file)
    if not player.sources:
        raise InputError(f"{player.name} is a built-in; `check` takes an agent file or a bundle")
    if player.settings:
        raise InputError("parameters are not uploaded: write them into the file, and check that")
    findings.extend(check_source_code(player.sources))
    if is_fit(findings):
        source_directory = (
            source_directory
            or player.sources.directory
            or expand_user_path(player.name).absolute().parent
        )
        arguments = (player, [source_directory, Path.cwd()], Terms(bank=bank), real_runner)
        with create_worker_executor(1) as executor:
            findings.extend(executor.submit(_check_games, *arguments).result())
    return findings


def _check_games(
    player: Player, user_directories: list[Path], terms: Terms, should_use_runner: bool
) -> list[Finding]:
    assert player.sources
    is_single_file = bool(player.sources.directory)
    upload_sources = isolate_upload(player.sources)
    upload = dataclasses.replace(player, sources=upload_sources)
    trial_games = TrialGames(upload, user_directories, terms, is_single_file)
    findings = list(trial_games.run_checks())
    has_forfeit = any(report.forfeits for report in trial_games.reports)
    if is_fit(findings):
        modules = trial_games.imported_modules
        findings += check_unreached_imports(upload_sources, user_directories, modules)
    if should_use_runner and not has_forfeit:
        findings.append(check_in_kaggle_runner(upload, terms))
    if is_fit(findings) and is_single_file:
        findings += _check_sibling_files(player, upload, terms, trial_games.created_paths)
    return findings


def _check_sibling_files(
    player: Player, upload: Player, terms: Terms, created_paths: set[str]
) -> Iterator[Finding]:
    """Failures for the files that `player` depends on in its directory, however it finds them.

    Files among `created_paths` are the agent's own cache if `upload` plays the same without them.
    """
    assert player.sources
    if not list_candidate_files(player.sources):
        return
    try:
        file_names = find_required_files(player, terms, set()) - {player.sources.main_name}
    except InputError:
        file_names = {"a file beside it"}
    is_all_created = bool(file_names) and file_names <= created_paths
    if is_all_created and play_trial(upload, terms).has_same_games(play_trial(player, terms)):
        return
    for name in sorted(file_names)[:MAX_REPORTED_FILE_COUNT]:
        yield Finding("files", FAIL, f"plays with {name}, which the upload lacks", ADD_TO_UPLOAD)
