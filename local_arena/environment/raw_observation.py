"""The raw observation, which fits a Gymnasium space and also reads as Kaggle's does."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from local_arena.agent_files.jobs import Terms

OVERAGE_TIME_KEY = "remainingOverageTime"


class LastActions(np.ndarray):
    """Both seats' last actions: an array of shape (2,) to NumPy, and Kaggle's list to Python.

    At step 0 the array holds -1, -1, and the list is empty.
    """

    def as_list(self) -> list[int]:
        """Return the value that Kaggle gives."""
        actions = self.ravel().tolist()
        return actions if any(action >= 0 for action in actions) else []

    def index(self, machine: int) -> int:
        """Return the first seat that pulled `machine`, or raise ValueError."""
        return self.as_list().index(machine)

    def count(self, machine: int) -> int:
        """Return the number of seats that pulled `machine`."""
        return self.as_list().count(machine)

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self.as_list())

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, list):
            return np.bool_(self.as_list() == other)
        return np.asarray(self) == other

    def __ne__(self, other: Any) -> Any:
        return np.logical_not(self == other)

    def __add__(self, other: Any) -> Any:
        return (self.as_list() if isinstance(other, list) else np.asarray(self)) + other

    def __radd__(self, other: Any) -> Any:
        return other + (self.as_list() if isinstance(other, list) else np.asarray(self))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Return the results of arithmetic as plain arrays, which have the usual truth value."""
        return array[()] if return_scalar else np.asarray(array)


class RawObservation(dict[str, Any]):
    """A dict whose keys are also attributes. The learner's time bank is always full."""

    def __missing__(self, key: str) -> Any:
        if key != OVERAGE_TIME_KEY:
            raise KeyError(key)
        return Terms.bank

    def __getattr__(self, name: str) -> Any:
        try:
            value = self[name]
        except KeyError:
            raise AttributeError(f"the observation has no attribute {name!r}") from None
        return value.as_list() if isinstance(value, LastActions) else value

    def get(self, key: str, default: Any = None) -> Any:
        """Return the value of `key`, which may be the time bank's, or else `default`."""
        return self[key] if key in self or key == OVERAGE_TIME_KEY else default
