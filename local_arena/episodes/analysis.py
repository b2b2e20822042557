"""The result of a game, its regret and machine statistics, and a table of teams."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from agent.laws import Rules
from local_arena.common.errors import require_range
from local_arena.episodes.duplicates import EpisodeSet
from local_arena.episodes.pull_accounting import MIN_GOOD_SHARE
from local_arena.episodes.record import Episode
from local_arena.episodes.team_versions import TeamVersion, get_team_versions, label_teams
from local_arena.rules import (
    NO_PULL,
    compute_payout_chance,
    get_kaggle_configuration,
    get_round_count,
)
from local_arena.statistics.intervals import Interval, Moments
from local_arena.statistics.ratings import compute_win_probability, fit_ladder_ratings
from local_arena.statistics.tally import Tally, flatten_interval

PHASES = {"opening": (0.0, 0.15), "middle": (0.15, 0.5), "late": (0.5, 1.0)}  # shares of a game
FOLLOW_WINDOW = 5  # rounds


def get_phase_slices(rules: Rules) -> dict[str, slice]:
    """Return the rounds of each of PHASES in a game under `rules`."""
    round_count = get_round_count(rules)
    return {
        phase: slice(round(start * round_count), round(end * round_count))
        for phase, (start, end) in PHASES.items()
    }


def compute_clipped_interval(moments: Moments, minimum: float, maximum: float) -> Interval:
    """Return the interval for the mean of `moments`, clipped to [`minimum`, `maximum`]."""
    interval = moments.interval()
    if interval.low is None or interval.high is None:
        return interval
    return interval._replace(low=max(interval.low, minimum), high=min(interval.high, maximum))


def compute_best_chances(episode: Episode) -> np.ndarray:
    """Return the best machine's chance in each round of `episode`, of shape (round_count,)."""
    return compute_payout_chance(episode.thresholds_by_round()[:-1].max(axis=1), episode.rules)


def compute_regret_by_phase(episode: Episode) -> dict[str, list[float]]:
    """Return each seat's regret in each phase of `episode`, against each round's best machine."""
    regret = (compute_best_chances(episode) - episode.chances) * (episode.actions != NO_PULL)
    return {
        phase: regret[:, round_slice].sum(axis=1).tolist()
        for phase, round_slice in get_phase_slices(episode.rules).items()
    }


def summarize_good_machines(episode: Episode) -> list[dict[str, Any]]:
    """Return a record for each good machine in `episode`, highest threshold first.

    `found_by` is the seat that pulled it first, and `taken` sums the chances of each seat's pulls.
    """
    rows = []
    for machine in np.argsort(-episode.thresholds, kind="stable").tolist():
        if episode.thresholds[machine] < MIN_GOOD_SHARE * episode.rules.resolution:
            break
        is_pull = episode.actions == machine
        first_rounds = [int(mask.argmax()) if mask.any() else None for mask in is_pull]
        negated_first_rounds = [-np.inf if step is None else -step for step in first_rounds]
        expected_rewards = (episode.chances * is_pull).sum(axis=1).tolist()
        rows.append(
            {
                "machine": machine,
                "threshold": int(episode.thresholds[machine]),
                "first_pulls": first_rounds,
                "found_by": _get_leading_seat(negated_first_rounds),
                "pulls": is_pull.sum(axis=1).tolist(),
                "taken": expected_rewards,
                "most_taken_by": _get_leading_seat(expected_rewards),
            }
        )
    return rows


def _get_leading_seat(seat_values: list[float]) -> int | None:
    """Return the index of the larger of two `seat_values`, or None if they are equal."""
    return None if seat_values[0] == seat_values[1] else int(seat_values[1] > seat_values[0])


def compute_follow_rates(episode: Episode) -> list[float]:
    """Return the share of each seat's pulls in `episode` that follow the opponent.

    A pull follows if, in the last FOLLOW_WINDOW rounds, only the opponent pulled that machine.
    """
    actions = episode.actions[:, : episode.rounds]
    is_repeat, is_opponent_repeat = np.zeros((2, *actions.shape), bool)
    for lag in range(1, FOLLOW_WINDOW + 1):
        is_repeat[:, lag:] |= actions[:, lag:] == actions[:, :-lag]
        is_opponent_repeat[:, lag:] |= actions[:, lag:] == actions[::-1, :-lag]
    follow_counts = (is_opponent_repeat & ~is_repeat).sum(axis=1)
    return (follow_counts / max(episode.rounds, 1)).tolist()


def summarize_result(episode: Episode) -> dict[str, Any]:
    """Return the result of `episode`, under the JSON keys of `santa replay`.

    Lists of two are by seat. `margin`, `adjusted_margin` and `luck` are seat 0's.
    """
    scores, expected_scores = episode.scores, episode.expected_scores
    margin = scores[0] - scores[1]
    adjusted_margin = expected_scores[0] - expected_scores[1]
    ranking_scores = [-np.inf if episode.forfeited[seat] else scores[seat] for seat in range(2)]
    causes_by_seat = {forfeit.seat: forfeit.cause for forfeit in episode.forfeits}
    return {
        "name": episode.name,
        "teams": episode.names,
        "versions": [version or None for version in episode.versions],
        "labels": episode.labels,
        "rounds": episode.rounds,
        "statuses": list(episode.statuses),
        "forfeits": [
            {"seat": seat, "round": episode.rounds + 1, "cause": causes_by_seat.get(seat)}
            for seat in range(2)
            if episode.forfeited[seat]
        ],
        "winner": _get_leading_seat(ranking_scores) if episode.is_finished else None,
        "scores": scores,
        "expected_scores": expected_scores,
        "margin": margin,
        "adjusted_margin": adjusted_margin,
        "luck": margin - adjusted_margin,
    }


def get_machine_history(episode: Episode, seat: int, machine: int) -> list[str]:
    """Return what `seat` observed of `machine` in `episode`, as `agent.history.estimate` takes it.

    A token is the seat's result, with `+` if the opponent pulled too, or `x` for a pull by the
    opponent alone. Raises InputError if `machine` is out of range.
    """
    require_range("the machine", machine, 0, episode.rules.machines - 1)
    is_player_pull = episode.actions[seat, : episode.rounds] == machine
    is_opponent_pull = episode.actions[1 - seat, : episode.rounds] == machine
    tokens = []
    for step in np.flatnonzero(is_player_pull | is_opponent_pull):
        suffix = "+" if is_opponent_pull[step] else ""
        tokens.append(f"{episode.results[seat, step]}{suffix}" if is_player_pull[step] else "x")
    return tokens


def analyse(episode: Episode) -> dict[str, Any]:
    """Return the result and analysis of `episode`, as `santa replay --json` prints them."""
    return {
        **summarize_result(episode),
        "configuration": get_kaggle_configuration(episode.rules),
        "regret": compute_regret_by_phase(episode),
        "follow_rates": compute_follow_rates(episode),
        "good_machines": summarize_good_machines(episode),
    }


class TeamTable:
    """Each team's results and rating over the finished games in `episodes`.

    Each version of a team has a row, which is named `name@version` if there are several.
    """

    def __init__(self, episodes: Iterable[Episode] = ()) -> None:
        self.excluded_count = 0  # unfinished games, duplicates, and a team's games against itself
        self._tallies: defaultdict[TeamVersion, Tally] = defaultdict(Tally)
        self._counted_episodes = EpisodeSet()
        self._points: defaultdict[tuple[TeamVersion, TeamVersion], float] = defaultdict(float)
        for episode in episodes:
            self.add(episode)

    def add(self, episode: Episode) -> None:
        """Count `episode` for both teams, or else in `excluded_count`."""
        teams = get_team_versions(episode)
        if (
            not episode.is_finished
            or teams[0] == teams[1]
            or not self._counted_episodes.add(episode)
        ):
            self.excluded_count += 1
            return
        scores, expected_scores = episode.scores, episode.expected_scores
        for seat, opponent_seat in ((0, 1), (1, 0)):
            margin = scores[seat] - scores[opponent_seat]
            adjusted_margin = expected_scores[seat] - expected_scores[opponent_seat]
            has_forfeited = (episode.forfeited[seat], episode.forfeited[opponent_seat])
            result_sign = self._tallies[teams[seat]].add(margin, adjusted_margin, has_forfeited)
            if any(has_forfeited):
                point_share = (1 + result_sign) / 2
            else:
                point_share = compute_win_probability(
                    adjusted_margin, sum(scores), max(episode.rounds, 1)
                )
            self._points[teams[seat], teams[opponent_seat]] += point_share

    def rows(self) -> list[dict[str, Any]]:
        """Return a record for each team, by descending `elo`, which adjusts for its opponents."""
        team_indices = {team: index for index, team in enumerate(self._tallies)}
        points = np.zeros((len(team_indices), len(team_indices)))
        for (team, opponent), pair_points in self._points.items():
            points[team_indices[team], team_indices[opponent]] = pair_points
        ratings = fit_ladder_ratings(points)
        labels = label_teams(self._tallies)
        rows = [
            {"team": labels[team], **tally.as_dict(), **flatten_interval("elo", rating)}
            for (team, tally), rating in zip(self._tallies.items(), ratings, strict=True)
        ]
        return sorted(rows, key=lambda row: -row["elo"])
