"""Lessons on the page, from the form to the verdict."""

import re
import shutil
import signal

import numpy as np
from playwright.sync_api import expect

from adapters.formats.csi import simulated
from harness import Daemon, Sensor, eventually, free_port
from harstream_models.settings import Knobs
from outputs.page.rig import COLOURS, without_encoder
from outputs.phone import CONTRAST, HIDE, button, click, doing, fits, readable, serve, tap_twice, teach

LOST = "The lesson was lost; teach it again"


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
