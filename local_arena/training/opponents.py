"""Sampling each game's opponent from a league."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agent.network import Network
from local_arena.agent_files.player import Player
from local_arena.training.league import League, Role


class Opponent(NamedTuple):
    """The learner's opponent in one game."""

    member_index: int  # in the league; an input of the critic
    player: Player | None  # None in self-play
    exploiter_name: str = ""


@dataclass
class OpponentPool:
    """A league with the players that fill its roles in one epoch."""

    league: League
    players: dict[str, list[Player]]  # by label: a member's player, or its fitted models
    snapshots: list[Network]  # oldest first
    exploiters: dict[str, Network]  # strongest first; while there are none, snapshots are used
    self_player: Player | None = None  # fills `self` if the learner cannot take both seats

    def sample_opponent(self, generator: np.random.Generator) -> Opponent:
        """Draw a member by its share, then its player and parameters, with `generator`."""
        shares = np.array([member.share for member in self.league.members], float)
        member_index = int(generator.choice(len(shares), p=shares / shares.sum()))
        member = self.league.members[member_index]
        uniform_sample = generator.random()
        if member.role == Role.SELF:
            return Opponent(member_index, self.self_player)
        if players := self.players.get(member.label):
            player = players[int(len(players) * uniform_sample)]
            parameters = {
                name: _sample_parameter(player, name, bounds, generator)
                for name, bounds in member.parameter_ranges.items()
            }
            return Opponent(member_index, player.replace_settings(**parameters))
        if member.role == Role.EXPLOITER and self.exploiters:
            name = list(self.exploiters)[get_zipf_rank(uniform_sample, len(self.exploiters))]
            return Opponent(member_index, Player("agent", weights=self.exploiters[name]), name)
        snapshot = self.snapshots[int(len(self.snapshots) * uniform_sample)]
        return Opponent(member_index, Player("agent", weights=snapshot))


def get_zipf_rank(uniform_sample: float, rank_count: int) -> int:
    """Map `uniform_sample`, in [0, 1), to a rank r below `rank_count`, with weight 1 / (r + 1)."""
    cumulative_weights = np.cumsum(1 / np.arange(1, rank_count + 1))
    return int(np.searchsorted(cumulative_weights, uniform_sample * cumulative_weights[-1]))


def _sample_parameter(
    player: Player, parameter_name: str, bounds: tuple[float, float], generator: np.random.Generator
) -> float:
    """Draw uniformly. An agent file's int or bool keeps its type if `bounds` are integers."""
    value_type = type(player.defaults[parameter_name]) if player.sources else float
    if value_type is not float and all(float(bound).is_integer() for bound in bounds):
        return value_type(generator.integers(int(bounds[0]), int(bounds[1]), endpoint=True))
    return generator.uniform(*bounds)
