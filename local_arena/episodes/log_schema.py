"""Decodes the JSON of Kaggle's episode logs into typed records, whose field names are Kaggle's."""

import json
import re
from typing import Any

import msgspec

from local_arena.common.errors import InputError
from local_arena.episodes.record import Status

EMBEDDED_LOG_PATTERN = re.compile(r"window\.kaggle\s*=\s*(?=\{)")


class Observation(msgspec.Struct, gc=False):
    reward: float | None = None
    remainingOverageTime: float | None = None  # noqa: N815
    lastActions: list[Any] | None = None  # noqa: N815
    thresholds: msgspec.Raw = msgspec.Raw(b"null")  # most of a log's bytes, decoded row by row


class SeatRow(msgspec.Struct, gc=False):
    """One seat's entry in one row of `steps`."""

    observation: Observation
    status: Status
    action: Any = None
    reward: float | None = None
    info: msgspec.Raw = msgspec.Raw(b"null")  # a ForfeitInfo, in the logs that the arena writes


class ForfeitInfo(msgspec.Struct):
    forfeit: str


class EpisodeInfo(msgspec.Struct):
    EpisodeId: int | float | str | None = None  # a data frame may have converted it to a float
    TeamNames: list[str | None] | None = None
    TeamVersions: tuple[str, str] | None = None  # only in the logs that the arena writes


class DownloadResult(msgspec.Struct):
    """The wrapper that Kaggle's download API puts around a log."""

    replay: str | None = None


class LogHeader(msgspec.Struct):
    """The fields that identify a log, even one whose rows are malformed."""

    name: str | None = None
    result: DownloadResult | None = None
    replay: str | None = None


class Log(LogHeader):
    configuration: dict[str, Any] = {}
    steps: list[list[SeatRow]] | None = None
    info: EpisodeInfo | None = None
    rewards: list[float | None] | None = None


class NotALogError(InputError):
    """The file is valid JSON or HTML, but holds no episode log."""


def decode_log(log_bytes: bytes) -> tuple[Log, list[list[SeatRow]]]:
    """Decode `log_bytes`: a log's JSON, the download API's response, or the runner's HTML page.

    Returns:
        The log, and its `steps`, which is not empty and has two seats in every row.

    Raises:
        NotALogError: `log_bytes` is other JSON or HTML.
        InputError: `log_bytes` is truncated or malformed, or not a two-seat game of `mab`.
    """
    try:
        text = log_bytes.decode(json.detect_encoding(log_bytes))  # as `json.loads` does
    except UnicodeDecodeError as error:
        if error.end == len(error.object) and error.start:
            raise InputError("the file is cut short") from None
        raise InputError(
            f"not JSON in UTF-8, at byte {error.start:,}: if it is a log, save it as UTF-8"
        ) from None
    log = _decode_json(_extract_from_html(text) if text.lstrip().startswith("<") else text)
    if log.steps is None and (wrapped_text := (log.result or log).replay):
        log = _decode_json(wrapped_text)
    if log.name != "mab" or not log.steps:
        raise _create_wrong_format_error(log.name)
    for row_index, row in enumerate(log.steps):
        if len(row) != 2:
            raise InputError(
                f"row {row_index} has {len(row)} seats; only two-player games can be replayed"
            )
    return log, log.steps


def _extract_from_html(page: str) -> str:
    """Return the JSON of the log that Kaggle's runner embedded in `page`."""
    for assignment in EMBEDDED_LOG_PATTERN.finditer(page):
        try:
            payload, _ = json.JSONDecoder().raw_decode(page, assignment.end())
        except ValueError, RecursionError:
            if page.startswith(('"', "\n"), assignment.end() + 1):  # JSON, not a JavaScript literal
                raise InputError("the game in this page is cut short or damaged") from None
        else:
            if "environment" in payload:
                return json.dumps(payload["environment"])
    raise NotALogError("not JSON, but an HTML page with no game from Kaggle's runner in it")


def _decode_json(text: str) -> Log:
    try:
        return msgspec.json.decode(text, type=Log)
    except msgspec.ValidationError as error:
        try:
            environment_name = msgspec.json.decode(text, type=LogHeader).name
        except msgspec.DecodeError, RecursionError:
            environment_name = None
        if environment_name == "mab":
            raise InputError(f"malformed log: {error}") from None
        raise _create_wrong_format_error(environment_name) from None
    except (msgspec.DecodeError, RecursionError) as error:
        if not text.strip():
            raise InputError("the file is empty") from None
        is_truncated = "truncated" in str(error)
        message = "the file is cut short" if is_truncated else f"not JSON: {error}"
        raise InputError(message) from None


def _create_wrong_format_error(environment_name: str | None) -> InputError:
    if environment_name == "mab":
        return InputError("the log has no `steps`")
    if environment_name is None:
        return NotALogError("not a Kaggle episode log: it needs a `name` and `steps`")
    return InputError(f"a log of another game, {environment_name!r}, not of 'mab'")
