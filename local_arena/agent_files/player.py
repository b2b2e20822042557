"""A player as users name it: `bayes_ucb:c=0.6`, `my_agent.py:BONUS=2`, `bundle.tar.gz`."""

import ast
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent.laws import Rules
from agent.network import Network
from agent.weights import hash_network, load_weights
from local_arena.agent_files.functions import (
    FUNCTION_FILE_NAME,
    create_function_sources,
    get_function_name,
)
from local_arena.agent_files.notebooks import find_agent_names, read_notebook, read_written_files
from local_arena.agent_files.sources import (
    AGENT_SUFFIXES,
    NOTEBOOK_SUFFIX,
    Sources,
    find_constants,
    has_suffix,
    is_os_metadata,
    read_sources,
)
from local_arena.common.errors import InputError, create_unknown_name_error, parse_pairs
from local_arena.common.hashing import hash_playing_sources
from local_arena.players.registry import Builtin, get_builtins
from local_arena.players.settings import format_player_label, parse_setting_value, split_player_name
lazy from local_arena.engine.seats import Seat

NON_AGENT_SUFFIXES = (
    *(".json", ".santa", ".npz", ".csv", ".html", ".db"),
    *(".gz", ".zip", ".7z", ".rar", ".xz", ".bz2"),
)
AGENT_CODE_PATTERN = re.compile(rb"lastActions|^def (agent\(|\w+\(\s*obs)", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Player:
    """A built-in or an agent file, with all that is needed to play it on any computer."""

    name: str  # a built-in's, or the path as given
    settings: frozendict[str, Any] = frozendict()  # numbers, booleans and file names
    sources: Sources | None = field(default=None, repr=False)  # of an agent file
    weights: Network | None = field(default=None, repr=False)  # from the file in `settings`

    @property
    def label(self) -> str:
        """The name with the settings, as a user would type it."""
        return format_player_label(self.name, self.settings)

    @functools.cached_property
    def builtin(self) -> Builtin:
        """The registry's entry. It is pickled with the player, so workers know a user's own."""
        return get_builtins()[self.name]

    @property
    def defaults(self) -> dict[str, Any]:
        """The default value of every setting."""
        if self.sources:
            nodes = find_constants(self.sources)
            return {key: ast.literal_eval(node) for key, node in nodes.items()}
        return self.builtin.parameters | self.builtin.options

    @functools.cached_property
    def source_hash(self) -> str:
        """A digest of the player's code, its weights and the data files in `sources`."""
        if self.sources:
            hash_inputs = []
            for name, content in self.sources.files.items():
                hash_inputs += [name.encode(), content]
        else:
            hash_inputs = [self.name.encode(), hash_playing_sources(), self.builtin.read_source()]
            hash_inputs += [hash_network(self.weights)] if self.weights else []
        return hashlib.sha256(
            b"".join(hashlib.sha256(part).digest() for part in hash_inputs)
        ).hexdigest()

    def replace_settings(self, **settings: Any) -> Player:
        """Return a copy in which `settings` are added to the player's own, or override them."""
        return dataclasses.replace(self, settings=self.settings | settings)

    @property
    def arguments(self) -> dict[str, Any]:
        """A built-in's settings, with the weights in place of their file's name."""
        return dict(self.settings) | ({"weights": self.weights} if self.weights else {})

    def create_seat(self, rules: Rules) -> Seat:
        """Return this built-in, compiled and initialized for games under `rules`."""
        return self.builtin.create_seat(rules, **self.arguments)


type PlayerLike = str | Path | Player | Callable[..., Any]


def expand_user_path(text: str | Path) -> Path:
    """Return `text` as a path, with a leading `~` expanded."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown user)


def parse_player(player_like: PlayerLike) -> Player:
    """Return the player for `player_like`: a Player, a function, or a name or path with settings.

    Raises InputError if there is no such player, or if its file or a setting is invalid.
    """
    if isinstance(player_like, Player):
        return player_like
    if callable(player_like):
        return Player(get_function_name(player_like), sources=create_function_sources(player_like))
    if not isinstance(player_like, str | Path):
        raise InputError(
            "a player is a built-in's name, a file's path or a function, "
            f"not a {type(player_like).__name__}"
        )
    text = str(player_like)
    if not text:
        raise InputError("a player's name is empty")
    name, settings_text = (text, "") if Path(text).is_file() else split_player_name(text)
    player = Player(name, sources=None if name in get_builtins() else _read_player_sources(name))
    settings = frozendict(
        {key: parse_setting(player, key, value) for key, value in parse_pairs([settings_text])}
    )
    has_weights = not player.sources and "weights" in settings
    weights = load_weights(expand_user_path(settings["weights"])) if has_weights else None
    return dataclasses.replace(player, settings=settings, weights=weights)


def _read_player_sources(name: str) -> Sources:
    path = expand_user_path(name)
    if path.is_file():
        if has_suffix(name, NON_AGENT_SUFFIXES) and not has_suffix(name, AGENT_SUFFIXES):
            raise InputError(f"{name} is not an agent: give a .py file, a .tar.gz or a notebook")
        return read_notebook(path) if has_suffix(name, NOTEBOOK_SUFFIX) else read_sources(path)
    for parent in path.parents:  # as in `work.ipynb/second.py`
        if has_suffix(parent, NOTEBOOK_SUFFIX) and parent.is_file():
            return read_notebook(parent, str(path.relative_to(parent)))
    if path.is_dir():
        raise InputError(f"{name} is a directory: name an agent file in it, or its .tar.gz bundle")
    if not has_suffix(name, AGENT_SUFFIXES) and path.name == name:
        raise create_unknown_name_error(
            "player", name, [*get_builtins(), *map(str, Path().glob("*.py"))]
        )
    if path.parent.is_dir() and (sibling_paths := _list_agent_files(path.parent)):
        raise create_unknown_name_error("agent file", name, map(str, sibling_paths))
    raise InputError(f"no such file: {name}")


def _list_agent_files(directory: Path) -> list[Path]:
    return sorted(
        path
        for path in directory.iterdir()
        if has_suffix(path, AGENT_SUFFIXES)
        and not is_os_metadata(path.name)
        and not path.name.startswith(".#")  # Emacs's lock on a file
        and path.name != "__init__.py"
        and not path.is_dir()
    )


def parse_setting(player: Player, key: str, text: str) -> Any:
    """Return the value that `text` gives to `player`'s setting `key`, or raise InputError."""
    ranges = {} if player.sources else player.builtin.ranges
    return parse_setting_value(player.name, key, text, player.defaults, ranges)


def parse_players(player_likes: Iterable[PlayerLike]) -> list[Player]:
    """Apply `parse_player` to `player_likes`, in which a directory stands for its agent files.

    Functions that share a name are numbered. Raises InputError for a directory with no agent.
    """
    players = []
    for player_like in [player_likes] if isinstance(player_likes, str) else player_likes:
        if (
            isinstance(player_like, str | Path)
            and player_like not in get_builtins()
            and Path(player_like).is_dir()
        ):
            players += _parse_directory(Path(player_like))
        else:
            players.append(parse_player(player_like))
    names = [player.name for player in players]
    for index, player in enumerate(players):
        if (
            player.sources
            and player.sources.main_name == FUNCTION_FILE_NAME
            and names.count(player.name) > 1
        ):
            occurrence = names[: index + 1].count(player.name)
            players[index] = dataclasses.replace(player, name=f"{player.name} {occurrence}")
    return players


def _parse_directory(directory: Path) -> list[Player]:
    """Return the agents in `directory`, without the modules that only serve other agents."""
    candidates = [parse_player(path) for path in _list_agent_paths(directory)]
    imported_names = {
        name
        for player in candidates
        if player.sources and player.sources.directory
        for name in player.sources.code.keys() - {player.sources.main_name}
    }
    players = [
        player
        for player in candidates
        if Path(player.name).name not in imported_names or _has_agent_code(player)
    ]
    if not players:
        raise InputError(f"{directory} holds no .py file, .tar.gz bundle or notebook with an agent")
    return players


def _list_agent_paths(directory: Path) -> list[Path]:
    """Return the agent files, and each notebook's agents unless they are written out beside it."""
    paths = []
    for path in _list_agent_files(directory):
        if not has_suffix(path, NOTEBOOK_SUFFIX):
            paths.append(path)
            continue
        cell_files, partial_names = read_written_files(path) if path.stat().st_size else ({}, set())
        agent_names = find_agent_names(cell_files)
        for name in agent_names:
            exported_path = directory / name
            is_exported = exported_path.is_file() and (
                name in partial_names
                or exported_path.read_bytes().split() == cell_files[name].split()
            )
            if not is_exported:
                paths.append(path / name if len(agent_names) > 1 else path)
    return paths


def _has_agent_code(player: Player) -> bool:
    source = player.sources.files[player.sources.main_name] if player.sources else b""
    return AGENT_CODE_PATTERN.search(source) is not None
