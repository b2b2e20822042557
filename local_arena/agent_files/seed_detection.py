"""Whether a random generator was created with a fixed seed.

In an agent file, `default_rng(7)` draws the same numbers in every game, whereas `default_rng()` and
`default_rng(time.time_ns())` do not. A function player brings only the generator objects, so the
difference is read from them.
"""

import random
import time
from collections.abc import Iterator

import numpy as np

MAX_EXPLICIT_SEED_BITS = 96  # NumPy draws 128 bits when there is no seed
MAX_CLOCK_SEED_AGE_SECONDS = 30 * 86_400
CLOCK_TICKS_PER_SECOND = (1, 10**3, 10**6, 10**7, 10**9)

# The parameters of the Mersenne Twister, MT19937, and of its `init_by_array`.
WORD_COUNT = 624
MIDDLE_OFFSET = 397
TWIST_MATRIX = 0x9908B0DF
UPPER_MASK = 0x80000000
LOWER_MASK = 0x7FFFFFFF
BASE_SEED = 19650218
SEEDING_MULTIPLIER = 1812433253
FIRST_MULTIPLIER = 1664525
SECOND_MULTIPLIER = 1566083941
MAX_REWIND_COUNT = 128  # blocks of WORD_COUNT words, or about 40,000 calls of `random()`


def is_system_seeded(seed_sequence: object) -> bool:
    """Return whether `seed_sequence` is a NumPy SeedSequence from system entropy or the clock."""
    entropy = getattr(seed_sequence, "entropy", None)
    if not isinstance(entropy, int):
        return False
    return entropy.bit_length() > MAX_EXPLICIT_SEED_BITS or _is_clock_value(entropy)


def has_explicit_seed(generator: random.Random) -> bool:
    """Return whether `generator` was given a fixed seed, at most `MAX_REWIND_COUNT` blocks ago.

    Python expands a seed by repeating its few words. Without a seed it takes `WORD_COUNT`
    independent words from the operating system.
    """
    for words in _generate_earlier_states(list(random.Random.getstate(generator)[1][:WORD_COUNT])):
        key = _recover_key(words)
        if len(np.unique(key)) < WORD_COUNT // 2:
            # Each word has its index in the seed added. A float's hash keeps its integer part low.
            high_word, low_word = int(key[0]) - 1, int(key[1])
            return not (_is_clock_value(low_word) or _is_clock_value(high_word << 32 | low_word))
    return False


def has_clock_seed(generator: np.random.RandomState) -> bool:
    """Return whether `generator` was given the time in seconds as its seed."""
    generator_state = generator.get_state(legacy=False)
    if generator_state["bit_generator"] != "MT19937":
        return False
    for words in _generate_earlier_states(generator_state["state"]["key"].tolist()):
        # NumPy sets word 0 to the seed, and word i to MULTIPLIER * mix(word i - 1) + i.
        if words[2] == (SEEDING_MULTIPLIER * (words[1] ^ words[1] >> 30) + 2) % 2**32:
            mixed_seed = (words[1] - 1) * pow(SEEDING_MULTIPLIER, -1, 2**32) % 2**32
            return _is_clock_value(mixed_seed ^ mixed_seed >> 30)
    return False


def _is_clock_value(seed: int) -> bool:
    current_time = time.time()
    return any(
        0 <= current_time - seed // tick_count <= MAX_CLOCK_SEED_AGE_SECONDS
        for tick_count in CLOCK_TICKS_PER_SECOND
    )


def _generate_earlier_states(words: list[int]) -> Iterator[list[int]]:
    """Yield `words`, then the state before each earlier twist."""
    for _ in range(MAX_REWIND_COUNT):
        yield words
        words = _rewind_block(words)


def _recover_key(words: list[int]) -> np.ndarray:
    """Return the last 620 key words from which `init_by_array` would produce `words`."""

    def mix_words(state_words: np.ndarray, multiplier: int) -> np.ndarray:
        return (state_words ^ (state_words >> 30)) * np.uint32(multiplier)

    final_state = np.array(words, np.uint32)
    base_state = np.random.RandomState(BASE_SEED).get_state(legacy=False)["state"]["key"]
    indices = np.arange(3, WORD_COUNT, dtype=np.uint32)
    first_pass = (final_state[3:] + indices) ^ mix_words(final_state[2:-1], SECOND_MULTIPLIER)
    return first_pass[1:] - (base_state[4:] ^ mix_words(first_pass[:-1], FIRST_MULTIPLIER))


def _rewind_block(words: list[int]) -> list[int]:
    """Return the state whose twist gives `words`. Its first word's lower bits are left at 0."""
    word_sequence = [0] * WORD_COUNT + words
    for index in reversed(range(WORD_COUNT)):
        twisted_word = word_sequence[index + WORD_COUNT] ^ word_sequence[index + MIDDLE_OFFSET]
        untwisted_word = (
            (twisted_word ^ TWIST_MATRIX) << 1 | 1
            if twisted_word & UPPER_MASK
            else twisted_word << 1
        )
        word_sequence[index] = untwisted_word & UPPER_MASK
        word_sequence[index + 1] = (
            word_sequence[index + 1] & UPPER_MASK | untwisted_word & LOWER_MASK
        )
    return word_sequence[:WORD_COUNT]
