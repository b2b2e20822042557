"""Replaying a sample of an agent file's stored games, before the rest are used.

A directory snapshot cannot detect a change outside the agent's directory: to a file read by its
absolute path, an installed library or an environment variable. A replayed game can.
"""

from collections.abc import Callable, Iterable

from local_arena.agent_files.jobs import Outcome, PlayerPair
from local_arena.common.console import print_notice
from local_arena.contests.store import Store

type ReplayFunction = Callable[[PlayerPair, list[int]], Iterable[Outcome]]
MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 4, 16  # games, besides one for each kind of forfeit
GAMES_PER_SAMPLE = 25
MISMATCH_NOTICE = (
    "Not using the stored games of {names}: game {game_index} had different actions when replayed. "
    "Something outside its directory has changed, or it uses the clock or the system's randomness."
)


def get_agent_file_names(pair: PlayerPair) -> set[str]:
    """Return the names of the players in `pair` that are not built-ins."""
    return {player.name for player in pair if player.sources}


def spot_check_games(
    store: Store, pairs: dict[int, PlayerPair], replay_games: ReplayFunction
) -> None:
    """Invalidate every pairing with an agent file that now plays differently in any of `pairs`.

    Args:
        store: The results store.
        pairs: The players, by pairing id. Each pairing has at least one stored game.
        replay_games: Takes a pair and game indices, and returns those games' new outcomes.
    """
    changed_names = set[str]()
    for pairing_id, pair in pairs.items():
        agent_file_names = get_agent_file_names(pair)
        if changed_names & agent_file_names:
            continue
        game_index = _find_changed_game(store, pairing_id, pair, replay_games)
        if game_index is not None:
            changed_names |= agent_file_names
            quoted_names = " and ".join(map(repr, sorted(agent_file_names)))
            print_notice(MISMATCH_NOTICE.format(names=quoted_names, game_index=game_index))
    for pairing_id, pair in pairs.items():
        if changed_names & get_agent_file_names(pair):
            store.invalidate_pairing(pairing_id)


def _find_changed_game(
    store: Store, pairing_id: int, pair: PlayerPair, replay_games: ReplayFunction
) -> int | None:
    """Return the index of the first sampled game whose replay differs, or None."""
    expected_fields = {
        outcome.game_index: _get_comparable_fields(outcome)
        for outcome in _sample_outcomes(store, pairing_id)
    }
    for outcome in replay_games(pair, list(expected_fields)):
        if _get_comparable_fields(outcome) != expected_fields[outcome.game_index]:
            return outcome.game_index
    return None


def _sample_outcomes(store: Store, pairing_id: int) -> list[Outcome]:
    """Return one stored game for each kind of forfeit, then evenly spaced games in both seats."""
    outcomes_by_forfeit_kind = {
        tuple((forfeit.seat, forfeit.grouping_key) for forfeit in outcome.forfeits): outcome
        for outcome in store.find_forfeited_outcomes(pairing_id)
    }
    game_count = store.count_games(pairing_id)
    sample_size = min(max(game_count // GAMES_PER_SAMPLE, MIN_SAMPLE_SIZE), MAX_SAMPLE_SIZE)
    start_count = sample_size // 2
    last_start_offset = max(game_count - 2, 0)
    start_offsets = [last_start_offset * index // (start_count - 1) for index in range(start_count)]
    offsets = {
        min(start_offset + seat, game_count - 1)
        for start_offset in start_offsets
        for seat in range(2)
    }
    spaced_outcomes = [store.get_outcome(pairing_id, offset) for offset in sorted(offsets)]
    return [*outcomes_by_forfeit_kind.values(), *spaced_outcomes]


def _get_comparable_fields(outcome: Outcome) -> object:
    """Tracebacks are left out, since their messages may hold addresses and times."""
    forfeits = [(forfeit.seat, forfeit.step, forfeit.cause) for forfeit in outcome.forfeits]
    return outcome.action_digest, forfeits
