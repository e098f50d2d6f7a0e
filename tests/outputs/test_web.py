"""The page's server, without a browser."""

import asyncio
import json
import socket
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from harness import Daemon, Sensor, free_port, harstream
from harstream.outputs.access import WEB_TOKEN_FILE, Auth
from harstream.outputs.web import feed
from harstream.protocol.messages import Activity
from harstream_adapters import Samples
from harstream_common import http_server
from outputs.rig import deaf_client, fetch

STATUS = json.dumps({"command": "status"})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    sensor, address = Sensor(), f"127.0.0.1:{free_port()}"
    with Daemon(
        tmp_path_factory.mktemp("web"), {"wrist": sensor.stream("wrist")}, endpoints={"web": address}
    ) as daemon:
        token = daemon.client.status().web.partition("#token=")[2]
        yield SimpleNamespace(daemon=daemon, sensor=sensor, address=address, token=token)


def test_status_prints_the_address_and_the_token_is_kept_from_others(site):
    assert f"http://{site.address}/#token={site.token}" in site.daemon.cli("status").stdout
    kept = site.daemon.tables["state_dir"] / WEB_TOKEN_FILE
    assert (kept.read_text().strip(), kept.stat().st_mode & 0o777) == (site.token, 0o640)
    assert site.token not in site.daemon.log.read_text()


@pytest.mark.parametrize(("path", "body"), [("/control", STATUS), ("/live?stream=wrist", None)])
def test_data_needs_the_token_and_the_own_origin(site, path, body):
    for token in (None, "wrong", site.token[:-1], "é"):
        assert fetch(site.address, path, body, token=token).status == 401
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert fetch(site.address, path, body, token=site.token, Origin=origin).status == 403
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example"):
        assert fetch(site.address, path, body, token=site.token, Host=host, Origin=f"http://{host}").status == 403


@pytest.mark.parametrize("host", ["LOCALHOST:8000", "192.168.1.20:9478", "[::1]:9478", socket.gethostname()])
def test_the_box_answers_to_its_addresses_and_names(site, host):
    reply = fetch(site.address, "/control", STATUS, token=site.token, Host=host, Origin=f"http://{host}")
    assert list(json.loads(reply.text)["streams"]) == ["wrist"]


def test_only_the_page_is_served_and_it_is_fenced_in(site):
    page = fetch(site.address, "/")
    assert site.token not in page.text
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert fetch(site.address, "/", method="HEAD").headers["Content-Length"] == page.headers["Content-Length"]
    for path in ("/../door.py", "/%2e%2e/door.py", "/control"):
        assert fetch(site.address, path, token=site.token).status == 404
    assert fetch(site.address, "/control", method="OPTIONS").headers["Access-Control-Allow-Origin"] is None


def test_a_bad_command_gets_the_daemons_own_answer(site):
    assert json.loads(fetch(site.address, "/control", "{", token=site.token).text)["error"]["code"] == "bad_request"
    assert fetch(site.address, "/control", " " * (5 << 20), token=site.token).status == 413


def test_pages_that_never_read_hold_up_nobody(site):
    request = f"GET /live?stream=wrist HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {site.token}\r\n\r\n"
    pages = [deaf_client(site.address, request) for _ in range(http_server.MAX_CONNECTIONS + 5)]
    assert len(site.daemon.windows(site.sensor, "walking", 20)) > 20
    assert fetch(site.address, "/control", STATUS, token=site.token).status == 200
    for page in pages:
        page.close()


def test_a_taken_port_is_named(site, tmp_path):
    second = Daemon(tmp_path, {"wrist": Sensor().stream("wrist")}, endpoints={"web": site.address})
    assert f"cannot listen on {site.address}" in harstream("run", "--config", second.config, status=1).stderr


def test_the_token_lasts_until_it_is_exposed_or_damaged(tmp_path):
    def address():
        return Auth("127.0.0.1:9478", tmp_path).address

    first = address()
    assert address() == first
    (tmp_path / WEB_TOKEN_FILE).chmod(0o644)
    assert (second := address()) != first
    assert address() == second
    (tmp_path / WEB_TOKEN_FILE).write_text("")
    assert len(address()) == len(first)


def test_a_disk_that_cannot_be_written_still_gives_a_token(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert len(Auth("0.0.0.0:9478", tmp_path / "file").address.partition(".local:9478/#token=")[2]) >= 16
    assert "cannot write" in caplog.text


def run_of(channels, time, **more):
    return Samples(channels, np.ones((len(time), len(channels)), np.float32), np.array(time, float), **more)


class Host:
    """As much of the daemon as a page's feed needs."""

    def __init__(self):
        self.listeners, self.status = [], lambda: "x" * 100_000

    @contextmanager
    def tap(self, _stream, listener):
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)


def test_a_stalled_page_is_bounded_then_dropped_and_leaves_no_trace(monkeypatch):
    monkeypatch.setattr(http_server, "TIMEOUT_S", 0.5)
    monkeypatch.setattr(feed, "TICK_S", 0)
    host, channels = Host(), tuple("abcdef")
    feeds = feed.Feeds(host)

    async def respond(_request):
        return http_server.Response(200, feeds.follow("wrist"))

    async def stall():
        listener = socket.create_server(("127.0.0.1", 0))
        address, rounds = f"127.0.0.1:{listener.getsockname()[1]}", 0
        async with http_server.serving(listener, respond), asyncio.timeout(120):
            with deaf_client(address, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"):
                while host.listeners or not rounds:
                    for listener in host.listeners * 20:
                        listener(run_of(channels, np.arange(50)))
                        feeds.publish(Activity("wrist", rounds := rounds + 1, 0, True, "x" * rounds, None, 0, {}, 1))
                    await asyncio.sleep(0)

    tracemalloc.start()
    try:
        asyncio.run(stall())
        assert tracemalloc.get_traced_memory()[1] < 3 << 20
    finally:
        tracemalloc.stop()


def reading(*runs):
    preview = feed.SignalPreview()
    for run in runs:
        preview.add(run)
    return preview.read()


def test_a_wide_fast_signal_is_thinned():
    tones = tuple(f"rx{rx}_tone{tone} (dB)" for rx in range(4) for tone in range(250))
    signal = reading(run_of((*tones, "rssi (dBm)"), np.arange(1000) / 1000))
    assert [(panel.kind, len(panel.names)) for panel in signal.panels] == [("heat", 48), ("traces", 1)]
    assert np.shape(signal.rows) == (51, 49)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (run_of(("a",), [7, 8]), run_of(("a",), [1, 2], restart=True)),
        (run_of(("a", "b"), [0]), run_of(("a",), [1, 2])),
        (Samples(("a",), np.ones((3, 1), np.float32), None), run_of(("a",), [1, 2])),
    ],
)
def test_only_the_signal_since_a_break_is_drawn(earlier, later):
    assert reading(earlier, later).time == [1, 2]
