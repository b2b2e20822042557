import gymnasium
import numpy as np
import pytest

ENVIRONMENT_ID = "local_arena.environment:Santa2020-v0"
SELF_PLAY_ID = "local_arena.environment:Santa2020SelfPlay-v0"


@pytest.fixture
def make_environment():
    """Return a factory of "single", "vector", "self_play" and "parallel" environments."""
    environments = []

    def make_environment(environment_kind="single", steps=30, game_count=3, **options):
        options.setdefault("configuration", {"episodeSteps": steps})
        if environment_kind == "single":
            environment = gymnasium.make(ENVIRONMENT_ID, **options)
        elif environment_kind == "parallel":
            from local_arena.environment import SantaParallelEnv

            environment = SantaParallelEnv(**options)
        else:
            environment_id = SELF_PLAY_ID if environment_kind == "self_play" else ENVIRONMENT_ID
            environment = gymnasium.make_vec(environment_id, game_count, **options)
        environments.append(environment)
        return environment

    yield make_environment
    for environment in environments:
        environment.close()


@pytest.fixture(scope="session")
def play_steps():
    """Return a function that pulls each of `machines` in every seat, and returns the steps."""

    def play_steps(environment, machines):
        if hasattr(environment, "possible_agents"):
            return [
                environment.step(dict.fromkeys(environment.agents, action)) for action in machines
            ]
        shape = environment.action_space.shape
        return [environment.step(np.full(shape, machine)) for machine in machines]

    return play_steps
