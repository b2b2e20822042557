"""The labels, legends and click targets of the charts on a game's page."""

import itertools

import pytest

from local_arena.reports.episode_data import find_lead_changes

# The colours of at least 100 fully opaque pixels that are neither in the legend nor on the axes.
FIND_UNLISTED_COLOURS_SCRIPT = """(canvas) => {
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    const pixelCounts = new Map();
    for (let index = 0; index < pixels.length; index += 4) {
        const colour = `rgb(${pixels.slice(index, index + 3).join(", ")})`;
        if (pixels[index + 3] === 255) pixelCounts.set(colour, (pixelCounts.get(colour) ?? 0) + 1);
    }
    const swatches = [...canvas.previousElementSibling.querySelectorAll("i")];
    for (const swatch of swatches) pixelCounts.delete(swatch.style.backgroundColor);
    for (const colour of [GRID_COLOUR, PALE_COLOUR, MUTED_COLOUR]) {
        pixelCounts.delete(Object.assign(new Option().style, { color: colour }).color);
    }
    return [...pixelCounts].filter(([, pixelCount]) => pixelCount >= 100);
}"""
# The machine chart's labels in each of the first 30 rounds.
COLLECT_LABELS_SCRIPT = """() => Array.from({ length: 30 }, (_, step) => {
    getElement("slider").value = step + 1;
    getElement("slider").dispatchEvent(new Event("input"));
    return charts.machines.labels;
})"""


def click_canvas(page, selector, x, y):
    """Click the pixel (`x`, `y`) of a canvas that is in view, without Playwright's slow checks."""
    bounding_box = page.locator(selector).bounding_box()
    page.mouse.click(bounding_box["x"] + x, bounding_box["y"] + y)


@pytest.mark.parametrize("width", [1366, 390])
def test_click_near_any_label_selects_its_machine(width, episode_page_path, open_page):
    page = open_page(episode_page_path, width)
    page.locator("#machines").scroll_into_view_if_needed()
    labels = page.evaluate("charts.machines.labels")
    assert sum(label["text"].isdigit() for label in labels) > 10
    # The selected and the best machine, both markers, both pulled numbers, and three other numbers.
    for label, offset in itertools.product([*labels[:8], labels[-1]], (-4, 4)):
        click_canvas(page, "#machines", label["x"] + offset, label["y"])
        assert page.input_value("#machine") == str(label["machine"])


def test_click_on_a_bar_selects_and_labels_it(random_episode, episode_page_path, open_page):
    page = open_page(episode_page_path)
    machine = (-random_episode.thresholds).argsort()[41]
    click_canvas(page, "#machines", page.evaluate("charts.machines.toPixelX(41.5)"), 150)
    assert page.input_value("#machine") == str(machine)
    assert page.evaluate("charts.machines.labels[0].text").strip() == f"selected: {machine}"


def test_labels_name_both_pulls_and_never_overlap(random_episode, episode_page_path, open_page):
    page = open_page(episode_page_path, 390)
    chart = page.evaluate("({ ...charts.machines, context: null })")
    for step, labels in enumerate(page.evaluate(COLLECT_LABELS_SCRIPT)):
        label_texts = [label["text"] for label in labels]
        assert set(map(str, random_episode.actions[:, step])) <= set(label_texts)
        assert label_texts.count("▲") == 2
        for label in labels:
            min_x = 0 if label["text"].isdigit() else chart["left"]
            assert label["x"] - label["width"] / 2 >= min_x - 0.01
            assert label["x"] + label["width"] / 2 <= chart["width"] + 0.01
        for first_label, second_label in itertools.combinations(labels, 2):
            if abs(first_label["y"] - second_label["y"]) < 11:
                assert (
                    abs(first_label["x"] - second_label["x"])
                    > (first_label["width"] + second_label["width"]) / 2
                )


def test_click_snaps_to_a_nearby_lead_change(random_episode, episode_page_path, open_page):
    page = open_page(episode_page_path, 390)
    lead_changes = find_lead_changes(random_episode)
    for round_number, offset in ((lead_changes[0], -5), (lead_changes[-1], 5)):
        x, y = page.evaluate(f"[charts.lead.toPixelX({round_number}), charts.lead.toPixelY(0)]")
        page.click("#lead", position={"x": x + offset, "y": y + 4})
        assert page.input_value("#round") == str(round_number)


def test_every_colour_has_a_legend_entry(episode_page_path, open_page):
    page = open_page(episode_page_path)
    page.fill("#machine", "7")
    for canvas in page.locator("canvas").all():
        assert canvas.evaluate(FIND_UNLISTED_COLOURS_SCRIPT) == []


def test_only_a_primary_press_on_a_chart_selects(episode_page_path, open_page):
    page = open_page(episode_page_path)
    initial_summary = page.inner_text("#round-summary"), page.input_value("#machine")
    for canvas in page.locator("canvas").all():
        canvas.evaluate("(canvas) => canvas.scrollIntoView({ block: 'center' })")
        bounding_box = canvas.bounding_box()
        x, y = bounding_box["x"] + bounding_box["width"] / 2, bounding_box["y"] + 90
        page.mouse.click(x, y, button="right")
        page.evaluate("getSelection().empty()")
        page.mouse.move(bounding_box["x"] + 20, bounding_box["y"] - 10)  # on the legend's text
        page.mouse.down()
        page.mouse.move(x, y, steps=3)
        page.mouse.up()
        assert page.evaluate("getSelection().toString()")
        assert (page.inner_text("#round-summary"), page.input_value("#machine")) == initial_summary
    page.mouse.down()
    page.mouse.move(bounding_box["x"] + bounding_box["width"] + 10, y, steps=3)
    page.mouse.up()
    assert page.input_value("#round") == "299" and "round=299" in page.evaluate("location.hash")
