"""The files and modules that an agent uses, recorded by an audit hook in the seat's process."""

import enum
import os
import re
import sys
import time
import traceback
from pathlib import Path, PurePath
from types import FrameType
from typing import Any, NamedTuple

from local_arena.agent_files.channel import GameSettings, SeatChannel
from local_arena.agent_files.libraries import get_module_spec
from local_arena.agent_files.loader import (
    LIBRARY_DIRECTORIES,
    PROJECT_PACKAGES,
    UNREACHABLE_PREFIX,
    AgentFile,
    AgentFunction,
    get_module_location,
)
from local_arena.agent_files.seat import answer_turns, enter_agent_directory, finalize_agent
from local_arena.uploads.entry_point import describe_entry_point
from local_arena.uploads.isolation import WRITABLE_DIRECTORIES, is_system_path
from local_arena.uploads.reachability import MODULE_SUFFIXES

MAX_PROFILED_SECONDS = 5.0  # of a game's moves, after the loading
INHERITED_VARIABLE_PATTERN = re.compile(  # the agent sees no other environment variable
    r"PATH|HOME|USER|LANG|TZ|TMPDIR|(LC|LD|DYLD|CONDA|OMP|OPENBLAS|MKL|OBJC|JE|NUMBA)_\w+|PYTHON\w+"
)


class Operation(enum.Enum):
    """What the agent's code does with a path."""

    READ = enum.auto()
    WRITE = enum.auto()
    MAKE_DIRECTORIES = enum.auto()  # with any missing parents
    LIST = enum.auto()
    STAT = enum.auto()
    PASS_AS_ARGUMENT = enum.auto()  # to native code or a subprocess; it may not be a path


class AccessKind(enum.Enum):
    """What an operation or an import means for the upload."""

    EXTERNAL_READ = enum.auto()  # of a user's file outside the upload
    EXTERNAL_LOOKUP = enum.auto()  # a test for such a file, or a failed attempt to open one
    EXTERNAL_WRITE = enum.auto()  # into a directory that Kaggle lacks
    EXTERNAL_IMPORT = enum.auto()  # of a user's module outside the upload
    RELATIVE_LOOKUP = enum.auto()  # of an uploaded file, relative to the working directory
    UPLOAD_READ = enum.auto()
    CREATION = enum.auto()  # of a path that did not exist
    LIBRARY_IMPORT = enum.auto()
    SIBLING_IMPORT = enum.auto()  # of an uploaded module that only today's runner would find


class Access(NamedTuple):
    kind: AccessKind
    name: str  # a path, or the name of a module


class GameSummary(NamedTuple):
    """The observations of one seat that are complete only when its game ends."""

    load_seconds: float
    move_seconds: list[float]
    none_action_steps: list[int]
    imported_modules: frozenset[str]


class ObserverSettings(NamedTuple):
    user_directories: list[Path]  # in which the user may have meant a relative path
    should_profile: bool = False  # slow, but shows STAT and PASS_AS_ARGUMENT operations
    should_hide_home: bool = False


class Observer:
    """Sends each `Access` to the worker at once, since the game may end in a crash."""

    def __init__(
        self, channel: SeatChannel, agent_file: AgentFile, user_directories: list[Path]
    ) -> None:
        """Install the hooks, and remove the user's own entries from `sys.path`."""
        self.channel = channel
        self.agent_file = agent_file
        self.user_directories = user_directories
        self.hidden_root = Path(f"{agent_file.root}{UNREACHABLE_PREFIX}")
        self.handled_operations: set[tuple[str, Operation]] = set()
        self.created_directories: set[Path] = set()  # or that it would create if they were missing
        self.profiling_deadline = float("inf")
        self.known_modules = set(sys.modules)
        self.removed_sys_path = [Path(entry) for entry in sys.path if not is_system_path(entry)]
        sys.path[:] = filter(is_system_path, sys.path)
        sys.meta_path.append(self)
        sys.addaudithook(self.handle_audit_event)

    def send_access(self, kind: AccessKind, name: str | Path) -> None:
        """Send the worker an `Access` of `kind` to `name`, a path or a module name."""
        self.channel.send_message("observed", Access(kind, str(name)))

    def handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Record the path among the `arguments` of an audit `event`, if it has one."""
        match event:
            case "open":
                path, _, flags = arguments
                is_write = flags & (os.O_WRONLY | os.O_RDWR)
                self.record_operation(path, Operation.WRITE if is_write else Operation.READ)
                if flags & os.O_RDWR and not flags & (os.O_TRUNC | os.O_EXCL):
                    self.record_operation(path, Operation.READ)
            case "os.rename":
                self.record_operation(arguments[1], Operation.WRITE)
            case "os.mkdir":
                caller = sys._getframe(1)
                is_recursive = caller.f_code.co_name == "makedirs" or caller.f_locals.get("parents")
                operation = Operation.MAKE_DIRECTORIES if is_recursive else Operation.WRITE
                self.record_operation(arguments[0], operation)
            case "os.listdir" | "os.scandir" | "os.chdir":
                self.record_operation(arguments[0], Operation.LIST)
            case "sqlite3.connect" | "ctypes.dlopen":
                self.record_operation(arguments[0], Operation.READ)
            case "ctypes.call_function" | "subprocess.Popen":
                for argument in arguments[1]:
                    self.record_operation(argument, Operation.PASS_AS_ARGUMENT)
            case "os.system":
                for argument in os.fsdecode(arguments[0]).split():
                    self.record_operation(argument.strip("\"'"), Operation.PASS_AS_ARGUMENT)

    def handle_profile_event(self, frame: FrameType, event: str, _: Any) -> None:
        """Record what has no audit event: tests for a path, and paths passed to a library."""
        if event != "call" or not frame.f_back:
            return
        if time.perf_counter() > self.profiling_deadline:
            sys.setprofile(None)
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "genericpath":
            path = frame.f_locals.get("path", frame.f_locals.get("s"))
            self.record_operation(path, Operation.STAT)
        elif (
            package not in sys.stdlib_module_names
            and frame.f_back.f_code.co_filename.startswith(str(self.agent_file.root))
            and frame.f_code.co_filename.startswith(LIBRARY_DIRECTORIES)
        ):
            for argument in list(frame.f_locals.values()):
                nested_values = argument.values() if type(argument) is dict else argument
                for value in nested_values if type(argument) in (dict, tuple) else [argument]:
                    self.record_operation(value, Operation.PASS_AS_ARGUMENT)

    def record_operation(self, value: object, operation: Operation) -> None:
        """Classify the first `operation` by the agent on `value`, if that is a path."""
        if not issubclass(type(value), str | bytes | PurePath):
            return
        text = os.fsdecode(value)  # type: ignore[arg-type]
        path = os.path.abspath(text)  # noqa: PTH100 (it drops each `..`)
        if is_system_path(path) or path in WRITABLE_DIRECTORIES:
            return
        if (path, operation) not in self.handled_operations and self.is_called_by_agent():
            self.handled_operations.add((path, operation))
            self.classify_operation(Path(path), operation)

    def is_called_by_agent(self) -> bool:
        """Return False for the arena's own operations, and for those of a library's import."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            file_name = frame.f_code.co_filename
            if file_name.startswith(str(self.agent_file.root)):
                break
            if "importlib" in file_name or frame.f_code in UNOBSERVED_CODE_OBJECTS:
                return False
        return True

    def classify_operation(self, path: Path, operation: Operation) -> None:
        """Send the accesses that `operation` on the absolute `path` amounts to."""
        agent_directory = self.agent_file.path.parent
        is_write = operation in (Operation.WRITE, Operation.MAKE_DIRECTORIES)
        is_present = Path.is_dir if operation is Operation.LIST else Path.is_file
        if path.is_relative_to(self.hidden_root):
            original_path = "/" / path.relative_to(self.hidden_root)
            if is_write:
                self.send_access(AccessKind.CREATION, original_path)
            elif not path.exists() and is_present(original_path):
                self.send_access(AccessKind.EXTERNAL_LOOKUP, original_path)
        elif not path.is_relative_to(self.agent_file.root):
            if is_write:
                self.classify_external_write(path, operation is Operation.MAKE_DIRECTORIES)
            elif is_present(path) and operation is Operation.STAT:
                self.send_access(AccessKind.EXTERNAL_LOOKUP, path)
            elif is_present(path):
                self.send_access(AccessKind.EXTERNAL_READ, path)
        elif is_present(path):
            self.send_access(AccessKind.UPLOAD_READ, path.name)
        elif operation is not Operation.PASS_AS_ARGUMENT or path.suffix:
            base_directory = agent_directory if path.is_relative_to(agent_directory) else Path.cwd()
            relative_name = os.path.relpath(path, base_directory)
            if is_write:
                self.send_access(AccessKind.CREATION, relative_name)
            elif is_present(agent_directory / relative_name):
                self.send_access(AccessKind.RELATIVE_LOOKUP, relative_name)
            elif any(is_present(directory / relative_name) for directory in self.user_directories):
                self.send_access(AccessKind.EXTERNAL_LOOKUP, relative_name)

    def classify_external_write(self, path: Path, is_directory: bool) -> None:
        """Report a write to `path`, which is outside the agent's root directory.

        Sends CREATION if `path` does not exist, and EXTERNAL_WRITE if its parent exists here but
        would not on Kaggle. `is_directory` means that the agent creates `path` as a directory with
        any missing parents, which is never an EXTERNAL_WRITE.
        """
        if not path.exists():
            self.send_access(AccessKind.CREATION, path)
        if is_directory or str(path.parent) in WRITABLE_DIRECTORIES:
            self.created_directories.add(path)
        elif path.parent.exists() and self.created_directories.isdisjoint(path.parents):
            self.send_access(AccessKind.EXTERNAL_WRITE, path)

    def record_hidden_files(self) -> None:
        """Report the files that native code has written under the initially empty hidden root."""
        for path in self.hidden_root.rglob("*"):
            if path.is_file() and path.stat().st_size:  # SQLite leaves an empty file on a read
                self.send_access(AccessKind.CREATION, "/" / path.relative_to(self.hidden_root))

    def find_spec(self, module_name: str, *_: object) -> None:
        """Report a failed import of the module `module_name` if the user has it outside the upload.

        This is the last finder in `sys.meta_path`, so only failing imports reach it, including
        those whose error the agent catches. It always returns None, so the import still fails.
        """
        for suffix in MODULE_SUFFIXES:
            file_name = module_name.replace(".", "/") + suffix
            if not any(self.agent_file.path.parent.rglob(file_name)):
                for directory in (*self.user_directories, *self.removed_sys_path):
                    if (directory / file_name).is_file():
                        return self.send_access(AccessKind.EXTERNAL_IMPORT, directory / file_name)
        return None

    def record_new_modules(self, is_loading: bool) -> None:
        """Classify and report the top-level modules that were imported since the last call.

        `is_loading` says whether they were imported while the agent file was loading. Only then can
        one be a SIBLING_IMPORT.
        """
        agent_directory = str(self.agent_file.path.parent)
        for module_name in sys.modules.keys() - self.known_modules:
            self.known_modules.add(module_name)
            module_path = get_module_location(get_module_spec(sys.modules[module_name]))
            if "." in module_name or not module_path or module_name in PROJECT_PACKAGES:
                continue
            if module_path.startswith(f"{agent_directory}/{module_name}"):
                if is_loading and agent_directory not in map(os.path.normpath, sys.path):
                    self.send_access(AccessKind.SIBLING_IMPORT, module_name)
            elif "-packages/" in module_path:
                self.send_access(AccessKind.LIBRARY_IMPORT, module_name)
            elif not module_path.startswith((*LIBRARY_DIRECTORIES, f"{self.agent_file.root}/")):
                self.send_access(AccessKind.EXTERNAL_IMPORT, module_path)


UNOBSERVED_CODE_OBJECTS = (
    Observer.classify_operation.__code__,
    Observer.record_hidden_files.__code__,
    Observer.find_spec.__code__,
    AgentFile.format_traceback.__code__,
)


def play_observed_seat(
    observer_settings: ObserverSettings,
    channel: SeatChannel,
    agent_file: AgentFile,
    seat: int,
    game_settings: GameSettings,
) -> None:
    """Play `seat` as `play_seat` does, but under an `Observer` and in Kaggle's conditions.

    The working directory is not the agent's, imports count against the time bank, and the user's
    environment variables are unset. `channel` gets an `EntryPoint`, each `Access` and, if the
    process survives, a `GameSummary`.
    """
    enter_agent_directory(agent_file, seat, game_settings)
    _imitate_kaggle_environment(agent_file.root, observer_settings.should_hide_home)
    observer = Observer(channel, agent_file, observer_settings.user_directories)
    get_time = time.perf_counter  # looked up before the agent can patch it
    namespace: dict[str, Any] = {}
    load_seconds = 0.0
    move_seconds: list[float] = []
    none_action_steps: list[int] = []

    def send_entry_point(entry_point: Any) -> None:
        channel.send_message("observed", describe_entry_point(entry_point, namespace))

    def load_agent() -> AgentFunction:
        nonlocal load_seconds
        sys.setprofile(observer.handle_profile_event if observer_settings.should_profile else None)
        load_start_time = get_time()
        get_action = agent_file.load_agent(namespace, send_entry_point)
        load_seconds = get_time() - load_start_time
        observer.record_new_modules(is_loading=True)
        observer.profiling_deadline = get_time() + MAX_PROFILED_SECONDS

        def get_timed_action(observation: Any, configuration: Any) -> Any:
            step, start_time = observation["step"], get_time()
            action = get_action(observation, configuration)
            move_seconds.append(get_time() - start_time)
            if action is None:
                none_action_steps.append(step)
            return action

        return get_timed_action

    answer_turns(channel, agent_file, seat, game_settings, load_agent)
    sys.setprofile(None)
    observer.record_new_modules(is_loading=False)
    observer.record_hidden_files()
    summary = GameSummary(load_seconds, move_seconds, none_action_steps, frozenset(sys.modules))
    channel.send_message("observed", summary)
    finalize_agent()


def _imitate_kaggle_environment(root: Path, should_hide_home: bool) -> None:
    working_directory = root / "kaggle" / "working"
    working_directory.mkdir(parents=True)
    os.chdir(working_directory)
    for name in list(os.environ):
        if not INHERITED_VARIABLE_PATTERN.fullmatch(name):
            del os.environ[name]
    hidden_home = f"{root}{UNREACHABLE_PREFIX}{Path.home()}"
    for directory in (*WRITABLE_DIRECTORIES, Path.home()):
        Path(f"{root}{UNREACHABLE_PREFIX}{directory}").mkdir(parents=True, exist_ok=True)
    if should_hide_home:
        os.environ["HOME"] = hidden_home
