"""An attack resumes after an upgrade, unless its player has changed."""

import json
import shutil
from pathlib import Path

import pytest

from local_arena.agent_files import player as player_module
from local_arena.agent_files.player import parse_player
from local_arena.common.errors import InputError
from local_arena.training import attack_record
from local_arena.training.attack_record import (
    create_headers,
    find_default_directory,
    load_finished_searches,
)

FINISHED_SEARCHES = [{"number": 1}]
# As version 0.5.0 wrote them: the player's hash, and the directory for 1,000 games and seed 0.
FORMAT_1_ATTACKS = {
    "vegas": (
        "2cad2a4c69cd426fdf2eaa45f54a3afd82d2f9cecccbcece945f843a4467f8e2",
        "attack-vegas-6c91e46b",
    ),
    "agent": (
        "a87a851e3d831c30e43c8e95a6dbf02476911c799b511c8d069ab54f5957df7a",
        "attack-agent-edee3b44",
    ),
    "agent:weights=w.npz": (
        "162472fb89415b321b691e5cbffb7051ac68a116ef080e98e0e6b52817b8da50",
        "attack-agent-3f1b0802",
    ),
}


@pytest.fixture(autouse=True)
def weights_file(tmp_path, monkeypatch, project_root):
    monkeypatch.chdir(tmp_path)
    shutil.copy(next(project_root.glob("local_arena/**/lying.npz")), "w.npz")


def write_format_1_record(player_label):
    player_hash, directory_name = FORMAT_1_ATTACKS[player_label]
    record_path = Path("runs", directory_name, "attack.json")
    record_path.parent.mkdir(parents=True)
    stored_record = {"format": 1, "player": [player_hash, player_label], "games": 1000, "seed": 0}
    record_path.write_text(json.dumps(stored_record | {"searches": FINISHED_SEARCHES}))
    return record_path


@pytest.mark.parametrize("player_label", FORMAT_1_ATTACKS)
def test_a_format_1_attack_is_found_and_resumed(player_label):
    record_path = write_format_1_record(player_label)
    target_player = parse_player(player_label)
    headers = create_headers(target_player, 1000, 0)
    assert find_default_directory(target_player, headers) == record_path.parent
    assert load_finished_searches(record_path, headers) == FINISHED_SEARCHES
    with pytest.raises(InputError, match="another seed"):
        load_finished_searches(record_path, create_headers(target_player, 1000, 1))


@pytest.mark.parametrize("player_label", ["agent", "agent:weights=w.npz"])
def test_an_attack_on_other_weights_is_not_resumed(player_label, project_root, monkeypatch):
    record_path = write_format_1_record(player_label)
    original_header = create_headers(parse_player(player_label), 1000, 0)[0]
    shutil.copy(next(project_root.glob("local_arena/**/agent_0_3.npz")), "w.npz")
    other_network = parse_player("agent:weights=w.npz").weights
    monkeypatch.setattr(attack_record, "get_agent_network", lambda player_name: other_network)
    target_player = parse_player(player_label)
    headers = create_headers(target_player, 1000, 0)
    assert headers[0] != original_header
    assert find_default_directory(target_player, headers) != record_path.parent
    with pytest.raises(InputError, match="another player"):
        load_finished_searches(record_path, headers)


def test_a_change_to_the_projects_code_keeps_the_header(monkeypatch):
    expected_headers = create_headers(parse_player("vegas"), 1000, 0)
    monkeypatch.setattr(player_module, "hash_playing_sources", lambda: b"the next version")
    assert create_headers(parse_player("vegas"), 1000, 0) == expected_headers
