"""What every environment class shares: a batch of games as the learner sees them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from agent.memory import FeatureNames
from local_arena.agent_files.loader import Struct, create_struct
from local_arena.agent_files.player import Player
from local_arena.common.errors import InputError
from local_arena.common.hashing import hash_module_sources, hash_playing_sources
from local_arena.contests.terms import Configuration, resolve_terms
from local_arena.engine.stepping import GameBatch
from local_arena.environment.observers import OBSERVER_CLASSES
from local_arena.environment.opponents import Opponents, estimate_seat_bytes
from local_arena.environment.raw_observation import LastActions, RawObservation
from local_arena.environment.seeding import draw_game_id
from local_arena.environment.validation import require_choice, require_count, require_memory
from local_arena.environment.views import create_views, update_views
from local_arena.rules import generate_randomness, get_kaggle_configuration

type ArraysByKey = dict[str, np.ndarray]
MAX_GAME_COUNT = 10_000
REWARD_NAMES = ("payout", "adjusted_margin")


class EnvironmentCore:
    """Independent games, of which the learner plays one seat or both.

    Arrays by view have shape `view_shape`: (game_count,), or (game_count, 2) for both seats.

    Args:
        game_count: The number of games at once.
        players: The opponents from which each game draws one; empty for both seats.
        configuration: Kaggle's keys, such as `banditCount`.
        observation: A key of OBSERVER_CLASSES.
        reward: One of REWARD_NAMES.

    Raises:
        InputError: An argument is invalid, or the games would not fit in memory.
    """

    def __init__(
        self,
        game_count: int,
        players: list[Player],
        configuration: Configuration | None,
        observation: str,
        reward: str,
    ) -> None:
        require_count("num_envs", game_count, MAX_GAME_COUNT)
        require_choice("observation", observation, OBSERVER_CLASSES)
        require_choice("reward", reward, REWARD_NAMES)
        self.rules = rules = resolve_terms(None, None, configuration).rules
        observer_class, seat_count = OBSERVER_CLASSES[observation], 1 if players else 2
        # The factor of 2 allows for the copies of the chances in infos.
        game_bytes = 2 * GameBatch.estimate_game_bytes(rules)
        game_bytes += observer_class.estimate_view_bytes(rules) * seat_count
        game_bytes += max((estimate_seat_bytes(player, rules) for player in players), default=0)
        require_memory(game_count, game_bytes)

        self.reward_name = reward
        self.view_shape = (game_count,) if players else (game_count, 2)
        self.opponents = Opponents(players, rules, game_count) if players else None
        self.games = GameBatch(rules, game_count)
        self.observer = observer_class(rules, self.view_shape)
        self.views, self.outcomes = create_views(game_count, seat_count)
        self.is_started = False  # whether every game has started; the first reset is of all
        self._seat_actions = np.zeros((game_count, 2), np.int64)

    def start_games(
        self, game_indices: Iterable[int], generators: Sequence[np.random.Generator]
    ) -> None:
        """Replace each game in `game_indices` with the next from its entry in `generators`."""
        try:
            for game_index in game_indices:
                game_id = draw_game_id(generators[game_index])
                randomness = generate_randomness(self.rules, game_id.seed, game_id.game_index)
                self.games.start_game(game_index, randomness)
                self.observer.start_game(game_index)
                if self.opponents:
                    self.opponents.start_game(game_index, game_id, randomness.player_seed)
                    self.views.seats[game_index] = game_id.learner_seat
        except BaseException:
            self.close()
            raise
        update_views(self.views, self.outcomes, self.games, np.zeros(self.view_shape[0], bool))
        self.is_started = True

    def require_started(self) -> None:
        """Raise ResetNeeded unless every game has started."""
        if not self.is_started:
            raise ResetNeeded("no game is in progress: call reset() before step()")

    def play_round(self, actions: np.ndarray, is_active: np.ndarray) -> np.ndarray:
        """Play a round, and return the rewards by view, which are 0 in a game that did not move.

        Args:
            actions: The learner's machines by view, from `parse_actions`.
            is_active: (game_count,) the games that move. The others must have just started.

        Raises:
            ResetNeeded: A game has not started, or is over. After any other exception, which may
                leave a round half played, every game needs a reset.
        """
        self.require_started()
        if np.count_nonzero(self.outcomes.is_terminated):
            raise ResetNeeded("the game is over: call reset() before step()")
        # A single seat's action fills both columns, and the opponent overwrites its own.
        self._seat_actions.T[...] = actions.T
        try:
            if self.opponents:
                self.opponents.select_actions(self.games, is_active, self._seat_actions)
            self.games.play_round(self._seat_actions, is_active)
            update_views(self.views, self.outcomes, self.games, is_active)
            self.observer.record_round(self.views)
        except BaseException:
            self.close()
            raise
        is_payout = self.reward_name == "payout"
        rewards = self.outcomes.payouts if is_payout else self.outcomes.adjusted_margins
        return rewards.reshape(self.view_shape).copy()

    def get_observations(self) -> ArraysByKey:
        """Return new arrays with the observations, by view."""
        return self.observer.get_observations(self.views)

    def get_infos(self) -> ArraysByKey:
        """Return new arrays with what no seat may see. `adjusted_margin` is by view."""
        infos: ArraysByKey = {
            "chances": self.games.chances.copy(),
            "pulled_chances": self.games.pulled_chances.copy(),
            "adjusted_margin": self.outcomes.adjusted_margins.reshape(self.view_shape).copy(),
        }
        if self.opponents:
            infos["opponent_index"] = self.opponents.indices.copy()
            infos["opponent_forfeited"] = self.outcomes.has_forfeit.copy()
        return infos

    def close(self) -> None:
        """Abandon every game, and end the opponents' processes."""
        self.is_started = False
        if self.opponents:
            self.opponents.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_empty_core, (_get_code_version(),), vars(self)


def _get_code_version() -> tuple[bytes, str]:
    return hash_playing_sources(), hash_module_sources(__name__)


def _create_empty_core(code_version: tuple[bytes, str]) -> EnvironmentCore:
    """Begin unpickling. Compiled code does not check bounds, so it must not get another's state."""
    if code_version != _get_code_version():
        raise InputError("this environment was pickled by another version of the project")
    return object.__new__(EnvironmentCore)


def select_values(arrays_by_key: ArraysByKey, index: int | tuple[int, int]) -> dict[str, Any]:
    """Return a copy of element `index` of each of `arrays_by_key`; scalars get Python's types."""
    selected_values = type(arrays_by_key)()
    index_length = len(index) if isinstance(index, tuple) else 1
    for key, array in arrays_by_key.items():
        selected_values[key] = (
            array.item(index) if array.ndim == index_length else array[index].copy()
        )
    if isinstance(selected_values, RawObservation) and selected_values["lastActions"].ndim == 1:
        selected_values["lastActions"] = selected_values["lastActions"].view(LastActions)
    return selected_values


class CoreAttributes:
    """The attributes that every environment class has."""

    core: EnvironmentCore

    @property
    def configuration(self) -> Struct:
        """The second argument that Kaggle gives an agent's function."""
        return create_struct(get_kaggle_configuration(self.core.rules))

    @property
    def feature_names(self) -> FeatureNames | None:
        """The columns of `machines` and of `situation`, or None for raw observations."""
        return self.core.observer.names

    @property
    def opponent_names(self) -> tuple[str, ...]:
        """The opponents, by the `opponent_index` of an info."""
        return self.core.opponents.names if self.core.opponents else ()
