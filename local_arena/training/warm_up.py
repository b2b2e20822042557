"""Generating games for supervised learning, and the warm-up that fits the estimate to them."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from agent.laws import Rules
from agent.network import Network
from local_arena.agent_files.player import Player
from local_arena.engine.compiled import play_compiled_game
from local_arena.episodes.record import Episode
from local_arena.fitting.examples import Examples, concatenate_examples, extract_examples
from local_arena.fitting.regression import compute_mean_loss, fit_regression
from local_arena.rules import COMPETITION_RULES, generate_randomness
from local_arena.training.recipe import Recipe

LEARNING_RATE = 3e-3
STANDARD_OPPONENTS = (  # like the ladder's players, and not fitted to the learner
    *("optimistic_regression", "optimistic_regression", "trace_follower", "deceiver"),
    *("pretend_updates", "vegas", "loner"),
)
# The estimate is also fitted on games that are too atypical to learn a policy from.
ATYPICAL_GAME_FRACTION = 0.3
ATYPICAL_OPPONENTS = (
    *("agent", "bayes_ucb", "bayes_ucb", "greedy", "vegas", "trace_follower"),
    *("random", "round_robin", "one_machine", "copycat", "epsilon_greedy", "ucb"),
)
ATYPICAL_RULE_VALUES = (  # for each field of `Rules`
    (5, 10, 30, 100, 100, 100, 250, 500),
    (0.8, 0.9, 0.95, 0.97, 0.97, 0.97, 0.99, 1.0, 1.0),
    (10, 100, 100, 100),
    (200, 500, 2000, 2000, 5000),
)


def choose_item(choices: tuple[Any, ...], generator: np.random.Generator) -> Any:
    """Return one of `choices`, drawn uniformly by `generator`, without conversion to NumPy."""
    return choices[generator.integers(len(choices))]


def _play_random_deal(
    first_player: Player, second_player: Player, rules: Rules, generator: np.random.Generator
) -> Episode:
    random_deal = generate_randomness(rules, int(generator.integers(2**62)), 0)
    return play_compiled_game(
        first_player.create_seat(rules), second_player.create_seat(rules), rules, random_deal
    )


def play_standard_games(
    game_count: int, generator: np.random.Generator, pool: Executor
) -> list[Episode]:
    """Play `game_count` games in `pool`, between `STANDARD_OPPONENTS` drawn by `generator`."""

    def play_game(generator: np.random.Generator) -> Episode:
        first_player = Player(choose_item(STANDARD_OPPONENTS, generator))
        second_player = Player(choose_item(STANDARD_OPPONENTS, generator))
        return _play_random_deal(first_player, second_player, COMPETITION_RULES, generator)

    return list(pool.map(play_game, generator.spawn(game_count)))


def generate_policy_examples(
    policy: Network,
    game_count: int,
    atypical_fraction: float,
    generator: np.random.Generator,
    pool: Executor,
) -> Examples:
    """Play new games of a policy, and sample regression examples from both seats.

    Args:
        policy: The network that plays.
        game_count: The number of games.
        atypical_fraction: The probability of an atypical opponent, usually with atypical rules.
            The other games are against the policy itself or a standard opponent.
        generator: Spawns a generator for each game.
        pool: Plays the games.

    Returns:
        Rows of the agent's features, with true chances as targets.
    """
    player = Player("agent", weights=policy)

    def sample_examples(generator: np.random.Generator) -> Examples:
        rules = COMPETITION_RULES
        opponent_name = choose_item(("agent", "agent", *STANDARD_OPPONENTS), generator)
        if generator.random() < atypical_fraction:
            opponent_name = choose_item(ATYPICAL_OPPONENTS, generator)
            if generator.random() < 0.75:
                rules = Rules(*(choose_item(values, generator) for values in ATYPICAL_RULE_VALUES))
        opponent = player if opponent_name == "agent" else Player(opponent_name)
        return extract_examples(_play_random_deal(player, opponent, rules, generator), generator)

    return concatenate_examples(pool.map(sample_examples, generator.spawn(game_count)))


def warm_up_policy(
    policy: Network,
    logged_examples: Examples,
    recipe: Recipe,
    generator: np.random.Generator,
    pool: Executor,
) -> Network:
    """Fit a policy's estimate twice, the second time also on games that the first fit played.

    Args:
        policy: The untrained network.
        logged_examples: Examples from the user's episodes, which may be empty.
        recipe: Gives the numbers of games and updates.
        generator: Draws the games and the minibatches.
        pool: Plays the games.

    Returns:
        The fitted network.
    """
    examples = logged_examples
    update_count = recipe.warm_up_updates // 2
    for _ in range(2):
        new_examples = generate_policy_examples(
            policy, recipe.warm_up_games, ATYPICAL_GAME_FRACTION, generator, pool
        )
        examples = concatenate_examples([examples, new_examples])
        policy = fit_regression(
            policy,
            examples,
            update_count,
            generator,
            compute_mean_loss,
            learning_rate=LEARNING_RATE,
        )
    return policy
