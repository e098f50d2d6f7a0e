"""The page in a real Chromium."""

import re
import signal
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from adapters.formats.csi import simulated
from harness import KNOWN, PATIENCE_S, Daemon, Sensor, eventually, free_port
from outputs.rig import program

expect.set_options(timeout=1000 * PATIENCE_S)
HIDE = """value => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""
COLOURS = """canvas => new Set(new Uint32Array(
    canvas.getContext("2d").getImageData(canvas.width / 2, 0, canvas.width / 2, canvas.height).data.buffer)).size"""


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def tab(browser):
    """A phone's. The test fails on any error in the page, and on any request that leaves the box."""
    with browser.new_context(viewport={"width": 360, "height": 740}, reduced_motion="reduce") as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        tab, faults = context.new_page(), []
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield tab
        assert not faults


@pytest.fixture
def daemon(tmp_path, model, sensor):
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, endpoints={"web": f"127.0.0.1:{free_port()}"}) as running:
        yield running


@pytest.fixture
def page(tab, daemon):
    tab.goto(daemon.client.status().web)
    expect(tab.locator("#labels li")).to_have_count(len(KNOWN))
    return tab


@contextmanager
def doing(sensor, activity):
    """At ten times real time."""
    stop = threading.Event()

    def send():
        while not stop.wait(0.1):
            sensor.show(activity, 1)

    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_watching_and_teaching(page, daemon, sensor):
    expect(page.locator("#activity")).to_have_text("No signal")
    with doing(sensor, "walking"):
        expect(page.locator("#activity")).to_have_text("walking")
        expect(page.locator("#health")).to_have_text("up · 50 Hz")
        expect(page.locator("#probabilities li", has_text="walking")).to_contain_text(re.compile(r"(9\d|100)%"))
        expect(page.locator("#recent")).to_contain_text("walking")
        expect(page.locator("canvas.traces")).to_have_count(2)
        eventually(lambda: page.locator("canvas").last.evaluate(COLOURS) > 10)
    with doing(sensor, "waving"):
        expect(page.locator("#activity")).to_have_text("unknown")
    page.get_by_label("Name the activity").fill("waving")
    page.get_by_label("Countdown").select_option("none")
    click(page, "Teach")
    expect(page.locator("#job-title")).to_contain_text("Show")
    sensor.show("waving", 15)
    expect(page.locator("#ring")).to_have_text(re.compile(r"^(4\d|50)%"))
    with doing(sensor, "waving"):
        expect(page.locator("#verdict")).to_contain_text("Learned. Version 2 is serving.")
        expect(page.locator("#activity")).to_have_text("waving")
    expect(page.locator("#verdict tr", has_text="waving")).to_contain_text("new")
    expect(page.locator("#verdict tr", has_text="waving")).to_contain_text(re.compile(r"\d\d–100%"))
    assert "token" not in page.url
    assert fits(page)
    click(page, "Test with a second take")
    with doing(sensor, "waving"):
        expect(page.locator("#verdict")).to_contain_text(re.compile("Before this lesson, 100% of .*waving.* was right"))
    expect(page.locator("#verdict button")).to_have_count(0)


def test_a_lesson_that_is_refused_cancelled_or_rejected_says_why(page, daemon, sensor):
    page.get_by_label("Name the activity").fill("fine")
    for second in ("", "x" * 200):
        click(page, "Add another")
        page.keyboard.type(second)
    click(page, "Teach")
    expect(page.locator("#verdict")).to_contain_text("characters, not 200")

    daemon.client.learn("later", delay=600, method="closed-form")  # The page follows a job that it did not start.
    expect(page.locator("#job-title")).to_contain_text("Get ready")
    expect(page.locator("#job-hint")).to_contain_text("Waiting for the sensor")
    page.reload()
    expect(page.locator("#ring")).to_have_text(re.compile(r"^5\d\d$"))
    click(page, "Cancel")
    expect(page.locator("#verdict")).to_contain_text("Cancelled")

    job = daemon.client.learn("strolling", seconds=600, method="closed-form")
    daemon.windows(sensor, "walking", 20)
    click(page, "Finish now")
    expect(page.locator("#verdict")).to_contain_text("Not kept")
    expect(page.locator("#verdict tr", has_text="strolling")).to_have_text("strollingrejected")
    expect(page.locator("#verdict")).to_contain_text(daemon.client.job(job).report.reasons[0].partition(";")[0][1:])


def test_editing_keeps_labels_as_text(page, daemon, sensor):
    label = "<img src=x onerror=alert(1)>" + "W" * 60
    click(page, "Rename walking")
    page.get_by_label("New name").fill(label)
    page.keyboard.press("Enter")
    with doing(sensor, "walking"):
        for place in ("#activity", "#labels", "#probabilities", "#recent", "#versions"):
            expect(page.locator(place)).to_contain_text(label)
    assert page.locator("main img").count() == 0
    assert fits(page)

    click(page, "Adapt…")
    for other in ("resting", "running"):
        page.get_by_role("checkbox", name=other).uncheck()
    page.locator("#lesson [name=delay]").evaluate("select => select.value = 0")
    click(page, "Start")
    expect(page.locator("#job-title")).to_contain_text(label)
    sensor.show("walking", 11)
    expect(page.locator("#verdict")).to_contain_text("Adapted. Version 3")

    click(page, "Roll back to version 2")
    click(page, "Roll back")
    expect(page.locator("#model-name")).to_have_text("wrist · version 2")

    click(page, "Forget resting")
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    click(page, f"Forget {label}")
    expect(page.locator("dialog")).to_contain_text("which keep their other labels: 1, 2, 3.")
    expect(page.locator("dialog")).to_contain_text("no longer recognise it: wrist.")
    click(page, "Forget")
    expect(page.locator("#verdict")).to_contain_text("Forgotten")
    expect(page.locator("main")).not_to_contain_text("onerror")
    assert daemon.client.status().models["wrist"].labels == ("resting", "running")


def test_the_page_asks_for_its_token_and_outlasts_a_restart(tab, daemon, sensor):
    address = daemon.client.status().web
    tab.goto(address[:-1])
    expect(tab.locator("#locked")).to_be_visible()
    expect(tab.locator("main")).to_be_hidden()
    tab.get_by_label("Address or token").fill(f" {address} ")
    click(tab, "Open")
    expect(tab.locator("#labels")).to_contain_text("walking")
    daemon.stop(signal.SIGKILL)
    expect(tab.locator("#offline")).to_be_visible()
    with daemon, doing(sensor, "running"):
        expect(tab.locator("#activity")).to_have_text("running")
        expect(tab.locator("#offline")).to_be_hidden()
        with tab.expect_event("requestfailed", lambda request: "/live" in request.url):  # A hidden tab hangs up.
            tab.evaluate(HIDE, True)
        with tab.expect_response(re.compile("/live")):
            tab.evaluate(HIDE, False)


def test_a_stream_added_by_a_reload_shows_its_heat_map(page, daemon, sensor, model):
    name, radio = "<b>hall & #1", Sensor()
    hall = {"source": f"udp:127.0.0.1:{radio.port}", "recipe": "csi"}
    daemon.configure({"wrist": sensor.stream(model), name: hall})
    daemon.process.send_signal(signal.SIGHUP)
    click(page, name)
    expect(page.locator("#model")).to_contain_text("None yet")
    expect(page.get_by_role("button", name="Adapt…")).to_be_disabled()
    for packet in range(150):
        tones = simulated.channel(64) + simulated.channel(64, seed=packet, limit=20)
        radio.send(simulated.esp32(tones, packet * 20_000))
    eventually(lambda: page.locator("canvas.heat").evaluate(COLOURS) > 10)


def test_a_double_tap_counts_once(page, daemon, sensor):
    page.get_by_label("Name the activity").fill("waving")
    click(page, "Add another")
    page.keyboard.type("stirring")
    page.get_by_label("Countdown").select_option("none")
    sent = []
    page.on("request", lambda request: sent.append(request.post_data or ""))
    page.get_by_role("button", name="Teach", exact=True).dblclick()
    expect(page.locator("#job-title")).to_contain_text("waving")
    daemon.windows(sensor, "waving", 15)
    page.get_by_role("button", name="Finish now").dblclick()
    expect(page.locator("#job-title")).to_contain_text("stirring")
    assert [sum(f'"{command}"' in body for body in sent) for command in ("learn", "finish")] == [1, 1]
    expect(page.locator("#verdict")).to_be_empty()


def test_ordinary_life_is_taught_and_forgotten_and_unknown_is_never_confident(page, daemon, sensor):
    assert daemon.teach(sensor, "unknown", "waving").state == "done"
    expect(page.locator("#labels")).to_contain_text("Ordinary life")
    with doing(sensor, "waving"):
        expect(page.locator("#activity")).to_have_text("unknown")
        expect(page.locator("#probabilities span")).to_have_text(["0%"] * 3)
    click(page, "Forget unknown")
    page.get_by_role("dialog").get_by_role("button", name="Forget").click()
    expect(page.locator("#labels")).not_to_contain_text("Ordinary life")
