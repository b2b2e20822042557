"""The weights file: a NumPy archive of a network's parameters, feature names and settings."""

from __future__ import annotations

import hashlib
import json
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Iterable, Mapping

import numpy as np

from agent.arrays import freeze_array
from agent.errors import InputError
from agent.memory import FEATURE_NAMES, FeatureNames
from agent.network import (
    InputColumns,
    Network,
    Parameters,
    Settings,
    create_context_free_parameters,
    freeze_parameters,
    get_dimensions,
    get_parameter_shapes,
)
from agent.policy import CANDIDATE_COUNT, HEAD_COUNT

SHIPPED_WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
FORMAT_VERSION = 2
MAX_SHORTLIST_SIZE = 10_000

# Format 1 held four arrays, read these features in this order, and played with these settings.
FORMAT_1_PLAYER_FEATURES = """just_now recently lately long_ago fast_trace middle_trace slow_trace
count tried earliness repeats bunching last_closeness earlier_closeness first_closeness run
unanswered following last_following mean_time implied found"""
FORMAT_1_POSTERIOR_FEATURES = "mean log_mean spread decay start last_result surprise"
FORMAT_1_SITUATION_FEATURES = """clock opening ending decay_rate going_rate log_going_rate
untouched my_coverage their_coverage my_following_habit their_following_habit copying chasing
repeating latest_repeating returning second_looks taste honesty"""
FORMAT_1_METADATA: dict[str, Any] = {
    "machine": [
        prefix + name for prefix in ("my_", "their_") for name in FORMAT_1_PLAYER_FEATURES.split()
    ]
    + FORMAT_1_POSTERIOR_FEATURES.split(),
    "direct": FORMAT_1_SITUATION_FEATURES.split(),
    "context": [],
    "settings": {"shortlist": 12, "rotation": 4, "refresh": 1, "temperature": 0.0},
}


def get_input_columns(
    machine_names: Iterable[str],
    direct_names: Iterable[str],
    context_names: Iterable[str],
    feature_names: FeatureNames = FEATURE_NAMES,
) -> InputColumns:
    """Return the columns in `feature_names` of the features that a network reads.

    `machine_names`, `direct_names` and `context_names` give the fields of `InputColumns`.

    Raises:
        InputError: If `feature_names` lacks one of the features.
    """

    def find_columns(
        requested_names: Iterable[str], available_names: tuple[str, ...]
    ) -> np.ndarray:
        requested_names = list(requested_names)
        missing_names = [name for name in requested_names if name not in available_names]
        if missing_names:
            raise InputError(
                f"reads a feature that this version does not have: {missing_names[0]!r}"
            )
        return freeze_array(
            np.array([available_names.index(name) for name in requested_names], np.int64)
        )

    situation_names = feature_names.situation
    return InputColumns(
        find_columns(machine_names, feature_names.machine),
        find_columns(direct_names, situation_names),
        find_columns(context_names, situation_names),
    )


def get_metadata(network: Network, feature_names: FeatureNames = FEATURE_NAMES) -> dict[str, Any]:
    """Return the settings of `network` and its inputs, named by `feature_names`, for JSON."""
    machine_columns, direct_columns, context_columns = network.input_columns
    return {
        "machine": [feature_names.machine[column] for column in machine_columns],
        "direct": [feature_names.situation[column] for column in direct_columns],
        "context": [feature_names.situation[column] for column in context_columns],
        "settings": network.settings._asdict(),
    }


def assemble_network(
    metadata: Mapping[str, Any],
    parameter_arrays: Iterable[Any],
    feature_names: FeatureNames = FEATURE_NAMES,
) -> Network:
    """Build a network from the result of `get_metadata` and its parameter arrays.

    Args:
        metadata: The feature names and the settings.
        parameter_arrays: The fields of `Parameters`, in order.
        feature_names: The features that exist, in column order.

    Raises:
        InputError: If a feature is unknown, or the arrays or settings are invalid. The message is a
            predicate, for the caller to put after the file's name.
    """
    input_columns = get_input_columns(
        metadata["machine"], metadata["direct"], metadata["context"], feature_names
    )
    *integer_settings, temperature = Settings(**metadata["settings"])
    shortlist_size, rotation_size, refresh_interval = map(int, integer_settings)
    settings = Settings(shortlist_size, rotation_size, refresh_interval, float(temperature))
    network = Network(freeze_parameters(parameter_arrays), input_columns, settings)
    if [array.shape for array in network.parameters] != get_parameter_shapes(
        input_columns, *get_dimensions(network)
    ):
        raise InputError("holds layers whose shapes do not fit together")
    if not all(np.isfinite(array).all() for array in network.parameters):
        raise InputError("holds weights that are not finite")
    output_count = get_dimensions(network)[2]
    is_shortlist_valid = (
        CANDIDATE_COUNT <= shortlist_size <= MAX_SHORTLIST_SIZE
        and 0 <= rotation_size < shortlist_size
    )
    if not (
        is_shortlist_valid
        and refresh_interval >= 1
        and temperature >= 0
        and output_count >= HEAD_COUNT
    ):
        raise InputError(f"cannot be played with {output_count} outputs and {settings}")
    return network


def hash_network(network: Network) -> bytes:
    """Return the SHA-256 digest of the metadata and parameters of `network`."""
    metadata = json.dumps(get_metadata(network)).encode()
    parameter_bytes = b"".join(array.tobytes() for array in network.parameters)
    return hashlib.sha256(metadata + parameter_bytes).digest()


def save_weights(network: Network, file: Path | IO[bytes]) -> None:
    """Write `network` to `file`, a path or a binary stream, in the current format."""
    metadata = json.dumps(get_metadata(network))
    np.savez(file, format=FORMAT_VERSION, heading=metadata, **network.parameters._asdict())


def load_weights(file: Path | IO[bytes] = SHIPPED_WEIGHTS_PATH) -> Network:
    """Read a network from `file`, a path or a binary stream; by default, the shipped weights.

    Raises:
        InputError: If `file` is not a valid weights file of a supported format.
    """
    file_name = getattr(file, "name", "the file")
    try:
        with np.load(file) as archive:
            format_version = int(archive["format"])
            if format_version == 1:
                parameter_arrays = [archive[field] for field in Parameters._fields[:4]]
                return assemble_network(
                    FORMAT_1_METADATA, create_context_free_parameters(parameter_arrays)
                )
            if format_version != FORMAT_VERSION:
                raise InputError(
                    f"has weights format {format_version}; this version reads 1 to {FORMAT_VERSION}"
                )
            metadata = json.loads(str(archive["heading"]))
            return assemble_network(metadata, [archive[field] for field in Parameters._fields])
    except InputError as error:
        raise InputError(f"{file_name} {error}") from None
    except (ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{file_name} is not a weights file from `santa train`") from None
