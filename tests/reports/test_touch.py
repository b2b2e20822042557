"""Touch gestures on every chart, on an emulated phone that is 390 pixels wide."""

import time

import pytest

from local_arena.reports.pages import write_learning_curve

# Everything that a selection changes: the text, the inputs and the URL.
GET_STATE_SCRIPT = """() => [
    document.querySelector("main").innerText,
    [...document.querySelectorAll("input")].map((input) => input.value),
    Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
]"""
CENTRE_SCRIPT = """async (element) => {
    element.scrollIntoView({ block: "center" });
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    const { x, y, width, height } = element.getBoundingClientRect();
    return [x + width / 2, y + height / 2, scrollY];
}"""
# A gesture is a list of frames, and a frame has each finger's offset from the element's centre.
VERTICAL_SWIPE = [[(0, 0)], [(3, 4)], [(5, 12)], [(6, 40)], [(6, 90)]]
CURVED_SWIPE = [[(0, 0)], [(12, 2)], [(12, 40)], [(12, 90)]]  # starts like a drag
PINCH = [[(-20, 0)], *([(-offset, 0), (offset, 0)] for offset in (20, 40, 70, 110))]
LATE_PINCH = [[(0, 0)], [(-12, 0)], [(-12, 0), (20, 0)], [(-50, 0), (60, 0)], [(-90, 0), (99, 0)]]
LEFTWARD_DRAG = [[(-offset, 0)] for offset in (0, 20, 50, 90)]


@pytest.fixture
def page_options():
    return {"has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def curve_page_path(tmp_path_factory):
    """A page with a series chart, which the pages of contests also use."""
    curve = [
        {"epoch": epoch, "games": epoch, "seconds": 1, "judges": {"vegas": float(epoch)}}
        | {"adjusted_margin": 1.0, "adjusted_margin_interval": [0, 2]}
        for epoch in range(40)
    ]
    path = tmp_path_factory.mktemp("page") / "curve.html"
    write_learning_curve(curve, path)
    return path


def perform_gesture(cdp_session, element, frames):
    """Send `frames` as touch input on `element`, and return the scroll offset before them."""
    x, y, scroll_offset = element.evaluate(CENTRE_SCRIPT)
    timestamp, finger_count = time.time(), 0
    for frame in frames:
        touch_points = [
            {"id": index, "x": x + offset_x, "y": y + offset_y}
            for index, (offset_x, offset_y) in enumerate(frame)
        ]
        event_type = "touchStart" if len(frame) > finger_count else "touchMove"
        finger_count = len(frame)
        timestamp += 0.016
        event = {"type": event_type, "touchPoints": touch_points, "timestamp": timestamp}
        cdp_session.send("Input.dispatchTouchEvent", event)
    # The fingers rest before they lift, so that the page has no momentum.
    event = {"type": "touchEnd", "touchPoints": [], "timestamp": timestamp + 0.2}
    cdp_session.send("Input.dispatchTouchEvent", event)
    return scroll_offset


@pytest.mark.parametrize(
    ("path_fixture", "chart_count"), [("episode_page_path", 5), ("curve_page_path", 1)]
)
def test_swipe_and_pinch_keep_the_selection(path_fixture, chart_count, request, open_page):
    page = open_page(request.getfixturevalue(path_fixture), 390)
    cdp_session = page.context.new_cdp_session(page)
    canvases = page.locator("canvas").all()
    assert len(canvases) == chart_count
    initial_state = page.evaluate(GET_STATE_SCRIPT)
    canvases[-1].tap(position={"x": 80, "y": 60})
    expected_state = page.evaluate(GET_STATE_SCRIPT)
    assert expected_state != initial_state
    for canvas in canvases:
        for frames in (VERTICAL_SWIPE, CURVED_SWIPE):
            scroll_offset = perform_gesture(cdp_session, canvas, frames)
            page.wait_for_function(f"() => scrollY < {scroll_offset}")
            assert page.evaluate(GET_STATE_SCRIPT) == expected_state
        for frames in (PINCH, LATE_PINCH):
            perform_gesture(cdp_session, canvas, frames)
            page.wait_for_function("() => visualViewport.scale > 1.2")
            assert page.evaluate(GET_STATE_SCRIPT) == expected_state
            cdp_session.send("Emulation.setPageScaleFactor", {"pageScaleFactor": 1})
            page.wait_for_selector("body:not(.is-zoomed)")


def test_slider_ignores_a_vertical_swipe_and_follows_a_drag(episode_page_path, open_page):
    page = open_page(episode_page_path, 390)
    expected_round = page.input_value("#round")
    upward_swipe = [[(x, -y)] for ((x, y),) in VERTICAL_SWIPE]
    cdp_session = page.context.new_cdp_session(page)
    perform_gesture(cdp_session, page.locator("#slider"), upward_swipe)
    page.wait_for_function("() => scrollY > 0")
    assert page.input_value("#round") == page.input_value("#slider") == expected_round
    perform_gesture(cdp_session, page.locator("#slider"), LEFTWARD_DRAG)
    assert int(expected_round) < int(page.input_value("#round")) < 100


def test_horizontal_drag_selects_a_round_and_saves_it(episode_page_path, open_page):
    page = open_page(episode_page_path, 390)
    canvas = page.locator("#chances")
    perform_gesture(page.context.new_cdp_session(page), canvas, LEFTWARD_DRAG)
    round_number = int(page.input_value("#round"))
    expected_x = canvas.bounding_box()["width"] / 2 - 90
    assert page.evaluate(f"charts.chances.toPixelX({round_number})") == pytest.approx(
        expected_x, abs=1
    )
    assert f"round={round_number}&" in page.evaluate("location.hash")


def test_horizontal_swipe_pans_a_zoomed_page(episode_page_path, open_page):
    page = open_page(episode_page_path, 390)
    cdp_session, canvas = page.context.new_cdp_session(page), page.locator("#chances")
    expected_round = page.input_value("#round")
    perform_gesture(cdp_session, canvas, PINCH[:4])
    page.wait_for_selector("body.is-zoomed")
    left_offset = page.evaluate("visualViewport.offsetLeft")
    perform_gesture(cdp_session, canvas, LEFTWARD_DRAG)
    page.wait_for_function(f"() => visualViewport.offsetLeft > {left_offset}")
    assert page.input_value("#round") == expected_round
