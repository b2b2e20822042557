"""The protocol between a worker and a process that runs an agent file.

The worker sends turns. It receives machines, and occasionally a message: a kind and some values.
"""

import os
import pickle
import struct
from typing import Any, NamedTuple

from agent.laws import Rules

TURN_FORMAT = struct.Struct("4i")  # the fields of a `Turn`
REPLY_BYTES = 2  # a machine plus one, since a closed pipe reads as zero; or else MESSAGE_MARKER
MESSAGE_MARKER = 0xFFFF
LENGTH_BYTES = 8  # between MESSAGE_MARKER and the pickled message
MAX_READ_BYTES = 1 << 16


class GameSettings(NamedTuple):
    """The settings of one game in a worker."""

    rules: Rules
    bank_seconds: float
    should_show_output: bool
    player_seed: int

    @property
    def overage_time(self) -> float:
        """The time bank as an agent first sees it: an int if it is whole, as on Kaggle."""
        return (
            int(self.bank_seconds) if float(self.bank_seconds).is_integer() else self.bank_seconds
        )


class SeatChannel:
    """The seat's end of the two pipes."""

    def __init__(self, turn_pipe: int, reply_pipe: int) -> None:
        self.turn_pipe, self.reply_pipe = turn_pipe, reply_pipe
        self.reply_stream = os.fdopen(reply_pipe, "wb")
        self.serialize = pickle.dumps  # the agent may patch `pickle`
        # The worker detects a crash by the pipe's closing, so no fork may hold it open.
        os.register_at_fork(after_in_child=self.reply_stream.close)

    def send_message(self, kind: str, *values: Any) -> None:
        """Send the message `(kind, *values)` in one write, since any thread may send one."""
        if not self.reply_stream.closed:
            payload = self.serialize((kind, *values))
            header = MESSAGE_MARKER.to_bytes(REPLY_BYTES) + len(payload).to_bytes(LENGTH_BYTES)
            self.reply_stream.write(header + payload)
            self.reply_stream.flush()


def read_message(reply_pipe: int) -> tuple[Any, ...] | None:
    """Return the message after MESSAGE_MARKER in `reply_pipe`, or None if the sender died."""
    payload_length = int.from_bytes(os.read(reply_pipe, LENGTH_BYTES))
    payload = bytearray()
    while len(payload) < payload_length:
        chunk = os.read(reply_pipe, min(payload_length - len(payload), MAX_READ_BYTES))
        if not chunk:
            return None
        payload += chunk
    return pickle.loads(payload) if payload_length else None
