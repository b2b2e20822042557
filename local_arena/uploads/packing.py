"""Writing an agent file, with any parameters in place of its constants, as an upload."""

import ast
import gzip
import io
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from local_arena.agent_files.functions import FUNCTION_FILE_NAME
from local_arena.agent_files.input_paths import list_data_paths, list_source_paths
from local_arena.agent_files.jobs import Terms
from local_arena.agent_files.player import Player, expand_user_path
from local_arena.agent_files.sources import (
    BUNDLE_SUFFIXES,
    KAGGLE_AGENT_DIRECTORY,
    Sources,
    has_suffix,
    replace_constants,
)
from local_arena.agent_files.static_analysis import parse_source_or_empty
from local_arena.common.errors import InputError
from local_arena.common.outputs import require_distinct, require_writable, write_output
from local_arena.uploads.dependencies import (
    Dependencies,
    collect_dependencies,
    find_included_files,
    require_matching_patterns,
)
from local_arena.uploads.missing_imports import find_local_modules

BUNDLE_MAIN = "main.py"
# It binds no callable, so the entry point stays as it is. Today's runner appends the agent's
# directory to `sys.path`, and removes the last entry once the file has loaded.
PREAMBLE = f"""\
# Added by santa, so that relative paths and the modules beside this file work on Kaggle.
import os, sys
os.chdir("{KAGGLE_AGENT_DIRECTORY}" if os.path.isdir("{KAGGLE_AGENT_DIRECTORY}") else sys.path[-1])
sys.path += [os.getcwd()] * 2
"""


def require_packable(
    player: Player,
    output_path: Path,
    include: Sequence[str],
    should_overwrite: bool,
    other_players: Iterable[Player] = (),
) -> None:
    """Check, before any game, that the upload of `player` can be written at `output_path`.

    Args:
        player: The player to upload.
        output_path: A name that ends in .py, or a bundle's name.
        include: Glob patterns of further files to pack.
        should_overwrite: Whether a file of the user's at `output_path` may be replaced.
        other_players: The command's other players, whose files are inputs too.

    Raises:
        InputError: If `player` has no file or does not fit the format of `output_path`, if a
            pattern matches nothing, or if `output_path` is an input or may not be replaced.
    """
    sources = player.sources
    if not sources:
        raise InputError(f"{player.name} is a built-in, so it has no file to copy: leave out -o")
    if sources.main_name == FUNCTION_FILE_NAME:
        raise InputError("a function cannot be uploaded: write it to a file, and give that")
    players = [player, *other_players]
    require_distinct([output_path], list_source_paths(players), list_data_paths(players))
    local_modules = find_local_modules(replace_constants(sources, player.settings))
    if not _is_bundle(output_path):
        if _is_bundle(player.name) or local_modules or include:
            raise InputError(f"{player.name} is more than one file: name its copy NAME.tar.gz")
        if not has_suffix(output_path, ".py"):
            raise InputError(f"{output_path}: the copy's name must end in .py or .tar.gz")
    elif BUNDLE_MAIN in local_modules:
        raise _create_name_collision_error(player)
    require_matching_patterns([player], include)
    require_writable(output_path, should_overwrite)


def write_upload(
    player: Player,
    output_path: Path,
    terms: Terms,
    include: Sequence[str] = (),
    should_overwrite: bool = False,
) -> Dependencies:
    """Write `player` as one file if `output_path` ends in .py, and else as a bundle.

    Args:
        player: The player to upload. Its parameters are written into its code.
        output_path: The file to write.
        terms: The rules, seed and time bank of the games that find the dependencies.
        include: Glob patterns of further files to pack.
        should_overwrite: Whether a file of the user's at `output_path` may be replaced.

    Returns:
        The files as they were written, and the names of those that were left out.

    Raises:
        InputError: As `require_packable` and `collect_dependencies` do.
    """
    require_packable(player, output_path, include, should_overwrite)
    assert player.sources
    directory = player.sources.directory
    sources, excluded_names = collect_dependencies(player, terms, include, is_for_upload=True)
    files = dict(replace_constants(sources, player.settings).files)
    main_source = files.pop(sources.main_name)
    if directory:
        # A pattern may match the previous output, which is replaced and is not packed.
        included_files = find_included_files(directory, include)
        required_paths = [directory / name for name in files.keys() - included_files]
        require_distinct([output_path], required_paths, [directory / name for name in files])
        files = {
            name: content
            for name, content in files.items()
            if (directory / name).resolve() != output_path.resolve()
        }
    if _is_bundle(output_path):
        if BUNDLE_MAIN in files:
            raise _create_name_collision_error(player)
        if files and directory:
            main_source = _insert_preamble(main_source)
        upload = Sources(BUNDLE_MAIN, {BUNDLE_MAIN: main_source} | files)
        output_bytes = _create_archive(player, upload.files, output_path)
    else:
        upload = Sources(output_path.name, {output_path.name: main_source})
        excluded_names = sorted([*excluded_names, *files])
        output_bytes = main_source
    with write_output(output_path, should_overwrite) as temporary_path:
        temporary_path.write_bytes(output_bytes)
    return Dependencies(upload, excluded_names)


def _is_bundle(path: str | Path) -> bool:
    return has_suffix(path, BUNDLE_SUFFIXES)


def _create_name_collision_error(player: Player) -> InputError:
    return InputError(
        f"{player.name} becomes {BUNDLE_MAIN} in a bundle, but needs another file of that name: "
        "rename that file"
    )


def _insert_preamble(source: bytes) -> bytes:
    """After the docstring and any `from __future__` import, which must come first."""
    tree = parse_source_or_empty(source)
    header_statements = tree.body[:1] if ast.get_docstring(tree) else []
    header_statements += [
        statement
        for statement in tree.body
        if isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    ]
    header_line_count = header_statements[-1].end_lineno if header_statements else 0
    lines = source.splitlines(keepends=True)
    return b"".join([*lines[:header_line_count], PREAMBLE.encode(), *lines[header_line_count:]])


def _create_archive(player: Player, files: dict[str, bytes], output_path: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for header in _get_member_headers(player, files):
            name = PurePosixPath(header.name).as_posix()
            if name != BUNDLE_MAIN and not header.isfile():
                archive.addfile(header)
            elif name in files:
                header.type = tarfile.REGTYPE
                header.size = len(files[name])
                header.linkname = ""
                header.pax_headers = {}
                archive.addfile(header, io.BytesIO(files[name]))
    if has_suffix(output_path, ".tar"):
        return buffer.getvalue()
    return gzip.compress(buffer.getvalue(), mtime=0)


def _get_member_headers(player: Player, file_names: Iterable[str]) -> list[tarfile.TarInfo]:
    """A player that is a bundle already keeps its directories, links and permissions."""
    if _is_bundle(player.name):
        with tarfile.open(expand_user_path(player.name)) as original_archive:
            return original_archive.getmembers()
    headers = [tarfile.TarInfo(name) for name in file_names]
    for header in headers:
        header.mode = 0o755
        header.type = tarfile.DIRTYPE if header.name.endswith("/") else tarfile.REGTYPE
    return headers
