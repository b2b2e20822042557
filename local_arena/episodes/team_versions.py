"""A team's identity in saved games: its name, and the version of its code if that is recorded."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from local_arena.episodes.record import Episode


def normalize_team_name(name: str) -> str:
    """Return `name` in Unicode form NFC, with its whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", name).split())


class TeamVersion(NamedTuple):
    """One version of one team."""

    name: str
    version: str = ""  # empty if the source records none

    @property
    def qualified_name(self) -> str:
        """`name@version`, which selects this version alone. An empty version gives `name@none`."""
        return f"{self.name}@{self.version or 'none'}"

    def is_named(self, team: str) -> bool:
        """Return whether `team` is this version's `name` or its `qualified_name`."""
        names = map(normalize_team_name, (self.name, self.qualified_name))
        return normalize_team_name(team) in names


def get_team_versions(episode: Episode) -> list[TeamVersion]:
    """Return the team of each seat in `episode`."""
    return list(map(TeamVersion, episode.names, episode.versions, strict=True))


def label_teams(teams: Iterable[TeamVersion]) -> dict[TeamVersion, str]:
    """Map each of `teams` to its name, qualified only if that name has several versions."""
    distinct_teams = dict.fromkeys(teams)
    version_counts = Counter(team.name for team in distinct_teams)
    return {
        team: team.qualified_name if version_counts[team.name] > 1 else team.name
        for team in distinct_teams
    }
