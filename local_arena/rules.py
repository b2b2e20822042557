"""Kaggle's rules for two seats. `apply_pulls` runs both interpreted and compiled."""

from collections.abc import Iterable, MutableSequence
from typing import Any, NamedTuple

import numpy as np

from agent.laws import Rules
from agent.observations import KAGGLE_KEYS
from local_arena.common.errors import (
    InputError,
    create_unknown_name_error,
    parse_pairs,
    require_range,
)

NO_PULL = -1  # the action of a seat that forfeits
MOVE_TIMEOUT_SECONDS = 0.25  # a move may take this long without using the overage time
MAX_MACHINE_STEP_COUNT = 50_000_000  # machines times steps
COMPETITION_RULES = Rules()
RULE_RANGES = ((2, 10_000), (0, 1_000_000), (1, 1_000_000_000), (1, 100_000))  # as in Rules


def make_rules(configuration: dict[str, Any]) -> Rules:
    """Return the rules that `configuration` sets under Kaggle's keys; other keys are ignored.

    Raises:
        InputError: If a value is not a number of the right type, or is out of range.
    """
    rule_values: list[Any] = []
    for key, default, (low, high) in zip(KAGGLE_KEYS, COMPETITION_RULES, RULE_RANGES, strict=True):
        raw_value = configuration.get(key, default)
        is_integer_setting = isinstance(default, int)
        try:
            value = float(raw_value)
        except TypeError, ValueError:
            raise InputError(f"{key} must be a number, not {raw_value!r}") from None
        if is_integer_setting and not value.is_integer():
            raise InputError(f"{key} must be an integer, not {raw_value!r}")
        rule_values.append(int(value) if is_integer_setting else value)
        require_range(key, rule_values[-1], low, high)
    rules = Rules(*rule_values)
    require_range(
        "banditCount times episodeSteps", rules.machines * rules.steps, 2, MAX_MACHINE_STEP_COUNT
    )
    return rules


def parse_rules(settings: Iterable[str]) -> Rules:
    """Return the rules set by `settings`, such as `["decayRate=0.9,episodeSteps=200"]`.

    Raises:
        InputError: If a key is unknown or a value is invalid.
    """
    configuration = {}
    for key, value in parse_pairs(settings):
        if key not in KAGGLE_KEYS:
            raise create_unknown_name_error("configuration key", key, KAGGLE_KEYS)
        configuration[key] = value
    return make_rules(configuration)


def get_kaggle_configuration(rules: Rules) -> dict[str, Any]:
    """Return the configuration that Kaggle's runner shows an agent under `rules`."""
    return {
        "actTimeout": MOVE_TIMEOUT_SECONDS,
        "runTimeout": 1200,
        **dict(zip(KAGGLE_KEYS, rules, strict=True)),
    }


def get_round_count(rules: Rules) -> int:
    """Return the number of moves that each seat makes under `rules`."""
    return max(rules.steps - 1, 1)


def get_decay_factors(rules: Rules) -> tuple[float, float]:
    """Return the decay factors under `rules` for a machine pulled by one seat, and by both."""
    threshold_decay = min(float(rules.decay), 1.0)  # Kaggle caps a threshold at its start
    return threshold_decay, threshold_decay**2


def apply_pulls(
    thresholds: MutableSequence[float],
    first_action: int,
    second_action: int,
    decay_factors: tuple[float, float],
) -> tuple[float, float]:
    """Decay the two pulled machines in place, and return their thresholds before the decay.

    A pull pays if its draw is below the returned threshold, which is 0 for NO_PULL.

    Args:
        thresholds: The current thresholds, of length machine_count.
        first_action, second_action: Each seat's machine, or NO_PULL.
        decay_factors: The result of `get_decay_factors`.
    """
    first_threshold = thresholds[first_action] if first_action >= 0 else 0.0
    second_threshold = thresholds[second_action] if second_action >= 0 else 0.0
    if first_action >= 0:
        thresholds[first_action] = first_threshold * decay_factors[0]
    if second_action >= 0:
        thresholds[second_action] = (
            second_threshold * decay_factors[1 if first_action == second_action else 0]
        )
    return first_threshold, second_threshold


def compute_payout_chance(thresholds: np.ndarray, rules: Rules) -> np.ndarray:
    """Return the probability that a pull pays under `rules`, for each of `thresholds`."""
    return np.ceil(thresholds) / (rules.resolution + 1)


class Turn(NamedTuple):
    """A compiled player's observation. `mine`, `theirs` and `result` are -1 at step 0."""

    step: int
    mine: int  # the machine that it pulled in the last round
    theirs: int  # the machine that the opponent pulled
    result: int  # 1 if its own pull paid, else 0


class GameRandomness(NamedTuple):
    """All the random numbers of one game."""

    thresholds: np.ndarray  # (machines,)
    draws: np.ndarray  # (2, rounds), uniform on 0..resolution
    player_seed: int  # for the players' generators; reveals nothing about the other fields


def generate_randomness(rules: Rules, seed: int, game_index: int) -> GameRandomness:
    """Return the random numbers of game number `game_index` under `rules` and `seed`."""
    generator = np.random.default_rng([game_index, seed])
    sample_count = rules.machines + 2 * get_round_count(rules)
    samples = generator.integers(rules.resolution + 1, size=sample_count, dtype=np.int32)
    return GameRandomness(
        thresholds=samples[: rules.machines],
        draws=samples[rules.machines :].reshape(2, -1),
        player_seed=generator.bit_generator.random_raw() >> 32,
    )
