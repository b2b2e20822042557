"""The exception that distinguishes invalid input from a bug."""

from __future__ import annotations


class InputError(ValueError):
    """Invalid input from the user. The message names the cause."""
