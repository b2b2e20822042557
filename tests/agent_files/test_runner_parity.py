"""Small agents, each played in the arena and directly in Kaggle's runner, with equal outcomes."""

import sys

import pytest
from kaggle_environments import make

from local_arena.rules import NO_PULL

STEP_COUNT = 4
AGENT_SOURCES = {
    "last callable": "def agent(o, c): return 1\ndef helper(o, c): return 2",
    "redefined name": "def a(o): return 1\ndef b(o): return 2\ndef a(o): return 3",
    "imported callable": "def act(o): return 2\nfrom math import floor",
    "no callable": "MACHINE = 2",
    "no parameters": "def act(): return 2",
    "variadic parameters": "def act(*args): return 2 + len(args)",
    "default parameter": "def act(o, c, extra=2): return extra",
    "callable instance": "class A:\n def __call__(self, o, c): return 2\nact = A()",
    "empty callable": "class A(list):\n def __call__(self, o, c): return 2\nact = A()",
    "bound method": "class A:\n def f(self, o): return 2\nact = A().f",
    "byte-order mark": "\ufeffdef act(o): return 2",
    "no __file__": "def act(o): return 2 + ('__file__' in globals()) + ('thresholds' in o)",
    "late sibling import": "def act(o):\n import late_helper\n return 1",
    "None": "def act(o): return None if o.step == 1 else 2",
    "False": "def act(o): return False",
    "negative": "def act(o): return -1 if o.step else 2",
    "int subclass": "import enum\nE = enum.IntEnum('E', 'A B')\ndef act(o): return E.B",
    "string": "def act(o): return '2'",
    "empty list": "def act(o): return []",
    "returned exception": "def act(o): return KeyError()",
    "attributes": "def act(o, c): return int(o.lastActions == o['lastActions']) + c.episodeSteps",
    "observation key order": "def act(o): return list(o).index('step')",
    "configuration key order": "def act(o, c): return list(c).index('episodeSteps') + len(c)",
    "whole time bank": "def act(o): return o.remainingOverageTime",
    "assigned key": "def act(o):\n o['pick'] = 2\n return o.pick",
    "assigned attribute": "def act(o):\n o.pick = 2\n return o['pick']",
    "changed configuration": "def act(o, c):\n c.banditCount -= 40\n return c.banditCount",
    "saved configuration": (
        "saved = []\ndef act(o, c):\n saved.append(c)\n saved[0].banditCount = 3\n"
        " return c.banditCount - 1"
    ),
    "copied observation": "import copy\ndef act(o): return copy.deepcopy(o).step",
    "raw path key": "def act(o, c): return int(c['__raw_path__'].endswith('entry.py'))",
    "raw path attribute": "def act(o, c): return len(c.__raw_path__) * 0",
    "saved stderr": "from sys import stderr\ndef act(o):\n print(1, file=stderr)\n return 2",
    "stdout saved at load": "from sys import stdout\ndef act(o): return stdout.write('ab')",
    "stdout saved in a move": (
        "import sys\nsaved = []\ndef act(o):\n saved.append(sys.stdout)\n"
        " return saved[0].write('ab')"
    ),
    "current stderr": "import sys\ndef act(o): return sys.stderr.write('ab')",
    "replaced stdout": (
        "import sys\nsys.stdout = None\ndef act(o):\n count = sys.stdout.write('ab')\n"
        " sys.stdout = None\n return count"
    ),
    "logging handler": (
        "import logging\nlog = logging.Logger('mine')\nlog.addHandler(logging.StreamHandler())\n"
        "def act(o): return log.error('move')"
    ),
    "stdout closed at load": "import sys\nsys.stdout.close()\ndef act(o): return 2",
    "stream buffer": "import sys\ndef act(o): return sys.stdout.buffer.write(b'ab')",
    "stream descriptor": "import sys\ndef act(o): return sys.stderr.fileno()",
    "bytes to stdout": "import sys\ndef act(o): return sys.stdout.write(b'ab')",
}


def run_in_runner(path, seat):
    """Return the actions and the final status of the agent file at `path` in `seat`."""
    agents = [lambda observation: 0] * 2
    agents[seat] = path
    runner_steps = make("mab", {"episodeSteps": STEP_COUNT}).run(agents)
    actions = [
        NO_PULL if step_states[seat].status == "INVALID" else step_states[seat].action
        for step_states in runner_steps[1:]
    ]
    return actions, runner_steps[-1][seat].status


@pytest.mark.parametrize("case_name", AGENT_SOURCES)
def test_the_arena_and_the_runner_give_the_same_outcome(
    case_name, write_file, play_game, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))  # the runner leaves an entry after an error
    write_file("late_helper.py", "")
    path = write_file("entry.py", AGENT_SOURCES[case_name])
    expected_outcomes = [run_in_runner(path, seat) for seat in range(2)]
    episodes = [play_game(path, "one_machine", seat, steps=STEP_COUNT) for seat in range(2)]
    outcomes = [
        (episode.actions[seat].tolist(), episode.statuses[seat])
        for seat, episode in enumerate(episodes)
    ]
    assert outcomes == expected_outcomes


@pytest.mark.parametrize("engine", ["arena", "kaggle"])
@pytest.mark.parametrize(
    ("source", "expected_advice"),
    [
        (AGENT_SOURCES["saved stderr"], "write to sys.stderr itself"),
        (AGENT_SOURCES["raw path attribute"], "write configuration['__raw_path__']"),
        ("import sys\ndef act(o): sys.stdout.close()", "closed sys.stdout"),
    ],
    ids=["saved stderr", "raw path attribute", "closed stdout"],
)
def test_a_forfeit_specific_to_the_runner_is_explained(
    source, expected_advice, engine, write_file, play_game
):
    path = write_file("entry.py", source)
    (forfeit,) = play_game(path, "one_machine", steps=STEP_COUNT, engine=engine).forfeits
    assert expected_advice in forfeit.cause + forfeit.traceback
