"""The modules that a game could import and that the upload lacks."""

import re
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path, PurePosixPath

from local_arena.agent_files.loader import LIBRARY_DIRECTORIES, PROJECT_PACKAGES
from local_arena.agent_files.sources import Sources
from local_arena.agent_files.static_analysis import find_import_directories
from local_arena.uploads.findings import FAIL, Finding
from local_arena.uploads.reachability import (
    MODULE_SUFFIXES,
    ImportStatement,
    find_module_files,
    find_reachable_code,
)
from local_arena.uploads.remedies import BUILD_BUNDLE, INCLUDE_MODULE, INSTALL_OR_INCLUDE


def is_library(module: str) -> bool:
    """Return whether the top-level `module` is installed. It then hides one beside the agent."""
    return PathFinder.find_spec(module, LIBRARY_DIRECTORIES) is not None


def find_local_modules(sources: Sources) -> set[str]:
    """Return the files of `sources`, besides its main file, that a game could import."""
    file_names = find_reachable_code(sources).file_names - {sources.main_name}
    return {name for name in file_names if not is_library(_get_top_level_name(name))}


def check_local_imports(sources: Sources) -> Iterator[Finding]:
    """Yield a failure if `sources` imports from this project, or a single file from a sibling."""
    reachable_code = find_reachable_code(sources)
    local_names = set(map(_get_top_level_name, reachable_code.file_names - {sources.main_name}))
    imported_names = {statement.module.partition(".")[0] for statement in reachable_code.imports}
    if project_names := imported_names & PROJECT_PACKAGES - local_names:
        quoted_names = ", ".join(sorted(project_names))
        detail = f"imports {quoted_names} from this project, which Kaggle does not have"
        yield Finding("imports", FAIL, detail, "copy the code you need into the file")
    if sources.directory and (sibling_files := find_local_modules(sources)):
        detail = f"imports {', '.join(sorted(sibling_files))}, which the upload lacks"
        yield Finding("imports", FAIL, detail, BUILD_BUNDLE)


def check_unreached_imports(
    upload: Sources, user_directories: Iterable[Path], imported_modules: Collection[str]
) -> Iterator[Finding]:
    """Yield a failure for each module that `upload` lacks and that only rare games import.

    Args:
        upload: The files that Kaggle would get.
        user_directories: The directories in which a missing module may be found.
        imported_modules: The dotted names of the modules that the trial games imported.
    """
    reachable_code = find_reachable_code(upload)
    subdirectories = {"."} | {str(PurePosixPath(name).parent) for name in reachable_code.file_names}
    for file_name in reachable_code.file_names:
        subdirectories.update(find_import_directories(upload.files[file_name]))
    search_path = [
        (directory, PurePosixPath(subdirectory))
        for directory in user_directories
        for subdirectory in sorted(subdirectories)
    ]
    findings_by_module: dict[str, Finding] = {}
    for statement in reachable_code.imports:
        if not statement.module_paths or is_library(statement.module_paths[0]):
            continue
        missing_paths = [
            module_path
            for module_path in statement.module_paths
            if module_path.replace("/", ".") not in imported_modules
            and not _has_module(upload, module_path)
        ]
        source_location = f"{statement.scope.file_name}, line {statement.line_number}"
        if file_names := list(_find_user_files(missing_paths, search_path)):
            module = file_names[-1]
            fix = INCLUDE_MODULE.format(" ".join(f"--include {name}" for name in file_names))
        elif missing_paths and _is_fatal(statement, missing_paths[0], upload):
            module, fix = missing_paths[0].replace("/", "."), INSTALL_OR_INCLUDE
        else:
            continue
        detail = f"{source_location}: a game may import {module}, which is missing from the upload"
        findings_by_module.setdefault(module, Finding("imports", FAIL, detail, fix))
    yield from findings_by_module.values()


def _get_top_level_name(file_name: str) -> str:
    return re.split("[/.]", file_name)[0]


def _has_module(upload: Sources, module_path: str) -> bool:
    """As source, bytecode, an extension module or a package directory."""
    pattern = re.compile(rf"(^|/){re.escape(module_path)}(/|\.pyc?$|\.([\w-]+\.)?so$)")
    return any(map(pattern.search, upload.files))


def _find_user_files(
    module_paths: list[str], search_path: list[tuple[Path, PurePosixPath]]
) -> Iterator[str]:
    """The relative path of the source of each of `module_paths` that the user has."""
    for module_path in module_paths:
        yield from [
            str(subdirectory / f"{module_path}{suffix}")
            for directory, subdirectory in search_path
            for suffix in MODULE_SUFFIXES
            if (directory / subdirectory / f"{module_path}{suffix}").is_file()
        ][:1]


def _is_fatal(statement: ImportStatement, missing_path: str, upload: Sources) -> bool:
    """Whether `statement` forfeits a game that executes it, given that `missing_path` is absent.

    The trial games have already shown what happens outside functions.
    """
    if statement.scope.is_guarded or not statement.scope.is_in_function:
        return False
    package_path, _, name = missing_path.rpartition("/")
    if not package_path:
        return True
    # The name may be an attribute of the parent module instead of a submodule.
    attribute_pattern = re.compile(rf"\b{re.escape(name)}\b|import \*|__getattr__".encode())
    parent_files = find_module_files(package_path, upload.files)
    is_directory = any(f"/{package_path}/" in f"/{file_name}" for file_name in upload.files)
    can_be_attribute = any(attribute_pattern.search(upload.files[file]) for file in parent_files)
    return is_directory and name != "*" and not can_be_attribute
