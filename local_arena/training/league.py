"""A league as data: the learner's opponents, how often it plays each, and its judges."""

import math
import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from local_arena.agent_files.player import Player, expand_user_path, parse_player, parse_setting
from local_arena.common.errors import InputError, create_unknown_name_error, require_range
from local_arena.contests.pools import MAX_PLAYER_COUNT
from local_arena.fitting.model_families import MODEL_FAMILIES
from local_arena.players.registry import get_builtins

DEFAULT_LEAGUE_PATH = Path(__file__).with_name("league.toml")
MAX_MEMBER_COUNT = 200
RESERVED_FILE_PREFIXES = ("epoch", "exploiter", "es-exploiter")  # of a run's own networks


class Role(StrEnum):
    """A kind of member whose players the run supplies."""

    SELF = "self"
    SNAPSHOT = "snapshot"
    EXPLOITER = "exploiter"
    FITTED = "fitted"
    SCOUT = "scout"


class Member(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Either a `player`, or a `role` that the run fills. The field names are TOML keys."""

    player: str | None = None
    share: Annotated[float, Meta(ge=0, le=1e9)] = 1.0  # its relative frequency as an opponent
    parameters: dict[str, float | tuple[float, float]] = {}  # a range is drawn from in each game
    role: Role | None = None
    model: str = "network"  # the model family of a fitted player or scout
    models: Annotated[int, Meta(ge=1, le=1000)] = 1  # how many models to fit
    name: str = ""

    @property
    def label(self) -> str:
        return self.name or self.player or str(self.role)

    @property
    def has_models(self) -> bool:
        """Whether the run fits this member's players."""
        return self.role in (Role.FITTED, Role.SCOUT)

    @property
    def parameter_ranges(self) -> dict[str, tuple[float, float]]:
        """The bounds of each parameter, which are equal for a constant."""
        return {
            name: value if isinstance(value, tuple | list) else (value, value)
            for name, value in self.parameters.items()
        }


class League(msgspec.Struct, forbid_unknown_fields=True):
    """The opponents that a run trains against, and the judges that evaluate it."""

    members: list[Member] = msgspec.field(name="member")
    judges: list[Annotated[str, Meta(min_length=1)]] = []

    def has_role(self, role: Role) -> bool:
        """Return whether any member has `role`."""
        return any(member.role == role for member in self.members)

    @property
    def judge_names(self) -> list[str]:
        """`judges`, or if there are none, the members' players."""
        player_names = (member.player for member in self.members if member.player)
        return self.judges or list(dict.fromkeys(player_names))


def create_league(player_names: Sequence[str]) -> League:
    """Return a league with `player_names` as both its members and its judges."""
    return League([Member(name) for name in player_names])


def read_league(path: Path | str = DEFAULT_LEAGUE_PATH) -> League:
    """Return the league in the TOML file `path`. Paths in it are relative to its directory.

    Raises:
        InputError: The file is not TOML, or has an unknown key or an invalid value.
    """
    path = Path(path)
    try:
        league = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), League)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is not a league: {error}") from None

    def resolve_path(file_name: str) -> str:
        return os.path.realpath(path.parent / expand_user_path(file_name))

    def resolve_player(player_spec: str) -> str:
        name = player_spec.partition(":")[0]
        if name not in get_builtins() and re.search(r"[./]", name):
            return resolve_path(player_spec)
        return re.sub(r"(?<=weights=)[^,]+", lambda match: resolve_path(match[0]), player_spec)

    for member in league.members:
        if member.player and resolve_player(member.player) != member.player:
            member.name = member.label
            member.player = resolve_player(member.player)
    league.judges = list(map(resolve_player, league.judges))
    return league


def encode_without_directories(league: League) -> bytes:
    """Return `league` as JSON with bare file names, which moving its files does not change."""
    return re.sub(rb'/[^",]*/', b"", msgspec.json.encode(league))


def shorten_names(judges: list[Player]) -> list[Player]:
    """Return `judges` named by their files' base names, unless two would then have one label."""
    renamed_judges = [replace(judge, name=Path(judge.name).name) for judge in judges]
    has_unique_labels = len({judge.label for judge in renamed_judges}) == len(judges)
    return renamed_judges if has_unique_labels else judges


def load_players(league: League, parsed_players: Sequence[Player] = ()) -> dict[str, Player]:
    """Validate `league`, and return its players and judges by name.

    A name that is the label of one of `parsed_players` is not parsed again.

    Raises:
        InputError: A member or player is invalid, two members have one label, no member has a
            positive share, or the number of members or judges is out of range.
    """
    require_range("the number of the league's members", len(league.members), 1, MAX_MEMBER_COUNT)
    players = {player.label: player for player in parsed_players}
    for name in (*(member.player for member in league.members), *league.judges):
        if name and name not in players:
            players[name] = parse_player(name)
    labels = [member.label for member in league.members]
    for member in league.members:
        _validate_member(member, players.get(member.player or ""))
        if labels.count(member.label) > 1:
            raise InputError(f"two members are called {member.label}: give one a `name`")
    if not math.fsum(member.share for member in league.members):
        raise InputError("the league needs a member with a share above 0")
    if not 0 < len(league.judge_names) < MAX_PLAYER_COUNT:
        raise InputError(
            f"the league needs `judges`, from 1 to {MAX_PLAYER_COUNT - 1} of them, "
            f"and has {len(league.judge_names)}"
        )
    return players


def _validate_member(member: Member, player: Player | None) -> None:
    if bool(member.player) == bool(member.role):
        raise InputError("each member of a league has either a `player` or a `role`")
    if member.model not in MODEL_FAMILIES:
        raise create_unknown_name_error("model", member.model, MODEL_FAMILIES)
    if member.has_models:
        if member.label in RESERVED_FILE_PREFIXES:
            raise InputError(f"{member.label!r} names the run's own files: choose another `name`")
        if not re.fullmatch(r"[\w-]+", member.label):
            raise InputError(f"{member.label!r} will name files: use letters, digits and _")
        player = Player(MODEL_FAMILIES[member.model].player_name)
    for name, (low, high) in member.parameter_ranges.items():
        if not player or not low <= high or player.defaults.get(name, 0) is None:
            raise InputError(f"{member.label} cannot take {name} = [{low:g}, {high:g}]")
        for bound in (low, high):
            parse_setting(player, name, f"{bound:g}")
