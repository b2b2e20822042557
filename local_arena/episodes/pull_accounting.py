"""One game's luck-adjusted margin, split by machine and by kind of pull.

A pull's surplus is its true chance minus the price of a pull: the mean chance of both seats' pulls
in that stage of the game. Both seats pay the same prices, so the difference between their surpluses
is the luck-adjusted margin. `classify_pulls` runs both interpreted and compiled.
"""

from collections.abc import Callable

import numpy as np

from local_arena.episodes.record import Episode
from local_arena.rules import get_decay_factors

type PullClassifier = Callable[..., np.ndarray]  # `classify_pulls`, interpreted or compiled

# Each quality's lowest initial threshold, as a share of the resolution.
MIN_GOOD_SHARE, MIN_FAIR_SHARE = 0.75, 0.5
QUALITIES = ("good", "fair", "poor")
FIRST_PULLERS = ("player", "opponent", "both")  # who pulled a machine first; both, if in one round
# Pulls of a machine that the seat has found poor are bait if they follow the opponent, else waste.
PULL_KINDS = ("waste", "bait", "search")
SEARCH_METRICS = ("first_pull_share", "poor_tried_share", "join_delay")
WASTE, BAIT, SEARCH = range(3)
FIRST_PULL_SHARE, POOR_TRIED_SHARE, JOIN_DELAY = range(3)

# The rows of a breakdown. The first two slices are by QUALITIES and FIRST_PULLERS.
CELL_MARGIN_ROWS, CELL_COUNT_ROWS = slice(0, 3), slice(3, 6)
KIND_MARGIN_ROW = 6  # by PULL_KINDS
PLAYER_METRIC_ROW, OPPONENT_METRIC_ROW = 7, 8  # by SEARCH_METRICS
BREAKDOWN_SHAPE = (9, 3)

PRICE_STAGE_COUNT = 20
MAX_POOR_PRICE_RATIO = 0.75  # the estimated chance of a machine found poor, over the price
MAX_FOLLOW_ROUND_COUNT = 8  # between the opponent's pull and one that follows it
JOIN_PULL_COUNT = 2  # a seat has joined a machine after this many pulls


def classify_pulls(
    actions: np.ndarray,
    results: np.ndarray,
    chances: np.ndarray,
    relative_thresholds: np.ndarray,
    decay: float,
    player_seat: int,
) -> np.ndarray:
    """Return the breakdown of one game from the side of `player_seat`, of shape BREAKDOWN_SHAPE.

    Args:
        actions, results, chances: As in an Episode without a forfeit, of shape (2, round_count).
        relative_thresholds: Initial thresholds over the resolution, of shape (machine_count,).
        decay: The decay factor of one pull.
        player_seat: 0 or 1.
    """
    machine_count, round_count = len(relative_thresholds), actions.shape[1]
    breakdown = np.zeros(BREAKDOWN_SHAPE)
    machine_margins, decay_factors = np.zeros(machine_count), np.ones(machine_count)
    counter_shape = (2, machine_count)
    pull_counts, win_counts = np.zeros(counter_shape), np.zeros(counter_shape)
    exposures = np.zeros(
        counter_shape
    )  # a seat's pulls, each weighted by the machine's decay factor
    first_rounds = np.full(counter_shape, round_count)
    last_rounds = np.full(counter_shape, -MAX_FOLLOW_ROUND_COUNT - 1)
    is_following = np.zeros(
        counter_shape, np.bool_
    )  # whether its last pull there followed the other seat
    join_delays = np.zeros(counter_shape)  # the other seat's pulls before this one joined
    for stage_index in range(PRICE_STAGE_COUNT):
        start_round = stage_index * round_count // PRICE_STAGE_COUNT
        end_round = (stage_index + 1) * round_count // PRICE_STAGE_COUNT
        price = compute_price(chances, start_round, end_round)
        for round_index in range(start_round, end_round):
            for seat in range(2):
                machine, chance = actions[seat, round_index], chances[seat, round_index]
                pull_count, opponent_last_round = (
                    pull_counts[seat, machine],
                    last_rounds[1 - seat, machine],
                )
                is_follow = (round_index - opponent_last_round <= MAX_FOLLOW_ROUND_COUNT) & (
                    (opponent_last_round > last_rounds[seat, machine]) | is_following[seat, machine]
                )
                is_following[seat, machine] = is_follow
                is_poor = is_estimated_below_price(
                    win_counts[seat, machine],
                    exposures[seat, machine],
                    decay_factors[machine],
                    price,
                )
                margin = chance - price if seat == player_seat else price - chance
                machine_margins[machine] += margin
                pull_kind = (BAIT if is_follow else WASTE) if is_poor else SEARCH
                breakdown[KIND_MARGIN_ROW, pull_kind] += margin
                if pull_count < JOIN_PULL_COUNT:
                    first_rounds[seat, machine] = min(first_rounds[seat, machine], round_index)
                    join_delays[seat, machine] = pull_counts[1 - seat, machine]
            for seat in range(2):
                machine = actions[seat, round_index]
                pull_counts[seat, machine] += 1
                win_counts[seat, machine] += results[seat, round_index]
                exposures[seat, machine] += decay_factors[machine]
                last_rounds[seat, machine] = round_index
            for seat in range(2):
                decay_factors[actions[seat, round_index]] *= decay
    for machine in range(machine_count):
        if pull_counts[0, machine] + pull_counts[1, machine]:
            threshold = relative_thresholds[machine]
            quality_index = (
                0 if threshold >= MIN_GOOD_SHARE else 1 if threshold >= MIN_FAIR_SHARE else 2
            )
            first_pull_lead = (
                first_rounds[1 - player_seat, machine] - first_rounds[player_seat, machine]
            )
            first_puller_index = 0 if first_pull_lead > 0 else 1 if first_pull_lead < 0 else 2
            breakdown[quality_index, first_puller_index] += machine_margins[machine]
            breakdown[len(QUALITIES) + quality_index, first_puller_index] += 1
    for seat in range(2):
        search_metrics = breakdown[
            PLAYER_METRIC_ROW if seat == player_seat else OPPONENT_METRIC_ROW
        ]
        measure_search(
            seat, relative_thresholds, pull_counts, first_rounds, join_delays, search_metrics
        )
    return breakdown


def compute_price(chances: np.ndarray, start_round: int, end_round: int) -> float:
    """Return the mean of `chances`, of shape (2, round_count), in [`start_round`, `end_round`)."""
    chance_sum = 0.0
    for round_index in range(start_round, end_round):
        chance_sum += chances[0, round_index] + chances[1, round_index]
    return chance_sum / max(2 * (end_round - start_round), 1)


def is_estimated_below_price(
    win_count: float, exposure: float, decay_factor: float, price: float
) -> bool:
    """Return whether a seat's own results show a machine to be poor, and worth well below `price`.

    The initial chance is estimated by Laplace's rule, as (`win_count` + 1) / (`exposure` + 2).
    `decay_factor` converts it to the current chance.
    """
    return (win_count < MIN_FAIR_SHARE * exposure) & (
        (win_count + 1) * decay_factor < MAX_POOR_PRICE_RATIO * price * (exposure + 2)
    )


def measure_search(
    seat: int,
    relative_thresholds: np.ndarray,
    pull_counts: np.ndarray,
    first_rounds: np.ndarray,
    join_delays: np.ndarray,
    search_metrics: np.ndarray,
) -> None:
    """Write the SEARCH_METRICS of `seat` to `search_metrics`, of shape (3,). One with no data is 0.

    `relative_thresholds` has shape (machine_count,). `pull_counts`, `first_rounds` and
    `join_delays` have shape (2, machine_count), and their values at the end of `classify_pulls`.
    """
    first_pull_count = poor_machine_count = tried_poor_count = late_join_count = delay_sum = 0.0
    for machine in range(len(relative_thresholds)):
        first_pull_count += first_rounds[seat, machine] < first_rounds[1 - seat, machine]
        if relative_thresholds[machine] < MIN_FAIR_SHARE:
            poor_machine_count += 1
            tried_poor_count += pull_counts[seat, machine] > 0
            continue
        has_joined = pull_counts[seat, machine] >= JOIN_PULL_COUNT
        delay = join_delays[seat, machine] if has_joined else pull_counts[1 - seat, machine]
        if delay >= JOIN_PULL_COUNT:
            late_join_count += 1
            delay_sum += delay
    search_metrics[FIRST_PULL_SHARE] = first_pull_count / len(relative_thresholds)
    search_metrics[POOR_TRIED_SHARE] = tried_poor_count / max(poor_machine_count, 1)
    search_metrics[JOIN_DELAY] = delay_sum / max(late_join_count, 1)


def compute_margin_breakdown(
    episode: Episode, seat: int, classify: PullClassifier = classify_pulls
) -> np.ndarray:
    """Return the breakdown of `episode` from the side of `seat`, of shape BREAKDOWN_SHAPE.

    `episode` must have no forfeit. `classify` is `classify_pulls` or its compiled form.
    """
    return classify(
        episode.actions.astype(np.uint16, "C"),  # unsigned indices compile to faster code
        episode.results.astype(np.int8, "C"),
        episode.chances.astype(float, "C"),
        episode.thresholds / episode.rules.resolution,
        get_decay_factors(episode.rules)[0],
        seat,
    )
