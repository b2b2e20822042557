"""The `import` statements that some game could execute, found without running the code.

Trial games show what an agent usually imports. This analysis covers the remaining games, so it
over-approximates: a function is reachable as soon as reachable code mentions its name.
"""

import ast
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from local_arena.agent_files.sources import Sources
from local_arena.agent_files.static_analysis import parse_source_or_empty

MODULE_SUFFIXES = (".py", "/__init__.py")
# Any other decorator may call or register what it decorates.
PASSIVE_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "property", "cached_property", "dataclass", "contextmanager"}
    | {"cache", "lru_cache", "jit", "njit"}
)
# These can reach a function whose name the code never mentions.
REFLECTION_NAMES = frozenset({"globals", "eval", "exec", "getmembers", "__subclasses__"})
IMPORT_FUNCTIONS = ("import_module", "__import__")
CONSTANT_EXPRESSION_NODES = ast.Constant | ast.Name | ast.Tuple | ast.Compare | ast.cmpop | ast.Load

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Scope(NamedTuple):
    """The position of a statement."""

    file_name: str
    is_in_function: bool = False
    is_guarded: bool = False  # by a `try` statement or `contextlib.suppress`


class ImportStatement(NamedTuple):
    """`import module`, or `from module import attribute`, with `module` made absolute."""

    scope: Scope
    line_number: int
    module: str
    attribute: str = ""

    @property
    def module_paths(self) -> list[str]:
        """The suffix-less path of each module that it may load: `a`, `a/b` for `import a.b`."""
        name_parts = [part for part in (*self.module.split("."), self.attribute) if part]
        return ["/".join(name_parts[: index + 1]) for index in range(len(name_parts))]


class ReachableCode(NamedTuple):
    file_names: set[str]  # the main file, and the modules that `imports` resolve to
    imports: list[ImportStatement]  # except those of the standard library


def find_reachable_code(sources: Sources) -> ReachableCode:
    """Return the files of `sources` and their imports that a game could execute.

    Code is unreachable if it is in a function that nothing reachable mentions, or in a branch that
    a constant excludes: `if __name__ == "__main__"`, `if TYPE_CHECKING`, or `if DEBUG` after the
    only assignment `DEBUG = False`.
    """
    analysis = _ReachabilityAnalysis(sources)
    analysis.process_worklist()
    return ReachableCode(analysis.file_names, sorted(analysis.imports))


def find_module_files(module_path: str, file_names: Iterable[str]) -> list[str]:
    """Return the `file_names` that are the source of `module_path` under some `sys.path` entry."""
    path_suffixes = tuple(f"/{module_path}{suffix}" for suffix in MODULE_SUFFIXES)
    return [name for name in file_names if f"/{name}".endswith(path_suffixes)]


def get_last_name(node: ast.AST) -> str:
    """Return `b` for the expressions `b`, `a.b` and `a.b(...)`, and "" for any other `node`."""
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


class _ReachabilityAnalysis:
    """A worklist of syntax nodes. A deferred node joins it when one of its names is mentioned."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.file_names: set[str] = set()
        self.imports: set[ImportStatement] = set()
        self.worklist: list[tuple[ast.AST, Scope]] = []
        self.deferred_nodes: dict[str, list[tuple[ast.AST, Scope]]] = defaultdict(list)
        self.mentioned_names: set[str] = set()
        self.has_reflection = False
        self.string_literals: set[str] = set()
        self.computed_imports: list[tuple[ImportStatement, str]] = []  # with a literal prefix
        self.constants_by_file: dict[str, dict[str, Any]] = {}
        self.assigned_attributes = {
            node.attr
            for source in sources.code.values()
            for node in ast.walk(parse_source_or_empty(source))
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        }

    def process_worklist(self) -> None:
        self.add_file(self.sources.main_name)
        for name in self.find_entry_point_names():
            self.mention_name(name)
        while self.worklist:
            while self.worklist:
                self.visit_node(*self.worklist.pop())
            self.expand_computed_imports()
            if self.has_reflection:
                for name in list(self.deferred_nodes):
                    self.mention_name(name)

    def add_file(self, file_name: str) -> None:
        """Mark `file_name` as reachable and queue its top-level statements, if it is new."""
        if file_name not in self.file_names:
            self.file_names.add(file_name)
            tree = parse_source_or_empty(self.sources.files[file_name])
            self.constants_by_file[file_name] = _find_constants(tree, self.assigned_attributes)
            self.add_block(tree.body, Scope(file_name))

    def add_block(self, block: list[ast.stmt], scope: Scope) -> None:
        """Queue the statements of `block` that can execute, each with `scope`."""
        statements = _get_live_statements(block, self.constants_by_file[scope.file_name])
        self.worklist += [(statement, scope) for statement in statements]

    def add_import(self, statement: ImportStatement) -> None:
        """Record `statement` and add the files it may load, unless it imports a standard module."""
        is_standard = statement.module.partition(".")[0] in sys.stdlib_module_names
        if is_standard or statement in self.imports:
            return
        self.imports.add(statement)
        for module_path in statement.module_paths:
            for file_name in find_module_files(module_path, self.sources.files):
                self.add_file(file_name)

    def defer_node(self, name: str, node: ast.AST, scope: Scope) -> None:
        """Queue `node` with `scope` once `name` is mentioned; immediately if it already was."""
        is_mentioned = name in self.mentioned_names
        (self.worklist if is_mentioned else self.deferred_nodes[name]).append((node, scope))

    def mention_name(self, name: str) -> None:
        """Record that reachable code uses `name`, and queue the nodes deferred under it."""
        self.mentioned_names.add(name)
        self.worklist += self.deferred_nodes.pop(name, [])

    def find_entry_point_names(self) -> set[str]:
        """The last unconditional definition of the main file, and every name bound after it."""
        main_name = self.sources.main_name
        body = parse_source_or_empty(self.sources.files[main_name]).body
        statements = list(_get_live_statements(body, self.constants_by_file[main_name]))
        deleted_names = {
            get_last_name(target)
            for statement in statements
            if isinstance(statement, ast.Delete)
            for target in statement.targets
        }
        entry_names, bound_names = set[str](), set[str]()
        for statement in statements:
            statement_names = set(_find_bound_names(statement)) - deleted_names
            if isinstance(statement, Definition) and statement_names - bound_names:
                entry_names.clear()
            entry_names |= statement_names
            bound_names |= statement_names
        self.has_reflection |= "*" in entry_names
        return entry_names

    def visit_node(self, node: ast.AST, scope: Scope) -> None:
        """Process the reachable `node` in `scope`: record its imports and the names it uses."""
        match node:
            case ast.Constant(value=int() | float()):
                pass  # a shortcut, since embedded weights can be most of a file
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.visit_function(node, scope)
            case ast.ClassDef():
                self.visit_class(node, scope)
            case ast.Import() | ast.ImportFrom():
                self.visit_import(node, scope)
            case _:
                self.record_mentions(node, scope)
                self.add_children(node, scope)

    def add_children(self, node: ast.AST, scope: Scope) -> None:
        """Queue the children of `node` with `scope`.

        They are marked as guarded if `node` is a `try` with handlers or a `with suppress(...)`.
        """
        is_suppressed = isinstance(node, ast.With) and any(
            get_last_name(with_item.context_expr) == "suppress" for with_item in node.items
        )
        has_handlers = isinstance(node, ast.Try | ast.TryStar) and bool(node.handlers)
        if is_suppressed or has_handlers:
            scope = scope._replace(is_guarded=True)
        for _, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            if children and isinstance(children[0], ast.stmt):
                self.add_block(children, scope)
            else:
                self.worklist += [(item, scope) for item in children if isinstance(item, ast.AST)]

    def record_mentions(self, node: ast.AST, scope: Scope) -> None:
        """Record the name, string, reflection or dynamic import in `node`, but not its children.

        A dynamic import is attributed to `scope`.
        """
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                self.mention_name(name)
                self.has_reflection |= name in REFLECTION_NAMES
            case ast.Attribute(attr=name):
                self.mention_name(name)
                self.has_reflection |= name in REFLECTION_NAMES - {"eval"}  # torch has `.eval()`
            case ast.Constant(value=str(text)):
                self.mention_name(text)
                self.string_literals.add(text)
            case ast.Call(args=[_, attribute_name, *_]) if get_last_name(node) == "getattr":
                self.has_reflection |= not isinstance(attribute_name, ast.Constant)
            case ast.Call(args=[module_name, *_]) if get_last_name(node) in IMPORT_FUNCTIONS:
                self.visit_import_call(module_name, scope)

    def visit_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, scope: Scope) -> None:
        """Queue the parameters and decorators of `node` with `scope`, and defer its body.

        The body is reachable without a mention if the function is a module's `__getattr__` or has a
        decorator outside PASSIVE_DECORATORS.
        """
        self.worklist += [(child, scope) for child in (node.args, *node.decorator_list)]
        self.defer_node(node.name, ast.Module(node.body, []), Scope(scope.file_name, True))
        is_module_hook = node.name == "__getattr__" and not node.col_offset
        if _has_active_decorator(node) or is_module_hook:
            self.mention_name(node.name)

    def visit_class(self, node: ast.ClassDef, scope: Scope) -> None:
        """Queue the children of `node` with `scope`, and defer its implicitly called methods.

        Python calls special methods, and a base class may call any method, so their bodies become
        reachable when the class's name is mentioned.
        """
        self.add_children(node, scope)
        has_base_class = any(get_last_name(base) != "object" for base in node.bases)
        for method in node.body:
            if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
                self.has_reflection |= method.name == "__init_subclass__"
                if has_base_class or method.name.startswith("__"):
                    body = ast.Module(method.body, [])
                    self.defer_node(node.name, body, Scope(scope.file_name, True))
        if _has_active_decorator(node):
            self.mention_name(node.name)

    def visit_import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        """Add an `ImportStatement` with `scope` for each name that `node` imports.

        After `import a as b`, a mention of `b` also counts as a mention of `a`.
        """
        for alias in node.names:
            if alias.asname:
                self.defer_node(alias.asname, ast.Name(alias.name, ast.Load()), scope)
            if isinstance(node, ast.Import):
                self.add_import(ImportStatement(scope, node.lineno, alias.name))
            else:
                package_parts = scope.file_name.split("/")[: -node.level] if node.level else []
                module = ".".join(filter(None, [*package_parts, node.module]))
                self.add_import(ImportStatement(scope, node.lineno, module, alias.name))

    def visit_import_call(self, module_name: ast.expr, scope: Scope) -> None:
        """Record a call in `scope` of one of IMPORT_FUNCTIONS, with the argument `module_name`.

        A string literal is added as an import. For any other expression, its literal prefix is
        stored for `expand_computed_imports`.
        """
        match module_name:
            case ast.Constant(value=str(module)):
                self.add_import(ImportStatement(scope, module_name.lineno, module.lstrip(".")))
                return
            case (
                ast.JoinedStr(values=[ast.Constant(value=str(prefix)), *_])
                | ast.BinOp(left=ast.Constant(value=str(prefix)))
            ):
                prefix = prefix.partition("%")[0]
            case _:
                prefix = ""
        # The name is a guess, so it counts only where the user has a module of that name.
        statement = ImportStatement(scope._replace(is_guarded=True), module_name.lineno, "")
        self.computed_imports.append((statement, prefix))

    def expand_computed_imports(self) -> None:
        """Assume that a computed module name ends with any string of the reachable code."""
        for statement, prefix in self.computed_imports:
            for module in [prefix + text for text in self.string_literals]:
                if all(part.isidentifier() for part in module.split(".")):
                    self.add_import(statement._replace(module=module))


def _has_active_decorator(node: Definition) -> bool:
    return not PASSIVE_DECORATORS.issuperset(map(get_last_name, node.decorator_list))


def _find_bound_names(statement: ast.stmt) -> Iterator[str]:
    """The names that `statement` binds in its own scope by a definition or a `from` import."""
    stack: list[ast.AST] = [statement]
    while stack:
        node = stack.pop()
        if isinstance(node, Definition):
            yield node.name
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.asname or alias.name for alias in node.names)
        elif not isinstance(node, ast.expr):
            stack += ast.iter_child_nodes(node)


def _find_constants(tree: ast.Module, assigned_attributes: set[str]) -> dict[str, Any]:
    """The value of each top-level `NAME = literal` that nothing else assigns."""
    assignment_counts = Counter(assigned_attributes)
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                assignment_counts[name] += 1
            case ast.alias():
                assignment_counts[node.asname or node.name] += 1
    # Kaggle executes the file without a `__name__`, so Python finds that of `builtins`.
    constants: dict[str, Any] = {"__name__": "builtins", "TYPE_CHECKING": False}
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=value))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant(value=value))
            ) if assignment_counts[name] == 1:
                constants[name] = value
    return constants


def _evaluate_condition(condition: ast.expr, constants: Mapping[str, Any]) -> bool | None:
    """The truth value of `condition`; None if it depends on more than `constants`."""
    match condition:
        case ast.Attribute(attr="TYPE_CHECKING"):
            return False
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            operand_value = _evaluate_condition(operand, constants)
            return None if operand_value is None else not operand_value
        case ast.BoolOp(op=operator, values=operands):
            operand_values = {_evaluate_condition(operand, constants) for operand in operands}
            short_circuit_value = isinstance(operator, ast.Or)
            if short_circuit_value in operand_values:
                return short_circuit_value
            return None if None in operand_values else not short_circuit_value
    if not all(isinstance(node, CONSTANT_EXPRESSION_NODES) for node in ast.walk(condition)):
        return None
    try:  # It only compares literals and names, so it runs none of the agent's code.
        with warnings.catch_warnings(action="ignore"):
            code = compile(ast.Expression(condition), "<condition>", "eval")
        return bool(eval(code, {"__builtins__": {}}, constants))
    except NameError, TypeError:
        return None


def _get_live_statements(block: list[ast.stmt], constants: Mapping[str, Any]) -> Iterator[ast.stmt]:
    """`block` up to its first `return` or `raise`, with each constant `if` resolved."""
    for statement in block:
        statements: Iterable[ast.stmt] = [statement]
        if isinstance(statement, ast.If):
            condition_value = _evaluate_condition(statement.test, constants)
            if condition_value is not None:
                branch = statement.body if condition_value else statement.orelse
                statements = _get_live_statements(branch, constants)
        for live_statement in statements:
            yield live_statement
            if isinstance(live_statement, ast.Return | ast.Raise):
                return
