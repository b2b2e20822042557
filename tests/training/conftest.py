import pytest

from local_arena.training import es, evaluation


@pytest.fixture(autouse=True)
def reduced_game_counts(request, monkeypatch):
    """Tests of the loop need no precision from the play-off, or from the search for directions."""
    monkeypatch.setattr(evaluation, "PLAY_OFF_GAME_MULTIPLIER", 1)
    if request.path.name != "test_es.py":
        monkeypatch.setattr(es, "COVARIANCE_GAME_COUNT", 2)
