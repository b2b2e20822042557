"""Gymnasium's conventions, and the refusal of invalid arguments."""

import copy

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from hypothesis import given, strategies

from local_arena.environment.seeding import draw_game_id

ENVIRONMENT_KINDS = ["single", "vector", "self_play", "parallel"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation_kind", ["raw", "counts", "features"])
def test_the_single_environment_passes_gymnasiums_checker(observation_kind, make_environment):
    check_env(make_environment(observation=observation_kind, render_mode=None).unwrapped)


def test_every_discrete_space_starts_at_zero(make_environment):
    """Stable-Baselines3 refuses any other start."""
    spaces = make_environment().observation_space.values()
    assert not any(np.any(getattr(space, "start", 0)) for space in spaces)


@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
@pytest.mark.parametrize(
    "options",
    [
        {"opponent": ["vegas", "thompson"], "steps": 8},
        {"observation": "counts", "reward": "adjusted_margin", "max_episode_steps": 5},
        {"observation": "features", "steps": 6, "max_episode_steps": 5},
    ],
)
def test_the_vector_environment_equals_gymnasiums_sync_vector_env(
    options, autoreset_mode, make_environment
):
    mode_option = {"autoreset_mode": autoreset_mode}
    native_environment = make_environment("vector", **options, **mode_option)
    reference_environment = make_environment(
        "vector", vectorization_mode="sync", vector_kwargs=mode_option, **options
    )
    assert native_environment.observation_space == reference_environment.observation_space
    assert native_environment.action_space == reference_environment.action_space

    def call_both_environments(method_name, *arguments, **keyword_arguments):
        actual, expected = (
            getattr(environments, method_name)(*arguments, **copy.deepcopy(keyword_arguments))
            for environments in (native_environment, reference_environment)
        )
        assert actual[0] in native_environment.observation_space
        assert data_equivalence(dict(actual[0]), expected[0], exact=True)
        assert data_equivalence(actual[1:], expected[1:], exact=True)
        return actual

    generator = np.random.default_rng(0)
    call_both_environments("reset", seed=11)
    for seed in (None, 3, [7, None, 1], None):
        for reset_mask in ([True, False, False], [False, True, True], None):
            for _ in range(generator.integers(1, 14)):
                _, _, terminations, truncations, _ = call_both_environments(
                    "step", generator.integers(9, size=3)
                )
                is_finished = terminations | truncations
                if autoreset_mode is AutoresetMode.DISABLED and is_finished.any():
                    call_both_environments("reset", options={"reset_mask": is_finished})
            call_both_environments(
                "reset", seed=seed, options=reset_mask and {"reset_mask": np.array(reset_mask)}
            )


@pytest.mark.parametrize("environment_kind", ENVIRONMENT_KINDS)
def test_the_reported_seed_reproduces_the_games(environment_kind, make_environment):
    original_environment, reseeded_environment = (
        make_environment(environment_kind),
        make_environment(environment_kind),
    )
    expected = [original_environment.reset(), original_environment.reset()]
    seed = original_environment.unwrapped.np_random_seed
    assert data_equivalence(
        [reseeded_environment.reset(seed=seed), reseeded_environment.reset()], expected
    )
    assert not data_equivalence(*expected)


@pytest.mark.parametrize("environment_kind", ENVIRONMENT_KINDS)
def test_an_assigned_generator_determines_the_games(environment_kind, make_environment):
    environment = make_environment(environment_kind)

    def reset_with_generator(generator):
        environment.np_random = generator
        return [environment.reset(), environment.reset()]

    expected = [environment.reset(seed=6), environment.reset()]
    assert data_equivalence(reset_with_generator(np.random.default_rng(6)), expected)
    used_generator = np.random.default_rng(6)
    used_generator.random(5)
    jumped_generator = np.random.Generator(np.random.PCG64(6).jumped())
    for generator in (used_generator, jumped_generator, np.random.Generator(np.random.MT19937(6))):
        reset_results = reset_with_generator(copy.deepcopy(generator))
        assert data_equivalence(reset_with_generator(generator), reset_results)
        assert not data_equivalence(reset_results, expected) and not data_equivalence(
            *reset_results
        )


@given(strategies.integers(0, 2**63 - 1), strategies.integers(0, 2**30))
def test_a_generators_position_is_the_game_index(seed, draw_count):
    generator = np.random.Generator(np.random.PCG64(seed).advance(draw_count))
    assert draw_game_id(generator) == (seed, draw_count)
    assert draw_game_id(generator) == (seed, draw_count + 1)


@pytest.mark.parametrize("environment_kind", ENVIRONMENT_KINDS)
def test_a_step_needs_a_game_in_progress(environment_kind, make_environment, play_steps):
    options = {"autoreset_mode": "Disabled"} if environment_kind in ("vector", "self_play") else {}
    environment = make_environment(environment_kind, steps=3, **options).unwrapped
    with pytest.raises(ResetNeeded):
        play_steps(environment, [0])
    environment.reset()
    play_steps(environment, [0, 0])
    with pytest.raises(ResetNeeded):
        play_steps(environment, [0])


@pytest.mark.parametrize("environment_kind", ENVIRONMENT_KINDS)
def test_invalid_calls_leave_the_game_unchanged(environment_kind, make_environment, play_steps):
    environment, control_environment = (
        make_environment(environment_kind).unwrapped,
        make_environment(environment_kind),
    )
    environment.reset(seed=0)
    control_environment.reset(seed=0)
    for action in (100, -1, 1.5, True, None, "3", 2**70):
        with pytest.raises(ValueError, match="integer from 0 to 99"):
            play_steps(environment, [action])
    with pytest.raises(ValueError, match="actions must"):
        environment.step([1, 2])
    with pytest.raises(ValueError, match="unknown reset option 'mask'"):
        environment.reset(seed=1, options={"mask": 1})
    assert data_equivalence(play_steps(environment, [4]), play_steps(control_environment, [4]))


@pytest.mark.parametrize(
    ("reset_mask", "expected_error"),
    [
        ([True, True, True], TypeError),
        (np.ones(3, int), TypeError),
        (np.ones(2, bool), ValueError),
        (np.zeros(3, bool), ValueError),
        (np.array([True, False, True]), ResetNeeded),
    ],
)
def test_an_invalid_reset_mask_is_refused(reset_mask, expected_error, make_environment):
    with pytest.raises(expected_error, match="reset_mask"):
        make_environment("vector").reset(options={"reset_mask": reset_mask})


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"observation": "feature"}, "did you mean 'features'"),
        ({"reward": None}, "unknown reward 'None'"),
        ({"opponent": []}, "at least one player"),
        ({"opponent": ["vegas", 3]}, "not a int"),
        ({"configuration": {"banditcount": 5}}, "did you mean 'banditCount'"),
        ({"game_count": 0}, "num_envs must lie between"),
        ({"game_count": 2.5}, "num_envs must be an integer"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
        ({"autoreset_mode": "never"}, "unknown autoreset_mode"),
        ({"render_mode": "human"}, "render_mode must be None"),
        ({"game_count": 10_000, "configuration": {"banditCount": 10_000}}, "GB of memory"),
    ],
)
def test_invalid_arguments_are_refused(options, expected_message, make_environment):
    with pytest.raises(ValueError, match=expected_message):
        make_environment("vector", **options)


def test_an_unknown_argument_is_refused(make_environment):
    with pytest.raises(TypeError, match="oponent"):
        make_environment(oponent="vegas")
