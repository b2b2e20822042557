"""The record of one game, whether the arena played it or a file held it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from agent.laws import Rules
from local_arena.common.errors import InputError
from local_arena.rules import (
    NO_PULL,
    Turn,
    apply_pulls,
    compute_payout_chance,
    get_decay_factors,
    get_round_count,
)

Status = Literal["ACTIVE", "INACTIVE", "DONE", "INVALID", "ERROR", "TIMEOUT"]
NON_FORFEIT_STATUSES = ("ACTIVE", "INACTIVE", "DONE")


class Forfeit(NamedTuple):
    """Which seat forfeited, at which step, and why."""

    seat: int
    step: int
    cause: str
    traceback: str = ""

    @property
    def grouping_key(self) -> str:
        """A key for grouping forfeits: the cause without its numbers, and the innermost frame."""
        frames = [line for line in self.traceback.splitlines() if line.startswith("  File ")]
        return re.sub(r"-?\d+", "", self.cause) + "".join(frames[-1:])


@dataclass(frozen=True, eq=False)
class Episode:
    """One game. Pairs, and the first axis of arrays, are by seat.

    In the shapes, `round_count` includes the round of a forfeit, which `rounds` does not.
    """

    rules: Rules
    thresholds: np.ndarray  # (machine_count,) at the start
    actions: np.ndarray  # (2, round_count); NO_PULL where a seat forfeited, in the last round
    results: np.ndarray  # (2, round_count) of 0 and 1
    statuses: tuple[str, str] = ("DONE", "DONE")  # Kaggle's; ACTIVE in an unfinished game
    teams: tuple[str, str] = ("", "")  # empty if the source has no names
    name: str = ""
    forfeits: tuple[Forfeit, ...] = ()  # those whose cause the arena saw or the log shows
    # The value of `pull_thresholds`, if an engine has computed it.
    cached_pull_thresholds: np.ndarray | None = None
    # The machine that a forfeiting seat's last action still decayed. Kaggle's engine rejects an
    # integral float in range, such as 3.0, and pays nothing for it, but applies the decay.
    void_pulls: tuple[int, int] = (NO_PULL, NO_PULL)
    corrections: tuple[str, ...] = ()  # a message for each rule that the log misstates
    versions: tuple[str, str] = ("", "")  # a hash of each team's code and settings, or empty
    source_path: Path | None = None  # the absolute path of the file or archive that held it

    def __repr__(self) -> str:
        labels, scores = self.labels, self.scores
        return (
            f"<Episode {self.name!r}: {labels[0]!r} {scores[0]} - {scores[1]} {labels[1]!r}, "
            f"{self.rounds} rounds>"
        )

    @cached_property
    def pull_thresholds(self) -> np.ndarray:
        """The pulled machine's threshold before each pull, of shape (2, round_count)."""
        if self.cached_pull_thresholds is not None:
            return self.cached_pull_thresholds
        thresholds, decay_factors = self.thresholds.tolist(), get_decay_factors(self.rules)
        threshold_pairs = [
            apply_pulls(thresholds, first_action, second_action, decay_factors)
            for first_action, second_action in self.actions.T.tolist()
        ]
        return np.array(threshold_pairs, float).reshape(-1, 2).T

    @cached_property
    def chances(self) -> np.ndarray:
        """The true chance of each pull, of shape (2, round_count)."""
        return compute_payout_chance(self.pull_thresholds, self.rules)

    @property
    def rounds(self) -> int:
        """The number of rounds that both seats completed."""
        round_count = self.actions.shape[1]
        return round_count - int(round_count > 0 and NO_PULL in self.actions[:, -1])

    @property
    def scores(self) -> list[int]:
        """Each seat's sum of `results`."""
        return self.results.sum(axis=1).tolist()

    @property
    def expected_scores(self) -> list[float]:
        """Each seat's sum of `chances`."""
        return self.chances.sum(axis=1).tolist()

    @property
    def forfeited(self) -> list[bool]:
        """Whether each seat forfeited."""
        return [status not in NON_FORFEIT_STATUSES for status in self.statuses]

    @property
    def is_finished(self) -> bool:
        """Whether the game reached its last round or a forfeit."""
        return "ACTIVE" not in self.statuses

    @property
    def names(self) -> list[str]:
        """`teams`, with `seat 0` or `seat 1` in place of an empty name."""
        return [team or f"seat {seat}" for seat, team in enumerate(self.teams)]

    @property
    def labels(self) -> list[str]:
        """`names`, with the seats appended if both are the same."""
        names = self.names
        return names if names[0] != names[1] else [f"{names[0]} (seat {seat})" for seat in range(2)]

    def get_turns(self, seat: int, step_count: int) -> list[Turn]:
        """Return what `seat` observed at each of the first `step_count` steps."""
        columns = (self.actions[seat], self.actions[1 - seat], self.results[seat])
        observations = [(-1, -1, -1), *zip(*(column.tolist() for column in columns), strict=True)]
        return [
            Turn(step, *turn_fields) for step, turn_fields in enumerate(observations[:step_count])
        ]

    def thresholds_by_round(self) -> np.ndarray:
        """Return the thresholds before each round and after the last.

        The shape is (round_count + 1, machine_count).
        """
        round_factors = np.ones((self.actions.shape[1] + 1, self.rules.machines))
        round_factors[0] = self.thresholds
        single_decay, double_decay = get_decay_factors(self.rules)
        decayed_machines = self.actions.copy()
        for seat, machine in enumerate(self.void_pulls):
            if machine != NO_PULL:
                decayed_machines[seat, -1] = machine
        is_shared = decayed_machines[0] == decayed_machines[1]
        for machines in decayed_machines:
            round_indices = np.flatnonzero(machines != NO_PULL)
            decays = np.where(is_shared[round_indices], double_decay, single_decay)
            round_factors[round_indices + 1, machines[round_indices]] = decays
        return np.cumprod(round_factors, axis=0, out=round_factors)


def validate_episode(episode: Episode) -> None:
    """Raise InputError if the stored `episode` is impossible under its own rules."""
    actions, machine_count = episode.actions, episode.rules.machines
    round_count = actions.shape[1]
    has_no_last_pull = (actions[:, -1] == NO_PULL).tolist() if round_count else [False, False]
    has_invalid_machine = (
        actions.min(initial=0) < NO_PULL
        or actions.max(initial=0) >= machine_count
        or not all(NO_PULL <= machine < machine_count for machine in episode.void_pulls)
    )
    has_invalid_forfeit = (
        NO_PULL in actions[:, :-1]
        or (any(has_no_last_pull) and not any(episode.forfeited))
        or any(forfeit.seat not in (0, 1) for forfeit in episode.forfeits)
        or any(
            episode.void_pulls[seat] != NO_PULL and not has_no_last_pull[seat] for seat in range(2)
        )
    )
    if len(episode.thresholds) != machine_count:
        violation = f"has {len(episode.thresholds)} thresholds, but banditCount is {machine_count}"
    elif round_count > get_round_count(episode.rules):
        violation = f"has {round_count} rounds, but episodeSteps is {episode.rules.steps}"
    elif has_invalid_machine:
        violation = f"pulls a machine outside 0 to {machine_count - 1}"
    elif has_invalid_forfeit:
        violation = "has a forfeit that is inconsistent with its actions"
    else:
        return
    raise InputError(f"episode {episode.name!r} {violation}")
