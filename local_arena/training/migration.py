"""Reading checkpoints of formats 3 and 4, whose arrays were numbered and not named."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from agent.network import Parameters, create_context_free_parameters
from agent.weights import FORMAT_1_METADATA
from local_arena.common.hashing import hash_arrays
from local_arena.players.network_players import load_model
from local_arena.training.recipe import Phase, Recipe, flatten_settings
from local_arena.training.recording import PRIVILEGED_MACHINE_INPUTS, SCORE_GAP_SCALES

type JsonObject = dict[str, Any]
WILDCARD_DIGEST = "any"  # matches every digest
RENAMED_SETTINGS = frozendict(  # from either format
    rate="learning_rate",
    critic_rate="critic_learning_rate",
    trace="gae_lambda",
    regression="regression_coef",
    anchor="prior_coef",
    comfort="margin_scale",
    thinning="subsample_below",
    averaging="ema_rate",
    hunt_life="exploiter_restart",
    **{f"hunt_{name}": f"exploiter_es_{name}" for name in ("batches", "sigma", "learning_rate")},
)
MOMENT_KEYS = ("momentum", "variance", "covariances/0", "covariances/1", "bases/0", "bases/1")
# A network's four arrays, its optimiser's step count, and the moments of the four
FORMAT_3_ARRAYS_PER_NETWORK = 4 + 1 + 4 * len(MOMENT_KEYS)
FORMAT_3_MEMBER_COUNT = 17
FORMAT_3_CRITIC_INPUTS = [
    *(*FORMAT_1_METADATA["machine"], *FORMAT_1_METADATA["direct"]),
    *("truth", "log_truth", "their_mean", "their_spread", "their_result", "probability", "price"),
    *(f"member_{index}" for index in range(FORMAT_3_MEMBER_COUNT)),
    *("their_pull", "their_price", "variant"),
    *(f"{owner}_gap_{scale}" for owner in ("my", "their") for scale in SCORE_GAP_SCALES),
]
FORMAT_3_AGAINST_INDEX = 2  # that critic's member column for the first player of `--against`
FORMAT_3_SETTINGS = frozendict(shortlist=12, refresh=1, context=0, hunt_batches=0, es_share=0.0)


def migrate_checkpoint(
    metadata: JsonObject, stored_arrays: list[Any], directory: Path
) -> tuple[JsonObject, dict[str, Any]]:
    """Convert a checkpoint of format 3 or 4 to format 5.

    Args:
        metadata: The checkpoint's JSON, which may be modified.
        stored_arrays: Its arrays, in their stored order.
        directory: The run's directory, in which format 3's exploiters are looked for.

    Returns:
        The new JSON, whose `unused` lists what was dropped, and the arrays by key.
    """
    if metadata["format"] == 3:
        metadata, stored_arrays = _migrate_format_3(metadata, stored_arrays, directory)
    settings = {
        RENAMED_SETTINGS.get(name, name): value for name, value in metadata["recipe"].items()
    }
    dropped_settings = sorted(settings.keys() - flatten_settings(Recipe()))
    members = metadata["league"]["member"]
    roles = {member.get("role") for member in members}
    if "past_exploiter" not in roles:
        settings["exploiter_es_batches"] = 0
    for member in members:  # each keeps its index, which is an input of the critic
        member.pop("variants", None)
        if member.get("role") in ("past_exploiter", "perturbed"):
            member["name"] = member.get("name") or member["role"]
            member["role"] = "exploiter" if "exploiter" in roles else "snapshot"
    metadata["league"].pop("variant_share", None)
    critic_inputs = [
        "probability" if name == "odds" else name for name in metadata["critic"]["machine"]
    ]
    exploiter_records = {
        name: {"method": Phase.ES if name.startswith("hunter") else Phase.PPO, "margin": margin}
        for name, margin in metadata["standings"].items()
    }
    return metadata | {
        "recipe": {name: value for name, value in settings.items() if name not in dropped_settings},
        "inputs": metadata["inputs"] | {"--league": WILDCARD_DIGEST},  # its file may need editing
        "critic": metadata["critic"] | {"machine": critic_inputs},
        "curve": [point | {"phase": _infer_phase(point)} for point in metadata["curve"]],
        "exploiters": {"standings": exploiter_records},
        "unused": [
            *("variants", "perturbed networks", "the exploiter that learned beside the learner"),
            *("the member probe", "prices by member", *dropped_settings),
        ],
    }, _assign_array_keys(iter(stored_arrays))


def _infer_phase(curve_point: JsonObject) -> Phase:
    if (
        curve_point.get("opponents")
        and "judge_intervals" in curve_point
        and "policy_loss" not in curve_point
    ):
        return Phase.ES
    return Phase.PPO if curve_point["epoch"] else Phase.WARM_UP


def _assign_array_keys(stored_arrays: Iterator[Any]) -> dict[str, Any]:
    """Return the learner's arrays, which come first in format 4, by their keys in format 5."""
    network_fields = itertools.product(("policy", "critic", "average"), Parameters._fields)
    arrays_by_key = {
        f"{network_name}/{field}": next(stored_arrays) for network_name, field in network_fields
    }
    for network_name in ("policy", "critic"):
        non_empty_count = sum(
            arrays_by_key[f"{network_name}/{field}"].size > 0 for field in Parameters._fields
        )
        arrays_by_key[f"{network_name}_optimiser/1/0"] = next(stored_arrays)
        for index, moment_key in itertools.product(range(non_empty_count), MOMENT_KEYS):
            arrays_by_key[f"{network_name}_optimiser/1/1/{index}/{moment_key}"] = next(
                stored_arrays
            )
        if network_name == "policy" and arrays_by_key["policy/context"].size:
            # Skip the member probe's moments.
            list(itertools.islice(stored_arrays, len(MOMENT_KEYS)))
    _, prices, batch_count = itertools.islice(stored_arrays, 3)
    return arrays_by_key | {"prices": prices[0], "batches": batch_count}


def _create_format_3_league(model_count: int) -> JsonObject:
    """Return the league that format 3 hard-coded. Its fitted models are `stranger-N.npz`."""
    regression_ranges = {"optimism": (0.7, 3.0), "horizon": (600.0, 3000.0)}
    trace_ranges = {"c": (0.2, 0.9), "reading": (0.6, 1.1), "bonus": (0, 0.5), "patience": (0, 1)}
    bait_ranges = {"opening": (1, 3), "bait": (0, 0.02), "bait_length": (2, 6)}

    def create_member(player: str, share: float, parameters: Any = frozendict()) -> JsonObject:
        return {"player": player, "share": share, "parameters": dict(parameters)}

    fitted_member = create_member("optimistic_regression", 8, regression_ranges)
    fitted_member["name"] = "stranger"
    if model_count:
        fitted_member |= {"player": None, "role": "fitted", "models": model_count}
    members = [
        {"role": "self", "share": 8},
        {"role": "snapshot", "share": 3},
        {"role": "exploiter", "share": 15},
        fitted_member,
        create_member("optimistic_regression", 2, regression_ranges),
        create_member("trace_follower", 2, trace_ranges),
        create_member("deceiver", 2, {"c": (0.2, 0.8), "opening": (1, 5), "secrecy": (0, 0.1)}),
        create_member("deceiver", 1, bait_ranges) | {"name": "baiting_deceiver"},
        create_member(
            "pretend_updates", 1.5, {"c": (0.7, 1.2), "burst": (6, 16), "lone": (60, 160)}
        ),
        create_member("vegas", 1, {"doubt": (1, 2)}),
        create_member("bayes_ucb", 0.5, {"c": (0, 1.2)}),
        create_member("loner", 1, {"prior": (0.6, 2.2), "attention": (0, 0.7)}),
        {"role": "past_exploiter", "share": 7},
        create_member("copycat", 0.5),
        create_member("random", 0.25),
        create_member("round_robin", 0.25),
        {"role": "perturbed", "share": 4},
    ]
    return {"member": members, "judges": ["quantile_regression", "self_play_network"]}


def _migrate_format_3(
    metadata: JsonObject, stored_arrays: list[Any], directory: Path
) -> tuple[JsonObject, list[Any]]:
    """Return `metadata` and `stored_arrays` as format 4 has them."""
    settings = metadata["origin"]
    input_digests = {f"--{key}": settings.pop(key) for key in ("episodes", "start", "against")}
    if input_digests["--start"] == hash_arrays(load_model("agent_0_3").parameters):
        # It may have been given as `agent`, whose weights have changed since.
        input_digests["--start"] = WILDCARD_DIGEST
    if input_digests["--start"] == hash_arrays(()):
        input_digests["--start"] = None
    league = _create_format_3_league(settings.pop("strangers"))
    input_names = list(FORMAT_3_CRITIC_INPUTS)
    if input_digests["--against"]:
        # A run against `agent` continues against the weights that it began with.
        player_names = [
            "agent_0_3" if name == "agent" else name for name, _ in input_digests["--against"]
        ]
        league = {"member": [{"player": name} for name in player_names]}
        first_column = input_names.index("member_0")
        member_columns = slice(first_column, first_column + FORMAT_3_MEMBER_COUNT)
        input_names[member_columns] = np.roll(
            input_names[member_columns], FORMAT_3_AGAINST_INDEX
        ).tolist()
    all_machine_inputs = (*FORMAT_1_METADATA["machine"], *PRIVILEGED_MACHINE_INPUTS)
    machine_inputs = [name for name in input_names if name in all_machine_inputs]
    direct_inputs = [name for name in input_names if name not in machine_inputs]
    permutation = [input_names.index(name) for name in machine_inputs + direct_inputs]

    array_count = FORMAT_3_ARRAYS_PER_NETWORK
    policy_arrays = stored_arrays[:array_count]
    critic_arrays = stored_arrays[array_count : 2 * array_count]
    *average_arrays, prices, batch_count = stored_arrays[2 * array_count :][:6]
    # Permute the critic's first layer, and its momentum, row covariance and row basis.
    for index in (0, 5, 7, 9):
        critic_arrays[index] = critic_arrays[index][permutation]
    critic_arrays[7] = critic_arrays[7][:, permutation]
    network_arrays = [
        array
        for parameters in (policy_arrays[:4], critic_arrays[:4], average_arrays)
        for array in create_context_free_parameters(parameters)
    ]
    exploiter_names = [f"exploiter-{epoch}" for epoch in range(len(metadata["curve"]))]
    return {
        "recipe": FORMAT_3_SETTINGS | settings,
        "league": league,
        "inputs": input_digests,
        "policy": FORMAT_1_METADATA,
        "critic": FORMAT_1_METADATA | {"machine": machine_inputs, "direct": direct_inputs},
        "curve": metadata["curve"],
        "standings": {
            name: 0.0 for name in exploiter_names if (directory / f"{name}.npz").exists()
        },
    }, [*network_arrays, *policy_arrays[4:], *critic_arrays[4:], None, [prices], batch_count]
