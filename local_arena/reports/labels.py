"""Display labels for a contest's players, which tell apart a player that is named twice.

Each function returns a copy of a JSON record, and changes nothing in one that it has returned.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from local_arena.reports.formatting import Record

MAX_SHORT_LABEL_LENGTH = 26  # fits a drop-down list on a phone
LEFT_TO_RIGHT_MARK = "\u200e"


def terminate_direction(label: str) -> str:
    """Return `label`, with an invisible left-to-right mark if its last letter is right-to-left.

    Without the mark, a number or another name that follows `label` is displayed to its left.
    """
    directions = map(unicodedata.bidirectional, reversed(label))
    last_direction = next(
        (direction for direction in directions if direction in ("L", "R", "AL")), "L"
    )
    return label if last_direction == "L" else label + LEFT_TO_RIGHT_MARK


def _create_labels(names: Iterable[str]) -> list[str]:
    return number_duplicates(list(map(terminate_direction, names)))


def number_duplicates(labels: Sequence[str]) -> list[str]:
    """Return `labels` with "#1", "#2" and so on after each one that occurs more than once."""
    total_counts = Counter(labels)
    seen_counts: Counter[str] = Counter()
    unique_labels = []
    for label in labels:
        seen_counts[label] += 1
        unique_labels.append(f"{label} #{seen_counts[label]}" if total_counts[label] > 1 else label)
    return unique_labels


def shorten_label(label: str) -> str:
    """Return the end of `label`, where a path has its file name, if all of it is too long."""
    if len(label) <= MAX_SHORT_LABEL_LENGTH:
        return label
    return "…" + label[1 - MAX_SHORT_LABEL_LENGTH :]


def _replace_labels(match: Record, labels: Sequence[str]) -> Record:
    causes = [
        cause | {"player": labels[(cause["seat"] - cause["game"]) % 2]}
        for cause in match["forfeit_causes"]
    ]
    return match | {"players": list(labels), "forfeit_causes": causes}


def label_match(match: Record) -> Record:
    """Return `match` with distinct labels for its two players."""
    return _replace_labels(match, _create_labels(match["players"]))


def label_gauntlet(gauntlet: Record) -> Record:
    """Return `gauntlet` with distinct labels for its player, its baseline and its opponents."""
    player = terminate_direction(gauntlet["player"])
    opponents = _create_labels(match["players"][1] for match in gauntlet["matches"])
    opponents = [f"{label} (opponent)" if label == player else label for label in opponents]

    def label_version(version: Record, label: str) -> Record:
        matches = [
            _replace_labels(match, (label, opponent))
            for match, opponent in zip(version["matches"], opponents, strict=True)
        ]
        return version | {"player": label, "matches": matches}

    labelled_gauntlet = label_version(gauntlet, player)
    if baseline := gauntlet.get("baseline"):
        label = terminate_direction(baseline["player"])
        suffix = " (baseline)" if label == player else ""
        labelled_gauntlet["baseline"] = label_version(baseline, label + suffix)
    return labelled_gauntlet


def label_tournament(tournament: Record) -> Record:
    """Return `tournament` with distinct labels in `standings`, `matches`, `best` and `rivals`."""
    standings = tournament["standings"]
    labels = _create_labels(standing["player"] for standing in standings)
    return tournament | {
        "best": tournament["best"] and labels[0],
        "rivals": [labels[index] for index in tournament["rival_indices"]],
        "standings": [
            standing | {"player": label} for standing, label in zip(standings, labels, strict=True)
        ],
        "matches": [
            _replace_labels(match, [labels[index] for index in match["standings"]])
            for match in tournament["matches"]
        ],
    }
