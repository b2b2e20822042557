"""Writing the project's agent as a file for Kaggle."""

from pathlib import Path

from agent.weights import load_weights
from local_arena.common.errors import InputError, parse_pairs
from local_arena.common.outputs import require_distinct, write_text
from local_arena.players.registry import get_builtins
from local_arena.players.settings import parse_setting_value, split_player_name
from submission.bundler import bundle_agent


def build(
    output: Path | str,
    player: str = "agent",
    weights: Path | str | None = None,
    sign_test: bool = False,
    force: bool = False,
) -> int:
    """Write the agent as one file for Kaggle, and return its size in bytes.

    Args:
        output: The path to write.
        player: `agent`, with any of its options, such as `agent:sign_test=true`.
        weights: A weights file to use in place of the player's.
        sign_test: Whether the sign test may reorder the two best machines.
        force: Whether to overwrite an existing file.

    Raises:
        InputError: If `player` is not `agent`, `weights` is invalid, or `output` is an input or
            cannot be written.
    """
    player_name, assignments = split_player_name(player)
    if player_name != "agent":
        raise InputError(f"{player_name} cannot be built: give `agent`, or an agent file of yours")
    options = get_builtins()[player_name].options
    settings = {
        key: parse_setting_value(player_name, key, value, options)
        for key, value in parse_pairs([assignments])
    }
    weights_paths = [Path(path).expanduser() for path in (weights, settings.get("weights")) if path]
    require_distinct([output], weights_paths)
    network = load_weights(weights_paths[0]) if weights_paths else None
    agent_source = bundle_agent(network, sign_test or settings.get("sign_test", False))
    write_text(Path(output), agent_source, force)
    return len(agent_source.encode())
