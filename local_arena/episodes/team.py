"""One team's games, results and habits, compared with the other teams in the same logs."""

import difflib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from local_arena.common.errors import InputError
from local_arena.episodes.analysis import (
    PHASES,
    compute_clipped_interval,
    get_phase_slices,
    summarize_result,
)
from local_arena.episodes.duplicates import EpisodeSet
from local_arena.episodes.habits import HABIT_LABELS, compute_habits
from local_arena.episodes.margin_breakdown import MarginBreakdown
from local_arena.episodes.pull_accounting import (
    PullClassifier,
    classify_pulls,
    compute_margin_breakdown,
)
from local_arena.episodes.record import Episode
from local_arena.episodes.team_versions import (
    TeamVersion,
    get_team_versions,
    label_teams,
    normalize_team_name,
)
from local_arena.statistics.intervals import Moments
from local_arena.statistics.tally import Tally, flatten_interval

MAX_SUGGESTION_COUNT = 5
RESULT_BY_SIGN = {1: "won", 0: "drew", -1: "lost"}


def create_unknown_team_error(team: str, team_names: Iterable[str]) -> InputError:
    """Return the error for a `team` that is not in `team_names`, which may repeat or be a Counter.

    The message suggests the most similar names, or the most frequent if none is similar.
    """
    query = normalize_team_name(team).casefold()
    names_by_frequency = [name for name, _ in Counter(team_names).most_common()]

    def compute_similarity(name: str) -> float:
        ratio = difflib.SequenceMatcher(None, query, name.casefold()).ratio()
        return ratio + 0.5 * (query in name.casefold())

    similar_names = [name for name in names_by_frequency if compute_similarity(name) >= 0.5]
    similar_names.sort(key=compute_similarity, reverse=True)
    suggestions = ", ".join(map(repr, (similar_names or names_by_frequency)[:MAX_SUGGESTION_COUNT]))
    if similar_names:
        hint = f"the nearest names are {suggestions}"
    elif names_by_frequency:
        hint = f"the most frequent are {suggestions}"
    else:
        hint = "there are no games"
    return InputError(f"no team is named {team!r}: {hint}")


class VersionRecord:
    """Accumulates the results of one version of a team. `classify` is as for TeamRecord."""

    def __init__(self, classify: PullClassifier) -> None:
        self._classify = classify
        self.tally = Tally()
        self.habit_moments = {habit: Moments() for habit in HABIT_LABELS}
        self.recency = (0, 0)  # of its newest game: the file's modification time, the game's index
        self._games: list[tuple[dict[str, Any], TeamVersion]] = []  # the row and the opponent
        self._excluded_count = 0  # unfinished games, and those against itself
        self._margin_breakdown = MarginBreakdown()
        self._opponent_tallies: defaultdict[TeamVersion, Tally] = defaultdict(Tally)
        self._phase_margins = {phase: Moments() for phase in PHASES}

    def add_game(self, episode: Episode, seat: int) -> dict[str, Any]:
        """Count `episode`, in which this version has `seat`, and return its row in the summary."""
        teams = _get_normalized_teams(episode)
        team, opponent = teams[seat], teams[1 - seat]
        row = summarize_result(episode)
        seat_sign = -1 if seat else 1
        row |= {key: seat_sign * row[key] for key in ("margin", "adjusted_margin", "luck")}
        row |= {"seat": seat, "opponent": opponent.name}
        if not episode.is_finished or opponent == team:
            self._excluded_count += 1
            row["result"] = "against itself" if episode.is_finished else "unfinished"
        else:
            has_forfeited = (episode.forfeited[seat], episode.forfeited[1 - seat])
            margins = (row["margin"], row["adjusted_margin"])
            row["result"] = RESULT_BY_SIGN[self.tally.add(*margins, has_forfeited)]
            self._opponent_tallies[opponent].add(*margins, has_forfeited)
            if not any(has_forfeited):
                self._add_margin_breakdown(episode, seat)
        self._games.append((row, opponent))
        return row

    def _add_margin_breakdown(self, episode: Episode, seat: int) -> None:
        self._margin_breakdown.add(
            compute_margin_breakdown(episode, seat, self._classify), self.tally.adjusted.count
        )
        round_margins = episode.chances[seat] - episode.chances[1 - seat]
        for phase, round_slice in get_phase_slices(episode.rules).items():
            self._phase_margins[phase].add(float(round_margins[round_slice].sum()))

    def get_summary(self, labels: dict[TeamVersion, str]) -> dict[str, Any]:
        """Return the results, with games and opponents worst first and named by `labels`."""
        opponent_tallies = sorted(
            self._opponent_tallies.items(), key=lambda item: _get_tally_sort_key(item[1])
        )
        rows = [row | {"opponent": labels[opponent]} for row, opponent in self._games]
        return {
            **self.tally.as_dict(),
            "left_out": self._excluded_count,
            "account": self._margin_breakdown.as_dict(),
            "phases": {
                phase: flatten_interval("adjusted_margin", moments.interval())
                for phase, moments in self._phase_margins.items()
            },
            "opponents": [
                {"opponent": labels[opponent], **tally.as_dict()}
                for opponent, tally in opponent_tallies
            ],
            "episodes": sorted(rows, key=get_game_sort_key),
        }


class TeamRecord:
    """Accumulates the statistics of `team` from episodes, without keeping the episodes.

    `team` is a name, or `name@version` for one version. Versions are never pooled. `classify` is
    `classify_pulls` or its compiled form.
    """

    def __init__(self, team: str, classify: PullClassifier = classify_pulls) -> None:
        self.team = normalize_team_name(team)
        self._seat_counts: Counter[TeamVersion] = Counter()
        self._counted_episodes = EpisodeSet()
        self._records: defaultdict[TeamVersion, VersionRecord] = defaultdict(
            lambda: VersionRecord(classify)
        )
        self._field_habit_moments = {habit: Moments() for habit in HABIT_LABELS}

    def add(self, episode: Episode) -> list[dict[str, Any]]:
        """Count `episode`, and return its row, with the `seat`, for each version of the team in it.

        The list is empty if `episode` is a duplicate or the team did not play in it.
        """
        if not self._counted_episodes.add(episode):
            return []
        teams = _get_normalized_teams(episode)
        self._seat_counts.update(teams)
        if episode.is_finished and episode.rounds and not any(episode.forfeited):
            self._add_habits(episode, teams)
        rows = []
        for team in dict.fromkeys(teams):
            if team.is_named(self.team):
                record = self._records[team]
                rows.append(record.add_game(episode, teams.index(team)))
                recency = (_get_modification_time(episode), self._seat_counts.total())
                record.recency = max(record.recency, recency)
        return rows

    def _add_habits(self, episode: Episode, teams: list[TeamVersion]) -> None:
        for team, habits in zip(teams, compute_habits(episode), strict=True):
            if team.is_named(self.team):
                moments_by_habit = self._records[team].habit_moments
            elif team.name == self.team.rpartition("@")[0]:  # another version is not the field
                continue
            else:
                moments_by_habit = self._field_habit_moments
            for habit, value in habits.items():
                if value is not None:
                    moments_by_habit[habit].add(value)

    def get_summary(self) -> dict[str, Any]:
        """Return the report on the team's newest version, with each version's totals in `versions`.

        Raises InputError if the team played in none of the episodes.
        """
        labels = label_teams(self._seat_counts)
        if not self._records:
            label_counts = Counter({labels[team]: self._seat_counts[team] for team in labels})
            raise create_unknown_team_error(self.team, label_counts)
        records = sorted(self._records.items(), key=lambda item: item[1].recency)
        newest_team, newest_record = records[-1]
        return {
            "team": labels[newest_team],
            "version": newest_team.version or None,
            **newest_record.get_summary(labels),
            "habits": {
                habit: self._summarize_habit(habit, newest_record) for habit in HABIT_LABELS
            },
            "versions": [
                {"team": labels[team], "version": team.version or None, **record.tally.as_dict()}
                for team, record in records
            ],
        }

    def _summarize_habit(self, habit: str, record: VersionRecord) -> dict[str, Any]:
        max_value = math.inf if habit.startswith("rounds") else 1
        moments_by_group = {"team": record.habit_moments, "field": self._field_habit_moments}
        summary: dict[str, Any] = {}
        for group, moments_by_habit in moments_by_group.items():
            summary |= flatten_interval(
                group, compute_clipped_interval(moments_by_habit[habit], 0, max_value)
            )
        return summary


def _get_normalized_teams(episode: Episode) -> list[TeamVersion]:
    return [
        team._replace(name=normalize_team_name(team.name)) for team in get_team_versions(episode)
    ]


def _get_modification_time(episode: Episode) -> int:
    """Return that of the file that held `episode`, in nanoseconds, or 0 if there is none."""
    path = episode.source_path
    return path.stat().st_mtime_ns if path and path.exists() else 0


def get_game_sort_key(row: dict[str, Any]) -> tuple[bool, bool, float]:
    """Return a key that sorts `row`, from `TeamRecord.add`, worst game first.

    The team's forfeits come first and excluded games last, each by luck-adjusted margin.
    """
    is_excluded = row["result"] not in RESULT_BY_SIGN.values()
    has_forfeited = any(forfeit["seat"] == row["seat"] for forfeit in row["forfeits"])
    return is_excluded, not has_forfeited, row["adjusted_margin"]


def _get_tally_sort_key(tally: Tally) -> float:
    """Return the luck-adjusted margin, or an infinity by the results if all games were forfeits."""
    if tally.adjusted.count:
        return tally.adjusted.mean
    return -math.inf if tally.loss_count > tally.win_count else math.inf


def team_summary(episodes: Iterable[Episode], team: str) -> dict[str, Any]:
    """Return the report on `team` in `episodes`, as `santa replay --team --json` prints it.

    If `team` has several versions, the report is on the newest; `name@version` selects another.
    Raises InputError, with similar names, if `team` played in none of them.
    """
    record = TeamRecord(team)
    for episode in episodes:
        record.add(episode)
    return record.get_summary()
