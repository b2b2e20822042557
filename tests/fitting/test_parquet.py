import dataclasses
import os

import numpy as np
import pandas as pd
import pytest

from agent.observations import Features
from local_arena.fitting import parquet
from local_arena.fitting.parquet import export
from local_arena.rules import get_kaggle_configuration

KEY_COLUMNS = ["game", "seat", "round", "machine"]
TARGET_COLUMNS = ["threshold", "start_threshold", "chance"]


@pytest.fixture
def episode(play_game):
    return play_game("vegas", "bayes_ucb", machines=7, steps=60)


def export_and_read_rows(episode, path, **options):
    export([episode], path, **{"sample": 1} | options)
    return pd.read_parquet(path)


def test_rows_equal_the_features_that_the_exported_module_computes(episode, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_SIZE", 50)
    module_path = tmp_path / "f.py"
    exported_rows = export_and_read_rows(
        episode, tmp_path / "a.parquet", team="bayes_ucb", features=module_path
    )
    assert list(exported_rows) == [*KEY_COLUMNS, *Features.names, *TARGET_COLUMNS, "team", "pulled"]
    assert set(zip(exported_rows.seat, exported_rows.team, strict=True)) == {(1, "bayes_ucb")}
    assert exported_rows.pulled.tolist() == episode.actions[1, exported_rows["round"]].tolist()
    assert np.allclose(exported_rows.threshold, episode.thresholds_by_round()[:-1].ravel())
    namespace = {}
    exec(module_path.read_text(), namespace)
    feature_extractor = namespace["Features"]()
    total_reward = 0
    for step, action, opponent_action, pull_result in episode.get_turns(1, episode.rounds):
        total_reward += pull_result > 0
        observation = {
            "step": step,
            "agentIndex": 1,
            "reward": total_reward,
            "lastActions": [opponent_action, action],
        }
        expected = feature_extractor.rows(observation, get_kaggle_configuration(episode.rules))
        assert np.allclose(
            exported_rows[exported_rows["round"] == step][list(Features.names)], expected, atol=1e-5
        )


def test_features_do_not_depend_on_hidden_or_future_information(episode, tmp_path):
    actions, results = episode.actions.copy(), episode.results.copy()
    results[1] = 1 - results[1]  # all of the opponent's results
    actions[:, 30:], results[0, 30:] = 3, 1  # round 30, as yet unplayed, and all that follows
    modified_episode = dataclasses.replace(
        episode,
        thresholds=100 - episode.thresholds,
        actions=actions,
        results=results,
        cached_pull_thresholds=None,
    )
    original_rows, modified_rows = (
        export_and_read_rows(source_episode, tmp_path / file_name)
        .query("seat == 0")
        .set_index("round")
        for source_episode, file_name in ((episode, "a"), (modified_episode, "b"))
    )
    feature_names = list(Features.names)
    assert original_rows.loc[:30, feature_names].equals(modified_rows.loc[:30, feature_names])
    assert not original_rows.loc[31, feature_names].equals(modified_rows.loc[31, feature_names])


def test_sample_selects_that_fraction_of_the_rows(episode, tmp_path):
    all_rows = export_and_read_rows(episode, tmp_path / "all")
    sampled_rows = export_and_read_rows(episode, tmp_path / "sampled", sample=0.25)
    assert len(all_rows) == 2 * 59 * 7
    assert len(sampled_rows) == pytest.approx(len(all_rows) / 4, rel=0.2)
    assert len(sampled_rows.merge(all_rows)) == len(sampled_rows)


def test_duplicate_game_names_are_numbered(episode, tmp_path):
    export([episode, episode], tmp_path / "rows", sample=0.1)
    assert set(pd.read_parquet(tmp_path / "rows").game) == {episode.name, f"{episode.name} (2)"}


def test_a_modified_output_is_not_overwritten(episode, tmp_path):
    export([episode], tmp_path / "rows")
    (tmp_path / "rows").write_text("mine")
    with pytest.raises(ValueError, match="has changed"):
        export([episode], tmp_path / "rows")


def test_the_output_path_need_not_be_utf_8(episode, tmp_path):
    path = tmp_path / os.fsdecode(b"rows\xff.parquet")
    report = export([episode], path, sample=1)
    with path.open("rb") as file:
        assert len(pd.read_parquet(file)) == report["rows"] == 2 * 59 * 7
