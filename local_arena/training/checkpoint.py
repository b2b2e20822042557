"""A run's state between epochs, as a NumPy archive with a format version."""

import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

from agent.memory import FEATURE_NAMES, FeatureNames
from agent.network import Network, Parameters
from agent.weights import assemble_network, get_metadata
from local_arena.common.errors import InputError
from local_arena.common.outputs import replace_atomically
from local_arena.fitting.descent import OPTIMISER
from local_arena.training import migration
from local_arena.training.exploiters import ExploiterPool
from local_arena.training.league import League
from local_arena.training.learning_curve import EpochRecord
from local_arena.training.ppo import Learner
from local_arena.training.recipe import Recipe, flatten_settings
from local_arena.training.recording import get_critic_input_names

CHECKPOINT_FILE_NAME = "checkpoint.npz"
FORMAT_VERSION = 5
MIN_FORMAT_VERSION = 3


@dataclass
class RunState:
    """All that a run needs in order to resume."""

    recipe: Recipe
    league: League
    input_digests: dict[str, Any]  # of the run's other inputs, by command-line option
    learner: Learner
    curve: list[EpochRecord] = field(default_factory=list)  # the finished epochs, from 0
    exploiters: ExploiterPool = field(default_factory=ExploiterPool)
    # What the migration from an older format discarded
    dropped_components: list[str] = field(default_factory=list)


def flatten_learner(learner: Learner) -> dict[str, Any]:
    """Return the arrays of `learner` by key, such as `policy/first` or `critic_optimiser/1/0`."""
    learner_tree = {
        name: value.parameters if isinstance(value, Network) else value
        for name, value in learner._asdict().items()
    }
    return {
        _format_key(key_path): leaf for key_path, leaf in jax.tree.leaves_with_path(learner_tree)
    }


def _format_key(key_path: Any) -> str:
    return jax.tree_util.keystr(key_path, simple=True, separator="/")


def save_checkpoint(directory: Path, run_state: RunState) -> None:
    """Write `run_state` to the checkpoint file in `directory`, atomically."""
    critic_input_names = get_critic_input_names(len(run_state.league.members))
    metadata = {
        "format": FORMAT_VERSION,
        "recipe": flatten_settings(run_state.recipe),
        "league": msgspec.to_builtins(run_state.league),
        "inputs": run_state.input_digests,
        "policy": get_metadata(run_state.learner.policy),
        "critic": get_metadata(run_state.learner.critic, critic_input_names),
        "curve": [record.to_dict() for record in run_state.curve],
        "exploiters": msgspec.to_builtins(run_state.exploiters),
    }
    with replace_atomically(directory / CHECKPOINT_FILE_NAME) as temporary_path:
        np.savez(temporary_path, **flatten_learner(run_state.learner), notes=json.dumps(metadata))


def load_checkpoint(directory: Path) -> RunState | None:
    """Return the state of the run in `directory`, migrated if need be, or None if there is none.

    Raises:
        InputError: The file is not a checkpoint, or has an unsupported format version.
    """
    path = directory / CHECKPOINT_FILE_NAME
    if not path.exists():
        return None
    try:
        with np.load(path) as archive:
            arrays_by_key = dict(archive)
        metadata = json.loads(str(arrays_by_key.pop("notes")))
        format_version = metadata["format"]
    except ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error:
        raise InputError(f"{path} is not a checkpoint from `santa train`") from None
    if format_version not in range(MIN_FORMAT_VERSION, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format {format_version}; "
            f"this version reads {MIN_FORMAT_VERSION} to {FORMAT_VERSION}"
        )
    if format_version < FORMAT_VERSION:
        metadata, arrays_by_key = migration.migrate_checkpoint(
            metadata, list(arrays_by_key.values()), directory
        )
    league = msgspec.convert(metadata["league"], League)

    def restore_network(prefix: str, metadata_key: str, input_names: FeatureNames) -> Network:
        parameters = [arrays_by_key[f"{prefix}/{field_name}"] for field_name in Parameters._fields]
        return assemble_network(metadata[metadata_key], parameters, input_names)

    def restore_optimiser(prefix: str, parameters: Parameters) -> Any:
        def get_array(key_path: Any, _: object) -> np.ndarray:
            return arrays_by_key[f"{prefix}/{_format_key(key_path)}"]

        return jax.tree.map_with_path(get_array, jax.eval_shape(OPTIMISER.init, parameters))

    policy = restore_network("policy", "policy", FEATURE_NAMES)
    critic = restore_network("critic", "critic", get_critic_input_names(len(league.members)))
    learner = Learner(
        policy=policy,
        critic=critic,
        average=restore_network("average", "policy", FEATURE_NAMES),
        policy_optimiser=restore_optimiser("policy_optimiser", policy.parameters),
        critic_optimiser=restore_optimiser("critic_optimiser", critic.parameters),
        prices=arrays_by_key["prices"],
        batches=int(arrays_by_key["batches"]),
    )
    return RunState(
        recipe=Recipe().replace(**metadata["recipe"]),
        league=league,
        input_digests=metadata["inputs"],
        learner=learner,
        curve=list(map(EpochRecord.from_dict, metadata["curve"])),
        exploiters=msgspec.convert(metadata["exploiters"], ExploiterPool),
        dropped_components=metadata.get("unused", []),
    )


def require_same_run(
    directory: Path, run_state: RunState, recipe: Recipe, input_digests: dict[str, Any]
) -> None:
    """Raise `InputError` unless `recipe` and `input_digests` match `run_state` in `directory`.

    Only `epochs` may change, and not to fewer than have finished.
    """
    allowed_epoch_count = max(recipe.epochs, len(run_state.curve) - 1)
    stored_settings = flatten_settings(run_state.recipe) | {"epochs": allowed_epoch_count}
    differences = [
        f"{name} = {stored_settings[name]}, not {value}"
        for name, value in flatten_settings(recipe).items()
        if stored_settings[name] != value
    ]
    differences += [
        f"other {option}"
        for option, value in input_digests.items()
        if run_state.input_digests.get(option, value) not in (value, migration.WILDCARD_DIGEST)
    ]
    if differences:
        raise InputError(
            f"{directory} holds a run with {differences[0]}: "
            "to resume it give the options that it began with, or choose another directory"
        )
