"""Turning a user's policy function and its parameters into self-contained source code."""

import ast
import base64
import inspect
import math
import symtable
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from agent.errors import InputError

LINE_LENGTH = 100
# Their objects are imported by name. Kaggle has them, so their source is never copied.
IMPORTED_PACKAGES = sys.stdlib_module_names | {"numpy", "scipy"}
PROJECT_PACKAGES = ("agent", "local_arena", "submission")


def format_array(array: np.ndarray) -> str:
    """Return a call of the generated file's `decode_array` that evaluates to `array`."""
    base64_text = base64.b64encode(array.tobytes()).decode()
    offsets = range(0, len(base64_text), LINE_LENGTH)
    lines = "".join(base64_text[offset : offset + LINE_LENGTH] + "\n" for offset in offsets)
    return f'decode_array("{array.dtype.str}", {array.shape}, """\n{lines}""")'


def format_value(value: Any, name: str) -> str:
    """Return an expression for `value`: arrays, numbers and strings in dicts, lists and tuples.

    Raises:
        InputError: `value` holds anything else. The message calls it `name`.
    """
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if isinstance(value, Mapping):
        entries = (
            f"{format_value(key, name)}: {format_value(member, f'{name}[{key!r}]')}"
            for key, member in value.items()
        )
        return f"{{{', '.join(entries)}}}"
    if type(value) in (list, tuple):
        members = "".join(
            f"{format_value(member, f'{name}[{index}]')}, " for index, member in enumerate(value)
        )
        return f"[{members}]" if type(value) is list else f"({members})"
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return format_array(array) + ("[()]" if isinstance(value, np.generic) else "")
    raise InputError(
        f"{name} is a {type(value).__name__}, which cannot be written to an agent file: use "
        "numeric arrays, numbers and strings, in dicts, lists and plain tuples"
    )


def format_policy_loader(policy: Callable[..., Any], loader_name: str) -> str:
    """Return the source of a function `loader_name` that defines `policy` and returns it.

    The globals that `policy` uses become the loader's locals, so they clash with no other name.

    Raises:
        InputError: `policy` uses something that cannot be written as source code.
    """
    statements: dict[str, list[ast.stmt]] = {}  # by the name that they bind, in order of execution
    value_by_name: dict[str, Any] = {}

    def define_name(name: str, value: Any) -> None:
        if name in value_by_name:
            if value_by_name[name] is not value:
                raise InputError(f"policy uses two different objects named {name}: rename one")
            return
        value_by_name[name] = value
        if import_statement := _format_import(name, value):
            statements[name] = ast.parse(import_statement).body
        elif not callable(value):
            statements[name] = ast.parse(f"{name} = {format_value(value, name)}").body
        elif name != (definition := _parse_function(value)).name:
            define_name(definition.name, value)
            statements[name] = ast.parse(f"{name} = {definition.name}").body
        else:
            for used_name in sorted(set(_find_global_names(definition)) & value.__globals__.keys()):
                define_name(used_name, value.__globals__[used_name])
            statements[name] = [definition]

    policy_name = _parse_function(policy).name
    define_name(policy_name, policy)
    loader: Any = ast.parse(f"def {loader_name}(): return {policy_name}").body[0]
    loader.body[:0] = [statement for block in statements.values() for statement in block]
    return ast.unparse(loader)


def _format_import(name: str, value: Any) -> str | None:
    """Return the statement that imports `value` as `name`, or None if it is not a library's."""
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in PROJECT_PACKAGES:
            raise InputError(f"policy uses the module {value.__name__}, which Kaggle lacks")
        return f"import {value.__name__} as {name}"
    module_name = getattr(value, "__module__", None) or ""
    attribute_name = getattr(value, "__name__", "")
    is_importable = getattr(sys.modules.get(module_name), attribute_name, None) is value
    if callable(value) and is_importable and module_name.partition(".")[0] in IMPORTED_PACKAGES:
        return f"from {module_name} import {attribute_name} as {name}"
    return None


def _parse_function(function: Any) -> ast.FunctionDef:
    """Return the definition of `function` without annotations, which may name anything."""
    name = getattr(function, "__name__", repr(function))
    requirement = f"policy and what it calls must be plain functions made with def, but {name}"
    if not isinstance(function, FunctionType) or name == "<lambda>":
        raise InputError(f"{requirement} is not one")
    if free_names := function.__code__.co_freevars:
        raise InputError(f"{requirement} uses {free_names[0]} from an enclosing function")
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except OSError, SyntaxError:
        raise InputError(f"{requirement} has no readable source") from None
    if not isinstance(definition, ast.FunctionDef) or definition.decorator_list:
        raise InputError(f"{requirement} is decorated or asynchronous")
    definition.returns = None
    for node in ast.walk(definition):
        if isinstance(node, ast.Global):
            raise InputError(f"{requirement} assigns the global {node.names[0]}")
        if isinstance(node, ast.arg):
            node.annotation = None
    return definition


def _find_global_names(definition: ast.FunctionDef) -> Iterator[str]:
    symbol_tables = [symtable.symtable(ast.unparse(definition), definition.name, "exec")]
    while symbol_tables:
        symbol_table = symbol_tables.pop()
        symbol_tables += symbol_table.get_children()
        for symbol in symbol_table.get_symbols():
            if symbol.is_global() and symbol.is_referenced():
                yield symbol.get_name()
