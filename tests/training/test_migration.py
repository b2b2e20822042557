"""Runs that released versions stored, in each checkpoint format, load and resume."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from agent.weights import hash_network, load_weights
from local_arena.episodes.sources import read_episodes
from local_arena.fitting import descent
from local_arena.training import recording
from local_arena.training.checkpoint import flatten_learner, load_checkpoint, save_checkpoint
from local_arena.training.league import League, Member, Role
from local_arena.training.migration import FORMAT_3_ARRAYS_PER_NETWORK, FORMAT_3_CRITIC_INPUTS
from local_arena.training.recipe import Phase
from local_arena.training.run import train

FIXTURE_DIRECTORY = Path(__file__).parent


def copy_stored_run(format_version, tmp_path):
    return (FIXTURE_DIRECTORY / f"format-{format_version}").copy(tmp_path / "run")


def read_checkpoint_file(directory):
    """Return the metadata, and the arrays by key."""
    with np.load(directory / "checkpoint.npz") as archive:
        arrays_by_key = dict(archive)
    return json.loads(str(arrays_by_key.pop("notes"))), arrays_by_key


def get_sorted_contents(arrays):
    """Return the set of the sorted values of each non-empty array in `arrays`, as bytes."""
    return {np.sort(np.ravel(array)).tobytes() for array in arrays} - {b""}


def test_format_5_is_saved_as_it_was_loaded(tmp_path):
    stored_directory = FIXTURE_DIRECTORY / "format-5"
    save_checkpoint(tmp_path, load_checkpoint(stored_directory))
    np.testing.assert_equal(read_checkpoint_file(tmp_path), read_checkpoint_file(stored_directory))


def test_format_5_resumes_with_its_original_league(tmp_path):
    directory = copy_stored_run(5, tmp_path)
    training_state = load_checkpoint(directory)
    members = [Member(role=Role.EXPLOITER), Member("vegas", parameters={"doubt": (1, 2)})]
    league = League(members, judges=["vegas"])
    curve = train(directory, training_state.recipe.replace(epochs=2), league=league)["curve"]
    assert curve[:2] == [epoch_record.to_dict() for epoch_record in training_state.curve]
    assert [curve_point["games"] for curve_point in curve] == [0, 4, 8]
    resumed_state = load_checkpoint(directory)
    assert resumed_state.learner.batches == training_state.learner.batches + 1
    assert list(resumed_state.exploiters.standings) == ["exploiter-1", "exploiter-2"]
    assert not (directory / "checkpoint-before-migration.npz").exists()


def test_format_4_resumes_with_a_backup_and_reports_the_unused_settings(tmp_path, capsys):
    directory = copy_stored_run(4, tmp_path)
    training_state = load_checkpoint(directory)
    stored_arrays = list(read_checkpoint_file(directory)[1].values())
    migrated_arrays = flatten_learner(training_state.learner)
    stored_prices = (array[0] for array in stored_arrays if array.shape == (6, 11))
    migrated_prices = [migrated_arrays.pop("prices")]
    assert get_sorted_contents(migrated_prices) <= get_sorted_contents(stored_prices)
    assert get_sorted_contents(migrated_arrays.values()) <= get_sorted_contents(stored_arrays)
    assert migrated_arrays["policy_optimiser/1/0"] > 0
    assert migrated_arrays["critic_optimiser/1/0"] > 0
    last_network = load_weights(directory / "epoch-1.npz")
    assert hash_network(training_state.learner.average) == hash_network(last_network)
    assert (training_state.recipe.exploiter.es.batches, training_state.recipe.width) == (1, 8)
    curve = train(directory, training_state.recipe.replace(epochs=2))["curve"]
    assert [curve_point["phase"] for curve_point in curve] == [Phase.WARM_UP, Phase.PPO, Phase.PPO]
    assert re.search("no longer uses: variants.*boost", capsys.readouterr().err)
    backup_bytes = (directory / "checkpoint-before-migration.npz").read_bytes()
    assert backup_bytes == (FIXTURE_DIRECTORY / "format-4" / "checkpoint.npz").read_bytes()


def test_format_3_loads_every_array_and_resumes(tmp_path):
    directory = copy_stored_run(3, tmp_path)
    training_state = load_checkpoint(directory)
    stored_arrays = list(read_checkpoint_file(directory)[1].values())
    expected_contents = get_sorted_contents(stored_arrays[: 2 * FORMAT_3_ARRAYS_PER_NETWORK + 6])
    assert (
        get_sorted_contents(flatten_learner(training_state.learner).values()) == expected_contents
    )
    last_network = load_weights(directory / "epoch-1.npz")
    assert hash_network(training_state.learner.average) == hash_network(last_network)
    assert list(training_state.exploiters.standings) == ["exploiter-1"]
    assert (
        training_state.recipe.width,
        training_state.recipe.ppo.gae_lambda,
        training_state.learner.batches,
    ) == (32, 0.98, 2)

    # The migrated critic's outputs equal the stored weights' outputs on format-3 input order.
    critic_inputs = np.random.default_rng(0).random(len(FORMAT_3_CRITIC_INPUTS), np.float32)
    inputs_by_name = dict(zip(FORMAT_3_CRITIC_INPUTS, critic_inputs, strict=True))
    row, situation = (
        np.array([inputs_by_name.get(input_name, 9) for input_name in input_names])
        for input_names in recording.get_critic_input_names(17)
    )
    critic_arrays = stored_arrays[FORMAT_3_ARRAYS_PER_NETWORK:]
    input_weights, hidden_weights, biases, output_weights = critic_arrays[:4]
    activations = (critic_inputs @ input_weights + biases[0]).clip(0)
    expected = (activations @ hidden_weights[0] + biases[1]).clip(0) @ output_weights.T
    outputs = descent.compute_outputs(
        *training_state.learner.critic[:2], row[None, None], situation[None]
    )
    assert np.ravel(outputs) == pytest.approx(expected, abs=1e-4)

    with pytest.raises(ValueError, match="other --episodes"):
        train(directory)
    curve = train(directory, episodes=read_episodes(FIXTURE_DIRECTORY / "games.santa"))["curve"]
    assert curve[:2] == [epoch_record.to_dict() for epoch_record in training_state.curve]
    assert [curve_point["epoch"] for curve_point in curve] == [0, 1, 2]
