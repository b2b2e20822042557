"""Comparing a logged seat's actions with another player's, given the same observations."""

from collections import defaultdict
from typing import Any

import numpy as np

from local_arena.agent_files.jobs import Terms, query_actions
from local_arena.agent_files.player import PlayerLike, parse_player
from local_arena.common.errors import require_range
from local_arena.episodes.analysis import compute_clipped_interval, get_phase_slices
from local_arena.episodes.beliefs import beliefs, compute_accuracy
from local_arena.episodes.record import Episode
from local_arena.rules import compute_payout_chance
from local_arena.statistics.intervals import Moments
from local_arena.statistics.tally import flatten_interval

LIMITATION_NOTICE = (
    "Move by move, not a replayed game: after each choice the log goes on as it was, so the gain "
    "compares players and is no forecast of a margin. It holds only for agents that take their "
    "own last move from lastActions."
)
WHOLE_GAME_KEY = ""  # in place of a phase's name


def _find_new_proposals(episode: Episode, seat: int, actions: list[int]) -> np.ndarray:
    """Return a mask of shape (len(actions),): where an action differs from the log's and is new.

    A player that proposes a machine never observes its result, and so keeps proposing it, though
    that chance was available only once. The machine counts again after a logged pull of it.
    """
    is_new_proposal = np.zeros(len(actions), bool)
    proposed_machines = set()
    logged_action_pairs = episode.actions.T.tolist()
    for step, (action, logged_pulls) in enumerate(zip(actions, logged_action_pairs, strict=False)):
        if action != logged_pulls[seat] and action not in proposed_machines:
            is_new_proposal[step] = True
            proposed_machines.add(action)
        proposed_machines.difference_update(logged_pulls)
    return is_new_proposal


def second_guess(
    episode: Episode, player: PlayerLike = "agent", seat: int = 0, bank: float = Terms.bank
) -> dict[str, Any]:
    """Compare the actions of a logged seat with those that `player` would have chosen.

    Args:
        episode: The logged game.
        player: A built-in's name, an agent file's path or a function.
        seat: The seat whose observations `player` is given: 0 or 1.
        bank: The seconds in an agent file's time bank.

    Returns:
        A JSON record, for the whole game and by phase. `agreement` is the fraction of equal
        actions. `counted_gain` is the true chance gained by the others, without repeated proposals.

    Raises:
        InputError: `player` cannot be read, or `seat` or `bank` is out of range.
    """
    require_range("the seat", seat, 0, 1)
    player = parse_player(player)
    actions, forfeits = query_actions(player, episode, seat, Terms(bank=bank).bank)
    steps = np.arange(len(actions))
    logged_actions = episode.actions[seat, : len(actions)]
    thresholds = episode.thresholds_by_round()[steps, np.array(actions, int)]
    gains = compute_payout_chance(thresholds, episode.rules) - episode.chances[seat, : len(actions)]
    is_different = logged_actions != actions
    is_counted = _find_new_proposals(episode, seat, actions)

    def summarize_steps(step_slice: slice) -> dict[str, Any]:
        move_count = len(steps[step_slice])
        difference_count = int(is_different[step_slice].sum())
        return {
            "moves": move_count,
            "different": difference_count,
            "agreement": 1 - difference_count / move_count if move_count else None,
            "counted": int(is_counted[step_slice].sum()),
            "counted_gain": float(gains[step_slice][is_counted[step_slice]].sum()),
        }

    record = {
        "player": player.label,
        "seat": seat,
        **summarize_steps(slice(None)),
        "phases": {
            phase: summarize_steps(step_slice)
            for phase, step_slice in get_phase_slices(episode.rules).items()
        },
        "differences": [
            {
                "step": step,
                "logged": int(logged_actions[step]),
                "choice": actions[step],
                "gain": float(gains[step]),
                "counted": bool(is_counted[step]),
            }
            for step in steps[is_different].tolist()
        ],
        "forfeit": forfeits[0]._asdict() if forfeits else None,
        "caveat": LIMITATION_NOTICE,
    }
    if player.name == "agent" and actions:
        estimates = beliefs(episode, seat, player.weights)
        record["estimates"] = {
            "agent": compute_accuracy(estimates.agent, estimates.true_chances),
            "posterior": compute_accuracy(estimates.posterior, estimates.true_chances),
        }
    return record


class ActionComparison:
    """One player's `second_guess` records over many games, as means with 95% intervals."""

    def __init__(self) -> None:
        self.player_label = ""
        self.game_count = 0
        self.forfeit_count = 0
        self.moments: defaultdict[tuple[str, str], Moments] = defaultdict(Moments)  # by phase, key
        self.phases: list[str] = []

    def add_record(self, record: dict[str, Any]) -> None:
        """Add a `record` from `second_guess`. One with a forfeit or no move affects no mean."""
        self.player_label = record["player"]
        self.phases = list(record["phases"])
        self.forfeit_count += bool(record["forfeit"])
        if record["forfeit"] or not record["moves"]:
            return
        self.game_count += 1
        for phase, phase_statistics in {WHOLE_GAME_KEY: record, **record["phases"]}.items():
            if phase_statistics["moves"]:
                for key in ("agreement", "counted_gain"):
                    self.moments[phase, key].add(phase_statistics[key])

    def get_summary(self) -> dict[str, Any]:
        """Return the mean `agreement` and `counted_gain`, overall and by phase, as JSON."""
        return {
            "player": self.player_label,
            "games": self.game_count,
            "forfeits": self.forfeit_count,
            **self._summarize_phase(WHOLE_GAME_KEY),
            "phases": {phase: self._summarize_phase(phase) for phase in self.phases},
            "caveat": LIMITATION_NOTICE,
        }

    def _summarize_phase(self, phase: str) -> dict[str, Any]:
        agreement = compute_clipped_interval(self.moments[phase, "agreement"], 0, 1)
        gain = self.moments[phase, "counted_gain"].interval()
        return flatten_interval("agreement", agreement) | flatten_interval("counted_gain", gain)
