"""Playing one game of a policy, with or without recording its trajectory."""

from typing import NamedTuple

import numpy as np

from agent.network import Network
from local_arena.agent_files.jobs import Job, Terms, order_by_seat, run_job
from local_arena.agent_files.player import Player
from local_arena.engine.compiled import play_compiled_game
from local_arena.engine.seats import OverlaySeat, Seat
from local_arena.episodes.record import Episode
from local_arena.players.trained_agent import create_network_state
from local_arena.rules import COMPETITION_RULES, generate_randomness, get_round_count
from local_arena.training import recording
from local_arena.training.opponents import Opponent

ROUND_COUNT = get_round_count(COMPETITION_RULES)


class Rollout(NamedTuple):
    """A game as recorded from one seat of the learner."""

    episode: Episode
    seat: int
    trajectory: recording.Trajectory
    opponent_scores: np.ndarray  # (rounds, machines); all equal if the opponent exposes none


def play_game(policy: Network, opponent: Opponent, seed: int) -> tuple[Episode, int]:
    """Play `policy` against `opponent`, which must have a player, without a trajectory.

    Returns:
        The episode, and the policy's seat. `seed` decides both the deal and the seat.
    """
    assert opponent.player
    player = Player("agent", weights=policy)
    seat = seed % 2  # also the game's index, whose parity decides the seating
    if opponent.player.sources:
        job = Job((player, opponent.player), Terms(seed=seed), [seat], should_keep_episodes=True)
        return run_job(job).episodes[0], seat
    seats = [player.create_seat(COMPETITION_RULES), opponent.player.create_seat(COMPETITION_RULES)]
    return _play_seats(seats, seed), seat


def collect_rollouts(
    policy: Network, opponent: Opponent, member_count: int, seed: int
) -> tuple[Episode, list[Rollout]]:
    """Play one game, and record the policy's trajectory.

    Args:
        policy: A network whose temperature is above 0.
        opponent: Its opponent. One without a player means self-play.
        member_count: The size of the league, which sets the critic's inputs.
        seed: Decides the deal, and by its parity the policy's seat.

    Returns:
        The episode and its rollouts: one, or two in self-play, or none after a forfeit.
    """
    trajectory_count = 1 if opponent.player else 2
    trajectories = [
        recording.create_trajectory(ROUND_COUNT, member_count) for _ in range(trajectory_count)
    ]
    for trajectory in trajectories:
        trajectory.situations[:, recording.FIRST_MEMBER_COLUMN + opponent.member_index] = 1
    seats = [
        Seat(
            recording.play_and_record_move,
            create_network_state(COMPETITION_RULES, policy),
            (trajectory,),
        )
        for trajectory in trajectories
    ]
    policy_seat = seed % 2
    file_episode = None
    if opponent.player and opponent.player.sources:
        # The arena plays the file. Its actions are then replayed here, to fill the trajectory.
        file_episode, _ = play_game(policy, opponent, seed)
        if any(file_episode.forfeited):
            return file_episode, []
        opponent_actions = file_episode.actions[1 - policy_seat].astype(np.int64)
        seats.append(Seat(recording.replay_action, 0, (opponent_actions,)))
    elif opponent.player:
        seats.append(opponent.player.create_seat(COMPETITION_RULES))
    score_logs = np.empty((trajectory_count, ROUND_COUNT, COMPETITION_RULES.machines), np.float32)
    for index, score_log in enumerate(score_logs):
        seats[1 - index] = OverlaySeat(
            recording.play_and_log_scores, 0, (score_log,), seats[1 - index], COMPETITION_RULES
        )
    episode = _play_seats(seats, seed)
    assert file_episode is None or np.array_equal(file_episode.actions, episode.actions)
    return episode, [
        Rollout(episode, (policy_seat + index) % 2, trajectory, score_logs[index])
        for index, trajectory in enumerate(trajectories)
    ]


def _play_seats(seats: list[Seat], seed: int) -> Episode:
    """Play the deal of `seed`, with `seats[0]` in seat `seed % 2`."""
    game_index = seed % 2
    first_seat, second_seat = order_by_seat(seats, game_index)
    return play_compiled_game(
        first_seat,
        second_seat,
        COMPETITION_RULES,
        generate_randomness(COMPETITION_RULES, seed, game_index),
    )
