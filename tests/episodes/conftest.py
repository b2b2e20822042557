import numpy as np
import pytest

from agent.laws import Rules
from local_arena.episodes.record import Episode


@pytest.fixture(scope="session")
def create_episode():
    """A factory of short games of random pulls that never pay, different for each seed."""

    def create_episode(seed, **fields):
        generator = np.random.default_rng(seed)
        thresholds = generator.integers(101, size=20)
        actions = generator.integers(20, size=(2, 5))
        fields = {"teams": ("A", "B"), **fields}
        return Episode(Rules(20, steps=6), thresholds, actions, np.zeros((2, 5), int), **fields)

    return create_episode
