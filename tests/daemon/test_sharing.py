"""Streams that read one serial device, or one phone's pushes, on a real daemon."""

import http.client
import os
import pty
import signal
import time
import tty

import pytest

from harness import PATIENCE_S, Daemon, eventually, free_port, harstream
from harstream.demo.wearer import HEADER, Wearer
from harstream_models.recipe import load_recipe


@pytest.fixture
def board():
    wire, port = pty.openpty()
    tty.setraw(port)
    with os.fdopen(wire, "wb") as file:
        yield f"serial:{os.ttyname(port)}", {"baud": 115200}, lambda data: (file.write(data), file.flush())
    os.close(port)


@pytest.fixture
def phone():
    port = free_port()

    def push(data):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
        connection.request("POST", "/", data, {"Authorization": "Bearer a-shared-secret"})
        assert connection.getresponse().status == 200
        connection.close()

    return f"http:127.0.0.1:{port}", {"token": "a-shared-secret"}, push


@pytest.mark.parametrize("device", ["board", "phone"])
def test_streams_come_and_go_on_one_device_and_the_one_that_stays_loses_nothing(request, tmp_path, model, device):
    source, settings, send = request.getfixturevalue(device)
    recipe = load_recipe("imu")
    wearer, stream = Wearer(1), {"source": source, "model": model} | settings
    with Daemon(tmp_path, {"stays": stream, "leaves": stream}) as daemon:

        def walk(*names):
            before = daemon.client.status().streams
            for _ in range(12):
                send(wearer.lines("walking", 0.5))
            eventually(lambda: all(daemon.client.status().streams[n].samples > before[n].samples + 290 for n in names))
            assert {daemon.client.status().streams[name].label for name in names} == {"walking"}

        def reload(streams):
            daemon.configure(streams)
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda: daemon.client.status().streams.keys() == streams.keys())

        time.sleep(0.2)  # Opening a serial port discards what waits in it.
        send(HEADER)  # Only once, so that a stream which comes later has to get it from the others.
        walk("stays", "leaves")
        reload({"stays": stream, "leaves": stream, "comes": stream})
        walk("stays", "leaves", "comes")
        reload({"stays": stream, "comes": stream})
        walk("stays", "comes")
        eventually(lambda: daemon.client.status().streams["stays"].samples == 900)
        assert (
            daemon.client.status().streams["stays"].windows == 1 + (900 - recipe.window_samples) // recipe.hop_samples
        )
        assert [event["kind"] for event in daemon.heard("event/stays/")] == ["start"]


@pytest.mark.parametrize(
    ("one", "other", "refusal"),
    [
        ({"source": "serial:/dev/ttyUSB7"}, {"source": "/dev/ttyUSB7"}, None),
        ({"source": "http:127.0.0.1:8000"}, {"source": "http:127.0.0.1:8000"}, None),
        ({"source": "serial:/dev/ttyUSB7", "baud": 9600}, {"source": "/dev/ttyUSB7"}, "the same `baud`"),
        ({"source": "http:127.0.0.1:8000", "token": "a" * 16}, {"source": "http:127.0.0.1:8000"}, "the same `token`"),
        ({"source": "udp:127.0.0.1:8000"}, {"source": "udp:0.0.0.0:8000"}, "write the same host"),
        ({"source": "-"}, {"source": "-"}, "standard input"),
    ],
)
def test_check_accepts_sharing_and_refuses_conflicts(tmp_path, one, other, refusal):
    config = Daemon(tmp_path, {"a": one | {"recipe": "imu"}, "b": other | {"recipe": "imu"}}).config
    done = harstream("check", "--config", config, status=2 if refusal else 0)
    assert not refusal or all(part in done.stderr for part in ("streams.a", "streams.b", refusal))
