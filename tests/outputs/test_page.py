"""The page in a real Chromium."""

import re
import shutil
import signal
import warnings
from contextlib import closing
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from adapters.formats.csi import simulated
from harness import KNOWN, Daemon, Sensor, eventually, free_port
from harstream import Recognizer
from harstream.demo.wearer import COLUMNS, Wearer
from harstream.history.database import OFF, Database
from harstream.history.rows import Row, Series
from harstream_models.plugins import NO_ENCODER
from harstream_models.recipe import load_recipe
from harstream_models.settings import Knobs
from outputs.phone import CONTRAST, HIDE, button, click, doing, fits, phone, readable, serve, tap_twice, teach
from outputs.rig import program

COLOURS = """canvas => new Set(new Uint32Array(
    canvas.getContext("2d").getImageData(canvas.width / 2, 0, canvas.width / 2, canvas.height).data.buffer)).size"""
LOST = "The lesson was lost; teach it again"


def without_encoder(folder, recipe, channels, signals):
    """A model whose lessons need no torch."""
    with warnings.catch_warnings(action="ignore"):
        recognizer = Recognizer(load_recipe(recipe, network=NO_ENCODER), channels, method="closed-form")
        recognizer.fit(list(signals.values()), list(signals)).save(folder)
    return folder


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def tab(browser):
    with phone(browser) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    signals = {activity: Wearer(seed).signal(activity, 20) for seed, activity in enumerate(KNOWN)}
    return without_encoder(tmp_path_factory.mktemp("trained"), "imu", COLUMNS, signals)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    streams = {"first": Sensor().stream(folder / "first")}
    bare = {"PYTHONTZPATH": ""}  # As on a system that lacks the time zone of the phone.
    with Daemon(folder, streams, env=bare, endpoints={"web": f"127.0.0.1:{free_port()}"}) as running:
        yield running


@pytest.fixture
def daemon(shared, model, sensor):
    serve(shared, {"wrist": sensor.stream(model)})
    return shared


@pytest.fixture
def page(tab, daemon):
    tab.goto(daemon.client.status().web)
    expect(tab.locator("#labels li")).to_have_count(len(KNOWN))
    return tab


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


def test_watching_and_teaching(page, daemon, sensor):
    expect(page.locator("#activity")).to_have_text("No signal")
    with doing(sensor, "walking"):
        expect(page.locator("#activity")).to_have_text("walking")
        expect(page.locator("#health")).to_have_text("up · 50 Hz")
        share = page.locator("#probabilities li", has_text="walking").locator("span")
        expect(share).to_have_text("100%")
        assert share.evaluate("share => share.offsetHeight < 30 && share.scrollWidth <= share.clientWidth")
        expect(page.locator("#recent")).to_contain_text("walking")
        expect(page.locator("canvas.traces")).to_have_count(2)
        eventually(lambda: page.locator("canvas").last.evaluate(COLOURS) > 10)
    with doing(sensor, "waving"):
        expect(page.locator("#activity")).to_have_text("unknown")
    teach(page, "waving")
    expect(page.locator("#job-title")).to_be_focused()
    sensor.show("waving", 15)
    expect(page.locator("#ring")).to_have_text(re.compile(r"^(4\d|5\d)%"))
    sensor.show("waving", 16)
    expect(page.locator("#verdict")).to_contain_text("Learned. Version 2 is serving.")
    expect(page.locator("#verdict .notice")).to_be_focused()
    expect(page.get_by_label("Name the activity")).to_have_value("")
    expect(page.locator("#verdict tr", has_text="waving")).to_contain_text(re.compile(r"new.*\d\d–100%"))
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert page.locator("#verdict strong").evaluate(CONTRAST) >= 4.5
    with doing(sensor, "waving"):
        expect(page.locator("#activity")).to_have_text("waving")
    assert "token" not in page.url
    assert fits(page)
    click(page, "Test with a second take")
    expect(page.locator("#job-title")).to_be_focused()
    sensor.show("waving", 21)
    expect(page.locator("#verdict")).to_contain_text(re.compile("Before this lesson, 100% of .*waving.* was right"))
    expect(button(page, "Test with a second take")).to_have_count(0)
    expect(page.locator("#versions bdi")).to_have_text(
        ["Improved 'waving'.", "Added 'waving'.", "Began with 'resting', 'walking', 'running'."]
    )


def test_an_event_is_taught_at_cues_and_then_flashes_is_counted_and_tuned(page, daemon, sensor):
    page.get_by_label("Happens once").check()
    page.get_by_label("Name the event").fill("flick")
    page.locator("[name=times]").select_option("3")
    page.get_by_label("Countdown").select_option("none")
    click(page, "Teach")
    for number in (1, 2, 3):
        expect(page.locator("#job-title")).to_contain_text(re.compile("once the sensor sends|of 3"))
        sensor.show("resting", 6)
        expect(page.locator("#ring")).to_have_text("Now!")
        expect(page.locator("#job-title")).to_contain_text(f"{number} of 3")
        assert readable(page.locator("#ring"))
        sensor.send(sensor.wearer.lines("flick", 4))
        eventually(lambda: page.evaluate("beeps") == [880, 440] * number)  # noqa: B023
    expect(page.locator("#verdict")).to_contain_text("Demonstrations so far: 3")
    click(page, "Show a minute of ordinary life")
    expect(page.locator("#job-title")).to_contain_text(re.compile("unknown|ordinary life"))
    sensor.show("stirring", 61)
    expect(page.locator("#labels")).to_contain_text("Ordinary life")
    expect(page.locator("#labels li", has_text="flick")).to_contain_text("event")
    page.get_by_label("Name the event").fill("Walking")
    expect(page.get_by_label("Happens once")).to_be_disabled()
    sensor.flick()
    expect(page.locator("#flash")).to_have_text("flick")
    expect(page.locator("#counts")).to_have_text("flick1")
    expect(page.locator("#strip .once")).to_have_count(1)
    click(page, "Tune flick")
    page.get_by_label("Sensitivity").fill("70")
    click(page, "Save")
    eventually(lambda: daemon.client.status().models["wrist"].knobs == {"flick": Knobs(sensitivity=70)})
    assert fits(page)
    daemon.client.forget("flick")
    expect(page.locator("#strip .once, #counts li")).to_have_count(0)


def test_a_lesson_that_is_refused_cancelled_or_rejected_says_why(page, daemon, sensor):
    page.get_by_label("Name the activity").fill("fine")
    for second in ("", "x" * 200):
        click(page, "Add another")
        page.keyboard.insert_text(second)
    click(page, "Teach")
    expect(page.locator("#lesson")).to_contain_text("characters, not 200")

    daemon.client.learn("later", delay=600)  # The page follows a job that it did not start.
    expect(page.locator("#job-title")).to_contain_text("Get ready")
    expect(page.locator("#job-hint")).to_contain_text("Waiting for the sensor")
    page.reload()
    expect(page.locator("#ring")).to_have_text(re.compile(r"^(5\d\d|600)$"))
    click(page, "Cancel")
    expect(page.locator("#verdict")).to_contain_text("Cancelled")

    job = daemon.client.learn("strolling", seconds=600)
    expect(page.locator("#verdict")).to_be_empty()
    daemon.windows(sensor, "walking", 20)
    click(page, "Finish now")
    for _ in range(2):  # The first reload interrupts the learning, and the second the verdict.
        page.reload()
        expect(page.locator("#verdict")).to_contain_text("Not kept")
    expect(page.locator("#verdict tr", has_text="strolling")).to_have_text("strollingrejected")
    expect(page.locator("#verdict")).to_contain_text(daemon.client.job(job).report.reasons[0].partition(";")[0][1:])
    expect(page.get_by_label("Name the activity")).to_have_value("fine")
    click(page, "Dismiss")
    expect(page.locator("#teach :focus")).to_have_count(1)
    page.reload()
    expect(page.locator("#versions li")).to_have_count(1)
    expect(page.locator("#verdict")).to_be_empty()


def test_a_lesson_belongs_to_its_stream_and_its_verdict_follows_the_user(page, daemon, sensor, model, tmp_path):
    other = shutil.copytree(model, tmp_path / "other")
    serve(daemon, {"wrist": sensor.stream(model), "ankle": Sensor().stream(model), "hip": Sensor().stream(other)})
    teach(page, "strolling")
    click(page, "ankle")
    expect(page.locator("#elsewhere")).to_contain_text(re.compile("wrist.* is being recorded"))
    expect(page.locator("#job")).to_be_hidden()
    teach(page, "hopping")
    click(page, "Cancel")
    expect(page.locator("#verdict")).to_contain_text(re.compile("Cancelled.*ankle"))
    assert [(job.stream, job.label) for job in daemon.client.status().jobs] == [("wrist", "strolling")]
    click(page, "Go to wrist")
    expect(page.locator("#job-title")).to_contain_text("strolling")
    click(page, "hip")
    sensor.show("walking", 31)
    expect(page.locator("#verdict")).to_contain_text(re.compile("Not kept.*wrist"))


def test_a_double_tap_counts_once(page, daemon, sensor):
    teach(page, "waving", "stirring", "hopping")
    [job] = daemon.client.status().jobs
    for apart_ms, present, following in ((150, "waving", "stirring"), (500, "stirring", "hopping")):
        daemon.windows(sensor, present, 15)
        moved_on = expect(page.locator("#job-title")).to_contain_text
        tap_twice(page, "Finish now", apart_ms, lambda: moved_on(following))  # noqa: B023
        with page.expect_response(re.compile("/control")):
            pass
        assert daemon.client.job(job.id).label == following

    held = []  # On a slow network, the taps may be far apart.
    page.route(
        "**/control", lambda route: held.append(route) if "finish" in route.request.post_data else route.continue_()
    )
    daemon.windows(sensor, "walking", 5)
    tap_twice(page, "Finish now", 2000)
    eventually(lambda: len(held) == 2, while_doing=lambda: page.wait_for_timeout(20))
    for route in held:
        assert route.fetch().json()["ok"]
        route.abort()
    expect(page.locator("#verdict")).to_contain_text("'hopping' is too short")


def test_a_phone_that_locks_loses_its_network_or_discards_the_tab_gets_its_verdict(page, daemon, sensor):
    teach(page, "waving", "stirring")
    eventually(lambda: page.evaluate("beeps"))
    page.reload()
    click(page, "Turn the beeps on")
    expect(page.locator("#sound")).to_be_hidden()
    sensor.show("waving", 30.5)
    eventually(lambda: page.evaluate("beeps") == [880])

    with page.expect_event("requestfailed", lambda request: "/live" in request.url):  # A hidden tab hangs up.
        page.evaluate(HIDE, True)
    page.context.set_offline(True)
    page.evaluate(HIDE, False)
    expect(page.locator("#job-title")).to_have_text("No connection")
    click(page, "Cancel")
    expect(page.locator("#toast")).to_have_text("The daemon does not answer.")
    page.context.set_offline(False)
    expect(page.locator("#job-title")).to_contain_text("stirring")
    assert page.get_by_text("does not answer").filter(visible=True).count() == 0

    context, address = page.context, page.url
    page.close()
    [job] = daemon.client.status().jobs
    sensor.show("stirring", 31)
    daemon.client.wait(job.id)
    (page := context.new_page()).goto(address)
    expect(page.locator("#verdict")).to_contain_text("Learned. Version 2 is serving.")


def test_a_daemon_that_stops_leaves_no_label_and_its_lesson_is_called_lost(tab, tmp_path, model, sensor):
    daemon = Daemon(tmp_path, {"wrist": sensor.stream(model)}, endpoints={"web": f"127.0.0.1:{free_port()}"})
    with daemon, doing(sensor, "running"):
        tab.goto(daemon.client.status().web)
        expect(tab.locator("#activity")).to_have_text("running")
        tab.evaluate(HIDE, True)
        daemon.process.send_signal(signal.SIGSTOP)
        tab.evaluate(HIDE, False)
        shown = tab.locator("#now").inner_text()
        daemon.process.send_signal(signal.SIGCONT)
        assert "Connecting…" in shown
        assert not re.search(r"%|\bup\b|moving", shown)
        expect(tab.locator("#activity")).to_have_text("running")
        tab.get_by_label("Show it for").select_option("30 min")
        teach(tab, "waving")
        daemon.stop(signal.SIGKILL)
        expect(tab.locator("#activity")).to_have_text("No connection")
        expect(tab.locator("#now")).not_to_contain_text(re.compile(r"%|\bup\b|moving"))
        expect(tab.locator("#job")).not_to_contain_text("Keep going")
        tab.locator("#versions").scroll_into_view_if_needed()
        assert readable(tab.locator("#offline"))
    with daemon:
        expect(tab.locator("#verdict")).to_contain_text(LOST)
        expect(tab.locator("#offline")).to_be_hidden()
        click(tab, "Teach")  # The name is still there.
        expect(tab.locator("#job-title")).to_contain_text("waving")
        daemon.process.send_signal(signal.SIGTERM)
        lost = eventually(lambda: [one for one in daemon.heard("model/") if one["job"] and one["job"]["problem"]])
        assert "the lesson was lost" in lost[0]["job"]["problem"]["message"]


def test_only_a_token_that_is_accepted_is_kept(tab, daemon):
    address = daemon.client.status().web
    tab.goto(address.partition("#")[0])
    expect(tab.locator("#locked")).to_be_visible()
    expect(tab.locator("main")).to_be_hidden()
    expect(tab.locator("#locked .error")).to_be_hidden()
    for wrong in (address[:-1], "мой токен"):
        tab.get_by_label("Address or token").fill(wrong)
        click(tab, "Open")
        expect(tab.locator("#locked")).to_contain_text("That token was not accepted.")
    tab.get_by_label("Address or token").fill(f" {address} ")
    click(tab, "Open")
    expect(tab.locator("#labels")).to_contain_text("walking")
    tab.goto("about:blank")
    for visit in (lambda: tab.goto(address[:-1]), tab.reload):
        visit()
        expect(tab.locator("#labels")).to_contain_text("walking")


def test_the_chosen_stream_is_always_named(page, daemon, sensor, model):
    names = [f"the sensor on the left wrist of whoever is in room number {number}" for number in range(3)]
    serve(daemon, {name: Sensor().stream(model) for name in names})
    click(page, names[2])
    page.reload()
    expect(page.locator("#now h2")).to_have_text(f"Now on {names[2]}")
    expect(page.locator("#teach h2")).to_have_text(f"Teach on {names[2]}")
    assert readable(page.locator("#now h2"))
    page.locator("#versions").scroll_into_view_if_needed()
    assert readable(page.locator("nav [aria-current=true] bdi"))
    assert fits(page)
    click(page, "Adapt…")
    expect(page.locator("#where")).to_have_text(f"On {names[2]}")
    page.keyboard.press("Escape")
    click(page, "Rename walking")
    expect(page.locator("#where")).to_have_text(f"On {', '.join(names)}")


def test_csi_shows_its_heat_map_and_no_length_that_is_too_short(page, daemon, sensor, model):
    name, radio = "<b>hall & #1", Sensor()
    serve(daemon, {"wrist": sensor.stream(model), name: {"source": f"udp:127.0.0.1:{radio.port}", "recipe": "csi"}})
    lengths = page.get_by_label("Show it for").locator("option")
    expect(lengths.first).to_have_text("10 s")
    click(page, name)
    expect(page.locator("#model .empty")).to_be_visible()
    expect(button(page, "Adapt…")).to_be_disabled()
    expect(lengths.first).to_have_text("20 s")
    for packet in range(150):
        tones = simulated.channel(64) + simulated.channel(64, seed=packet, limit=20)
        radio.send(simulated.esp32(tones, packet * 20_000))
    eventually(lambda: page.locator("canvas.heat").evaluate(COLOURS) > 10)
    refused = daemon.client.job(daemon.client.learn("walking", seconds=10, stream=name))
    assert refused.state == "rejected"
    assert "10 s is too short for this model; teach with --seconds 18" in refused.report.reasons[0]


def test_a_table_is_taught_with_the_length_that_the_form_suggests(tab, shared, sensor, tmp_path):
    def rows(level, count):
        return np.random.default_rng(level).normal(level, 1, (count, 2))

    model = without_encoder(tmp_path / "meter", "table", ["a", "b"], {"low": rows(0, 600), "high": rows(10, 600)})
    serve(shared, {"meter": sensor.stream(model, recipe="table", columns=["a", "b"])})
    tab.goto(shared.client.status().web)
    expect(tab.get_by_label("Show it for").locator("option")).to_have_text(["500 rows", "1000 rows", "1800 rows"])
    teach(tab, "higher")
    for some in np.split(rows(30, 1000), 20):
        sensor.send("".join(f"{a:.3f},{b:.3f}\n" for a, b in some).encode())
        tab.wait_for_timeout(50)  # Rows with no clock are timed by their arrival.
    expect(tab.locator("#verdict")).to_contain_text(re.compile("Learned.*450 rows more"))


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


def test_motion_and_occupancy_are_shown_and_tuned_before_any_lesson(tab, shared, sensor, tmp_path):
    serve(shared, {"hall": sensor.stream(tmp_path / "untaught")})
    tab.goto(shared.client.status().web)
    expect(tab.locator("#occupancy")).to_have_text("Not known")
    with doing(sensor, "walking"):
        expect(tab.locator("#occupancy")).to_have_text("Occupied")
        expect(tab.locator("#score-text")).to_have_text(re.compile(r"Motion [6-9]\d"))
    click(tab, "Tune motion")
    tab.get_by_label("Sensitivity").fill("30")
    tab.get_by_label("Seconds of stillness").fill("2")
    click(tab, "Save")
    expect(tab.locator("#score b")).to_have_attribute("style", "left: 70%;")
    with doing(sensor, "resting"):
        expect(tab.locator("#occupancy")).to_have_text("Empty")
    assert shared.client.tune().occupancy_hold_s == 2


def test_the_history_tells_a_silent_sensor_from_a_quiet_room_in_the_phones_time(tab, daemon):
    zone, file = "Asia/Kolkata", daemon.tables["state_dir"] / "history.sqlite"
    yesterday = datetime.combine(datetime.now(ZoneInfo(zone)) - timedelta(1), time(), ZoneInfo(zone)).timestamp()
    hours = [
        ("occupancy", "empty", 0, 6),
        ("health", "down", 6, 9),
        ("daemon", "off", 9, 12),
        ("occupancy", "occupied", 12, 18.5),
        ("episode", "walking", 12, 13.25),
        ("episode", "<b>", 14, 14.5),
        ("event", "fall", 12.6, 12.6),
        ("event", "fall", 15.1, 15.1),
    ]
    daemon.client.clear_history()
    # A new stream's health is first recorded a moment after the reload, and the page's stopped clock asks only once.
    eventually(lambda: any(entry.state == "down" for entry in daemon.client.history(stream="wrist").entries))
    with closing(Database(file)) as history, history.transaction():
        for kind, what, *span in hours:
            series = OFF if kind == "daemon" else Series(kind, "wrist", "wrist", what)
            history.insert(Row(None, series, *(round(1000 * (yesterday + 3600 * hour)) for hour in span), {}))
    tab.context.new_cdp_session(tab).send("Emulation.setTimezoneOverride", {"timezoneId": zone})
    tab.goto(daemon.client.status().web)
    expect(tab.locator("#states")).to_contain_text("Sensor silent")
    expect(tab.locator("#totals")).to_be_empty()
    click(tab, "Week")
    expect(tab.locator("#bands button")).to_have_count(7)
    expect(tab.locator("#bands b")).to_have_count(2)
    tab.locator("#bands button", has=tab.locator("b")).click()
    expect(tab.locator("#states li")).to_have_text(
        ["Occupied 6 h 30 min", "Empty 6 h", "Sensor silent 3 h", "Box off 3 h"]
    )
    expect(tab.locator("#totals li")).to_have_text(["fall2 times, last 15:00–15:10", "walking1 h 15 min", "<b>30 min"])
    expect(tab.locator("#bands .is-down")).to_have_attribute("style", "left: 25%; width: 12.5%;")
    patterns = tab.locator("#bands i").evaluate_all("all => all.map((one) => getComputedStyle(one).backgroundImage)")
    assert len({pattern.partition("(")[0] for pattern in patterns}) == 4
    assert fits(tab)

    click(tab, "Clear the history…")
    click(tab, "Cancel")
    assert daemon.client.history(label="fall").entries
    with closing(Database(later := file.with_name("later"), create=True)) as history:
        history.run("PRAGMA user_version = 99")
    later.rename(file)
    click(tab, "Week")
    expect(tab.locator("#days .notice")).to_contain_text("has format 99")
    eventually(lambda: daemon.client.status().history_warning)
    click(tab, "Clear the history…")
    click(tab, "Clear")
    expect(tab.locator("#states")).to_contain_text("Sensor silent")
    expect(tab.locator("#days .notice")).to_be_hidden()
