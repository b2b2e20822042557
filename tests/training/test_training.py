import numpy as np
import pandas as pd
import pytest

from agent.weights import hash_network, load_weights
from local_arena.agent_files.player import Player
from local_arena.contests.match import match
from local_arena.training.checkpoint import flatten_learner, load_checkpoint
from local_arena.training.league import League, Member, Role, read_league
from local_arena.training.learning_curve import EpochRecord, rank_epochs, select_finalists
from local_arena.training.recipe import Phase, Recipe, parse_recipe
from local_arena.training.run import train

pytestmark = pytest.mark.usefixtures("reuse_workers")

SMALL_RECIPE = Recipe().replace(
    epochs=2,
    batches=2,
    games=6,
    width=32,
    test_games=2,
    warm_up_games=6,
    warm_up_updates=20,
    exploiter_every=2,
    exploiter_batches=1,
    exploiter_es_batches=1,
    es_batches=3,
)
SELF_PLAY_LEAGUE = League(
    [Member(role=Role.SELF), Member("optimistic_regression")], judges=["vegas"]
)


def hash_network_file(path):
    return hash_network(load_weights(path))


def test_a_short_run_improves_the_policy_and_logs_its_metrics(tmp_path, arena):
    recipe = SMALL_RECIPE.replace(
        epochs=1,
        batches=60,
        games=8,
        warm_up_games=40,
        warm_up_updates=300,
        ema_rate=0.2,
        clip_coef=0.1,  # so that some ratios are clipped on any processor
    )
    _, curve_point = train(tmp_path, recipe, league=SELF_PLAY_LEAGUE)["curve"]
    warm_up_player, trained_player = (
        Player("agent", weights=load_weights(tmp_path / f"epoch-{epoch}.npz")) for epoch in (0, 1)
    )
    assert match(warm_up_player, "bayes_ucb", 40, arena=arena).verdict == "first"
    assert match(trained_player, warm_up_player, 200, arena=arena).verdict == "first"
    metrics = pd.read_csv(tmp_path / "metrics.csv").iloc[1]
    assert 0 < metrics.entropy < np.log(4)
    assert 0 < metrics.explained_variance < 1
    assert 0 < metrics.clip_fraction < 1
    assert metrics.approx_kl > 0
    assert metrics.value_loss > 0
    assert metrics.policy_loss == pytest.approx(curve_point["policy_loss"])
    assert metrics["opponent/self"] == pytest.approx(curve_point["opponents"]["self"])
    assert metrics["judge/vegas"] == pytest.approx(curve_point["judges"]["vegas"])


def test_an_interrupted_run_resumes_to_the_same_weights_and_can_be_extended(tmp_path, play_game):
    league = read_league()
    league.judges = ["vegas"]
    for member in league.members:
        member.models = 1
    episodes = [play_game("vegas", "random"), play_game("vegas", "random", machines=5, steps=2)]
    resumed_directory, reference_directory = tmp_path / "resumed", tmp_path / "reference"
    recipe = SMALL_RECIPE.replace(epochs=4, es_share=0.5, exploiter_every=1)

    def interrupt_run(curve_point):
        if curve_point["epoch"] in (1, 3):  # during PPO, and during evolution strategies
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(
                resumed_directory, recipe, episodes, jobs=1, on_epoch=interrupt_run, league=league
            )
    with pytest.raises(ValueError, match="other --episodes"):
        train(resumed_directory, recipe)
    with pytest.raises(ValueError, match="other --league"):
        train(resumed_directory, recipe, episodes, league=SELF_PLAY_LEAGUE)
    resumed_points, batch_counts = [], []
    train(resumed_directory, None, episodes, jobs=2, on_epoch=resumed_points.append)
    train(
        reference_directory, recipe, episodes, jobs=2, on_batch=batch_counts.append, league=league
    )
    assert [curve_point["epoch"] for curve_point in resumed_points] == [4]
    assert sum(batch_counts) == resumed_points[0]["games"] / SMALL_RECIPE.games == 16
    expected_hash = hash_network_file(reference_directory / "epoch-4.npz")
    assert hash_network_file(resumed_directory / "epoch-4.npz") == expected_hash
    assert hash_network_file(reference_directory / "epoch-3.npz") != expected_hash
    actual, expected = load_checkpoint(resumed_directory), load_checkpoint(reference_directory)
    np.testing.assert_equal(flatten_learner(actual.learner), flatten_learner(expected.learner))
    assert actual.exploiters == expected.exploiters
    assert len(actual.exploiters.standings) == 6
    scout_paths = (reference_directory / f"network_scout-0-{suffix}.npz" for suffix in "ab")
    assert len(set(map(hash_network_file, scout_paths))) == 2  # the scout was refitted

    extended_curve = train(reference_directory, recipe.replace(epochs=5), episodes)["curve"]
    assert extended_curve[:5] == [epoch_record.to_dict() for epoch_record in expected.curve]
    assert extended_curve[5]["epoch"] == 5
    with pytest.raises(ValueError, match="epochs = 5, not 4"):
        train(reference_directory, recipe, episodes)


def test_the_finalists_are_the_best_epochs_and_the_last_of_each_phase():
    phases = [Phase.WARM_UP] + [Phase.PPO] * 72 + [Phase.ES] * 18  # 84 epochs, extended to 90
    margin_by_epoch = {3: 9.0, 82: 5.0, 85: 5.0, 86: 7.0, 89: None}
    metrics = {"win_share": 0.5}
    curve = [
        EpochRecord(
            epoch, phase, 0, 0, metrics | {"adjusted_margin": margin_by_epoch.get(epoch, 1.0)}
        )
        for epoch, phase in enumerate(phases)
    ]
    assert Recipe(epochs=90).ppo_epoch_count == 77
    assert select_finalists(curve, has_exploiters=True) == [90, 86, 85, 82, 72]
    assert select_finalists(curve, has_exploiters=False) == [90, 86, 85, 72, 3]


@pytest.mark.parametrize("migrated_epoch_count", [0, 1, 2])
def test_epochs_are_ranked_by_win_share_and_not_by_margin(migrated_epoch_count):
    curve_points = [
        {"win_share": 0.8, "adjusted_margin": 40, "judges": {"weak": 70, "strong": 10}},
        {"win_share": 0.7, "adjusted_margin": 50, "judges": {"weak": 110, "strong": -10}},
    ]
    for curve_point in curve_points[:migrated_epoch_count]:
        del curve_point["win_share"]
    curve = [
        EpochRecord(epoch, Phase.PPO, 0, 0, curve_point)
        for epoch, curve_point in enumerate(curve_points)
    ]
    assert rank_epochs(curve, has_exploiters=False) == [0, 1]


def test_a_run_rejects_existing_files_a_concurrent_run_and_a_changed_opponent(tmp_path, write_file):
    directory = tmp_path / "run"
    recipe = SMALL_RECIPE.replace(epochs=1, batches=1, games=2)
    options = {"start": load_weights(), "against": [write_file("rival.py", "def act(): return 0")]}
    batch_counts = []

    def assert_directory_is_locked(batch_count):
        with pytest.raises(ValueError, match="another command is writing"):
            train(directory, recipe, **options)
        batch_counts.append(batch_count)

    write_file("run/metrics.csv", "mine")
    with pytest.raises(ValueError, match=r"metrics\.csv exists already"):
        train(directory, recipe, **options)
    train(directory, recipe, on_batch=assert_directory_is_locked, force=True, **options)
    assert batch_counts
    write_file("rival.py", "def act(): return 1")
    with pytest.raises(ValueError, match=r"rival\.py has changed since the run"):
        train(directory, recipe.replace(epochs=2))


def test_forfeited_games_are_reported_and_excluded_from_training(tmp_path, write_file, capsys):
    source = "def act(observation): return 1 // (observation.agentIndex < {})"
    flaky_path = write_file("flaky.py", source.format(1))  # it raises in seat 1
    broken_path = write_file("broken.py", source.format(0))
    recipe, network = SMALL_RECIPE.replace(es_share=0.5), load_weights()
    curve = train(tmp_path / "some", recipe, start=network, against=[flaky_path])["curve"]
    assert all(0 < curve_point["forfeits"][flaky_path] < 18 for curve_point in curve[1:])
    expected_message = "flaky.py forfeited in round 1 (step 0): raised ZeroDivisionError"
    assert expected_message in capsys.readouterr().err
    # The completed games are learned from, however large their margin.
    assert curve[1]["opponents"][flaky_path] > 500
    initial_hash = hash_network_file(tmp_path / "some" / "epoch-0.npz")
    assert hash_network_file(tmp_path / "some" / "epoch-1.npz") != initial_hash
    with pytest.raises(ValueError, match="forfeited every game"):
        train(tmp_path / "all", recipe, start=network, against=[broken_path])
    assert load_checkpoint(tmp_path / "all").learner.batches == 0


@pytest.mark.parametrize(
    ("assignment", "expected_message"),
    [
        ("widht=3", "did you mean 'width'"),
        ("discount=nan", "between 0 and 1"),
        ("features=(", "regular expression"),
    ],
)
def test_an_invalid_setting_raises_an_error_that_names_the_cause(assignment, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        parse_recipe([assignment], Recipe())


def test_a_run_with_a_file_in_its_league_resumes_after_its_directory_is_moved(tmp_path):
    directory = tmp_path / "original"
    directory.mkdir()
    (directory / "rival.py").write_text("def act(observation): return observation.step % 100")
    (directory / "league.toml").write_text('[[member]]\nplayer = "rival.py"')
    for epoch_count in (1, 2):
        recipe = SMALL_RECIPE.replace(epochs=epoch_count, batches=1, games=2)
        league_path = directory / "league.toml"
        training_report = train(directory / "run", recipe, start=load_weights(), league=league_path)
        directory = directory.rename(tmp_path / f"moved{epoch_count}")
    assert [list(curve_point["judges"]) for curve_point in training_report["curve"]] == [
        ["rival.py"]
    ] * 3
