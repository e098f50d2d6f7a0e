"""The page in a real Chromium, on one daemon for each module."""

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import KNOWN, Daemon, Sensor, free_port
from harstream.demo.wearer import COLUMNS, Wearer
from outputs.page.rig import without_encoder
from outputs.phone import phone, serve
from outputs.rig import program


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
