"""The advice that `check` gives for each kind of failure."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from local_arena.agent_files.forfeits import CLOSED_STREAM_CAUSE
from local_arena.agent_files.player import Player
from local_arena.agent_files.sources import KAGGLE_AGENT_DIRECTORY, NOTEBOOK_SUFFIX
from local_arena.episodes.record import Forfeit
from local_arena.uploads.findings import FAIL, Finding

BUILD_BUNDLE = "submit a .tar.gz with the agent and its files beside it, as `santa build` makes"
ADD_TO_UPLOAD = f"{BUILD_BUNDLE}; give it relative paths, and --include any file that it misses"
INCLUDE_MODULE = (
    "give `santa build` {}; or, if no game needs the module, "
    'move the import under `if __name__ == "__main__":`'
)
INSTALL_OR_INCLUDE = (
    "install a library here and check again; add a module of your own with `santa build --include`"
)
USE_ABSOLUTE_PATH = (
    f"open it as {KAGGLE_AGENT_DIRECTORY}/{{}}: Kaggle's runner never enters the agent's directory"
)
REPLACE_DUNDER_FILE = (
    f"replace __file__ with a path in {KAGGLE_AGENT_DIRECTORY}/, or embed the data in the file; "
    "only today's runner has configuration['__raw_path__']"
)
RUN_NOTEBOOK = (
    "only a notebook's %%writefile cells are read, and its other cells are not run: "
    "run the notebook, and check the files that it writes"
)
REGENERATE_PICKLE = (
    "the pickle is from another version of its library: write it again with this version and "
    "Kaggle's, or save the model in a version-independent format"
)
FIX_ERROR = "fix the error at the line shown"
FIX_SIGNATURE = "put the agent last in the file, taking (observation, configuration)"

UNPICKLING_CALL_PATTERN = re.compile(r"\b(loads?|read_pickle)\(")
PICKLE_VERSION_ERROR_PATTERN = re.compile(
    r"No module named '\w+\.|Can't get attribute|module '[\w.]+' has no attribute"
    r"|incompatible dtype|__setstate__|_unpickle"
)
MISSING_FILE_ERROR_PATTERN = re.compile("FileNotFound|OSError|ModuleNotFound|[Cc]ould not open")
# Each pattern is searched for in a forfeit's cause and error messages. The first match applies.
REMEDY_BY_ERROR_PATTERN = {
    "not a Python int": "return int(machine)",
    "outside 0": "return a machine from 0 to configuration['banditCount'] - 1",
    "time bank": "keep each move under 0.25 s; only the overruns come out of the bank",
    "sys.exit": "remove the sys.exit call, or any parse_args: an agent must return a move",
    "exit code": "remove the os._exit call: an agent must return a move",
    "crashed: (Killed|Terminated)|MemoryError": "use less memory, or free some and check again",
    "crashed": "find the native code that crashes, at the line shown",
    "'__file__'": REPLACE_DUNDER_FILE,
    "'__name__'|relative import": "import a module of the bundle by its plain name, with no dot",
    "'(get_ipython|display)'": "remove this call, which only a notebook has",
    "ModuleNotFoundError": INSTALL_OR_INCLUDE,
    "module 'numpy' has no attribute|removed in the NumPy": (
        "it was written for an older NumPy: np.int is now int, np.float float, np.Inf np.inf"
    ),
    "only (0-dimensional|length-1|size-1) arrays|only integer scalar arrays": (
        "take the number out of the array with [0] or .item(), or drop size=1: "
        "today's NumPy turns no array into an int"
    ),
    "Population must be a sequence": "today's Python samples no set: pass sorted(...)",
    "'DataFrame' object has no attribute 'append'": "use pd.concat: today's pandas has no append",
    f"I/O operation on closed file|{re.escape(CLOSED_STREAM_CAUSE)}": (
        "Kaggle's runner closes sys.stdout and sys.stderr after each move: look them up at each "
        "use, as in print(..., file=sys.stderr), and neither keep nor close them"
    ),
    "object has no attribute '__raw_path__'": (
        f"write {KAGGLE_AGENT_DIRECTORY}/main.py, or configuration['__raw_path__']: "
        "Kaggle's runner has it as a key, not as an attribute"
    ),
    "'Struct' object has no attribute|KeyError: '(thresholds|last_actions|agent_index)'": (
        "an observation has step, agentIndex, reward, lastActions and remainingOverageTime; "
        "a configuration has banditCount, decayRate, sampleResolution and episodeSteps"
    ),
    r"environ\[": "give the value in the file: Kaggle has none of your environment variables",
    "FileNotFoundError": ADD_TO_UPLOAD,
    "nothing to call": "define `def agent(observation, configuration)` last in the file",
}


def choose_remedy(forfeit: Forfeit, player: Player, findings: list[Finding]) -> str:
    """Return the advice for a `forfeit` of `player`.

    The earlier `findings`, on its entry point and its files, take precedence where they explain
    the forfeit better than the error message does.
    """
    failures = [finding for finding in findings if finding.status == FAIL]
    remedies = [failure.fix for failure in failures if failure.check == "entry point"]
    if MISSING_FILE_ERROR_PATTERN.search(forfeit.traceback):
        remedies += [failure.fix for failure in failures]
    is_notebook = NOTEBOOK_SUFFIX in player.name.lower()
    if is_notebook and re.search("FileNotFound|NameError", forfeit.cause):
        remedies.append(RUN_NOTEBOOK)
    remedies += _get_sys_path_remedies(forfeit, player.sources.files if player.sources else ())
    if forfeit.step == 0 and "time bank" not in forfeit.cause:
        remedies += [finding.fix for finding in findings if finding.fix.startswith("move ")]
    error_remedy = _get_error_remedy(forfeit)
    if error_remedy == FIX_ERROR:  # a missing file can cause any error later on
        remedies += [f"{failure.fix}; if it still fails, {FIX_ERROR}" for failure in failures]
    return remedies[0] if remedies else error_remedy


def _get_error_remedy(forfeit: Forfeit) -> str:
    """The advice that follows from the cause and traceback of `forfeit` alone."""
    lines = forfeit.traceback.splitlines()
    error_lines = [line for line in lines if not line.startswith(" ")]
    if forfeit.cause == "raised KeyError":  # only the source line shows an environment variable
        error_lines += [line for line in lines if "environ[" in line]
    error_text = "\n".join([forfeit.cause, *error_lines])
    has_agent_frame = any(line.startswith("  File ") for line in lines)
    if "argument" in error_text and not has_agent_frame:
        return FIX_SIGNATURE
    is_unpickling = UNPICKLING_CALL_PATTERN.search(forfeit.traceback)
    if is_unpickling and PICKLE_VERSION_ERROR_PATTERN.search(forfeit.traceback):
        return REGENERATE_PICKLE
    for pattern, remedy in REMEDY_BY_ERROR_PATTERN.items():
        if re.search(pattern, error_text):
            return remedy
    return FIX_ERROR


def _get_sys_path_remedies(forfeit: Forfeit, file_names: Iterable[str]) -> Iterator[str]:
    """The advice for a module that was not found although it is among `file_names`."""
    for module in re.findall(r"No module named '(\w+)'", forfeit.traceback)[-1:]:
        for file_name in file_names:
            path_parts = PurePosixPath(file_name.removesuffix(".py")).parts
            if module in path_parts:
                directory = "/".join(
                    [KAGGLE_AGENT_DIRECTORY, *path_parts[: path_parts.index(module)]]
                )
                yield (
                    f"begin with sys.path.insert(0, {directory!r}): Kaggle's runner removes the "
                    "last entry of sys.path once the file has loaded"
                )
