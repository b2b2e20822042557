"""Bradley-Terry ratings on the Elo scale, from luck-adjusted results."""

import math
from typing import NamedTuple

import numpy as np
lazy import choix

from local_arena.statistics.intervals import (
    Interval,
    compute_jackknife_interval,
    compute_normal_interval,
)

ELO_PER_LOGIT = 400 / math.log(10)
POINT_SMOOTHING = 0.005  # this share of each point goes to the other side, so ratings stay finite
PAIR_STANDARD_ERROR = 0.05  # of each pair's total points, for rare losses that no game showed
PRIOR_GAME_COUNT = 4  # draws against an average team, added to every team on a ladder


def compute_win_probability(adjusted_margin: float, total_score: int, round_count: int) -> float:
    """Return the probability that a game's pulls win, by the normal approximation.

    Args:
        adjusted_margin: The game's luck-adjusted margin.
        total_score: The sum of both seats' scores, which sets the variance of the rewards.
        round_count: The number of rounds played.
    """
    reward_rate = (total_score + 1) / (2 * round_count + 2)
    standard_deviation = math.sqrt(2 * round_count * reward_rate * (1 - reward_rate))
    return math.erfc(-adjusted_margin / standard_deviation / math.sqrt(2)) / 2


def fit_elo(points: np.ndarray, initial_elo: np.ndarray | None = None) -> np.ndarray:
    """Return Elo ratings with mean 0, of shape (player_count,).

    Args:
        points: Shape (player_count, player_count), each row player's points against each column's.
        initial_elo: Shape (player_count,), the ratings that the iteration starts from.
    """
    initial_logits = None if initial_elo is None else initial_elo / ELO_PER_LOGIT
    logits = choix.ilsr_pairwise_dense(
        points, initial_params=initial_logits, max_iter=10_000, tol=1e-9
    )
    return ELO_PER_LOGIT * logits


class Ratings(NamedTuple):
    """A tournament's ratings, with the data for their confidence intervals."""

    elo: np.ndarray  # (player_count,)
    leave_one_out_elo: np.ndarray  # (group_count, player_count): without each group of deals
    extra_covariance: np.ndarray  # (player_count, player_count): from PAIR_STANDARD_ERROR

    def get_rating(self, player_index: int) -> Interval:
        """Return the rating of the player at `player_index`."""
        return self._estimate_weighted_sum(np.eye(len(self.elo))[player_index])

    def get_rating_difference(self, player_index: int, other_index: int) -> Interval:
        """Return the rating at `player_index` minus the rating at `other_index`.

        The players share their deals, so this is narrower than their own intervals suggest.
        """
        identity = np.eye(len(self.elo))
        return self._estimate_weighted_sum(identity[player_index] - identity[other_index])

    def _estimate_weighted_sum(self, weights: np.ndarray) -> Interval:
        return compute_jackknife_interval(
            self.elo @ weights,
            self.leave_one_out_elo @ weights,
            weights @ self.extra_covariance @ weights,
        )


def fit_ratings(points: np.ndarray) -> Ratings:
    """Fit ratings to a tournament in which all pairs played the same deals.

    Args:
        points: Shape (player_count, player_count, group_count), by player, opponent and group of
            deals. Groups without games are ignored.
    """
    points = points[:, :, points.any(axis=(0, 1))]
    points = (1 - POINT_SMOOTHING) * points + POINT_SMOOTHING * points.transpose(1, 0, 2)
    player_count, _, group_count = points.shape
    total_points = points.sum(axis=2)
    elo = fit_elo(total_points)
    leave_one_out_elo = [
        fit_elo(total_points - points[:, :, group], elo)
        for group in range(group_count)
        if group_count > 1
    ]
    # The derivative of the ratings by each player's points is the inverse information matrix.
    # Each opponent adds PAIR_STANDARD_ERROR to a player's total, and the totals' sum is fixed.
    jacobian = ELO_PER_LOGIT * _invert_information_matrix(total_points, elo)
    laplacian = player_count * np.eye(player_count) - 1
    extra_covariance = PAIR_STANDARD_ERROR**2 * jacobian @ laplacian @ jacobian
    return Ratings(elo, np.reshape(leave_one_out_elo, (-1, player_count)), extra_covariance)


def _invert_information_matrix(points: np.ndarray, elo: np.ndarray) -> np.ndarray:
    win_probabilities = 1 / (1 + np.exp((elo - elo[:, None]) / ELO_PER_LOGIT))
    pair_weights = (points + points.T) * win_probabilities * win_probabilities.T
    information_matrix = np.diag(pair_weights.sum(axis=1)) - pair_weights
    return np.linalg.pinv(information_matrix, rcond=1e-10, hermitian=True)


def fit_ladder_ratings(points: np.ndarray) -> list[Interval]:
    """Return each team's rating, where pairs played unequal numbers of games on different deals.

    The intervals treat each point as a whole win or loss, so they are conservative.

    Args:
        points: Shape (team_count, team_count), each row team's points against each column's.
    """
    team_count = len(points)
    if not team_count:
        return []
    points = np.pad(points, (0, 1), constant_values=PRIOR_GAME_COUNT / 2)  # adds the average team
    points[-1, -1] = 0
    elo = fit_elo(points)
    # Subtracts the real teams' mean, and drops the added team.
    is_real_team = np.append(np.ones(team_count), 0)
    centring_matrix = np.eye(team_count + 1, team_count) - is_real_team[:, None] / team_count
    variances = np.sum(
        centring_matrix * (_invert_information_matrix(points, elo) @ centring_matrix), axis=0
    )
    mean_ratings = (elo @ centring_matrix).tolist()
    standard_errors = (ELO_PER_LOGIT * np.sqrt(variances)).tolist()
    return list(map(compute_normal_interval, mean_ratings, standard_errors, strict=True))
