"""Train an agent in the environment, write it as one file for Kaggle, and check that file.

A small network scores each machine, and the agent pulls the best. The network is fitted to an upper
quantile of the true chances in `info`, so it favours machines that may be better than they look.
Each iteration plays with the latest network, and then fits it on all the games so far.

Needs the `gym` and `train` extras:

    python examples/train_agent.py --output trained.py
    santa gauntlet trained.py vegas bayes_ucb
"""

import argparse
import dataclasses
import sys
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax

import local_arena
from local_arena.environment import write_agent

type Parameters = dict[str, Any]
type Batch = tuple[np.ndarray, ...]  # machines, situations, chances; the first axis is by example


@dataclasses.dataclass(frozen=True)
class Settings:
    """Each field is also an option, such as `--game-count 64`."""

    output: str = "trained.py"
    seed: int = 0
    opponents: str = "vegas bayes_ucb greedy"  # each game draws one
    episode_steps: int = 2000
    iteration_count: int = 6
    game_count: int = 32  # in each iteration
    sample_interval: int = 8  # rounds between examples
    sample_size: int = 16  # machines in an example
    hidden_size: int = 32
    update_count: int = 1500  # in each iteration
    batch_size: int = 64
    learning_rate: float = 3e-3
    quantile: float = 0.7


def score_machines(parameters: Parameters, machine_features: Any, situation: Any) -> Any:
    """Return each machine's score. It runs on NumPy's arrays for play, and on JAX's for training.

    `machine_features` has shape (..., machine_count, machine_feature_count), `situation`
    (..., situation_feature_count), and the result (..., machine_count).
    """
    bias = situation @ parameters["situation"] + parameters["bias"]
    pre_activations = machine_features @ parameters["machines"] + bias[..., None, :]
    return (pre_activations * (pre_activations > 0)) @ parameters["output"]


def select_machine(parameters: Parameters, observation: dict[str, np.ndarray]) -> np.ndarray:
    """Return the best machine in `observation`: of one game on Kaggle, or of each in a batch."""
    return score_machines(parameters, observation["machines"], observation["situation"]).argmax(-1)


def initialize_parameters(
    observation_space: Any, hidden_size: int, generator: np.random.Generator
) -> Parameters:
    """Return weights drawn from `generator`, for `observation_space` and `hidden_size` units."""
    shapes = {
        "machines": (observation_space["machines"].shape[-1], hidden_size),
        "situation": (observation_space["situation"].shape[-1], hidden_size),
        "bias": (hidden_size,),
        "output": (hidden_size,),
    }
    return {name: 0.05 * generator.standard_normal(shapes[name], np.float32) for name in shapes}


def collect_examples(
    environments: Any, parameters: Parameters, settings: Settings, generator: np.random.Generator
) -> tuple[Batch, float]:
    """Play a game in each of `environments`; return examples and the mean luck-adjusted margin."""
    observations, infos = environments.reset()
    game_indices = np.arange(environments.num_envs)[:, None]
    examples, margin = [], 0.0
    for step in range(settings.episode_steps - 1):
        actions = select_machine(parameters, observations)
        if step % settings.sample_interval == 0:
            sample_shape = (environments.num_envs, settings.sample_size)
            sampled_machines = generator.integers(
                environments.single_action_space.n, size=sample_shape
            )
            sampled_machines[:, 0] = actions  # an error costs most on the machines that are pulled
            rows = observations["machines"][game_indices, sampled_machines]
            chances = infos["chances"][game_indices, sampled_machines].astype(np.float32)
            examples.append((rows, observations["situation"], chances))
        observations, rewards, _, _, infos = environments.step(actions)
        margin += rewards.mean()
    return tuple(map(np.concatenate, zip(*examples, strict=True))), margin


def compute_loss(parameters: Parameters, batch: Batch, quantile: float) -> jax.Array:
    """Return the pinball loss of `parameters` on `batch`, which is least at `quantile`."""
    machine_features, situations, chances = batch
    errors = chances - score_machines(parameters, machine_features, situations)
    return jnp.maximum(quantile * errors, (quantile - 1) * errors).mean()


def train_network(settings: Settings) -> Parameters:
    """Alternate play and regression as `settings` say, and return the final weights."""
    generator = np.random.default_rng(settings.seed)
    environments = gymnasium.make_vec(
        "local_arena.environment:Santa2020-v0",
        settings.game_count,
        opponent=settings.opponents.split(),
        configuration={"episodeSteps": settings.episode_steps},
        observation="features",
        reward="adjusted_margin",
    )
    environments.reset(seed=settings.seed)
    observation_space = environments.single_observation_space
    parameters = initialize_parameters(observation_space, settings.hidden_size, generator)
    total_update_count = settings.iteration_count * settings.update_count
    optimizer = optax.adam(optax.cosine_decay_schedule(settings.learning_rate, total_update_count))
    optimizer_state = optimizer.init(parameters)

    @jax.jit
    def update_parameters(parameters: Parameters, optimizer_state: Any, batch: Batch) -> Any:
        loss, gradients = jax.value_and_grad(compute_loss)(parameters, batch, settings.quantile)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return optax.apply_updates(parameters, updates), optimizer_state, loss

    examples_by_iteration = []
    for iteration in range(settings.iteration_count):
        examples, margin = collect_examples(environments, parameters, settings, generator)
        examples_by_iteration.append(examples)
        dataset = [np.concatenate(arrays) for arrays in zip(*examples_by_iteration, strict=True)]
        losses = []
        for _ in range(settings.update_count):
            indices = generator.integers(len(dataset[0]), size=settings.batch_size)
            batch = tuple(array[indices] for array in dataset)
            parameters, optimizer_state, loss = update_parameters(
                parameters, optimizer_state, batch
            )
            losses.append(float(loss))
        parameters = jax.device_get(parameters)
        print(f"iteration {iteration}: adjusted margin {margin:+.1f}, loss {np.mean(losses):.4f}")
    environments.close()
    return parameters


def parse_settings() -> Settings:
    """Return the settings on the command line."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in dataclasses.asdict(Settings()).items():
        option = f"--{name.replace('_', '-')}"
        parser.add_argument(option, type=type(default), default=default, help=f"default: {default}")
    return Settings(**vars(parser.parse_args()))


def main() -> int:
    """Train, write the agent file and check it. Return 0 if it is fit to submit."""
    settings = parse_settings()
    write_agent(settings.output, select_machine, train_network(settings), observation="features")
    report = local_arena.check(settings.output)
    print(report)
    return 0 if local_arena.is_fit(report) else 1


if __name__ == "__main__":
    sys.exit(main())
