"""A function plays as the same code in a file would."""

import logging
import random
import textwrap
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import local_arena
from local_arena import Arena, Rules, Terms
from local_arena.agent_files.player import parse_player
from local_arena.agent_files.seed_detection import (
    has_clock_seed,
    has_explicit_seed,
    is_system_seeded,
)
from local_arena.common.errors import InputError

pytestmark = pytest.mark.usefixtures("reuse_workers")

GAME_COUNT = 3


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def define_function(source):
    """Return the function `act`, defined as in a notebook's cell."""
    namespace = {"__name__": "__main__"}
    exec(compile(textwrap.dedent(source), "<cell>", "exec"), namespace)
    return namespace["act"]


def collect_actions(player, move_count=12):
    """Return the actions of `player` in each game, none of which it may forfeit."""
    episodes = []
    arena = Arena(1, None, on_episode=episodes.append)
    terms = Terms(Rules(steps=move_count + 1))
    match_result = local_arena.match(player, "round_robin", GAME_COUNT, terms, arena)
    assert match_result.as_dict()["forfeits"] == [0, 0], match_result
    return [episode.actions[game_index % 2].tolist() for game_index, episode in enumerate(episodes)]


def test_generators_draw_the_same_numbers_as_in_a_file(write_file):
    source = """
        import random
        import numpy as np
        from random import choice, random as uniform
        from numpy.random import randint
        from scipy.stats import randint as distribution
        DRAWS = [
            lambda: choice(range(100)),
            lambda: 100 * uniform(),
            lambda: randint(100),
            lambda frozen=distribution(0, 100): frozen.rvs(),
            lambda draw=np.random.default_rng().integers: draw(100),
            lambda generator=np.random.RandomState(): generator.randint(100),
            lambda generator=random.Random(): generator.randrange(100),
            lambda generator=np.random.default_rng().spawn(2)[1]: generator.integers(100),
            lambda generator=np.random.default_rng(1): generator.integers(100),
            lambda generator=np.random.RandomState(2): generator.randint(100),
            lambda generator=random.Random(3): generator.randrange(100),
        ]
        def act(observation):
            return int(DRAWS[observation.step]())
    """
    actions = collect_actions(define_function(source), 11)
    assert actions == collect_actions(write_file("mine.py", source), 11)
    is_varying = [len(set(draws)) > 1 for draws in zip(*actions, strict=True)]
    assert is_varying == [True] * 8 + [False] * 3


@given(st.integers(0, 2**200) | st.text(max_size=30), st.integers(0, 3000))
def test_an_explicit_seed_is_detected_after_draws(seed, draw_count):
    generator = random.Random(seed)
    generator.randbytes(4 * draw_count)
    assert has_explicit_seed(generator)


def test_system_entropy_is_not_classified_as_an_explicit_seed():
    assert not has_explicit_seed(random.Random(random.Random(0).getrandbits(624 * 32)))
    assert is_system_seeded(np.random.SeedSequence(random.Random(0).getrandbits(128)))
    assert not is_system_seeded(np.random.SeedSequence(2**64))


@pytest.mark.parametrize("draw_count", [0, 2000])
def test_a_seed_from_the_clock_is_not_a_fixed_seed(draw_count):
    clock_seed = time.time() - 60
    for seed, is_from_clock in {
        clock_seed: True,
        int(clock_seed): True,
        int(clock_seed * 1e9): True,
        7: False,
    }.items():
        generator = random.Random(seed)
        generator.randbytes(4 * draw_count)
        assert has_explicit_seed(generator) != is_from_clock
        assert is_system_seeded(np.random.SeedSequence(int(seed))) == is_from_clock
    for seed, is_from_clock in {int(clock_seed): True, 1234567890: False}.items():
        generator = np.random.RandomState(seed)
        generator.random(draw_count)
        assert has_clock_seed(generator) == is_from_clock


def test_generators_seeded_from_the_clock_differ_between_games(capsys):
    agent_function = define_function("""
        import random, time
        import numpy as np
        DRAWS = [
            random.Random(time.time()).random,
            np.random.default_rng(time.time_ns()).random,
            np.random.RandomState(int(time.time())).random,
        ]
        def act(observation):
            return int(100 * DRAWS[observation.step]())
    """)
    actions = collect_actions(agent_function, 3)
    assert all(len(set(draws)) > 1 for draws in zip(*actions, strict=True))
    assert "same numbers" not in capsys.readouterr().err


def test_a_generator_with_a_fixed_seed_is_reported(capsys):
    parse_player(define_function("import random\ndef act(generator=random.Random(7)): pass"))
    assert "act uses a random generator that was given a seed" in capsys.readouterr().err


def test_single_dispatch_helpers_work():
    agent_function = define_function("""
        import functools
        @functools.singledispatch
        def count_items(value): return 1
        @count_items.register
        def _(value: list): return sum(map(count_items, value))
        class Scaler:
            @functools.singledispatchmethod
            def scale(self, value): return 0
            @scale.register
            def _(self, value: int): return 2 * value
        def act(observation):
            return Scaler().scale(count_items([observation.lastActions, "text"]))
    """)
    assert collect_actions(agent_function, 2) == [[2, 6]] * GAME_COUNT


def test_cached_helpers_lazy_imports_type_aliases_and_system_random_work():
    agent_function = define_function("""
        import functools, math
        from secrets import choice
        lazy from colorsys import rgb_to_hls
        type Index = int
        get_factorial = functools.cache(math.factorial)
        @functools.lru_cache(maxsize=7)
        def get_fibonacci(index: Index):
            return index if index < 2 else get_fibonacci(index - 1) + get_fibonacci(index - 2)
        class Helper:
            @functools.cache
            def get_zero(self):
                return int(rgb_to_hls(0, 0, 0)[0]) + choice([0])
        def act(observation):
            assert get_fibonacci.cache_info().maxsize == 7
            return get_fibonacci(observation.step) + get_factorial(2) + Helper().get_zero()
    """)
    assert collect_actions(agent_function, 6) == [[2, 3, 3, 4, 5, 7]] * GAME_COUNT


@pytest.mark.parametrize("logger_expression", ["LOGGER", "logging.getLogger('bot.moves')"])
def test_log_handlers_receive_every_game(logger_expression, tmp_path, monkeypatch):
    handler = logging.FileHandler(tmp_path / "moves.log", "w")
    handler.setFormatter(logging.Formatter("step %(message)s"))
    parent_logger = logging.getLogger("bot")
    monkeypatch.setattr(parent_logger, "handlers", [handler])
    monkeypatch.setattr(parent_logger, "level", logging.INFO)
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    agent_function = define_function(f"""
        import logging
        LOGGER = logging.getLogger("bot.moves")
        def act(observation):
            {logger_expression}.info(observation.step)
            {logger_expression}.debug("hidden")
    """)
    collect_actions(agent_function, 2)
    handler.close()
    assert (tmp_path / "moves.log").read_text() == "step 0\nstep 1\n" * GAME_COUNT


def test_kaggle_paths_resolve_to_the_current_directory(write_file):
    write_file("data/action.txt", "7")
    agent_function = define_function("""
        from pathlib import Path
        DIRECTORY = Path("/kaggle_simulations/agent/data")
        def act(observation):
            paths = ["/kaggle_simulations/agent/data/action.txt", DIRECTORY / "action.txt"]
            return int(open(paths[observation.step]).read())
    """)
    assert collect_actions(agent_function, 2) == [[7, 7]] * GAME_COUNT


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("STATE = {'lock': threading.Lock()}\ndef act(): STATE", r"STATE\.lock \(a _thread\.lock"),
        ("STEPS = (n for n in [1])\ndef get(): STEPS\ndef act(): get()", r"get\.STEPS \(a .*gen"),
        ("act = (lambda guard: lambda: guard)(threading.Lock())", r"uses guard \("),
        ("def act(observation, guard=threading.Lock()): pass", r"act uses guard \("),
        (
            "class Unique:\n def __reduce__(self): return int, ('model',)\n"
            "UNIQUE = Unique()\ndef act(): UNIQUE",
            "act cannot be loaded .*ValueError.*'model'",
        ),
    ],
)
def test_an_unpicklable_object_is_named_in_the_error(source, expected_message):
    with pytest.raises(InputError, match=expected_message) as error_info:
        parse_player(define_function(f"import threading\n{source}"))
    assert "\n" not in str(error_info.value)
