"""What an agent's code shows without being run: the modules that it imports, and its strings."""

import ast
import functools
import itertools
import re
import sys
import warnings
from collections.abc import Callable, Iterator

MAX_PATH_LENGTH = 300
# A relative or Kaggle path as the last argument of a call, in the output of `ast.unparse`.
LAST_ARGUMENT_PATTERN = re.compile(r"'(?:/kaggle_simulations/agent)?\.?/?(\w[\w/-]*?)/?'\)+$")


def parse_source(source: bytes) -> ast.Module:
    """Return the syntax tree of `source` without warnings. Raises what `ast.parse` raises."""
    with warnings.catch_warnings(action="ignore"):
        # Kaggle reads UTF-8 whatever the file declares. A byte-order mark forfeits only later.
        return ast.parse(source.decode("utf-8-sig", "replace"))


@functools.lru_cache(maxsize=8)
def parse_source_or_empty(source: bytes) -> ast.Module:
    """Return the syntax tree of `source`, or an empty module if it cannot be parsed."""
    try:
        return parse_source(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return ast.Module([], [])


def find_string_literals(source: bytes) -> Iterator[str]:
    """Yield the strings in `source` that are short enough to be paths.

    An f-string yields its literal parts, and also itself with `{}` for each field.
    """
    for node in ast.walk(parse_source_or_empty(source)):
        match node:
            case ast.Constant(value=str(text)):
                pass
            case ast.JoinedStr(values=parts):
                text = "".join(
                    str(part.value) if isinstance(part, ast.Constant) else "{}" for part in parts
                )
            case _:
                continue
        if len(text) < MAX_PATH_LENGTH:
            yield text


def find_imports(file_name: str, source: bytes) -> Iterator[str]:
    """Yield the dotted names that `source` imports, except under `if __name__ == "__main__"`.

    Relative imports are resolved from `file_name`, the file's path in the agent's directory.
    """
    for statement in parse_source_or_empty(source).body:
        if (
            isinstance(statement, ast.If)
            and ast.unparse(statement.test) == "__name__ == '__main__'"
        ):
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                package_parts = [*file_name.split("/")[: -node.level], *filter(None, [node.module])]
                yield from (".".join([*package_parts, alias.name]) for alias in node.names)


def find_import_directories(source: bytes) -> Iterator[str]:
    """Yield the subdirectories, each with a slash, that `source` adds to `sys.path`."""
    for node in ast.walk(parse_source_or_empty(source)):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Attribute(attr="path"))):
                yield from (f"{name}/" for name in LAST_ARGUMENT_PATTERN.findall(ast.unparse(node)))


def collect_code(main_name: str, read_file: Callable[[str], bytes | None]) -> dict[str, bytes]:
    """Return, by relative path, the file `main_name` and the sibling modules that it imports.

    Indirect imports count. `read_file` returns a file's content, or None if it does not exist.
    """
    sources_by_name: dict[str, bytes] = {}
    pending_names, visited_names, import_directories = [main_name], set(), {""}
    while pending_names:
        file_name = pending_names.pop()
        source = None if file_name in visited_names else read_file(file_name)
        visited_names.add(file_name)
        if source is None:
            continue
        sources_by_name[file_name] = source
        import_directories.update(find_import_directories(source))
        for module_name in find_imports(file_name, source):
            name_parts = module_name.split(".")
            if name_parts[0] not in sys.stdlib_module_names:  # Python looks there first
                stems = ["/".join(name_parts[: depth + 1]) for depth in range(len(name_parts))]
                candidates = itertools.product(import_directories, stems, (".py", "/__init__.py"))
                pending_names += map("".join, candidates)
    return sources_by_name
