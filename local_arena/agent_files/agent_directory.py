"""Selecting the part of an agent's directory that is copied for a seat.

A *name* here is a POSIX path relative to that directory. A subdirectory's name ends in a slash.
"""

import contextlib
import fnmatch
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from local_arena.agent_files.sources import Sources, split_path_literals
from local_arena.common.paths import MAX_UNPACKED_BYTES

MAX_UNNAMED_ENTRY_COUNT = 2000  # bounds the time to make a copy
WORKER_PREFIX = "santa-worker-"  # of the temporary directory that holds a worker's copies
IGNORED_PREFIXES = ("__pycache__", "._", WORKER_PREFIX)
WILDCARD = re.compile(r"[*?[%{]")  # in a glob pattern or a format string
FORMAT_FIELD = re.compile(r"\{[^{}]*\}|%\d*[ds]")
DIGIT_PATTERN = re.compile(r"\d")


def list_entries(directory: Path, parent: str = "") -> list[str]:
    """Return the sorted names in the subdirectory `parent` of `directory`; none if unreadable.

    Symbolic links count as their targets. A dangling link is skipped, and a link that would make
    a traversal cyclic is listed without a slash.
    """
    names = []
    with contextlib.suppress(OSError), os.scandir(directory / parent) as entries:
        for entry in entries:
            name = parent + entry.name
            if entry.name.startswith(IGNORED_PREFIXES):
                continue
            if not entry.is_symlink():
                names.append(f"{name}/" if entry.is_dir() else name)
            elif (directory / name).is_dir() and not _is_cyclic(directory, name):
                names.append(f"{name}/")
            elif (directory / name).exists():
                names.append(name)
    return sorted(names)


def _is_cyclic(directory: Path, link_name: str) -> bool:
    target = (directory / link_name).resolve()
    ancestors = (directory / parent for parent in Path(link_name).parents)
    return any(ancestor.resolve().is_relative_to(target) for ancestor in ancestors)


def is_tool_directory(directory: Path, name: str) -> bool:
    """Return whether `name` in `directory` is Git's data or a virtual environment.

    These hold no data of an agent, so a seat sees them as empty unless the code names them.
    """
    if not name.endswith("/"):
        return False
    return Path(name).name == ".git" or os.path.isfile(directory / name / "pyvenv.cfg")  # noqa: PTH113


def walk_names(directory: Path, name: str) -> Iterator[str]:
    """Yield `name` and, if it is a subdirectory of `directory`, every name below it."""
    yield name
    if name.endswith("/"):
        for child in list_entries(directory, name):
            yield from walk_names(directory, child)


def walk_paths(path: Path) -> Iterator[Path]:
    """Yield `path` and, if it is a directory, every path below it."""
    yield path
    for child in list_entries(path):
        yield from (path / name for name in walk_names(path, child))


def select_copied_names(sources: Sources) -> list[str]:
    """Return the names that are copied from `sources.directory` besides `sources.files`.

    These are all that the code names, then as many others as fit the budget. Subdirectories come
    first, then files in order of size. A bundle has no directory, so its list is empty.
    """
    if not (directory := sources.directory):
        return []
    named_sizes = _get_sizes(directory, list(find_named_entries(sources, directory)))
    sizes = dict(named_sizes)
    other_sizes = _get_sizes(directory, _select_small_groups(directory))
    free_bytes = MAX_UNPACKED_BYTES
    for name in sorted(other_sizes, key=other_sizes.__getitem__):
        if name not in named_sizes and name not in sources.files:
            free_bytes -= max(other_sizes[name], 0)
            if free_bytes >= 0:
                sizes[name] = other_sizes[name]
    return sorted(sizes.keys() - sources.files.keys(), key=lambda name: (sizes[name], name))


def _get_sizes(directory: Path, names: list[str]) -> dict[str, int]:
    """Return the size of each readable regular file, and -1 for each readable subdirectory."""
    sizes = {}
    for name in names:
        path = directory / name
        if os.access(path, os.R_OK):
            if name.endswith("/"):
                sizes[name] = -1
            elif path.is_file():
                sizes[name] = path.stat().st_size
    return sizes


def find_named_entries(sources: Sources, directory: Path) -> Iterator[str]:
    """Yield the names in `directory` whose every component occurs in a string of `sources.code`.

    A subdirectory brings its whole tree, unless the code only uses it as the prefix of a literal
    path: `logs/0.json` names one file, whereas `logs` and `logs/*.json` name all of `logs`.
    A pattern such as `*.bin` or `model{}.bin` names every entry that it matches.
    """
    components, tree_components = set(), set()
    for literal in split_path_literals(sources.code):
        components.update(literal)
        tree_components.update(literal[-1:])
        component_pairs = itertools.pairwise(literal)
        tree_components.update(
            parent for parent, child in component_pairs if WILDCARD.search(child)
        )
    patterns = filter(None, map(_get_glob_pattern, tree_components))
    pattern_regex = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
    pending_directories = [""]
    while pending_directories:
        parent = pending_directories.pop()
        for name in list_entries(directory, parent):
            component = name.removeprefix(parent).removesuffix("/")
            is_match = pattern_regex.match(component) and not is_tool_directory(directory, name)
            if is_match or component in tree_components:
                yield from walk_names(directory, name)
            elif component in components and name.endswith("/"):
                yield name
                pending_directories.append(name)


def _get_glob_pattern(component: str) -> str | None:
    """Return `component` as a glob pattern, or None if it is literal or too general for a name."""
    if component[0].isalpha():  # so that `{}.json`, which could be any name, selects nothing
        component = FORMAT_FIELD.sub("*", component)
    is_specific = any(character.isalpha() for character in component)
    return component if "*" in component and is_specific else None


def _select_small_groups(directory: Path) -> list[str]:
    """Take whole groups, smallest first, so that many logs displace nothing."""
    # Top-level subdirectories always exist, so that `glob("models*/v1")` may test their type.
    selected_names = [name for name in list_entries(directory) if name.endswith("/")]
    max_entry_count = len(selected_names) + MAX_UNNAMED_ENTRY_COUNT
    for group in sorted(_group_entries(directory), key=len):
        if len(selected_names) + len(group) <= max_entry_count:
            selected_names += group
    return selected_names


def _group_entries(directory: Path, parent: str = "") -> Iterator[list[str]]:
    """Yield each subdirectory's tree, and each series of files whose names differ in digits.

    A top-level subdirectory that exceeds the budget is split into groups in the same way.
    """
    names_by_series = defaultdict(list)
    for name in list_entries(directory, parent):
        if not name.endswith("/"):
            names_by_series[DIGIT_PATTERN.sub("", name)].append(name)
            continue
        if is_tool_directory(directory, name):
            continue
        subtree = list(itertools.islice(walk_names(directory, name), MAX_UNNAMED_ENTRY_COUNT + 1))
        if len(subtree) <= MAX_UNNAMED_ENTRY_COUNT:
            yield subtree
        elif not parent:
            yield from _group_entries(directory, name)
    yield from names_by_series.values()
