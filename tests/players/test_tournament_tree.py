import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from local_arena.players.tournament_tree import create_tournament_tree, get_argmax, update_tree

SCORE_STRATEGY = st.sampled_from([-1.0, 0.0, 0.25, 0.5, 2.0])  # so few that ties are common


@given(
    st.lists(SCORE_STRATEGY, min_size=2, max_size=40),
    st.lists(st.tuples(st.integers(0, 39), SCORE_STRATEGY)),
)
def test_the_root_is_the_argmax_after_every_update(initial_scores, score_updates):
    scores, tree = np.array(initial_scores), create_tournament_tree(len(initial_scores))
    for machine in range(len(scores)):
        update_tree(tree, scores, machine)
    assert get_argmax(tree) == scores.argmax()
    for index, score in score_updates:
        scores[index % len(scores)] = score
        update_tree(tree, scores, index % len(scores))
        assert get_argmax(tree) == scores.argmax()
