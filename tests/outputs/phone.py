"""A phone's browser on the page, and one daemon whose streams each test replaces."""

import signal
import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from harness import PATIENCE_S, eventually

expect.set_options(timeout=1000 * PATIENCE_S)
WIDTH, HEIGHT = 360, 740
HIDE = """value => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""
# The page's date stands still until a test moves it, so that no test depends on how fast the machine is.
CLOCK = "{ let now = Date.now(); Date.now = () => now; window.pass = (ms) => (now += ms); }"
# Chromium's rule, which a driven browser waives: sound needs a touch since the page was loaded.
SOUND = """{
    let touched = false;
    addEventListener("click", () => (touched = true), { capture: true });
    window.AudioContext = class extends AudioContext {
        constructor() { super(); if (!touched) this.suspend(); }
        resume() { return touched ? super.resume() : Promise.resolve(); }
    };
    window.beeps = [];
    const start = OscillatorNode.prototype.start;
    OscillatorNode.prototype.start = function () { beeps.push(this.frequency.value); start.call(this); };
}"""
CONTRAST = """element => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    const luminance = (colour) => {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
            .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const ratio = luminance(getComputedStyle(element).color)
        / luminance(getComputedStyle(element.parentElement).backgroundColor);
    return Math.max(ratio, 1 / ratio);
}"""


@contextmanager
def phone(browser):
    """A browser's context. The test fails on any error in a page, and on any request that leaves the box."""
    with browser.new_context(viewport={"width": WIDTH, "height": HEIGHT}, reduced_motion="reduce") as context:
        faults = []
        context.set_default_timeout(1000 * PATIENCE_S)
        context.add_init_script(CLOCK + SOUND)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield context
        assert not faults


def serve(daemon, streams):
    """Has the daemon serve these streams and no others."""
    for job in daemon.client.status().jobs:
        daemon.client.cancel(job.id)
    reloads = daemon.log.read_text().count("reloaded")
    daemon.configure(streams)
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: daemon.log.read_text().count("reloaded") > reloads)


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


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click(page, name):
    """A second after the last tap."""
    page.evaluate("pass(1000)")
    button(page, name).click()


def tap_twice(page, name, apart_ms, between=lambda: None):
    """On the same spot, whatever has come to lie there. The browser does not count the two as a double click."""
    button(page, name).scroll_into_view_if_needed()
    box = button(page, name).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    click(page, name)
    between()
    page.evaluate(f"pass({apart_ms})")
    page.mouse.click(x, y)


def teach(page, first, *more):
    page.get_by_label("Name the activity").fill(first)
    for label in more:
        click(page, "Add another")
        page.keyboard.type(label)
    page.get_by_label("Countdown").select_option("none")
    click(page, "Teach")
    expect(page.locator("#job-title")).to_contain_text(first)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def readable(locator):
    """Whether it is whole on the screen, not cut short, and under nothing else."""
    return locator.evaluate("""element => {
        const { left, top, right, bottom } = element.getBoundingClientRect();
        const onTop = (x, y) => element.contains(document.elementFromPoint(x, y));
        const middle = (left + right) / 2;
        return left >= 0 && right <= innerWidth && onTop(middle, top + 2) && onTop(middle, bottom - 2)
            && element.scrollWidth <= element.clientWidth;
    }""")
