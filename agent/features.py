"""The network's inputs: features of each machine, and of the situation (the whole game).

Each section declares some features and the event handler that updates them. To add a feature, add a
section. The quoted names are keys in weights files.

*Threshold decay* is the game's rule: each pull multiplies a machine's threshold by `Rules.decay`.
*Feature decay* multiplies a feature's value once a round, so that old events count for less.
"""

from __future__ import annotations

import math

import numpy as np

from agent.arrays import compute_dot_product
from agent.laws import Rules
from agent.posterior import UNOBSERVED, WON
from agent.schema import (
    DENORMAL_GUARD,
    MINE,
    THEIRS,
    Memory,
    Pull,
    declare_machine_variable,
    declare_player_feature,
    declare_running_sums,
    declare_situation_feature,
    machine_feature,
    on,
)


def update_moving_average(averages: np.ndarray, column: int, target: float, rate: float) -> None:
    """Move `averages[column]` towards `target` by the fraction `rate`."""
    averages[column] += rate * (target - averages[column]) + DENORMAL_GUARD


def get_averaging_rate(step: int) -> float:
    """Return the moving-average rate at `step`: a plain mean at first, then about 250 rounds."""
    return max(1 / (step + 5), 0.004)


def compute_closeness(gap: int) -> float:
    """Return 1 / sqrt(`gap`) for a gap in rounds, or 0 if `gap` is 0 (no earlier pull)."""
    return 1 / math.sqrt(gap) if gap else 0.0


def normalize_step(rules: Rules, step: int) -> float:
    """Return `step` in units of ten pulls for each machine of `rules`, capped at 2.5."""
    return min(step / (10 * rules.machines), 2.5)


def apply_log_scale(chance: float) -> float:
    """Return `chance` on a log scale, which magnifies the small differences late in a game."""
    return 2 * math.log((chance + 0.05) / 0.35)


# --- My posterior

MEAN = machine_feature("mean", "3 * the posterior mean of the next pull's chance - 1")
LOG_MEAN = machine_feature("log_mean", "that mean on a log scale")
SPREAD = machine_feature("spread", "5 * its standard deviation")
INITIAL_CHANCE = machine_feature(
    "start", "4 * the mean of the first pull's chance - 2; 0 until I pull"
)
AVERAGE_MEAN = declare_situation_feature("mean_mean", "`mean`, averaged over all machines")
AVERAGE_SPREAD = declare_situation_feature("mean_spread", "`spread`, averaged over all machines")


@on("posterior")
def track_posterior(memory: Memory, machine: int) -> None:
    """Update the features in `memory` that summarise the posterior of `machine`."""
    posterior, row, situation = memory.posterior, memory.rows[machine], memory.situation
    mean, spread = posterior.mean[machine], posterior.spread[machine]
    situation[AVERAGE_MEAN] += (3 * mean - 1 - row[MEAN]) / memory.rules.machines
    situation[AVERAGE_SPREAD] += (5 * spread - row[SPREAD]) / memory.rules.machines
    row[MEAN] = 3 * mean - 1
    row[LOG_MEAN] = apply_log_scale(mean)
    row[SPREAD] = 5 * spread
    is_last_pull_mine = memory.last_pull_steps[MINE, machine] == memory.update_steps[machine]
    if memory.pull_counts[MINE, machine] and is_last_pull_mine:
        initial_chance = compute_dot_product(posterior.weights[machine], posterior.table[0, WON])
        row[INITIAL_CHANCE] = 4 * initial_chance - 2


# --- My results

LAST_RESULT = machine_feature("last_result", "0.5 after a win, -0.5 after a loss")
RESIDUAL = machine_feature("surprise", "running mean of 2 * (my result - the posterior mean)")
SCALED_WIN_COUNT = machine_feature("wins", "3 w / (w + 10), for my w wins")
WIN_RATE = machine_feature("win_rate", "(2 w - n) / (n + 2), for my w wins in n pulls")
BASELINE_CHANCE = declare_situation_feature(
    "going_rate", "running mean of the chance I expected to get", 0.5
)
WIN_COUNT = declare_machine_variable("my wins")


@on("pull")
def track_results(memory: Memory, pull: Pull) -> None:
    """Update the features in `memory` that summarise my results, if `pull` is mine."""
    if pull.player == MINE:
        row, machine_variables = memory.rows[pull.machine], memory.machine_variables[pull.machine]
        expected_chance = memory.posterior.mean[pull.machine]
        averaging_rate = max(get_averaging_rate(pull.step), 0.01)
        update_moving_average(memory.situation, BASELINE_CHANCE, expected_chance, averaging_rate)
        if pull.result != UNOBSERVED:
            update_moving_average(row, RESIDUAL, 2 * (pull.result - expected_chance), 0.3)
            row[LAST_RESULT] = pull.result - 0.5
            machine_variables[WIN_COUNT] += pull.result
        row[SCALED_WIN_COUNT] = (
            3 * machine_variables[WIN_COUNT] / (machine_variables[WIN_COUNT] + 10)
        )
        row[WIN_RATE] = (2 * machine_variables[WIN_COUNT] - pull.pull_count) / (pull.pull_count + 2)


# --- Time

NORMALIZED_STEP = declare_situation_feature("clock", "the step, in units of ten pulls a machine")
OPENING_WEIGHT = declare_situation_feature("opening", "1 at the start, fading in about 150 rounds")
ENDING_WEIGHT = declare_situation_feature("ending", "1 at the end, rising in about 150 rounds")
THRESHOLD_DECAY_OFFSET = declare_situation_feature(
    "decay_rate", "how far the rules' decay is from 0.97"
)
LOG_BASELINE_CHANCE = declare_situation_feature("log_going_rate", "`going_rate` on a log scale")


@on("step")
def track_time(memory: Memory, step: int) -> None:
    """Update the features in `memory` that depend on `step`."""
    rules, situation = memory.rules, memory.situation
    if step == 0:
        situation[THRESHOLD_DECAY_OFFSET] = math.tanh(30 * (min(rules.decay, 1.0) - 0.97))
    situation[NORMALIZED_STEP] = normalize_step(rules, step)
    situation[OPENING_WEIGHT] = math.exp(-10 * situation[NORMALIZED_STEP] / 1.5)
    situation[ENDING_WEIGHT] = math.exp(-min(max(rules.steps - step, 0) / 150, 20.0))
    situation[LOG_BASELINE_CHANCE] = apply_log_scale(situation[BASELINE_CHANCE])


# --- How often, and how recently, each player has pulled a machine

SHORTEST_RECENCY = declare_player_feature("just_now", "1 after a pull, fading", feature_decay=0.5)
SHORT_RECENCY = declare_player_feature("recently", "1 after a pull, fading", feature_decay=0.9)
LONG_RECENCY = declare_player_feature("lately", "1 after a pull, fading", feature_decay=0.985)
LONGEST_RECENCY = declare_player_feature("long_ago", "1 after a pull, fading", feature_decay=0.998)
FAST_TRACE = declare_player_feature(
    "fast_trace", "each pull takes it 15% of the way to 3", feature_decay=0.85
)
MIDDLE_TRACE = declare_player_feature(
    "middle_trace", "each pull takes it 7% of the way to 3", feature_decay=0.97
)
SLOW_TRACE = declare_player_feature(
    "slow_trace", "each pull takes it 4% of the way to 3", feature_decay=0.995
)
SCALED_PULL_COUNT = declare_player_feature("count", "3 n / (n + 30), for n pulls")
SMALL_PULL_COUNT = declare_player_feature(
    "tried", "n / (n + 1), which tells the first few pulls apart"
)
MEAN_TIME = declare_player_feature("mean_time", "the mean `clock` at the pulls")
FIRST_PULLER = declare_player_feature("found", "1 for the player that pulled it first")
UNPULLED_SHARE = declare_situation_feature(
    "untouched", "the share of machines that nobody has pulled", 1.0
)
COVERAGE = declare_situation_feature(
    "{}_coverage", "the share that it has pulled", kinds=("my", "their")
)


@on("pull")
def track_counts(memory: Memory, pull: Pull) -> None:
    """Update the count and recency features in `memory` with `pull`."""
    row, player, pull_count = memory.rows[pull.machine], pull.player, pull.pull_count
    row[SHORTEST_RECENCY + player] = row[SHORT_RECENCY + player] = 1
    row[LONG_RECENCY + player] = row[LONGEST_RECENCY + player] = 1
    update_moving_average(row, FAST_TRACE + player, 3.0, 0.15)
    update_moving_average(row, MIDDLE_TRACE + player, 3.0, 0.07)
    update_moving_average(row, SLOW_TRACE + player, 3.0, 0.04)
    row[SCALED_PULL_COUNT + player] = 3 * pull_count / (pull_count + 30)
    row[SMALL_PULL_COUNT + player] = pull_count / (pull_count + 1)
    normalized_step = normalize_step(memory.rules, pull.step)
    update_moving_average(row, MEAN_TIME + player, normalized_step, 1 / pull_count)
    if pull_count == 1:
        memory.situation[COVERAGE + player] += 1 / memory.rules.machines
        if pull.follow_gap == 0:
            row[FIRST_PULLER + player] = 1
            memory.situation[UNPULLED_SHARE] -= 1 / memory.rules.machines


# --- Threshold decay

THRESHOLD_DECAY = machine_feature(
    "decay", "the product of the decay factors of all its pulls", start=1.0
)
THRESHOLD_DECAY_AT_PULLS = declare_player_feature(
    "earliness", "the mean `decay` at the time of the pulls"
)
IMPLIED_CHANCE = declare_player_feature(
    "implied", "3 * its chance now, had that been `going_rate` at the last pull"
)
MEAN_THRESHOLD_DECAY = declare_situation_feature(
    "mean_decay", "`decay`, averaged over all machines", 1.0
)
RELATIVE_THRESHOLD_DECAY = declare_situation_feature(
    "{}_freshness",
    "4 * how far the `decay` of its last 50 pulls or so exceeded the mean",
    kinds=("my", "their"),
)


@on("pull")
def track_decay(memory: Memory, pull: Pull) -> None:
    """Update the threshold decay features in `memory` with `pull`."""
    row, situation, player = memory.rows[pull.machine], memory.situation, pull.player
    threshold_decay = min(memory.rules.decay, 1.0)
    relative_decay = 4 * (row[THRESHOLD_DECAY] - situation[MEAN_THRESHOLD_DECAY])
    update_moving_average(situation, RELATIVE_THRESHOLD_DECAY + player, relative_decay, 0.02)
    situation[MEAN_THRESHOLD_DECAY] -= (
        row[THRESHOLD_DECAY] * (1 - threshold_decay) / memory.rules.machines
    )
    update_moving_average(
        row, THRESHOLD_DECAY_AT_PULLS + player, row[THRESHOLD_DECAY], 1 / pull.pull_count
    )
    row[IMPLIED_CHANCE + player] = 3 * situation[BASELINE_CHANCE]
    for column in (THRESHOLD_DECAY, IMPLIED_CHANCE + MINE, IMPLIED_CHANCE + THEIRS):
        row[column] = row[column] * threshold_decay + DENORMAL_GUARD


# --- The gaps between a player's pulls of a machine. Closeness is 1 / sqrt(gap in rounds).

REPEAT_SHARE = declare_player_feature(
    "repeats", "2 * the share of pulls made the round after another"
)
MEAN_CLOSENESS = declare_player_feature(
    "bunching", "2 * the mean closeness of a pull to the one before"
)
LAST_CLOSENESS = declare_player_feature("last_closeness", "of the latest two pulls")
EARLIER_CLOSENESS = declare_player_feature("earlier_closeness", "of the two before the latest")
FIRST_CLOSENESS = declare_player_feature("first_closeness", "of the first two")
RUN_LENGTH = declare_player_feature(
    "run", "rises from 0 towards 2 with the length of the latest unbroken run"
)
SCALED_PULLS_SINCE_RESPONSE = declare_player_feature(
    "unanswered", "likewise, with pulls since the other player's last"
)
MEAN_FOLLOW_CLOSENESS = declare_player_feature(
    "following", "2 * the mean closeness to the other player's pull before"
)
LAST_FOLLOW_CLOSENESS = declare_player_feature(
    "last_following", "that closeness, for the latest pull"
)
SCALED_INDEPENDENT_PULL_COUNT = declare_player_feature(
    "initiative", "rises towards 2 with each pull that did not follow"
)
MAX_RESPONSE_GAP = 30  # rounds within which a pull counts as a response to the other player's


@on("pull")
def track_gaps(memory: Memory, pull: Pull) -> None:
    """Update the features in `memory` that describe the gaps between pulls, with `pull`."""
    row, player, pull_count = memory.rows[pull.machine], pull.player, pull.pull_count
    repeat_closeness = compute_closeness(pull.repeat_gap)
    follow_closeness = compute_closeness(pull.follow_gap)
    is_repeat = pull.repeat_gap == 1
    update_moving_average(row, REPEAT_SHARE + player, 2.0 if is_repeat else 0.0, 1 / pull_count)
    update_moving_average(row, MEAN_CLOSENESS + player, 2 * repeat_closeness, 1 / pull_count)
    row[EARLIER_CLOSENESS + player] = row[LAST_CLOSENESS + player]
    row[LAST_CLOSENESS + player] = repeat_closeness
    if pull_count == 2:
        row[FIRST_CLOSENESS + player] = repeat_closeness
    row[RUN_LENGTH + player] = 0.5 + 0.75 * row[RUN_LENGTH + player] if is_repeat else 0.0
    update_moving_average(row, SCALED_PULLS_SINCE_RESPONSE + player, 2.0, 0.25)
    row[SCALED_PULLS_SINCE_RESPONSE + 1 - player] = 0
    update_moving_average(row, MEAN_FOLLOW_CLOSENESS + player, 2 * follow_closeness, 1 / pull_count)
    row[LAST_FOLLOW_CLOSENESS + player] = follow_closeness
    if not 0 < pull.follow_gap <= MAX_RESPONSE_GAP:
        update_moving_average(row, SCALED_INDEPENDENT_PULL_COUNT + player, 2.0, 0.15)


# --- The players' behaviour: moving averages over all machines

OVERALL_FOLLOW_CLOSENESS = declare_situation_feature(
    "{}_following_habit", "closeness to the other's pull before", kinds=("my", "their")
)
COPY_RATE = declare_situation_feature("copying", "the share of their pulls that copy my last")
REPEAT_FOLLOW_RATE = declare_situation_feature(
    "chasing", "how often they follow me to a machine that I have just pulled twice"
)
REPEAT_RATE = declare_situation_feature(
    "repeating", "the share of all their pulls that repeat their last"
)
RECENT_REPEAT_RATE = declare_situation_feature(
    "latest_repeating", "the same, in the last 50 rounds or so"
)
REPEAT_CLOSENESS = declare_situation_feature("returning", "closeness to their own pull before")
SECOND_PULL_CLOSENESS = declare_situation_feature(
    "second_looks", "closeness of their first two pulls of a machine"
)
CHOICE_QUALITY = declare_situation_feature(
    "taste", "5 * (my posterior mean of their machines - `going_rate`)"
)
CHOICE_RELIABILITY = declare_situation_feature(
    "honesty", "how far the machines they favour pay beyond my posterior"
)


@on("pull")
def track_behaviour(memory: Memory, pull: Pull) -> None:
    """Update the moving averages in `memory` that describe the players' behaviour, with `pull`."""
    situation = memory.situation
    row = memory.rows[pull.machine]
    averaging_rate = get_averaging_rate(pull.step)
    repeat_closeness = compute_closeness(pull.repeat_gap)
    follow_closeness = compute_closeness(pull.follow_gap)
    expected_chance = memory.posterior.mean[pull.machine]
    repeat_indicator = 1.0 if pull.repeat_gap == 1 else 0.0
    update_moving_average(
        situation, OVERALL_FOLLOW_CLOSENESS + pull.player, follow_closeness, averaging_rate
    )
    if pull.player == THEIRS:
        update_moving_average(
            situation, COPY_RATE, 1.0 if pull.follow_gap == 1 else 0.0, averaging_rate
        )
        repeat_following = 2 * follow_closeness * row[LAST_CLOSENESS + MINE]
        update_moving_average(situation, REPEAT_FOLLOW_RATE, repeat_following, averaging_rate)
        update_moving_average(situation, REPEAT_RATE, repeat_indicator, 1 / (pull.step + 5))
        update_moving_average(
            situation, RECENT_REPEAT_RATE, repeat_indicator, max(averaging_rate, 0.02)
        )
        update_moving_average(situation, REPEAT_CLOSENESS, repeat_closeness, averaging_rate)
        choice_quality = 5 * (expected_chance - situation[BASELINE_CHANCE])
        update_moving_average(situation, CHOICE_QUALITY, choice_quality, averaging_rate)
        if pull.pull_count == 2:
            update_moving_average(situation, SECOND_PULL_CLOSENESS, repeat_closeness, 0.05)
    elif pull.result != UNOBSERVED:
        recency_weighted_spread = min(float(row[MIDDLE_TRACE + THEIRS]), 1.0) * row[SPREAD]
        choice_reliability = 10 * (pull.result - expected_chance) * recency_weighted_spread
        update_moving_average(situation, CHOICE_RELIABILITY, choice_reliability, averaging_rate)


# --- Their responses. A response to my pull is the next pull of that machine, if it is theirs.
# The stored names and descriptions call a response an "answer".

PULL_KINDS = tuple(
    kind + suffix
    for suffix in ("_on_untried", "_on_tried")  # by them
    for kind in ("first", "repeat", "return", "late_return")
)
RESPONSE_RATE_DESCRIPTION = (
    "3 * (sqrt(the share of my pulls of this kind that they answered so) - sqrt(0.1))"
)
QUICK_RESPONSE_RATES = declare_situation_feature(
    "answer_{}_in_3", RESPONSE_RATE_DESCRIPTION, kinds=PULL_KINDS
)
RESPONSE_RATES = declare_situation_feature(
    "answer_{}_in_30", RESPONSE_RATE_DESCRIPTION, kinds=PULL_KINDS
)
RESULT_AT_RESPONSES = declare_situation_feature(
    "lured_by_wins", "4 * the mean `last_result` that they answered"
)
QUALITY_AT_RESPONSES = declare_situation_feature(
    "lured_by_mean", "`taste`, over the pulls that answered mine"
)
PENDING_PULL_KIND = declare_machine_variable("1 + the kind of my latest pull, until a response")
PULL_COUNTS = declare_running_sums("my pulls of each kind", 8)
QUICK_RESPONSE_COUNTS = declare_running_sums("those with a response within 3 rounds", 8)
RESPONSE_COUNTS = declare_running_sums("those with a response within 30", 8)
TOTAL_RESPONSE_COUNT = declare_running_sums("their total")


def compute_response_rate(response_count: float, pull_count: float) -> float:
    """Return the smoothed ratio of `response_count` to `pull_count`, scaled as a feature."""
    return 3 * (math.sqrt((response_count + 0.5) / (pull_count + 5)) - math.sqrt(0.1))


@on("pull")
def track_responses(memory: Memory, pull: Pull) -> None:
    """Update the features in `memory` that describe their responses to my pulls, with `pull`."""
    situation, running_sums, machine_variables = (
        memory.situation,
        memory.running_sums,
        memory.machine_variables[pull.machine],
    )
    if pull.player == MINE:
        gap_kind = min(pull.repeat_gap, 2) if pull.repeat_gap <= 20 else 3
        pull_kind = gap_kind + (4 if pull.follow_gap else 0)  # an index into PULL_KINDS
        machine_variables[PENDING_PULL_KIND] = 1 + pull_kind
        running_sums[PULL_COUNTS + pull_kind] += 1
    elif machine_variables[PENDING_PULL_KIND] and pull.follow_gap <= MAX_RESPONSE_GAP:
        pull_kind = int(machine_variables[PENDING_PULL_KIND]) - 1
        machine_variables[PENDING_PULL_KIND] = 0
        running_sums[QUICK_RESPONSE_COUNTS + pull_kind] += pull.follow_gap <= 3
        running_sums[RESPONSE_COUNTS + pull_kind] += 1
        running_sums[TOTAL_RESPONSE_COUNT] += 1
        averaging_rate = 1 / (running_sums[TOTAL_RESPONSE_COUNT] + 5)
        last_result = memory.rows[pull.machine, LAST_RESULT]
        update_moving_average(situation, RESULT_AT_RESPONSES, 4 * last_result, averaging_rate)
        choice_quality = 5 * (memory.posterior.mean[pull.machine] - situation[BASELINE_CHANCE])
        update_moving_average(situation, QUALITY_AT_RESPONSES, choice_quality, averaging_rate)
    else:
        return
    situation[QUICK_RESPONSE_RATES + pull_kind] = compute_response_rate(
        running_sums[QUICK_RESPONSE_COUNTS + pull_kind], running_sums[PULL_COUNTS + pull_kind]
    )
    situation[RESPONSE_RATES + pull_kind] = compute_response_rate(
        running_sums[RESPONSE_COUNTS + pull_kind], running_sums[PULL_COUNTS + pull_kind]
    )


# --- The payoff of following them

FOLLOWING_PAYOFF = declare_situation_feature(
    "pay_after_{}",
    "2 * the deviations by which my pulls beat my posterior, by the kind of their latest pull",
    kinds=("first", "quick_return", "slow_return"),
)
PAYOFF_RESIDUALS = declare_running_sums("spread * (result - posterior mean)", 3)
PAYOFF_VARIANCES = declare_running_sums("spread squared", 3)


@on("pull")
def track_following_payoff(memory: Memory, pull: Pull) -> None:
    """Update the features in `memory` that measure the payoff of following them, with `pull`."""
    if pull.result != UNOBSERVED and pull.follow_gap:
        posterior, running_sums = memory.posterior, memory.running_sums
        their_closeness = memory.rows[pull.machine, LAST_CLOSENESS + THEIRS]
        return_kind = 1 if their_closeness > 0.4 else 2  # quick or slow
        pull_kind = 0 if memory.pull_counts[THEIRS, pull.machine] == 1 else return_kind
        spread = posterior.spread[pull.machine]
        running_sums[PAYOFF_RESIDUALS + pull_kind] += spread * (
            pull.result - posterior.mean[pull.machine]
        )
        running_sums[PAYOFF_VARIANCES + pull_kind] += spread * spread
        slope = running_sums[PAYOFF_RESIDUALS + pull_kind] / (
            running_sums[PAYOFF_VARIANCES + pull_kind] + 1
        )
        memory.situation[FOLLOWING_PAYOFF + pull_kind] = 2 * slope
