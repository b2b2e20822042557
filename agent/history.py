"""The posterior of one machine given its whole history, under any payout law."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from agent.errors import InputError
from agent.laws import create_ideal_law, create_kaggle_law, get_starting_thresholds, tabulate_law
from agent.posterior import LOST, UNOBSERVED, WON

LAWS = {"kaggle": create_kaggle_law, "ideal": create_ideal_law}
MAX_PULL_COUNT = 100_000
# Each symbol of a history: (my result, the number of pulls that decay the machine).
SYMBOLS = {"0": (LOST, 1), "1": (WON, 1), "x": (UNOBSERVED, 1), "0+": (LOST, 2), "1+": (WON, 2)}


@dataclass(frozen=True, eq=False)
class Estimate:
    """The posterior over a machine's starting threshold P0."""

    starting_thresholds: np.ndarray  # (threshold_count,) the values of P0
    log_likelihoods: np.ndarray  # (threshold_count,) of the history
    next_chances: np.ndarray  # (threshold_count,) that the next pull pays

    @property
    def posterior(self) -> np.ndarray:
        """The probability of each P0, of shape (threshold_count,)."""
        weights = np.exp(self.log_likelihoods - self.log_likelihoods.max())
        return weights / weights.sum()

    @property
    def likelihoods(self) -> np.ndarray:
        """The probability of the history at each P0, of shape (threshold_count,)."""
        return np.exp(self.log_likelihoods)

    @property
    def most_likely(self) -> int | None:
        """The maximum-likelihood P0, or None if all values are equally likely."""
        if np.ptp(self.posterior) < 1e-12:
            return None
        return int(self.starting_thresholds[self.log_likelihoods.argmax()])

    @property
    def likelihood(self) -> float:
        """The probability of the history at the most likely P0."""
        return float(self.likelihoods.max())

    @property
    def mean(self) -> float:
        """The posterior mean of P0."""
        return float(self.posterior @ self.starting_thresholds)

    @property
    def spread(self) -> float:
        """The posterior standard deviation of P0."""
        return float(np.sqrt(self.posterior @ (self.starting_thresholds - self.mean) ** 2))

    @property
    def next_chance(self) -> float:
        """The probability that the next pull pays."""
        return float(self.posterior @ self.next_chances)

    def quantile(self, level: float) -> int:
        """Return the lowest possible P0 whose cumulative probability is at least `level`.

        Raises:
            InputError: If `level` is not between 0 and 1.
        """
        if not 0 <= level <= 1:
            raise InputError(f"a quantile's level must lie between 0 and 1, not {level}")
        is_at_or_above = (np.cumsum(self.posterior) >= level - 1e-12) & (self.posterior > 0)
        return int(self.starting_thresholds[is_at_or_above.argmax()])


def parse_history(history: str | Sequence[int | bool | str | None]) -> list[str]:
    """Split `history`, as `estimate` takes it, into keys of SYMBOLS.

    Raises:
        InputError: If it has an unknown symbol, or more than MAX_PULL_COUNT symbols.
    """
    if isinstance(history, str):
        symbols = re.findall(r"[01]\+|[^\s,;\[\]]", history.lower())
    else:
        symbol_by_result = {None: "x", 0: "0", 1: "1"}
        symbols = [symbol_by_result.get(pull, str(pull)) for pull in history]  # type: ignore[arg-type]
    if len(symbols) > MAX_PULL_COUNT:
        raise InputError(f"a history holds at most {MAX_PULL_COUNT:,} pulls, not {len(symbols):,}")
    for symbol in symbols:
        if symbol not in SYMBOLS:
            raise InputError(
                f"{symbol!r} in the history is not a pull: write 1 (won), 0 (lost), "
                "x (the opponent's pull), or 1+ or 0+ (the opponent pulled in the same round)"
            )
    return symbols


def estimate(
    history: str | Sequence[int | bool | str | None],
    law: str | Callable[..., object] = "kaggle",
    decay: float = 0.97,
    resolution: int = 100,
) -> Estimate:
    """Return the posterior over a machine's starting threshold P0.

    Args:
        history: Its pulls in order, such as "1,0,x,1" or [1, 0, None, 1].
        law: A key of LAWS, or a function of (P0, earlier pulls) that returns a chance.
        decay: The factor by which a pull multiplies the threshold, in a named law.
        resolution: The largest P0.

    Raises:
        InputError: If an argument is invalid, or the history is impossible under `law`.
    """
    return estimate_prefixes(history, law, decay, resolution)[-1]


def estimate_prefixes(
    history: str | Sequence[int | bool | str | None],
    law: str | Callable[..., object] = "kaggle",
    decay: float = 0.97,
    resolution: int = 100,
) -> list[Estimate]:
    """Return what `estimate` does for every prefix of `history`, beginning with the empty one."""
    if not decay >= 0:
        raise InputError(f"decay must be at least 0, not {decay}")
    if not 1 <= resolution <= 10**9:
        raise InputError(f"resolution must lie between 1 and 1,000,000,000, not {resolution}")
    symbol_values = [SYMBOLS[symbol] for symbol in parse_history(history)]
    results, pull_counts = np.array(symbol_values, np.int64).reshape(-1, 2).T
    if isinstance(law, str) and law not in LAWS:
        raise InputError(f"unknown law {law!r}: choose {' or '.join(LAWS)}")
    law_function = (
        LAWS[law](decay, resolution) if isinstance(law, str) else np.vectorize(law, [float])
    )
    chance_table = tabulate_law(law_function, resolution, int(pull_counts.sum()) + 1)
    if not ((chance_table >= 0) & (chance_table <= 1)).all():
        raise InputError("the law must return a chance between 0 and 1 for every P0 and N")

    # Sum logarithms: a product could underflow for a P0 that later results make likely again.
    cumulative_pulls = np.append(0, np.cumsum(pull_counts))
    chances = np.where(
        results[:, None] == WON,
        chance_table[cumulative_pulls[:-1]],
        1 - chance_table[cumulative_pulls[:-1]],
    )
    chances[results == UNOBSERVED] = 1
    with np.errstate(divide="ignore"):
        log_chances = np.log(np.vstack([np.ones_like(chance_table[0]), chances]))
    log_likelihoods = np.cumsum(log_chances, axis=0)
    if log_likelihoods[-1].max() == -np.inf:
        pull_number = (log_likelihoods.max(axis=1) == -np.inf).argmax()
        raise InputError(
            f"the history is impossible under this law: no P0 allows pull {pull_number}"
        )
    thresholds = get_starting_thresholds(resolution)
    return [
        Estimate(thresholds, row, chance_table[pull_count])
        for row, pull_count in zip(log_likelihoods, cumulative_pulls)
    ]
