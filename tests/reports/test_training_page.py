"""The page and the summary of a training run."""

import itertools
import math
import re

import pytest
from rich.console import Console

from local_arena.reports.pages import write_learning_curve
from local_arena.reports.training import compute_trend, render_training_report, summarize_training

PPO_METRIC_KEYS = [
    "policy_loss",
    "value_loss",
    "entropy",
    "approx_kl",
    "clip_fraction",
    "explained_variance",
]
MARKUP_NAME = "<img src=x>" + "long_" * 20 + ".py"


def create_point(epoch, margin, is_migrated=False):
    judge_margins = {"vegas": margin + 10, MARKUP_NAME: margin - 10, "broken.py": None}
    curve_point = {
        "epoch": epoch,
        "games": 1000 * epoch,
        "seconds": 30.0 * epoch,
        "judges": judge_margins,
    }
    curve_point |= {"adjusted_margin": margin, "adjusted_margin_se": 1.0}
    curve_point["adjusted_margin_interval"] = [margin - 1.96, margin + 1.96]
    if is_migrated:
        return curve_point
    curve_point["judge_intervals"] = {
        judge_name: None if judge_margin is None else [judge_margin - 3, judge_margin + 3]
        for judge_name, judge_margin in judge_margins.items()
    }
    if epoch:
        curve_point["opponents"] = {
            f"member {index}": 5.0 * index + margin for index in range(15 + epoch)
        }
        curve_point["forfeits"] = {"broken.py": 2, "vegas": 0}
        curve_point |= dict.fromkeys(PPO_METRIC_KEYS, 0.01 / epoch)
    return curve_point


CURVE = [create_point(epoch, 2.0 * epoch, is_migrated=epoch < 3) for epoch in range(12)]
BEST_POINT = create_point(10, 19.0) | {"games_a_judge": 400}


@pytest.mark.parametrize(
    ("slope", "expected_label"),
    [(2, "Still improving"), (0.1, "No clear change"), (-2, "Getting worse")],
)
def test_trend_compares_the_last_two_quarters(slope, expected_label):
    curve = [create_point(epoch, slope * epoch) for epoch in range(12)]
    assert compute_trend(curve).mean == pytest.approx(3 * slope)
    assert compute_trend(curve).standard_error == pytest.approx((2 / 3) ** 0.5, rel=1e-3)
    assert summarize_training(curve, None)[1].startswith(expected_label)
    assert "from epochs 6-8 to epochs 9-11" in summarize_training(curve, None)[1]


@pytest.mark.parametrize("width", [1366, 390])
def test_page_matches_terminal_and_highlights_best_epoch(width, open_page, tmp_path):
    write_learning_curve(CURVE, tmp_path / "curve.html", BEST_POINT)
    page, console = open_page(tmp_path / "curve.html", width), Console(width=500, record=True)
    console.print(render_training_report({"weights": "w.npz", "curve": CURVE, "best": BEST_POINT}))
    summary_lines = page.locator("#summary p").all_inner_texts()
    assert summary_lines[0].startswith("Epoch 10 was kept") and summary_lines[2].startswith(
        f"It does worst against {MARKUP_NAME}"
    )
    assert "\n".join(summary_lines) in console.export_text()
    assert page.inner_text("tr.highlighted th") == "10 (kept)" and not page.query_selector("img")
    assert page.inner_text("#forfeits tbody").split() == ["broken.py", "18", "11"]

    page.get_by_role("button", name="vegas").press("Enter")
    page.press("#curve", "ArrowLeft")
    assert page.inner_text("#curve-readout") == "Epoch 10, vegas: +30.0 (+27.0, +33.0)"
    page.get_by_role("button", name="member 25").click()
    page.reload()
    assert page.inner_text("#league-readout") == "Epoch 11, member 25: +147.0"


def test_page_explains_missing_ppo_metrics_in_es_epochs(open_page, tmp_path):
    write_learning_curve(CURVE, tmp_path / "ppo.html")
    # The migrated epochs of `CURVE` lack PPO metrics too, but must not cause the note.
    assert not open_page(tmp_path / "ppo.html").query_selector("#es-note")

    extended_curve = [
        {key: value for key, value in curve_point.items() if key not in PPO_METRIC_KEYS}
        if curve_point["epoch"] in (6, 10, 11)
        else curve_point
        for curve_point in CURVE
    ]
    write_learning_curve(extended_curve, tmp_path / "es.html", BEST_POINT)
    page = open_page(tmp_path / "es.html", 390)
    assert "took over from PPO in epoch 6 and epochs 10-11." in page.inner_text("#es-note")
    assert page.inner_text("#value_loss-readout") == "Epoch 9, Value loss: 0.00111"
    page.press("#value_loss", "ArrowRight")
    assert page.inner_text("#value_loss-readout") == "Epoch 10, Value loss: no figure"


def test_line_styles_are_distinct(open_page, tmp_path):
    write_learning_curve(CURVE, tmp_path / "curve.html")
    page = open_page(tmp_path / "curve.html")
    swatches = page.locator(".legend:has(+ #league) i").evaluate_all(
        "(swatches) => swatches.map((swatch) => swatch.style.background)"
    )
    assert len(set(swatches)) == len(swatches) == 26
    solid_colours = [
        list(map(int, re.findall(r"\d+", swatch))) for swatch in swatches if "grad" not in swatch
    ]
    assert min(itertools.starmap(math.dist, itertools.combinations(solid_colours, 2))) > 50


def test_short_or_empty_run_is_reported_as_unfinished(open_page, tmp_path):
    empty_point = create_point(0, 0.0) | {"judges": {"broken.py": None}}
    empty_point |= dict.fromkeys(
        ("adjusted_margin", "adjusted_margin_interval", "adjusted_margin_se")
    )
    for curve in ([empty_point], CURVE[:1], CURVE[:3]):
        write_learning_curve(curve, tmp_path / "curve.html")
        assert open_page(tmp_path / "curve.html").inner_text("#summary").startswith("Unfinished")
