"""Agent files as opponents: forfeits, isolation and clean-up."""

import numpy as np
import psutil
import pytest
from gymnasium.error import ResetNeeded

COUNTING_SOURCE = """
    import os, pathlib
    path = pathlib.Path("count.txt")
    def act(observation):
        pathlib.Path({pid_directory!r}, str(os.getpid())).touch()
        path.write_text(path.read_text() + "x" if path.exists() else "")
        return len(path.read_text())
"""


@pytest.mark.parametrize(
    ("expression", "expected_cause"),
    [("1 / 0", "ZeroDivisionError"), ("os._exit(3)", "exit code 3")],
)
def test_a_forfeit_ends_only_its_own_game(
    expression, expected_cause, make_environment, write_file, play_steps
):
    source = f"import os\ndef act(o): return {expression} if o.agentIndex and o.step == 2 else 99"
    opponent = write_file("mine.py", source)
    environments = make_environment("vector", 30, 2, opponent=opponent, observation="counts")
    environments.reset(seed=0)
    play_steps(environments, [0, 0])
    with pytest.warns(RuntimeWarning, match=rf"(?s)mine\.py forfeited.*{expected_cause}"):
        ((observations, _, terminations, _, infos),) = play_steps(environments, [0])
    assert terminations.tolist() == infos["opponent_forfeited"].tolist() == [True, False]
    assert observations["machines"][:, :, 2].sum(axis=1).tolist() == [2, 3]
    observations, _, terminations, _, infos = play_steps(environments, [0, 0])[-1]
    assert observations["situation"][:, 0].tolist() == [1, 5]
    assert not terminations.any() and not infos["opponent_forfeited"].any()


def test_games_share_no_files_and_close_ends_their_processes(
    make_environment, write_file, play_steps, tmp_path
):
    (pid_directory := tmp_path / "pids").mkdir()
    opponent = write_file("agent/mine.py", COUNTING_SOURCE.format(pid_directory=str(pid_directory)))
    environments = make_environment("vector", 30, 2, opponent=opponent)
    for _ in range(2):
        environments.reset(seed=0)
        play_steps(environments, [50] * 3)
        environments.reset(options={"reset_mask": np.array([True, False])})
        last_actions = play_steps(environments, [50] * 2)[-1][0]["lastActions"]
        assert last_actions.min(axis=1).tolist() == [1, 4]
        environments.close()
        with pytest.raises(ResetNeeded):
            play_steps(environments, [50])
    pids = [int(path.name) for path in pid_directory.iterdir()]
    assert len(pids) == 6 and not any(map(psutil.pid_exists, pids))
    assert not (tmp_path / "agent" / "count.txt").exists()


def test_too_many_processes_are_refused(make_environment, write_file):
    with pytest.raises(ValueError, match="num_envs must be at most 256, not 1,000"):
        make_environment("vector", 30, 1000, opponent=write_file("mine.py", "def act(): return 0"))
