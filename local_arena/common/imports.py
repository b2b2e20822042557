"""The project's files that a module depends on, found without importing it.

Sources are scanned with regular expressions, because every command does this at start-up and
parsing is much slower. Each file is read once, so an edit made while a process runs does not
change the hash of the code that it has loaded.
"""

import functools
import hashlib
import importlib.util
import re
from collections.abc import Callable, Iterable
from pathlib import Path

PACKAGES = ("agent", "local_arena", "submission")
IMPORT_STATEMENT = re.compile(
    r"\n[ \t]*(?:lazy +)?(?:from +([\w.]+) +)?import +(\((?:#.*|[^)])*\)|.*)"
)
QUOTED_NAME = re.compile(r"""["']([\w.-]+)(?=["'/])""")


def find_imported_files(root: Path, module_names: Iterable[str]) -> set[Path]:
    """Return the files of `module_names` and of all that they import, directly or not.

    Lazy imports and imports within functions count. Modules outside `root` are left out.
    """
    return _find_closure(root, module_names, _read_imports)


def find_runtime_files(root: Path, module_names: Iterable[str]) -> set[Path]:
    """Return the files under `root` that `module_names` import or name in strings, transitively.

    The result includes that of `find_imported_files`. A string can name a module by its full dotted
    name, for a subprocess or `import_module`, or a data file or directory beside the file that
    holds the string.
    """
    source_files = _find_closure(root, module_names, _read_module_references)
    return source_files.union(*map(_find_data_files, source_files))


def hash_files(root: Path, files: Iterable[Path]) -> bytes:
    """Return the SHA-256 digest of the contents of `files` and their paths relative to `root`."""
    hasher = hashlib.sha256()
    for file_name in sorted(map(str, files)):
        hasher.update(file_name.removeprefix(str(root)).encode())
        hasher.update(_hash_file(file_name))
    return hasher.digest()


def _find_closure(
    root: Path, module_names: Iterable[str], read_dependencies: Callable[[Path, Path], list[str]]
) -> set[Path]:
    files, pending_names = set[Path](), list(module_names)
    while pending_names:
        file = _find_module_file(root, pending_names.pop())
        if file and file not in files:
            files.add(file)
            pending_names += read_dependencies(root, file)
    return files


@functools.cache
def _find_module_file(root: Path, module_name: str) -> Path | None:
    name_parts = module_name.split(".")
    if name_parts[0] not in PACKAGES or not all(name_parts):
        return None
    stem = "/".join(name_parts)
    return next(filter(Path.is_file, [root / f"{stem}.py", root / stem / "__init__.py"]), None)


@functools.cache
def _read_imports(root: Path, file: Path) -> list[str]:
    module_names = []
    for base_module, import_clause in IMPORT_STATEMENT.findall("\n" + _read_source(str(file))):
        imported_names = re.findall(r"(?:^|,)[\s(]*([\w.*]+)", re.sub("#.*", "", import_clause))
        if not base_module:
            module_names += imported_names
            continue
        if base_module.startswith("."):
            base_module = importlib.util.resolve_name(
                base_module, ".".join(file.parent.relative_to(root).parts)
            )
        base_file = _find_module_file(root, base_module)
        is_package = base_file is not None and base_file.name == "__init__.py"
        for name in imported_names:
            is_submodule = is_package and _find_module_file(root, f"{base_module}.{name}")
            module_names.append(f"{base_module}.{name}" if is_submodule else base_module)
    return module_names


def _read_module_references(root: Path, file: Path) -> list[str]:
    dotted_names = [name for name in _read_quoted_names(file) if "." in name]
    return _read_imports(root, file) + dotted_names


def _find_data_files(source_file: Path) -> list[Path]:
    data_files: list[Path] = []
    for name in _read_quoted_names(source_file) & _list_data_names(source_file.parent):
        path = source_file.with_name(name)
        data_files += [path] if path.is_file() else filter(Path.is_file, path.rglob("[!.]*"))
    return data_files


@functools.cache
def _list_data_names(directory: Path) -> set[str]:
    return {
        path.name
        for path in directory.iterdir()
        if path.suffix != ".py"
        and path.name != "__pycache__"
        and not (path / "__init__.py").exists()
    }


@functools.cache
def _read_quoted_names(file: Path) -> set[str]:
    return set(QUOTED_NAME.findall(_read_source(str(file))))


@functools.cache
def _read_source(file_name: str) -> str:
    return Path(file_name).read_text()


@functools.cache
def _hash_file(file_name: str) -> bytes:
    is_source = file_name.endswith(".py")
    content = _read_source(file_name).encode() if is_source else Path(file_name).read_bytes()
    return hashlib.sha256(content).digest()
