"""Choosing the next game from an environment's generator, so that it is one of the arena's.

A generator made from the seed S, after k draws, selects game k of a match with the seed S. Each
game takes one draw. The generator is therefore all the state there is: assigning, copying or
rewinding it acts as in Gymnasium's own environments.
"""

import numbers
from typing import NamedTuple

import numpy as np

SEED_MODULUS = 2**63  # a match's seed is below this
MAX_DRAW_COUNT_BITS = 32


class GameId(NamedTuple):
    """One game of the arena."""

    seed: int  # of the match
    game_index: int

    @property
    def learner_seat(self) -> int:
        """The learner's seat. It is the match's first player if `seed` is even, else its second."""
        return (self.seed + self.game_index) % 2

    def draw_opponent_index(self, opponent_count: int) -> int:
        """Return a uniform index below `opponent_count`, independent of the game's thresholds."""
        if opponent_count == 1:
            return 0
        seed_sequence = np.random.SeedSequence([self.game_index, self.seed], spawn_key=[0])
        return int(np.random.default_rng(seed_sequence).integers(opponent_count))


def draw_game_id(generator: np.random.Generator) -> GameId:
    """Advance `generator` by one draw, and return the game that it selected.

    A generator that does not come from an integer seed selects game 0 of a match with a drawn seed.
    """
    game_id = _find_stream_position(generator.bit_generator)
    random_bits = int(generator.bit_generator.random_raw())
    return game_id or GameId(random_bits % SEED_MODULUS, 0)


def draw_seed(generator: np.random.Generator) -> int:
    """Advance `generator`, and return its own seed if it was unused, or else a drawn seed."""
    seed, game_index = draw_game_id(generator)
    return int(generator.integers(SEED_MODULUS)) if game_index else seed


def _find_stream_position(bit_generator: np.random.BitGenerator) -> GameId | None:
    """Return the seed of `bit_generator` and its number of draws, or None if they are unknown."""
    seed = getattr(bit_generator.seed_seq, "entropy", None)
    if type(bit_generator) is not np.random.PCG64 or not isinstance(seed, numbers.Integral):
        return None
    target_state = bit_generator.state["state"]
    probe_generator, draw_count = np.random.PCG64(int(seed)), 0
    # In a full-period congruential generator, 2**bit draws flip that bit and keep the lower ones.
    for bit_index in range(MAX_DRAW_COUNT_BITS):
        probe_state = probe_generator.state["state"]
        if probe_state == target_state:
            return GameId(int(seed) % SEED_MODULUS, draw_count)
        if (probe_state["state"] ^ target_state["state"]) >> bit_index & 1:
            probe_generator.advance(1 << bit_index)
            draw_count += 1 << bit_index
    return None
