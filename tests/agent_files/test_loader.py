import tarfile
from pathlib import Path

import pytest

from local_arena.agent_files.player import parse_player, parse_players
from local_arena.contests.arena import Arena
from local_arena.contests.match import match


def write_bundle(write_file, directory_name, machine):
    main_source = """
        import agent, tools
        def act(observation):
            from tools.late import SHIFT
            agent.calls.append(1)
            return agent.MACHINE + SHIFT + len(agent.calls)
        """
    bundle_directory = Path(write_file(f"{directory_name}/main.py", main_source)).parent
    write_file(f"{directory_name}/agent.py", f"MACHINE, calls = {machine}, []")
    write_file(f"{directory_name}/tools/late.py", f"SHIFT = {machine}")
    with tarfile.open(bundle_directory.with_suffix(".tar.gz"), "w:gz") as archive:
        archive.add(bundle_directory, ".")
    return bundle_directory


@pytest.mark.parametrize("engine", ["arena", "kaggle"])
def test_each_seat_and_game_gets_separate_sibling_modules(engine, write_file, play_game):
    first_directory, second_directory = (
        write_bundle(write_file, "one", 10),
        write_bundle(write_file, "two", 20),
    )
    for _ in range(2):
        episode = play_game(
            first_directory.with_suffix(".tar.gz"),
            second_directory / "main.py",
            steps=3,
            engine=engine,
        )
        assert episode.actions.tolist() == [[21, 22], [41, 42]]


def test_a_sibling_named_agent_takes_precedence_over_the_project_package(write_file, run_santa):
    directory = write_bundle(write_file, "one", 10)
    arguments = ("main.py", "agent", "--games", 2, "--config", "episodeSteps=9", "--json")
    assert run_santa("match", *arguments, cwd=directory).json[0]["forfeits"] == [0, 0]


def test_a_sibling_file_is_found_by_literal_or_computed_path(
    write_file, play_game, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_file("w1.txt", "7")
    for path in ("w1.txt", "/kaggle_simulations/agent/w1.txt"):
        literal_agent = write_file("named.py", f"def act(): return int(open({path!r}).read())")
        assert play_game(literal_agent, "random", steps=2).actions[0, 0] == 7
    computed_agent = write_file("hidden.py", "def act(): return int(open('w%d.txt' % 1).read())")
    assert play_game(computed_agent, "random", steps=2).actions[0, 0] == 7


def test_a_named_data_file_is_copied_and_changes_the_source_hash(write_file, play_game):
    source = """
        import pathlib
        def act(obs, config):
            return int(pathlib.Path(config["__raw_path__"]).with_name("pick.txt").read_text())
        """
    path, source_hashes = write_file("reader.py", source), set()
    for machine in (4, 5):
        write_file("pick.txt", str(machine))
        assert play_game(path, "random", steps=2).actions[0].tolist() == [machine]
        source_hashes.add(parse_player(path).source_hash)
    assert len(source_hashes) == 2


def test_the_global_generators_are_seeded_and_independent_of_the_engines_draws(
    write_file, short_terms, play_game
):
    source = (
        "import random, numpy\ndef act(): return random.randrange(9) + int(numpy.random.randint(9))"
    )
    path = write_file("random_agent.py", source)
    serial_result, parallel_result = (
        match(path, path, 8, short_terms, Arena(job_count, None)).as_dict() for job_count in (1, 2)
    )
    assert serial_result == parallel_result
    reseeding_agent = write_file(
        "reseeding_agent.py",
        "import random, numpy\ndef act(): random.seed(1); numpy.random.seed(1); return 0",
    )
    assert (
        play_game(reseeding_agent, "random").results.tolist()
        == play_game("one_machine", "random").results.tolist()
    )


def test_constants_can_be_set_without_modifying_the_file(write_file, play_game):
    source = "PICK = 1; SHIFT: int = -1  # é\nPLAN = PICK + SHIFT\ndef act(): return PLAN"
    path = write_file("plan.py", source)
    assert play_game(f"{path}:PICK=17,SHIFT=3", "random", steps=2).actions[0].tolist() == [20]
    assert Path(path).read_text() == source


def test_a_directory_expands_to_its_agents_without_helper_modules(write_file, tmp_path):
    write_file("a.py", "import helper, b\ndef act(observation): return 0")
    write_file("b.py", "def act(obs): return 0")
    write_file("helper.py", "def clip(x): return x")
    assert [Path(player.name).name for player in parse_players([tmp_path])] == ["a.py", "b.py"]


@pytest.mark.parametrize(
    ("member_name", "expected_message"),
    [("../main.py", "outside"), ("inner/main.py", "at its root")],
)
def test_an_invalid_bundle_is_refused(member_name, expected_message, write_file, tmp_path):
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as archive:
        archive.add(write_file("main.py", ""), member_name)
    with pytest.raises(ValueError, match=expected_message):
        parse_player(tmp_path / "bad.tar.gz")
