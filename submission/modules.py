"""Concatenating modules of `agent` into one namespace, with the meaning of every name kept."""

import ast
import builtins
import importlib.util
import symtable
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import agent
from agent.errors import InputError

CUT_MARKER = "# --- The rest is not needed for play."
NESTED_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Binding(NamedTuple):
    """A top-level name, and what it refers to."""

    name: str
    target: str  # an external dotted name, `alias of <name>`, or the location of a definition


class Module(NamedTuple):
    """A module of `agent`, ready to be concatenated with its dependencies."""

    title: str
    body: str  # the code before CUT_MARKER, with assignments in place of import aliases
    external_imports: list[ast.Import | ast.ImportFrom]
    dependencies: list[str]  # full names of modules of `agent`
    bindings: list[Binding]


def read_modules(module_names: Iterable[str]) -> list[Module]:
    """Read `module_names` and all that they import from `agent`, each after its dependencies.

    Raises:
        InputError: If a module is missing, or has an import that one file cannot express.
    """
    modules, visited_names = list[Module](), set[str]()

    def visit_module(module_name: str) -> None:
        if module_name not in visited_names:
            visited_names.add(module_name)
            module = _read_module(module_name)
            for dependency in module.dependencies:
                visit_module(dependency)
            modules.append(module)

    for module_name in module_names:
        visit_module(module_name)
    return modules


def parse_module(module_name: str, source: str) -> Module:
    """Return the Module for `source`, the code of the module whose full name is `module_name`.

    Raises:
        InputError: If it has an import that one file cannot express.
    """
    source = source.partition(CUT_MARKER)[0]
    tree, lines = ast.parse(source), source.split("\n")
    docstring = ast.get_docstring(tree)
    external_imports, dependencies, bindings = [], [], []

    def replace_statement(node: ast.stmt, replacement: str) -> None:
        line_range = range(node.lineno - 1, node.end_lineno or node.lineno)
        lines[line_range.start : line_range.stop] = [replacement] + [""] * (len(line_range) - 1)

    if docstring is not None:
        replace_statement(tree.body[0], "")
    for node in tree.body:
        location = f"{module_name} line {node.lineno}"
        if not isinstance(node, ast.Import | ast.ImportFrom):
            if any(_find_agent_modules(child, module_name) for child in ast.walk(node)):
                raise InputError(f"{location} nests an import from agent: move it to the top level")
            bindings += [
                Binding(bound_name, location) for bound_name in set(_find_bound_names(node))
            ]
            continue
        aliases = []
        if agent_modules := _find_agent_modules(node, module_name):
            _require_inlinable(node, agent_modules, location)
            dependencies += agent_modules
            aliases = [alias for alias in node.names if alias.asname not in (None, alias.name)]
            bindings += [Binding(str(alias.asname), f"alias of {alias.name}") for alias in aliases]
        elif getattr(node, "module", None) != "__future__":
            external_imports.append(node)
            bindings += _find_import_bindings(node)
        replace_statement(node, "".join(f"{alias.asname} = {alias.name}\n" for alias in aliases))
    return Module(
        docstring or module_name, "\n".join(lines), external_imports, dependencies, bindings
    )


def require_distinct_names(modules: Iterable[Module]) -> None:
    """Raise InputError if one top-level name has two meanings in `modules`."""
    target_by_name: dict[str, str] = {}
    for module in modules:
        for name, target in module.bindings:
            if target_by_name.setdefault(name, target) != target:
                targets = f"{target_by_name[name]}; {target}"
                raise InputError(f"{name} is defined twice in agent/ ({targets}): rename one")
            if hasattr(builtins, name):
                raise InputError(f"{name} ({target}) would hide Python's built-in: rename it")


def require_defined_names(modules: list[Module]) -> None:
    """Raise InputError if one of `modules` uses a global name that none of them binds."""
    defined_names = {binding.name for module in modules for binding in module.bindings}
    source = "\n".join(["from __future__ import annotations", *(module.body for module in modules)])
    symbol_tables = [symtable.symtable(source, "main.py", "exec")]
    while symbol_tables:
        symbol_table = symbol_tables.pop()
        symbol_tables += symbol_table.get_children()
        for symbol in symbol_table.get_symbols():
            name = symbol.get_name()
            is_defined = name in defined_names or name.startswith("__") or hasattr(builtins, name)
            if symbol.is_global() and symbol.is_referenced() and not is_defined:
                raise InputError(
                    f"agent/ uses {name}, which the built file would not define: import it with "
                    f"`from agent.MODULE import {name}`, and define it above {CUT_MARKER!r}"
                )


def _read_module(module_name: str) -> Module:
    module_path = Path(agent.__file__).parents[1] / f"{module_name.replace('.', '/')}.py"
    if not module_path.is_file():
        raise InputError(f"agent/ imports {module_name}, but {module_path} does not exist")
    return parse_module(module_name, module_path.read_text())


def _find_agent_modules(node: ast.AST, importer_name: str) -> list[str]:
    """Return the modules of `agent` that `node` imports, if it is an import statement."""
    module_names = []
    if isinstance(node, ast.Import):
        module_names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        relative_name = "." * node.level + (node.module or "")
        module_names = [
            importlib.util.resolve_name(relative_name, importer_name.rpartition(".")[0])
        ]
    return [name for name in module_names if name.partition(".")[0] == "agent"]


def _require_inlinable(
    node: ast.Import | ast.ImportFrom, agent_modules: list[str], location: str
) -> None:
    """Refuse an import that binds a module object: the built file has none."""
    is_plain_import = len(node.names) == 1 and not node.names[0].asname
    if "agent" in agent_modules or (isinstance(node, ast.Import) and not is_plain_import):
        raise InputError(
            f"{location} has `{ast.unparse(node)}`, which one file cannot express: "
            "write `from agent.MODULE import NAME`"
        )


def _find_import_bindings(node: ast.Import | ast.ImportFrom) -> Iterator[Binding]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield Binding(alias.asname or alias.name, f"{node.module}.{alias.name}")
        elif alias.asname:
            yield Binding(alias.asname, alias.name)
        else:
            package = alias.name.partition(".")[0]
            yield Binding(package, package)


def _find_bound_names(node: ast.AST) -> Iterator[str]:
    """Yield the names that `node` binds in its own scope."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from (binding.name for binding in _find_import_bindings(node))
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, NESTED_SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _find_bound_names(child)
