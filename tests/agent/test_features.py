"""Every feature against an oracle that computes it from the whole history, not incrementally."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.history import estimate
from agent.laws import Rules
from agent.memory import FEATURE_NAMES, create_memory, get_all_machine_features, update_features

RULES = Rules(machines=4, steps=200)
MACHINE_STRATEGY = st.integers(0, RULES.machines - 1)
# (my_machine, my_result, their_machine)
ROUND_STRATEGY = st.tuples(MACHINE_STRATEGY, st.integers(0, 1), MACHINE_STRATEGY)
REPEATED_ROUND_STRATEGY = st.tuples(ROUND_STRATEGY, st.sampled_from([1, 1, 1, 3, 25]))
GAME_STRATEGY = st.lists(REPEATED_ROUND_STRATEGY, max_size=14).map(
    lambda repeated_rounds: [
        game_round for game_round, repeat_count in repeated_rounds for _ in range(repeat_count)
    ]
)
PLAYERS = ("my", "their")
GAP_KINDS = ("first", "repeat", "return", "late_return")


def compute_features(rounds):
    memory = create_memory(RULES)
    for step, (my_machine, my_result, their_machine) in enumerate(rounds, 1):
        update_features(memory, step, my_machine, my_result, [their_machine])
    machine_rows = [
        dict(zip(FEATURE_NAMES.machine, machine_row, strict=True))
        for machine_row in get_all_machine_features(memory, len(rounds))
    ]
    return machine_rows, dict(zip(FEATURE_NAMES.situation, memory.situation, strict=True))


def compute_moving_average(samples, initial_value=0.0):
    """Return the closed form of a moving average over `samples`, pairs of (value, rate)."""
    retention_factors = np.append(np.cumprod([1 - rate for _, rate in samples][::-1])[::-1], 1)
    weighted_terms = (
        sample_value * rate * retention_factors[index + 1]
        for index, (sample_value, rate) in enumerate(samples)
    )
    return initial_value * retention_factors[0] + sum(weighted_terms)


def compute_mean(samples):
    return np.mean(samples) if len(samples) else 0.0


def compute_closeness(gap):
    return gap**-0.5 if gap else 0.0


def apply_log_scale(chance):
    return 2 * math.log((chance + 0.05) / 0.35)


def get_averaging_rate(step):
    return max(1 / (step + 5), 0.004)


def compute_trace(pulls, rate, decay_factor, step):
    return sum(
        3 * rate * (1 - rate) ** later_count * decay_factor ** (step - pull.step)
        for later_count, pull in enumerate(reversed(pulls))
    )


class LoggedPull(NamedTuple):
    position: int  # among all pulls
    step: int
    player: str
    machine: int
    result: int  # of my pull in that round
    pull_count: int
    repeat_gap: int
    follow_gap: int
    decay: float  # this and the next two are as they were before the pull
    mean: float
    spread: float


class FeatureOracle:
    """A game as a list of pulls. Within a round, the opponent's comes first."""

    def __init__(self, rounds):
        self.game, self.step, self.pulls = rounds, len(rounds), []
        for step, (my_machine, my_result, their_machine) in enumerate(rounds, 1):
            for player, machine in (("their", their_machine), ("my", my_machine)):
                earlier_pulls = self.get_pulls(machine)
                player_steps = [pull.step for pull in earlier_pulls if pull.player == player]
                opponent_steps = [pull.step for pull in earlier_pulls if pull.player != player]
                mean, spread, _ = self.compute_posterior(machine, step - 1)
                logged_pull = LoggedPull(
                    position=len(self.pulls),
                    step=step,
                    player=player,
                    machine=machine,
                    result=my_result,
                    pull_count=len(player_steps) + 1,
                    repeat_gap=step - player_steps[-1] if player_steps else 0,
                    follow_gap=max(step - opponent_steps[-1], 1) if opponent_steps else 0,
                    decay=0.97 ** len(earlier_pulls),
                    mean=mean,
                    spread=spread,
                )
                self.pulls.append(logged_pull)

    def get_pulls(self, machine=None, player=None, end_index=None):
        return [
            pull
            for pull in self.pulls[:end_index]
            if machine in (None, pull.machine) and player in (None, pull.player)
        ]

    def compute_posterior(self, machine, round_count):
        """Return the mean and spread of the next pull's chance, and the mean of the first's."""
        history_tokens = [
            f"{my_result}{'+' * (their_machine == machine)}" if my_machine == machine else "x"
            for my_machine, my_result, their_machine in self.game[:round_count]
            if machine in (my_machine, their_machine)
        ]
        threshold_estimate = estimate(",".join(history_tokens))
        variance = (
            threshold_estimate.posterior
            @ (threshold_estimate.next_chances - threshold_estimate.next_chance) ** 2
        )
        return threshold_estimate.next_chance, math.sqrt(variance), threshold_estimate.mean / 101

    def compute_baseline_chance(self, end_index=None):
        my_pulls = self.get_pulls(player="my", end_index=end_index)
        samples = [(pull.mean, max(get_averaging_rate(pull.step), 0.01)) for pull in my_pulls]
        return compute_moving_average(samples, 0.5)

    def compute_choice_quality(self, pull):
        return 5 * (pull.mean - self.compute_baseline_chance(pull.position))

    def compute_player_features(self, machine, player):
        all_pulls, pulls = self.get_pulls(machine), self.get_pulls(machine, player)
        pull_count = len(pulls)
        repeat_closeness = [compute_closeness(pull.repeat_gap) for pull in pulls]
        follow_closeness = [compute_closeness(pull.follow_gap) for pull in pulls]
        steps_since_pull = self.step - pulls[-1].step if pulls else math.inf
        run_length = len(list(itertools.takewhile(lambda pull: pull.repeat_gap == 1, pulls[::-1])))
        unanswered_pulls = itertools.takewhile(lambda pull: pull.player == player, all_pulls[::-1])
        independent_count = sum(not 0 < pull.follow_gap <= 30 for pull in pulls)
        implied_chance = 0
        if pulls:
            decay_count = len(all_pulls) - all_pulls.index(pulls[-1])
            baseline_chance = self.compute_baseline_chance(pulls[-1].position + 1)
            implied_chance = baseline_chance * 0.97**decay_count
        features = {
            "just_now": 0.5**steps_since_pull,
            "recently": 0.9**steps_since_pull,
            "lately": 0.985**steps_since_pull,
            "long_ago": 0.998**steps_since_pull,
            "fast_trace": compute_trace(pulls, 0.15, 0.85, self.step),
            "middle_trace": compute_trace(pulls, 0.07, 0.97, self.step),
            "slow_trace": compute_trace(pulls, 0.04, 0.995, self.step),
            "count": 3 * pull_count / (pull_count + 30),
            "tried": 1 - 1 / (pull_count + 1),
            "mean_time": compute_mean([min(pull.step / 40, 2.5) for pull in pulls]),
            "found": sum(pull.player == player for pull in all_pulls[:1]),
            "earliness": compute_mean([pull.decay for pull in pulls]),
            "implied": 3 * implied_chance,
            "repeats": 2 * compute_mean([pull.repeat_gap == 1 for pull in pulls]),
            "bunching": 2 * compute_mean(repeat_closeness),
            "last_closeness": sum(repeat_closeness[-1:]),
            "earlier_closeness": sum(repeat_closeness[-2:-1]),
            "first_closeness": sum(repeat_closeness[1:2]),
            "run": 2 * (1 - 0.75**run_length),
            "unanswered": 2 * (1 - 0.75 ** len(list(unanswered_pulls))),
            "following": 2 * compute_mean(follow_closeness),
            "last_following": sum(follow_closeness[-1:]),
            "initiative": 2 * (1 - 0.85**independent_count),
        }
        return {
            f"{player}_{feature_name}": feature_value
            for feature_name, feature_value in features.items()
        }

    def compute_machine_features(self, machine):
        mean, spread, initial_chance = self.compute_posterior(machine, self.step)
        my_pulls = self.get_pulls(machine, "my")
        win_count = sum(pull.result for pull in my_pulls)
        residuals = [(2 * (pull.result - pull.mean), 0.3) for pull in my_pulls]
        return {
            **self.compute_player_features(machine, "my"),
            **self.compute_player_features(machine, "their"),
            "mean": 3 * mean - 1,
            "log_mean": apply_log_scale(mean),
            "spread": 5 * spread,
            "start": 4 * initial_chance - 2 if my_pulls else 0,
            "last_result": my_pulls[-1].result - 0.5 if my_pulls else 0,
            "surprise": compute_moving_average(residuals),
            "wins": 3 * win_count / (win_count + 10),
            "win_rate": (2 * win_count - len(my_pulls)) / (len(my_pulls) + 2),
            "decay": 0.97 ** len(self.get_pulls(machine)),
        }

    def compute_behaviour_features(self):
        my_pulls, their_pulls = (self.get_pulls(player=player) for player in PLAYERS)

        def average_pulls(pulls, get_sample, get_rate=get_averaging_rate):
            return compute_moving_average(
                [(get_sample(pull), get_rate(pull.step)) for pull in pulls]
            )

        def get_repeat_closeness(pull):
            return compute_closeness(pull.repeat_gap)

        def get_follow_closeness(pull):
            return compute_closeness(pull.follow_gap)

        def compute_repeat_following(pull):
            my_last_pull = self.get_pulls(pull.machine, "my", pull.position)[-1:]
            return 2 * get_follow_closeness(pull) * sum(map(get_repeat_closeness, my_last_pull))

        def compute_reliability(pull):
            earlier_pulls = self.get_pulls(pull.machine, "their", pull.position)
            trace = compute_trace(earlier_pulls, 0.07, 0.97, pull.step)
            return 50 * (pull.result - pull.mean) * min(trace, 1) * pull.spread

        def compute_relative_decay(pull):
            pull_counts = [
                len(self.get_pulls(machine, end_index=pull.position))
                for machine in range(RULES.machines)
            ]
            return 4 * (pull.decay - np.mean(0.97 ** np.array(pull_counts)))

        second_pulls = [pull for pull in their_pulls if pull.pull_count == 2]
        return {
            "my_freshness": average_pulls(my_pulls, compute_relative_decay, lambda _: 0.02),
            "their_freshness": average_pulls(their_pulls, compute_relative_decay, lambda _: 0.02),
            "my_following_habit": average_pulls(my_pulls, get_follow_closeness),
            "their_following_habit": average_pulls(their_pulls, get_follow_closeness),
            "copying": average_pulls(their_pulls, lambda pull: pull.follow_gap == 1),
            "chasing": average_pulls(their_pulls, compute_repeat_following),
            "repeating": sum(pull.repeat_gap == 1 for pull in their_pulls) / (self.step + 5),
            "latest_repeating": average_pulls(
                their_pulls,
                lambda pull: pull.repeat_gap == 1,
                lambda step: max(get_averaging_rate(step), 0.02),
            ),
            "returning": average_pulls(their_pulls, get_repeat_closeness),
            "second_looks": average_pulls(second_pulls, get_repeat_closeness, lambda _: 0.05),
            "taste": average_pulls(their_pulls, self.compute_choice_quality),
            "honesty": average_pulls(my_pulls, compute_reliability),
        }

    def compute_response_features(self):
        suffixes = "_on_untried", "_on_tried"
        lags_by_kind = {kind_name + suffix: [] for kind_name in GAP_KINDS for suffix in suffixes}
        responses = []
        for pull in self.get_pulls(player="my"):
            gap_kind = GAP_KINDS[sum(pull.repeat_gap > gap_limit for gap_limit in (0, 1, 20))]
            later_pulls = [
                later_pull
                for later_pull in self.get_pulls(pull.machine)
                if later_pull.position > pull.position
            ]
            is_answered = later_pulls and later_pulls[0].player == "their"
            lag = later_pulls[0].step - pull.step if is_answered else math.inf
            lags_by_kind[gap_kind + suffixes[pull.follow_gap > 0]].append(lag)
            if lag <= 30:
                choice_quality = self.compute_choice_quality(later_pulls[0])
                responses.append((4 * (pull.result - 0.5), choice_quality))
        mean_result, mean_quality = np.sum([(0, 0), *responses], axis=0) / (len(responses) + 5)
        features = {"lured_by_wins": mean_result, "lured_by_mean": mean_quality}
        for (kind_name, lags), max_lag in itertools.product(lags_by_kind.items(), (3, 30)):
            rate = (sum(lag <= max_lag for lag in lags) + 0.5) / (len(lags) + 5)
            features[f"answer_{kind_name}_in_{max_lag}"] = 3 * (rate**0.5 - 0.1**0.5)
        return features

    def compute_payoff_features(self):
        kind_names = "first", "quick_return", "slow_return"
        residuals, variances = dict.fromkeys(kind_names, 0), dict.fromkeys(kind_names, 1)
        for pull in self.get_pulls(player="my"):
            for their_pull in self.get_pulls(pull.machine, "their", pull.position)[-1:]:
                kind_name = kind_names[
                    sum(their_pull.repeat_gap > gap_limit for gap_limit in (0, 6))
                ]
                residuals[kind_name] += pull.spread * (pull.result - pull.mean)
                variances[kind_name] += pull.spread**2
        return {
            f"pay_after_{kind_name}": 2 * residuals[kind_name] / variances[kind_name]
            for kind_name in kind_names
        }

    def compute_situation_features(self, machine_rows):
        def compute_coverage(player):
            return len({pull.machine for pull in self.get_pulls(player=player)}) / RULES.machines

        normalized_step = min(self.step / 40, 2.5)
        baseline_chance = self.compute_baseline_chance()
        averaged_names = "mean", "spread", "decay"
        return {
            **{
                f"mean_{feature_name}": np.mean(
                    [machine_row[feature_name] for machine_row in machine_rows]
                )
                for feature_name in averaged_names
            },
            "going_rate": baseline_chance,
            "log_going_rate": apply_log_scale(baseline_chance),
            "decay_rate": 0,
            "clock": normalized_step,
            "opening": math.exp(-normalized_step / 0.15),
            "ending": math.exp(-max(RULES.steps - self.step, 0) / 150),
            "my_coverage": compute_coverage("my"),
            "their_coverage": compute_coverage("their"),
            "untouched": 1 - compute_coverage(None),
            **self.compute_behaviour_features(),
            **self.compute_response_features(),
            **self.compute_payoff_features(),
        }


def assert_matches_oracle(rounds, machine_rows, situation):
    oracle = FeatureOracle(rounds)
    expected_rows = [oracle.compute_machine_features(machine) for machine in range(RULES.machines)]
    expected_situation = oracle.compute_situation_features(expected_rows)
    for actual, expected in zip(
        [*machine_rows, situation], [*expected_rows, expected_situation], strict=True
    ):
        missing_names = actual.keys() - expected.keys()
        assert not missing_names, f"add {sorted(missing_names)} to FeatureOracle"
        assert actual == pytest.approx(expected, abs=2e-4)


@given(GAME_STRATEGY)
def test_every_feature_matches_the_oracle(rounds):
    assert_matches_oracle(rounds, *compute_features(rounds))


@pytest.mark.parametrize("feature_name", ["losing_streak", "my_losing_streak", "answer_new_in_3"])
@pytest.mark.parametrize("is_machine_feature", [True, False])
def test_a_feature_that_the_oracle_lacks_fails_the_comparison(feature_name, is_machine_feature):
    rounds = [(0, 1, 1)]
    machine_rows, situation = compute_features(rounds)
    (machine_rows[0] if is_machine_feature else situation)[feature_name] = 0.0
    with pytest.raises(AssertionError, match=f"add .*{feature_name}.* to FeatureOracle"):
        assert_matches_oracle(rounds, machine_rows, situation)


def test_a_short_game_matches_precomputed_values():
    machine_rows, situation = compute_features([(0, 1, 1), (0, 0, 1), (2, 1, 0)])
    assert machine_rows[0]["decay"] == pytest.approx(0.97**3)
    assert (
        machine_rows[0]["my_found"],
        machine_rows[0]["my_run"],
        machine_rows[0]["their_last_following"],
    ) == (1, 0.5, 1)
    # After one win the posterior mean is two thirds, decayed once.
    assert machine_rows[2]["mean"] == pytest.approx(3 * 0.6504 - 1, abs=0.005)
    assert situation["untouched"] == 0.25
    assert situation["answer_repeat_on_untried_in_3"] == pytest.approx(3 * (0.5 - 0.1**0.5))
    assert situation["lured_by_wins"] == pytest.approx(-2 / 6)


def test_feature_names_are_unique():
    feature_names = [*FEATURE_NAMES.machine, *FEATURE_NAMES.situation]
    assert len(set(feature_names)) == len(feature_names)
