import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.memory import FEATURE_NAMES, FeatureNames
from agent.network import (
    Settings,
    create_network,
    create_workspace,
    evaluate_batch,
    expand_network,
    freeze_parameters,
    mask_inputs,
    run_network,
    update_context,
)
from agent.weights import (
    assemble_network,
    get_input_columns,
    get_metadata,
    hash_network,
    load_weights,
    save_weights,
)
from local_arena.agent_files.player import Player
from local_arena.players.network_players import load_model

MACHINE_FEATURE_COUNT, SITUATION_FEATURE_COUNT = map(len, FEATURE_NAMES)
ALL_COLUMNS = get_input_columns(
    FEATURE_NAMES.machine, FEATURE_NAMES.situation, FEATURE_NAMES.situation
)


@st.composite
def draw_network(draw):
    def draw_names(feature_names, min_count=0):
        return draw(
            st.lists(st.sampled_from(feature_names), min_size=min_count, max_size=9, unique=True)
        )

    input_columns = get_input_columns(
        draw_names(FEATURE_NAMES.machine, 1),
        draw_names(FEATURE_NAMES.situation),
        draw_names(FEATURE_NAMES.situation),
    )
    dimensions = (draw(st.integers(*bounds)) for bounds in ((1, 40), (1, 4), (3, 5), (0, 9)))
    generator = np.random.default_rng(draw(st.integers(0, 99)))
    network = create_network(input_columns, *dimensions, generator)
    random_parameters = (generator.normal(0, 0.3, array.shape) for array in network.parameters)
    return network._replace(parameters=freeze_parameters(random_parameters))


def create_inputs(row_count=5):
    generator = np.random.default_rng(0)
    return generator.random((row_count, MACHINE_FEATURE_COUNT), np.float32), generator.random(
        SITUATION_FEATURE_COUNT, np.float32
    )


def compute_outputs(network, machine_rows, situation):
    workspace, outputs = (
        create_workspace(network, len(machine_rows)),
        np.zeros((len(machine_rows), 3), np.float32),
    )
    update_context(network, workspace, situation)
    run_network(network, workspace, machine_rows, outputs)
    return outputs


@given(draw_network())
def test_batch_evaluation_matches_in_place_evaluation(network):
    machine_rows, situation = create_inputs()
    actual = evaluate_batch(
        *network[:2],
        machine_rows[None],
        situation[None],
        lambda preactivations: preactivations.clip(0),
    )
    assert actual[0, :, :3] == pytest.approx(
        compute_outputs(network, machine_rows, situation), rel=1e-3, abs=1e-4
    )


@given(draw_network())
def test_an_expanded_network_computes_the_same_outputs(network):
    expanded_network = expand_network(network, ALL_COLUMNS, 6, 12, np.random.default_rng(0))
    assert list(map(len, expanded_network.input_columns)) == [
        MACHINE_FEATURE_COUNT,
        SITUATION_FEATURE_COUNT,
        SITUATION_FEATURE_COUNT,
    ]
    assert compute_outputs(expanded_network, *create_inputs()) == pytest.approx(
        compute_outputs(network, *create_inputs()), rel=1e-3, abs=1e-4
    )


@given(draw_network())
def test_masking_weights_equals_masking_inputs(network):
    (machine_rows, situation), generator = create_inputs(), np.random.default_rng(1)
    factors, offsets = generator.random(
        (2, MACHINE_FEATURE_COUNT + SITUATION_FEATURE_COUNT), np.float32
    )
    masked_inputs = (
        machine_rows * factors[:MACHINE_FEATURE_COUNT] + offsets[:MACHINE_FEATURE_COUNT],
        situation * factors[MACHINE_FEATURE_COUNT:] + offsets[MACHINE_FEATURE_COUNT:],
    )
    actual = compute_outputs(
        mask_inputs(network, factors, offsets, MACHINE_FEATURE_COUNT), machine_rows, situation
    )
    assert actual == pytest.approx(compute_outputs(network, *masked_inputs), rel=1e-3, abs=1e-4)


@given(draw_network())
def test_stored_weights_load_after_features_are_added_and_reordered(network):
    reordered_names = FeatureNames(*(("new", *reversed(names)) for names in FEATURE_NAMES))
    loaded_network = assemble_network(
        json.loads(json.dumps(get_metadata(network))), network.parameters, reordered_names
    )
    machine_rows, situation = create_inputs()
    reordered_inputs = (
        np.insert(machine_rows[:, ::-1], 0, 9, axis=1),
        np.insert(situation[::-1], 0, 9),
    )
    assert np.array_equal(
        compute_outputs(loaded_network, *reordered_inputs),
        compute_outputs(network, machine_rows, situation),
    )


def test_older_weights_play_the_same_moves_after_expansion(play_game):
    expanded_network = expand_network(
        load_model("agent_0_3"), ALL_COLUMNS, 5, 32, np.random.default_rng(0)
    )
    episodes = (
        play_game(player, "vegas", steps=400)
        for player in (Player("agent", weights=expanded_network), "agent_0_3")
    )
    assert np.array_equal(*(episode.actions for episode in episodes))


@given(draw_network())
def test_weights_are_equal_after_save_and_load(network):
    network, weights_buffer = network._replace(settings=Settings(16, 3, 5, 0.01)), io.BytesIO()
    save_weights(network, weights_buffer)
    weights_buffer.seek(0)
    assert hash_network(load_weights(weights_buffer)) == hash_network(network)
    assert hash_network(network._replace(settings=Settings())) != hash_network(network)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"format": 99}, "format 99"),
        ({"heading": "{}"}, "not a weights file"),
        ({"first": np.zeros((3, 3))}, "shapes"),
        ({"heads": np.full((3, 128), np.nan)}, "finite"),
        ({"machine": ["luck"]}, "does not have: 'luck'"),
        ({"settings": {"shortlist": 0}}, "cannot be played"),
    ],
)
def test_invalid_weights_error_names_the_file_and_the_cause(overrides, expected_message, tmp_path):
    network, path = load_model("agent_0_3"), tmp_path / "mine.npz"
    metadata = json.dumps(
        get_metadata(network)
        | {key: overrides[key] for key in overrides.keys() & {"machine", "settings"}}
    )
    np.savez(path, **{"format": 2, "heading": metadata, **network.parameters._asdict()} | overrides)
    with pytest.raises(ValueError, match=f"mine.npz .*{expected_message}"):
        load_weights(path)
    path.write_text("hello")
    with pytest.raises(ValueError, match="not a weights file"):
        load_weights(path)


def test_weights_can_be_read_by_many_threads_at_once():
    with ThreadPoolExecutor(8) as executor:
        hashes = set(executor.map(lambda _: hash_network(load_weights()), range(64)))
    assert hashes == {hash_network(load_weights())}
