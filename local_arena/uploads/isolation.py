"""An upload as Kaggle would get it, with absolute paths to the user's files redirected.

A redirected path has the prefix `UNREACHABLE_PREFIX`, which leads into the seat's private root.
"""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from local_arena.agent_files.loader import LIBRARY_DIRECTORIES, UNREACHABLE_PREFIX
from local_arena.agent_files.sources import Sources

SYSTEM_PREFIXES = (  # of the paths that any computer has
    *("/proc/", "/sys/", "/dev/", "/etc/", "/bin/", "/lib/", "/lib64/", "/System/", "/Library/"),
    *(
        f"{prefix}/{directory}/"
        for prefix in ("/usr", "/usr/local", sys.prefix, sys.base_prefix)
        for directory in ("bin", "lib", "lib64", "share")
    ),
    *LIBRARY_DIRECTORIES,
)
WRITABLE_DIRECTORIES = ("/", "/tmp", "/var/tmp")  # that Kaggle has too
ABSOLUTE_PATH_LITERAL = re.compile(rb"""(?<=["'])/[^"'\n\0]{1,300}""")


def is_system_path(path: str | Path) -> bool:
    """Return whether the absolute `path` belongs to the operating system, Python or a library."""
    return f"{path}/".startswith(SYSTEM_PREFIXES)


def isolate_upload(sources: Sources) -> Sources:
    """Return the files of `sources` that Kaggle would get: a whole bundle, or else the main file.

    An agent may try the user's original of an uploaded file first, so such paths are redirected.
    """
    files = (
        {sources.main_name: sources.files[sources.main_name]}
        if sources.directory
        else sources.files
    )
    file_names = files.keys() - {sources.main_name}

    def is_original(path: Path) -> bool:
        if str(path) in WRITABLE_DIRECTORIES:
            return False
        if path.is_file():
            return any(path.name == Path(name).name for name in file_names)
        return path.is_dir() and any((path / name).is_file() for name in file_names)

    return _redirect_paths(Sources(sources.main_name, files), is_original)


def hide_external_files(upload: Sources, paths: Iterable[Path]) -> Sources:
    """Return `upload` with the top-level directories of the absolute `paths` redirected.

    The agent then finds them empty, as in its first game on Kaggle, and writes nothing into them.
    """
    top_directories = {path.parts[:2] for path in paths}
    return _redirect_paths(upload, lambda path: path.parts[:2] in top_directories)


def _redirect_paths(upload: Sources, should_redirect: Callable[[Path], bool]) -> Sources:
    def redirect_literal(literal: re.Match[bytes]) -> bytes:
        path = Path(literal[0].decode(errors="replace"))
        if is_system_path(path) or not should_redirect(path):
            return literal[0]
        return UNREACHABLE_PREFIX.encode() + literal[0]

    redirected_code = {
        name: ABSOLUTE_PATH_LITERAL.sub(redirect_literal, source)
        for name, source in upload.code.items()
    }
    return upload._replace(files=upload.files | redirected_code)
