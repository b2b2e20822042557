"""Examples for regression: a machine's features as one seat saw them, and its true value."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agent.memory import FEATURE_NAMES, create_memory, get_machine_features, update_features
from agent.schema import Memory
from local_arena.common.errors import InputError
from local_arena.engine.calls import copy_vector
from local_arena.engine.jit import compile_lazily
from local_arena.engine.native import drop_refcounts
from local_arena.episodes.record import Episode
from local_arena.episodes.team import create_unknown_team_error
from local_arena.episodes.team_versions import (
    TeamVersion,
    get_team_versions,
    label_teams,
    normalize_team_name,
)
from local_arena.players import tree_features
from local_arena.players.tree_features import update_tree_features, write_feature_row
from local_arena.rules import Turn, apply_pulls, compute_payout_chance, get_decay_factors

EXAMPLES_PER_SEAT = 400  # from one game
MAX_GAME_COUNT = 10_000  # in memory at once: about 3.5 GB of examples
MACHINE_FEATURE_COUNT = len(FEATURE_NAMES.machine)
FEATURE_COUNT = MACHINE_FEATURE_COUNT + len(FEATURE_NAMES.situation)


class Examples(NamedTuple):
    """A regression data set."""

    rows: np.ndarray  # (examples, features); the agent's are the machine's, then the situation's
    targets: np.ndarray  # (examples,)

    def sample_batch(self, batch_size: int, generator: np.random.Generator) -> Examples:
        """Return `batch_size` examples, drawn with replacement by `generator`."""
        indices = generator.integers(len(self.rows), size=batch_size)
        return Examples(self.rows.take(indices, 0), self.targets[indices])


def concatenate_examples(datasets: Iterable[Examples]) -> Examples:
    """Return all the examples of `datasets` as one data set, which is empty if there are none."""
    empty_dataset = Examples(np.zeros((0, FEATURE_COUNT), np.float32), np.zeros(0, np.float32))
    arrays_by_field = zip(*(list(datasets) or [empty_dataset]), strict=True)
    return Examples(*map(np.concatenate, arrays_by_field))


class SeatView(NamedTuple):
    """A game's completed rounds, with one seat in row 0 and its opponent in row 1."""

    actions: np.ndarray  # (2, rounds)
    results: np.ndarray  # (2, rounds)


def select_seats(
    episodes: Iterable[Episode], team: str | None
) -> Iterator[tuple[Episode, list[int]]]:
    """Yield each of `episodes` that has a completed round, with the seats of `team` in it.

    `team` is a name, or `name@version` for one version. If it is None, both seats are selected.

    Raises:
        InputError: `team` played in none of the episodes, or names several versions.
    """
    seat_counts = Counter[TeamVersion]()
    selected_versions: dict[TeamVersion, None] = {}  # an ordered set
    for episode in episodes:
        seats = []
        for seat, (name, version) in enumerate(get_team_versions(episode)):
            team_version = TeamVersion(normalize_team_name(name), version)
            seat_counts[team_version] += 1
            if team is None:
                seats.append(seat)
            elif team_version.is_named(team):
                seats.append(seat)
                selected_versions[team_version] = None
        if seats and episode.rounds and len(selected_versions) <= 1:
            yield episode, seats
    if len(selected_versions) > 1:
        names = ", ".join(repr(version.qualified_name) for version in selected_versions)
        raise InputError(f"team {team!r} has several versions: choose one of {names}")
    if team is not None and not selected_versions:
        labels = label_teams(seat_counts)
        label_counts = Counter({labels[version]: count for version, count in seat_counts.items()})
        raise create_unknown_team_error(team, label_counts)


def enforce_game_limit[Game](games: Iterable[Game]) -> Iterator[Game]:
    """Yield `games`, and raise `InputError` if there are more than `MAX_GAME_COUNT`."""
    for index, game in enumerate(games):
        if index == MAX_GAME_COUNT:
            raise InputError(f"too many episodes to learn from: the limit is {MAX_GAME_COUNT:,}")
        yield game


def get_seat_view(episode: Episode, seat: int) -> SeatView:
    """Return the completed rounds of `episode`, with `seat` in row 0."""
    selection = np.s_[[seat, 1 - seat], : episode.rounds]
    return SeatView(
        np.ascontiguousarray(episode.actions[selection], np.int64),
        np.ascontiguousarray(episode.results[selection], np.int64),
    )


def _sample_steps_and_machines(
    episode: Episode, seat_view: SeatView, example_count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return ascending steps and a machine for each, at most as many as the game has rounds.

    A machine is the seat's next pull, the opponent's last pull, or (half of the time) random.
    """
    example_count = min(example_count, episode.rounds)
    # The exponent favours early steps, where the opponent's pulls carry the most information.
    steps = np.sort(episode.rounds * generator.random(example_count) ** 1.5).astype(np.int64)
    random_machines = generator.integers(episode.rules.machines, size=example_count)
    next_pulls = seat_view.actions[0, steps]
    opponent_pulls = seat_view.actions[1, np.maximum(steps - 1, 0)]
    machine_choices = [next_pulls, opponent_pulls, random_machines, random_machines]
    choice_indices = np.where(
        steps > 0, generator.integers(len(machine_choices), size=example_count), 2
    )
    return steps, np.choose(choice_indices, machine_choices)


def extract_examples(
    episode: Episode,
    generator: np.random.Generator,
    seats: Sequence[int] = (0, 1),
    example_count: int = EXAMPLES_PER_SEAT,
) -> Examples:
    """Sample examples of the agent's features from a game.

    Args:
        episode: The game.
        generator: Draws the steps and machines.
        seats: The seats whose observations give the features.
        example_count: The most examples to take from each seat.

    Returns:
        Rows of shape (examples, FEATURE_COUNT). A target is the machine's chance at that step.
    """
    datasets = []
    for seat in seats if episode.rounds else ():
        seat_view = get_seat_view(episode, seat)
        steps, machines = _sample_steps_and_machines(episode, seat_view, example_count, generator)
        rows = replay_features(create_memory(episode.rules), seat_view, 0, steps, machines)
        chances = compute_payout_chance(
            compute_thresholds(episode, seat_view, steps, machines), episode.rules
        )
        datasets.append(Examples(rows, chances.astype(np.float32)))
    return concatenate_examples(datasets)


def extract_tree_examples(
    episode: Episode, generator: np.random.Generator, seat: int, example_count: int, method: int
) -> Examples:
    """Sample examples of the 1st or 2nd place's features from a game.

    Args:
        episode: The game.
        generator: Draws the steps and machines.
        seat: The seat whose observations give the features.
        example_count: The most examples to take.
        method: `tree_features.FIRST_PLACE` or `tree_features.SECOND_PLACE`.

    Returns:
        Rows of shape (examples, features). A target is the starting threshold, out of 100.
    """
    seat_view = get_seat_view(episode, seat)
    steps, machines = _sample_steps_and_machines(episode, seat_view, example_count, generator)
    rows = np.empty((len(steps), tree_features.FEATURE_COUNTS[method]), np.float32)
    feature_state = tree_features.create_tree_feature_state(episode.rules)
    _replay_tree_features(feature_state, method, seat_view, steps, machines, rows)
    targets = 100 * episode.thresholds[machines].astype(np.float32) / episode.rules.resolution
    return Examples(rows, targets)


def compute_thresholds(
    episode: Episode, seat_view: SeatView, steps: np.ndarray, machines: np.ndarray
) -> np.ndarray:
    """Return the threshold of `machines[i]` at `steps[i]` in `episode`, replaying `seat_view`.

    `steps` must ascend. `steps`, `machines` and the result have shape (examples,). This is
    cheaper than the full table of `Episode.thresholds_by_round`.
    """
    thresholds = episode.thresholds.astype(float)
    return _replay_thresholds(
        thresholds, get_decay_factors(episode.rules), seat_view.actions, steps, machines
    )


@compile_lazily("the replayer")
def _replay_thresholds(
    thresholds: list[float],
    decay_factors: tuple[float, float],
    actions: np.ndarray,
    steps: np.ndarray,
    machines: np.ndarray,
) -> np.ndarray:
    sampled_thresholds = np.empty(len(steps))
    step = 0
    for index in range(len(steps)):
        while step < steps[index]:
            apply_pulls(thresholds, actions[0, step], actions[1, step], decay_factors)
            step += 1
        sampled_thresholds[index] = thresholds[machines[index]]
    return sampled_thresholds


@compile_lazily("the replayer")
def replay_features(
    memory: Memory, seat_view: SeatView, step: int, steps: np.ndarray, machines: np.ndarray
) -> np.ndarray:
    """Compute the agent's features of `machines[i]` at `steps[i]`.

    Args:
        memory: The feature state at `step`. It is advanced in place to `steps[-1]`.
        seat_view: The game, from the observing seat.
        step: The step that `memory` has reached.
        steps: Shape (examples,), ascending from `step` or later.
        machines: Shape (examples,).

    Returns:
        An array of shape (examples, FEATURE_COUNT).
    """
    memory, seat_view = drop_refcounts((memory, seat_view))
    rows = np.empty((len(steps), FEATURE_COUNT), np.float32)
    actions = seat_view.actions
    for index in range(len(steps)):
        while step < steps[index]:
            update_features(
                memory, step + 1, actions[0, step], seat_view.results[0, step], (actions[1, step],)
            )
            step += 1
        get_machine_features(memory, step, machines[index], rows[index][:MACHINE_FEATURE_COUNT])
        copy_vector(memory.situation, rows[index][MACHINE_FEATURE_COUNT:])
    return rows


@compile_lazily("the replayer")
def _replay_tree_features(
    feature_state: tree_features.TreeFeatureState,
    method: int,
    seat_view: SeatView,
    steps: np.ndarray,
    machines: np.ndarray,
    rows: np.ndarray,
) -> None:
    feature_state, seat_view, rows = drop_refcounts((feature_state, seat_view, rows))
    actions = seat_view.actions
    step = 0
    for index in range(len(steps)):
        while step < steps[index]:
            turn = Turn(step + 1, actions[0, step], actions[1, step], seat_view.results[0, step])
            update_tree_features(feature_state, turn)
            step += 1
        write_feature_row(feature_state, method, step, machines[index], rows[index])
