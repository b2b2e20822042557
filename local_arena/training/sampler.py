"""The source of games for both PPO and evolution strategies."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from local_arena.agent_files.player import Player
from local_arena.fitting.examples import Examples
from local_arena.training.epoch_metrics import EpochMetrics
from local_arena.training.opponents import Opponent
from local_arena.training.recipe import MARGIN_ONLY_OBJECTIVE, Objective, Recipe


@dataclass
class Sampler:
    """What a training method needs to draw, play and record batches of games."""

    recipe: Recipe
    objective: Objective
    sample_opponent: Callable[[np.random.Generator], Opponent]
    metrics: EpochMetrics
    logged_examples: Examples  # from the user's episodes, for the auxiliary loss
    generator: np.random.Generator
    pool: Executor
    on_batch: Callable[[int], object] | None = None

    def create_search_sampler(self, target: Player, member_index: int) -> Sampler:
        """Return a sampler of games against `target` alone, with the plain margin as objective.

        It has separate metrics, in which `target` counts as the league's member `member_index`.
        """
        opponent = Opponent(member_index, target)
        return replace(
            self,
            objective=MARGIN_ONLY_OBJECTIVE,
            sample_opponent=lambda _: opponent,
            metrics=EpochMetrics(self.metrics.league),
        )

    def finish_batch(self) -> None:
        """Report one batch to `on_batch`, or raise `InputError` if every game is forfeited."""
        self.metrics.require_completed_games()
        if self.on_batch:
            self.on_batch(1)
