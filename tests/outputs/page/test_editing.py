"""Corrections, suggestions, labels and versions on the page."""

import re

from playwright.sync_api import expect

from harness import eventually
from harstream.demo.wearer import COLUMNS, Wearer
from outputs.page.rig import without_encoder
from outputs.phone import button, click, doing, fits, readable, serve, tap_twice


def test_a_tap_on_the_timeline_corrects_once(page, daemon, sensor):
    with doing(sensor, "walking"):
        expect(page.locator("#recent")).to_contain_text("walking")
    daemon.windows(sensor, "walking", 10)
    page.locator("#recent button", has_text="walking").click()
    assert fits(page)
    assert readable(button(page, "That was nothing"))
    click(page, "That was running")
    expect(page.locator("dialog .error")).to_contain_text("would cost 'walking' too much")
    click(page, "Cancel")

    with doing(sensor, "waving"):
        expect(page.locator("#activity")).to_have_text("unknown")
        page.evaluate("pass(2000)")
        eventually(lambda: page.locator("#strip i").last.evaluate("i => i.title == 'unknown' && i.offsetWidth > 5"))
    daemon.windows(sensor, "waving", 10)
    page.locator("#strip").click(position={"x": page.locator("#strip").bounding_box()["width"] - 3, "y": 10})
    expect(page.locator("#question")).to_contain_text("unknown")
    page.get_by_label("Something new").fill("waving")
    tap_twice(page, "Correct", 800)
    expect(page.locator("#toast")).to_contain_text(re.compile("that was .*waving.* Version 2 is serving"))
    assert [one.version for one in daemon.client.versions()] == [1, 2]

    daemon.client.clear_history()
    page.evaluate("pass(1000)")
    page.locator("#recent button", has_text="walking").click()
    click(page, "That was nothing")
    expect(page.locator("dialog .error")).to_contain_text("That is not in memory")


def test_a_suggestion_is_named_or_dismissed_once(page, daemon, sensor):
    expect(page.locator("#suggestions")).to_be_hidden()
    for movement in ("waving", "stirring", "waving", "stirring", "waving"):
        daemon.windows(sensor, movement, 12)
        daemon.windows(sensor, "resting", 5)
    rows = page.locator("#suggested > div")
    expect(rows).to_contain_text(
        [re.compile(f"This happened {n} times since .+, last .*at .+ What is it") for n in "32"]
    )
    assert fits(page)
    rows.first.get_by_text("Name it").click()
    page.get_by_label("Its name").fill("<b>waving")
    tap_twice(page, "Teach it", 800)
    expect(page.locator("#toast")).to_contain_text(re.compile("Learned .*<b>waving.* Version 2 is serving"))
    expect(rows).to_have_count(1)
    click(page, "Dismiss…")
    tap_twice(page, "Dismiss it", 300)
    expect(page.locator("#suggestions")).to_be_hidden()
    assert [one.version for one in daemon.client.versions()] == [1, 2, 3]


def test_editing_shows_its_result_in_place_and_keeps_labels_as_text(page, daemon, sensor, model):
    label = "<img src=x onerror=alert(1)>" + "W" * 60
    for activity in ("walking", "running"):
        with doing(sensor, activity):
            expect(page.locator("#recent")).to_contain_text(activity)
    click(page, "Rename walking")
    page.get_by_label("New name").fill("Running")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text("already has a label")
    expect(page.get_by_label("New name")).to_have_value("Running")
    page.get_by_label("New name").fill(label)
    click(page, "Rename")
    expect(page.locator("#toast")).to_have_text("Renamed. Version 2 is serving.")
    expect(button(page, f"Rename {label}")).to_be_focused()
    expect(button(page, f"Rename {label}")).to_be_in_viewport()
    for place in ("#labels", "#probabilities", "#recent", "#versions"):
        expect(page.locator(place)).to_contain_text(label)
    with doing(sensor, "walking"):
        expect(page.locator("#activity")).to_have_text(label)
    assert page.locator("main img").count() == 0
    assert fits(page)

    click(page, "Roll back to version 1")
    click(page, "Roll back")
    expect(page.locator("#model-name")).to_have_text("wrist · version 1")
    expect(page.locator("#recent")).to_contain_text("walking")
    expect(page.locator("#recent")).not_to_contain_text("onerror")
    assert daemon.client.status().streams["wrist"].label != label
    expect(page.locator("#history :focus")).to_have_count(1)

    click(page, "Forget walking")
    expect(page.locator("dialog")).to_contain_text("which keep their other labels: 1, 2.")
    expect(page.locator("dialog")).to_contain_text("no longer recognise it: wrist.")
    click(page, "Forget")
    expect(page.locator("#toast")).to_contain_text("Forgotten")
    expect(page.locator("main")).not_to_contain_text(re.compile("onerror|walking"))
    expect(page.locator("#model :focus")).to_have_count(1)
    assert daemon.client.status().models["wrist"].labels == ("resting", "running")

    (model / "versions/000001/graph.onnx").write_bytes(b"worn out")
    page.reload()
    expect(page.locator("#versions li").last).to_contain_text("damaged")
    expect(page.locator("#versions button")).to_have_count(1)


def test_thirty_labels(tab, shared, sensor, tmp_path):
    signals = {f"movement {number}": Wearer(number).signal("walking", 9) for number in range(30)}
    for number, movement in enumerate(signals.values()):
        movement[:, 1:] *= 1.12**number
    serve(shared, {"wrist": sensor.stream(without_encoder(tmp_path / "many", "imu", COLUMNS, signals))})
    tab.goto(shared.client.status().web)
    expect(tab.locator("#labels .dot")).to_have_count(30)
    colours = tab.locator("#labels .dot").evaluate_all(
        "dots => dots.map((dot) => getComputedStyle(dot).backgroundColor)"
    )
    assert len(set(colours)) == 30
    tab.get_by_label("Countdown").select_option("none")
    click(tab, "Adapt…")
    assert readable(button(tab, "Start"))
    click(tab, "None")
    click(tab, "Start")
    expect(tab.locator("dialog input:invalid")).to_have_count(1)
    tab.get_by_role("checkbox", name="movement 0").check()
    click(tab, "Start")
    expect(tab.locator("#job-title")).to_be_focused()
    assert readable(button(tab, "Finish now"))
    tab.set_viewport_size({"width": 360, "height": 240})  # The verdict is taller than this.
    tab.locator("#versions").scroll_into_view_if_needed()
    sensor.show("walking", 11)
    expect(tab.locator("#verdict")).to_contain_text("Adapted. Version 2")
    assert readable(tab.locator("#verdict strong"))
    expect(tab.locator("#versions bdi")).to_have_text(["Adapted 'movement 0'.", re.compile("and 27 more")])


def test_ordinary_life_is_taught_and_forgotten_and_unknown_is_never_confident(page, daemon, sensor):
    assert daemon.teach(sensor, "unknown", "waving").state == "done"
    expect(page.locator("#labels")).to_contain_text("Ordinary life")
    expect(page.locator("#versions")).to_contain_text("Added ordinary life.")
    with doing(sensor, "waving"):
        expect(page.locator("#activity")).to_have_text("unknown")
        expect(page.locator("#probabilities span")).to_have_text(["0%"] * 3)
    click(page, "Forget unknown")
    click(page, "Forget")
    expect(page.locator("#labels")).not_to_contain_text("Ordinary life")
