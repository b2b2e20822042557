"""Whether the callable that Kaggle takes from a file is the intended agent."""

import inspect
from types import FunctionType
from typing import Any, NamedTuple

from local_arena.uploads.findings import FAIL, PASS, WARN, Finding


class EntryPoint(NamedTuple):
    """A picklable description of the callable that Kaggle calls."""

    name: str
    is_function: bool
    is_class: bool
    has_observation_parameter: bool
    likely_agent_name: str  # of another function that looks more like the agent; else ""


def describe_entry_point(entry_point: Any, namespace: dict[str, Any]) -> EntryPoint:
    """Return the description of `entry_point`, the last callable in the agent's `namespace`."""
    return EntryPoint(
        name=getattr(entry_point, "__name__", f"an instance of {type(entry_point).__name__}"),
        is_function=inspect.isroutine(entry_point),
        is_class=inspect.isclass(entry_point),
        has_observation_parameter=not inspect.isfunction(entry_point)
        or entry_point.__code__.co_argcount > 0,
        likely_agent_name=_find_likely_agent_name(entry_point, namespace),
    )


def check_entry_point(entry_point: EntryPoint) -> Finding:
    """Return a failure if `entry_point` cannot be the agent, a warning if suspect, else a pass."""
    detail = f"Kaggle calls {entry_point.name}, the last callable in the file"
    if entry_point.likely_agent_name or entry_point.is_class:
        status = (
            WARN if entry_point.has_observation_parameter and not entry_point.is_class else FAIL
        )
        agent_name = entry_point.likely_agent_name or "your agent function"
        fix = f"move {agent_name} to the end, if it is your agent"
        return Finding("entry point", status, detail, fix)
    if entry_point.is_function:
        return Finding("entry point", PASS, detail)
    fix = "end the file with a plain function: the competition's runner forfeits anything else"
    return Finding("entry point", WARN, detail, fix)


def _is_agent_like(function: FunctionType) -> bool:
    code = function.__code__
    first_parameter = code.co_varnames[0] if code.co_argcount else ""
    return "agent" in function.__name__.lower() or first_parameter.startswith("obs")


def _find_likely_agent_name(entry_point: Any, namespace: dict[str, Any]) -> str:
    is_callable_instance = not inspect.isroutine(entry_point) and not inspect.isclass(entry_point)
    if is_callable_instance or (inspect.isfunction(entry_point) and _is_agent_like(entry_point)):
        return ""
    local_functions = [
        value
        for value in namespace.values()
        if inspect.isfunction(value) and value.__globals__ is namespace
    ]
    candidates = list(filter(_is_agent_like, local_functions))
    if not candidates and entry_point not in local_functions:  # a class, or an imported function
        candidates = [
            function for function in local_functions if function.__code__.co_argcount in (1, 2)
        ]
    return candidates[-1].__name__ if candidates else ""
