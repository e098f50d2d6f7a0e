"""Signing in, streams, motion and the history on the page."""

import re
from contextlib import closing
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from harness import Sensor, eventually
from harstream.history.database import OFF, Database
from harstream.history.rows import Row, Series
from outputs.phone import click, doing, fits, readable, serve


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
