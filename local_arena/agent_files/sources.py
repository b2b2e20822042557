"""An agent's code and data, as bytes that a job can carry."""

import ast
import codecs
import contextlib
import itertools
import posixpath
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from compression.zstd import ZstdError
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from local_arena.agent_files.static_analysis import (
    collect_code,
    find_string_literals,
    parse_source_or_empty,
)
from local_arena.common.errors import InputError
from local_arena.common.paths import MAX_UNPACKED_BYTES

BUNDLE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
NOTEBOOK_SUFFIX = ".ipynb"
AGENT_SUFFIXES = (".py", NOTEBOOK_SUFFIX, *BUNDLE_SUFFIXES)
KAGGLE_ROOT = "/kaggle_simulations"
KAGGLE_AGENT_DIRECTORY = f"{KAGGLE_ROOT}/agent"  # where Kaggle unpacks an upload
MAX_SEARCH_DEPTH = 4  # of the directories in which `find_named_files` looks


class Sources(NamedTuple):
    """An agent's files in memory."""

    main_name: str  # the relative path of the file that Kaggle executes
    # By relative path: a bundle's members, or a plain file with what it imports and names.
    # An empty directory's name ends in a slash.
    files: dict[str, bytes]
    directory: Path | None = None  # whose other files the agent also sees; a bundle has none
    # Relative paths that get a placeholder in a seat's copy, so that using one stops the game.
    omitted_names: frozenset[str] = frozenset()

    @property
    def code(self) -> dict[str, bytes]:
        """The file `main_name`, and the modules among `files` that it imports, directly or not."""
        return collect_code(self.main_name, self.files.get)

    def get_display_directory(self, player_name: str) -> str:
        """Return what a traceback shows as the directory of the player called `player_name`."""
        path = Path(player_name)
        return str(path.parent) if path.name == self.main_name else player_name


def has_suffix(path: str | Path, suffixes: str | tuple[str, ...]) -> bool:
    """Return whether `path` ends in one of the lower-case `suffixes`, in any letter case."""
    return str(path).lower().endswith(suffixes)


def is_os_metadata(path: str) -> bool:
    """Return whether `path` is an AppleDouble file, in which macOS keeps a file's attributes."""
    return PurePosixPath(path).name.startswith("._")


def read_sources(path: Path) -> Sources:
    """Read the agent file or bundle at `path`. Raises InputError if it is invalid or too large."""
    if has_suffix(path, BUNDLE_SUFFIXES):
        return _read_bundle(path)
    require_size_limit(path, path.stat().st_size)
    return collect_sibling_files(path, path.name, {path.name: path.read_bytes()})


def collect_sibling_files(path: Path, main_name: str, initial_files: dict[str, bytes]) -> Sources:
    """Return `initial_files`, plus the files beside `path` that `main_name` imports or names.

    Named files beyond MAX_UNPACKED_BYTES in total stay on disk, and seats copy them from there.
    Raises InputError if a module exceeds that size.
    """
    directory = path.parent.absolute()

    def read_file(name: str) -> bytes | None:
        if name in initial_files or not (directory / name).is_file():
            return initial_files.get(name)
        require_size_limit(path, (directory / name).stat().st_size)
        return (directory / name).read_bytes()

    code = collect_code(main_name, read_file)
    files = initial_files | code
    free_bytes = MAX_UNPACKED_BYTES - sum(map(len, files.values()))
    for size, name in sorted(find_named_files(code, directory)):
        if name not in files and size <= free_bytes:
            free_bytes -= size
            with contextlib.suppress(PermissionError):  # the game reports that, if it matters
                files[name] = (directory / name).read_bytes()
    return Sources(main_name, dict(sorted(files.items())), directory)


def split_path_literals(code: Mapping[str, bytes]) -> Iterator[list[str]]:
    """Yield the components of each string in `code` that could be a path in its directory."""
    for source in code.values():
        for text in find_string_literals(source):
            if not _is_local_absolute_path(text):
                yield [component for component in text.split("/") if component]


def find_named_files(code: Mapping[str, bytes], directory: Path) -> list[tuple[int, str]]:
    """Return the size and relative path of each file in `directory` that `code` names.

    A file is named if every component of its relative path occurs in a string literal.
    """
    components = set(itertools.chain.from_iterable(split_path_literals(code)))
    files, matching_paths = list[Path](), [directory]
    for _ in range(MAX_SEARCH_DEPTH):
        children = (child for parent in matching_paths for child in parent.glob("*"))
        matching_paths = [child for child in children if child.name in components]
        files += filter(Path.is_file, matching_paths)
    return [(file.stat().st_size, file.relative_to(directory).as_posix()) for file in files]


def require_size_limit(path: Path, byte_count: int) -> None:
    """Raise InputError if `byte_count`, of the agent at `path`, exceeds MAX_UNPACKED_BYTES."""
    if byte_count > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: an agent's files may hold {MAX_UNPACKED_BYTES >> 20} MB at most")


def _is_local_absolute_path(text: str) -> bool:
    """Return whether `text` leads to a directory of this computer, and so never into a copy."""
    parent = posixpath.dirname(text)
    return text.startswith("/") and parent != "/" and Path(parent).is_dir()


def _read_bundle(path: Path) -> Sources:
    files, links, directories, total_bytes = {}, {}, set(), 0
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts:
                    raise InputError(f"{path}: {member.name!r} lies outside the bundle")
                if "\\" in member.name:
                    raise InputError(f"{path}: {member.name!r} must have / as its path separator")
                total_bytes += member.size + tarfile.BLOCKSIZE
                require_size_limit(path, total_bytes)
                if member.issym() or member.islnk():
                    link_base = name.parent if member.issym() else PurePosixPath()
                    links[name.as_posix()] = posixpath.normpath(link_base / member.linkname)
                elif member.isfile() and (stream := archive.extractfile(member)):
                    files[name.as_posix()] = stream.read()
                elif member.isdir():
                    directories.add(name.as_posix())
    except (tarfile.TarError, EOFError, zlib.error, LZMAError, ZstdError, OSError) as error:
        if isinstance(error, PermissionError):
            raise
        raise InputError(f"{path}: not a complete .tar.gz archive") from None
    _resolve_links(path, files, links)
    if "main.py" not in files:
        similar_names = [name for name in files if PurePosixPath(name).name.lower() == "main.py"]
        hint = f", not {similar_names[0]}" if similar_names else ""
        raise InputError(f"{path}: a bundle needs main.py at its root{hint}")
    parents = {str(parent) for name in files for parent in Path(name).parents}
    if conflicts := files.keys() & parents:
        raise InputError(f"{path}: {min(conflicts)!r} is both a file and a directory")
    files |= {f"{name}/": b"" for name in directories - parents - files.keys()}
    return Sources("main.py", dict(sorted(files.items())))


def _resolve_links(path: Path, files: dict[str, bytes], links: dict[str, str]) -> None:
    """Add to `files` the target of each of `links`, under the link's name."""
    while links:
        unresolved_count = len(links)
        for link, target in list(links.items()):
            names = [name for name in (*files, *links) if f"{name}/".startswith(f"{target}/")]
            if names and not links.keys() & names:
                files.update({link + name.removeprefix(target): files[name] for name in names})
                sizes = (len(content) + tarfile.BLOCKSIZE for content in files.values())
                require_size_limit(path, sum(sizes))
                del links[link]
        if len(links) == unresolved_count:
            raise InputError(
                f"{path}: {link!r} is a link to {target}, which the bundle lacks: pack with tar -h"
            )


def find_constants(sources: Sources) -> dict[str, ast.expr]:
    """Return the value node of each name's last top-level `NAME = number`.

    Only the main file of `sources` is searched. True and False count as numbers.
    """
    value_nodes = {}
    for statement in parse_source_or_empty(sources.files[sources.main_name]).body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if _is_number(value):
                value_nodes[name] = value
    return value_nodes


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def replace_constants(sources: Sources, constant_values: Mapping[str, float]) -> Sources:
    """Return a copy of `sources` whose main file assigns `constant_values` to those constants."""
    if not constant_values:
        return sources
    source, value_nodes = sources.files[sources.main_name], find_constants(sources)
    line_offsets = [0, *itertools.accumulate(map(len, source.splitlines(keepends=True)))]
    line_offsets[0] = len(source) - len(source.removeprefix(codecs.BOM_UTF8))
    # From the end of the file, so that each replacement leaves the other offsets valid.
    for name in sorted(
        constant_values, key=lambda name: (-value_nodes[name].lineno, -value_nodes[name].col_offset)
    ):
        node = value_nodes[name]
        start_offset = line_offsets[node.lineno - 1] + node.col_offset
        end_offset = line_offsets[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        source = source[:start_offset] + repr(constant_values[name]).encode() + source[end_offset:]
    return sources._replace(files=sources.files | {sources.main_name: source})
