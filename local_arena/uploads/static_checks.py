"""The checks of an upload that need no game."""

import ast
import codecs
import importlib.util
import json
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse

from local_arena.agent_files.sources import (
    BUNDLE_SUFFIXES,
    KAGGLE_AGENT_DIRECTORY,
    Sources,
    has_suffix,
)
from local_arena.agent_files.static_analysis import parse_source, parse_source_or_empty
from local_arena.uploads.compatibility import find_incompatibilities
from local_arena.uploads.findings import FAIL, PASS, WARN, Finding
from local_arena.uploads.missing_imports import check_local_imports
from local_arena.uploads.reachability import find_reachable_code
from local_arena.uploads.remedies import FIX_ERROR, REPLACE_DUNDER_FILE

MAX_UPLOAD_BYTES = 100_000_000  # the limit in Kaggle's other simulation contests
GZIP_MAGIC = b"\x1f\x8b"
SAVE_AS_UTF8 = "save the file as UTF-8"


def check_container(path: Path) -> Iterator[Finding]:
    """Yield a failure if the upload at `path` is too large, or is a bundle but not a .tar.gz."""
    if not has_suffix(path, (".py", *BUNDLE_SUFFIXES)) or not path.is_file():
        return
    if (byte_count := path.stat().st_size) > MAX_UPLOAD_BYTES:
        detail = f"{byte_count / 1e6:.1f} MB, over the limit of {MAX_UPLOAD_BYTES / 1e6:.0f} MB"
        yield Finding("size", FAIL, detail, "leave out what the agent never reads, or shrink it")
    if has_suffix(path, BUNDLE_SUFFIXES):
        with path.open("rb") as file:
            is_gzipped = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
        if not is_gzipped:
            fix = "pack it with `tar -czf submission.tar.gz -C DIRECTORY .`"
            yield Finding("bundle", FAIL, "not compressed with gzip, as Kaggle needs", fix)
        elif has_suffix(path, ".tar"):
            yield Finding("bundle", FAIL, "not named .tar.gz, as Kaggle needs", "rename it")


def check_source_code(sources: Sources) -> Iterator[Finding]:
    """Yield the findings on the encoding, syntax, portability and imports of `sources`."""
    main_source = sources.files[sources.main_name]
    if failure := _check_parsing(main_source):
        yield failure
        return
    yield Finding("encoding", PASS, "UTF-8 without a byte-order mark")
    # This is only a warning, since the trial games show whether the line is executed.
    if line_number := _find_first_use(main_source, "__file__", (ast.Name,)):
        detail = f"line {line_number} uses __file__, which Kaggle leaves undefined"
        yield Finding("__file__", WARN, detail, REPLACE_DUNDER_FILE)
    for file_name in sorted(find_reachable_code(sources).file_names):
        yield from _check_competition_compatibility(file_name, sources.files[file_name])
    yield from check_local_imports(sources)


def find_locally_installed_modules(modules: set[str]) -> Iterator[str]:
    """Yield those of the installed `modules` that were copied in or built from a directory."""
    distributions_by_module = metadata.packages_distributions() if modules else {}
    for module in sorted(modules):
        if distributions := distributions_by_module.get(module):
            origin_text = metadata.distribution(distributions[0]).read_text("direct_url.json")
            origin = json.loads(origin_text or "{}")
            if "dir_info" in origin and Path(unquote(urlparse(origin["url"]).path)).is_dir():
                yield module
        elif (spec := importlib.util.find_spec(module)) and (spec.origin or "").endswith(".py"):
            yield module


def _check_parsing(source: bytes) -> Finding | None:
    """The failure if Kaggle cannot decode or parse `source`."""
    if source.startswith(codecs.BOM_UTF8):
        fix = f"{SAVE_AS_UTF8} without a byte-order mark"
        return Finding("encoding", FAIL, "starts with a byte-order mark, which forfeits", fix)
    try:
        source.decode()
        parse_source(source)
    except UnicodeDecodeError as error:
        return Finding("encoding", FAIL, f"not UTF-8: {error}", SAVE_AS_UTF8)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "text", None) or ""
        if b"\0" in source:
            fix = SAVE_AS_UTF8
        elif line.lstrip().startswith(("%", "!")):
            fix = "remove this notebook command"
        else:
            fix = FIX_ERROR
        return Finding("syntax", FAIL, str(error).replace("<unknown>, ", ""), fix, line)
    return None


def _check_competition_compatibility(file_name: str, source: bytes) -> Iterator[Finding]:
    """Warnings for what works today, but not in Python 3.7 or version 1.7.11 of the runner."""
    for line_number, message in find_incompatibilities(source)[:1]:
        detail = f"{file_name}, line {line_number}: Python 3.7 cannot run it. {message}"
        yield Finding("syntax", WARN, detail, "avoid it if you need the Python 3.7 of 2021")
    if line_number := _find_first_use(source, "__raw_path__", (ast.Constant, ast.Attribute)):
        detail = f"{file_name}, line {line_number}: the competition's runner (1.7.11) had none"
        yield Finding(
            "__raw_path__", WARN, detail, f"replace it with a path in {KAGGLE_AGENT_DIRECTORY}/"
        )


def _find_first_use(source: bytes, identifier: str, node_types: tuple[type[ast.expr], ...]) -> int:
    """The first line number at which one of `node_types` holds `identifier`; 0 if none does."""
    line_numbers = [
        node.lineno
        for node in ast.walk(parse_source_or_empty(source))
        if isinstance(node, node_types) and identifier in vars(node).values()
    ]
    return min(line_numbers, default=0)
