"""The code that Python 3.7, the competition's version, cannot compile or run."""

import ast
import builtins
import itertools
import json
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

lazy from ruff import find_ruff_bin  # type: ignore[import-untyped]

from local_arena.agent_files.static_analysis import parse_source, parse_source_or_empty
from local_arena.uploads.reachability import get_last_name

RUFF_ARGUMENTS = (
    *("check", "--isolated", "--no-cache", "--ignore-noqa", "--output-format=json"),
    *("--target-version=py37", "--select=E9", "-"),
)
BUILTIN_TYPES = frozenset(
    {"bool", "bytes", "complex", "dict", "float", "frozenset", "int", "list", "set", "str"}
    | {"tuple", "type"}
)
# Classes, and modules of classes, that accept a subscript only since Python 3.9.
GENERIC_PREFIXES = (
    *("collections.abc.", "collections.ChainMap", "collections.Counter", "collections.OrderedDict"),
    *("collections.defaultdict", "collections.deque", "functools.partial", "numpy.dtype"),
    *("numpy.ndarray", "queue.", "re.Match", "re.Pattern"),
)
# Added after Python 3.7, in the modules that agents use.
NEW_NAMES_BY_MODULE = {
    "": "annotationlib compression graphlib tomllib zoneinfo",
    "builtins": "BaseExceptionGroup ExceptionGroup aiter anext frozendict sentinel",
    "contextlib": "aclosing chdir",
    "copy": "replace",
    "dataclasses": "KW_ONLY",
    "datetime": "UTC",
    "enum": "StrEnum",
    "functools": "Placeholder cache cached_property singledispatchmethod",
    "importlib": "metadata",
    "itertools": "batched pairwise",
    "math": "cbrt comb dist exp2 fma isqrt lcm nextafter perm prod sumprod ulp",
    "multiprocessing": "shared_memory",
    "operator": "call",
    "random": "binomialvariate randbytes",
    "statistics": (
        "NormalDist correlation covariance fmean geometric_mean kde linear_regression multimode "
        "quantiles"
    ),
    "types": "EllipsisType GenericAlias NoneType UnionType",
    "typing": (
        "Annotated Concatenate Final Literal LiteralString Never NotRequired ParamSpec Protocol "
        "Required Self SupportsIndex TypeAlias TypeGuard TypeIs TypeVarTuple TypedDict Unpack "
        "assert_never final get_args get_origin override runtime_checkable"
    ),
}
NEW_NAMES = frozenset(
    f"{module}.{name}".removeprefix(".").removeprefix("builtins.")
    for module, names in NEW_NAMES_BY_MODULE.items()
    for name in names.split()
)
NEW_METHODS = frozenset({"bit_count", "is_relative_to", "removeprefix", "removesuffix"})
NEW_KEYWORDS_BY_FUNCTION = {
    **dict.fromkeys(("map", "zip"), ("strict",)),
    **{
        f"bisect.{function}{side}": ("key",)
        for function in ("bisect", "insort")
        for side in ("", "_left", "_right")
    },
    "dataclasses.dataclass": ("kw_only", "match_args", "slots"),
    "dataclasses.field": ("kw_only",),
    "itertools.accumulate": ("initial",),
    "pow": ("base", "exp", "mod"),
    "random.sample": ("counts",),
    "sum": ("start",),
}
BINARY_FUNCTIONS = ("math.gcd", "math.hypot")  # variadic only after Python 3.7


class Incompatibility(NamedTuple):
    line_number: int
    message: str


def find_incompatibilities(source: bytes) -> list[Incompatibility]:
    """Return the constructs in `source` that fail in Python 3.7, in order of line number."""
    tree = parse_source_or_empty(source)
    runtime_errors = _RuntimeChecker(tree).find_errors()
    return sorted([*_run_ruff(source), *_find_syntax_errors(tree, source), *runtime_errors])


def _run_ruff(source: bytes) -> Iterator[Incompatibility]:
    utf8_source = source.decode(errors="replace").encode()  # a module may declare another encoding
    # The environment is empty because variables such as RUFF_OUTPUT_FILE make ruff write files.
    command = [find_ruff_bin(), *RUFF_ARGUMENTS]
    process = subprocess.run(command, input=utf8_source, capture_output=True, env={})
    for diagnostic in json.loads(process.stdout):
        yield Incompatibility(diagnostic["location"]["row"], diagnostic["message"])


def _find_syntax_errors(tree: ast.Module, source: bytes) -> Iterator[Incompatibility]:
    """The syntax of Python 3.8 that ruff accepts for 3.7."""
    for node in ast.walk(tree):
        match node:
            case ast.JoinedStr(values=parts):
                # The parser makes the text of `{x=}` a constant that overlaps the field.
                for text_node, field_node in itertools.pairwise(parts):
                    if _get_end_position(text_node) > (field_node.lineno, field_node.col_offset):
                        yield Incompatibility(field_node.lineno, "Cannot use `=` in an f-string")
            case ast.AnnAssign(value=ast.Tuple() as value) if not _has_parentheses(value, source):
                yield Incompatibility(node.lineno, "An annotated tuple needs parentheses")
            case ast.Try(finalbody=statements):
                for statement in itertools.chain.from_iterable(
                    map(_find_continue_statements, statements)
                ):
                    yield Incompatibility(statement.lineno, "Cannot use `continue` in `finally`")


def _has_parentheses(node: ast.Tuple, source: bytes) -> bool:
    """A subscript after the tuple's text applies to the whole tuple only if it has parentheses."""
    text = ast.get_source_segment(source.decode("utf-8-sig", "replace"), node)
    (statement,) = parse_source(f"{text}[0]".encode()).body
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Subscript)


def _get_end_position(node: ast.expr | ast.stmt | ast.alias | ast.arg) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _find_continue_statements(node: ast.AST) -> Iterator[ast.Continue]:
    """The `continue` statements in `node` that belong to a loop around it."""
    if isinstance(node, ast.Continue):
        yield node
    is_loop = isinstance(node, ast.For | ast.AsyncFor | ast.While)
    for child in getattr(node, "orelse", ()) if is_loop else ast.iter_child_nodes(node):
        yield from _find_continue_statements(child)


class _RuntimeChecker:
    """Finds the expressions and imports that compile in Python 3.7 and then raise."""

    def __init__(self, tree: ast.Module) -> None:
        self.imported_names: dict[str, str] = {}  # the qualified name for each local name
        self.first_bindings: dict[str, tuple[int, int]] = {}  # a line number and a column
        self.dict_names: set[str] = set()
        self.has_lazy_annotations = any(
            isinstance(statement, ast.ImportFrom)
            and statement.module == "__future__"
            and "annotations" in [alias.name for alias in statement.names]
            for statement in tree.body
        )
        self.nodes = list(self.walk_evaluated_nodes(tree))
        for node in self.nodes:
            self.record_binding(node)

    def record_binding(self, node: ast.AST) -> None:
        """Record the names that `node` binds, and whether they refer to imports or dicts."""
        match node:
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    name = alias.asname or alias.name.partition(".")[0]
                    self.bind_name(name, alias)
                    if isinstance(node, ast.ImportFrom):
                        self.imported_names[name] = f"{node.module}.{alias.name}"
                    else:
                        self.imported_names[name] = alias.name if alias.asname else name
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.bind_name(node.name, node)
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                self.bind_name(name, node)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Dict() | ast.DictComp()):
                self.dict_names.add(name)

    def bind_name(self, name: str, node: ast.expr | ast.stmt | ast.alias | ast.arg) -> None:
        """Record the end of `node` as the first binding of `name`, unless one precedes it."""
        position = _get_end_position(node)
        self.first_bindings[name] = min(position, self.first_bindings.get(name, position))

    def walk_evaluated_nodes(self, tree: ast.Module) -> Iterator[ast.AST]:
        """Yield the nodes of `tree`, except literals and unevaluated annotations and branches."""
        stack: list[tuple[ast.AST, bool]] = [(tree, False)]  # recursion overflows on long sums
        while stack:
            node, is_in_function = stack.pop()
            yield node
            skipped_fields = {"annotation", "returns"} if self.has_lazy_annotations else set()
            if isinstance(node, ast.AnnAssign) and is_in_function:
                skipped_fields.add("annotation")
            if isinstance(node, ast.If) and _is_excluded_branch(node.test):
                skipped_fields.add("body")
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                is_in_function = not isinstance(node, ast.ClassDef)
            stack += [
                (child, is_in_function)
                for field, value in ast.iter_fields(node)
                if field not in skipped_fields
                for child in (value if isinstance(value, list) else [value])
                if isinstance(child, ast.AST) and not isinstance(child, ast.Constant)
            ]

    def find_errors(self) -> Iterator[Incompatibility]:
        guarded_nodes = {
            child
            for node in self.nodes
            if isinstance(node, ast.Try) and any(map(_is_version_fallback, node.handlers))
            for statement in node.body
            for child in ast.walk(statement)
        }
        evaluated_nodes = set(self.nodes) - guarded_nodes
        for node in evaluated_nodes:
            if isinstance(node, ast.expr | ast.stmt) and (message := self.describe_error(node)):
                yield Incompatibility(node.lineno, message)
            annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
            if annotation in evaluated_nodes:
                yield from self.find_annotation_errors(annotation)

    def get_qualified_name(self, node: ast.AST) -> str:
        """`math.prod` or `list`; "" if `node` is neither an imported nor a built-in name."""
        match node:
            case ast.Name(id=name):
                return self.imported_names.get(name, "" if name in self.first_bindings else name)
            case ast.Attribute(value=value, attr=attribute):
                parent_name = self.get_qualified_name(value)
                return f"{parent_name}.{attribute}" if parent_name else ""
        return ""

    def describe_error(self, node: ast.AST) -> str:
        """The reason that `node` raises in Python 3.7; "" if none is known."""
        match node:
            case ast.Import(names=aliases):
                return _describe_new_names([alias.name for alias in aliases])
            case ast.ImportFrom(module=str(module), names=aliases, level=0):
                return _describe_new_names(
                    [module, *(f"{module}.{alias.name}" for alias in aliases)]
                )
            case ast.Attribute(attr=name) if name in NEW_METHODS - self.first_bindings.keys():
                return f"The method `{name}` is newer"
            case ast.Name() | ast.Attribute():
                return _describe_new_names([self.get_qualified_name(node)])
            case ast.Subscript(value=value):
                name = self.get_qualified_name(value)
                if name in BUILTIN_TYPES or name.startswith(GENERIC_PREFIXES):
                    return f"Cannot subscript `{name}`: use `typing`, or quote the annotation"
            case (
                ast.BinOp(op=ast.BitOr(), left=left, right=right)
                | ast.AugAssign(op=ast.BitOr(), target=left, value=right)
            ):
                if self.is_type(left) or self.is_type(right):
                    return "Cannot use `|` between types: use `typing.Union`"
                if self.is_dict(left) or (self.is_dict(right) and not isinstance(left, ast.Call)):
                    return "Cannot use `|` between dicts: use `{**a, **b}`"
            case ast.Call():
                return self.describe_call_error(node)
            case ast.FunctionDef(decorator_list=decorators):
                if "functools.lru_cache" in map(self.get_qualified_name, decorators):
                    return "`@lru_cache` needs parentheses"
        return ""

    def describe_call_error(self, call: ast.Call) -> str:
        """Return why Python 3.7 rejects the arguments of `call`, or "" if no reason is known."""
        name = self.get_qualified_name(call.func)
        for keyword in call.keywords:
            if keyword.arg in NEW_KEYWORDS_BY_FUNCTION.get(name, ()):
                return f"The parameter `{keyword.arg}` of `{name}` is newer"
        has_unpacking = any(isinstance(argument, ast.Starred) for argument in call.args)
        if name in BINARY_FUNCTIONS and len(call.args) != 2 and not has_unpacking:
            return f"`{name}` takes exactly two arguments"
        return ""

    def is_type(self, node: ast.expr) -> bool:
        """Return whether `node` is `None` or the name of one of BUILTIN_TYPES."""
        is_none = isinstance(node, ast.Constant) and node.value is None
        return is_none or self.get_qualified_name(node) in BUILTIN_TYPES

    def is_dict(self, node: ast.expr) -> bool:
        """Return whether `node` is a dict literal, comprehension or call, or in `dict_names`."""
        if isinstance(node, ast.Name):
            return node.id in self.dict_names
        is_call = isinstance(node, ast.Call) and self.get_qualified_name(node.func) == "dict"
        return is_call or isinstance(node, ast.Dict | ast.DictComp)

    def find_annotation_errors(self, annotation: ast.expr) -> Iterator[Incompatibility]:
        """Python 3.7 evaluates an annotation at once, and today's Python only on demand."""
        for node in ast.walk(annotation):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
                yield Incompatibility(node.lineno, "Cannot use `|` in an annotation")
            elif isinstance(node, ast.Name) and not self.is_defined(node):
                message = f"`{node.id}` is not defined yet: quote the annotation"
                yield Incompatibility(node.lineno, message)

    def is_defined(self, name_node: ast.Name) -> bool:
        """Return whether `name_node` is a built-in or is bound earlier in the source.

        The result is always True if the source has a wildcard import.
        """
        if hasattr(builtins, name_node.id) or "*" in self.first_bindings:
            return True
        position = self.first_bindings.get(name_node.id)
        return position is not None and position <= (name_node.lineno, name_node.col_offset)


def _describe_new_names(qualified_names: list[str]) -> str:
    for qualified_name in qualified_names:
        for name in (qualified_name, qualified_name.partition(".")[0]):
            if name in NEW_NAMES:
                return f"`{name}` is newer"
    return ""


def _is_excluded_branch(condition: ast.expr) -> bool:
    """Whether an `if` with this `condition` is skipped on Kaggle, or tests for a newer Python."""
    match condition:
        case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()]):
            return True
        case ast.Compare(left=left, ops=[ast.Gt() | ast.GtE()]):
            return get_last_name(left) == "version_info"
    return get_last_name(condition) == "TYPE_CHECKING"


def _is_version_fallback(handler: ast.ExceptHandler) -> bool:
    caught_names = ast.unparse(handler.type) if handler.type else ""
    return any(name in caught_names for name in ("Import", "ModuleNotFound", "AttributeError"))
