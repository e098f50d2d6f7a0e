"""The control socket, from plain pyzmq and from the client."""

import json

import pytest
import zmq

from harness import Daemon, eventually, harstream
from harstream import Client, HarstreamError

MALFORMED = [
    ([b""], "bad_request", "truncated"),
    ([b"learn this"], "bad_request", "JSON"),
    ([b"\xff\xfe"], "bad_request", "JSON"),
    ([b"[1]"], "bad_request", "object"),
    ([b"{}"], "bad_request", "the commands are"),
    ([b'{"command": "dance"}'], "bad_request", "the commands are"),
    ([b'{"command": "status", "verbose": true}'], "bad_request", "verbose"),
    ([b'{"command": "status"}', b"more"], "bad_request", "frames"),
    ([b'{"command": "job", "id": "nope"}'], "not_found", "nope"),
    ([b'{"command": "learn"}'], "bad_request", "label"),
    ([b'{"command": "adapt", "label": "unknown"}'], "bad_input", "reserved"),
    ([b'{"command": "learn", "label": "x", "seconds": -1}'], "bad_request", "seconds"),
    ([b'{"command": "learn", "label": "x", "stream": "ankle"}'], "not_found", "choose from: wrist"),
    ([b'{"command": "learn", "label": "x", "method": "magic"}'], "bad_request", "closed-form"),
    ([b'{"command": "import"}'], "bad_request", "frames"),
    ([b'{"command": "finish"}'], "not_found", "no job is open"),
]


@pytest.fixture
def ask(daemon):
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.rcvtimeo = 60_000
        socket.connect(daemon.endpoints["control"])
        yield lambda *frames: socket.send_multipart(frames) or json.loads(socket.recv())


def test_a_malformed_request_gets_an_error_and_the_next_one_an_answer(ask):
    for frames, code, hint in MALFORMED:
        reply = ask(*frames)
        assert (reply["ok"], reply["error"]["code"]) == (False, code), frames
        assert hint in reply["error"]["message"]
    status = ask(b'{"command": "status"}')
    assert (status["ok"], status["jobs"], status["models"]["wrist"]["version"]) == (True, [], 1)


def test_a_recording_with_other_channels_fails_its_job_with_both_sets_named(ask):
    rows = b"time (s),pressure,flow\n" + b"".join(b"%.2f,%d,2\n" % (row / 50, row % 7) for row in range(1000))
    job = ask(b'{"command": "learn", "recordings": [{"label": "leak"}], "method": "closed-form"}', rows)["job"]
    problem = eventually(lambda: ask(json.dumps({"command": "job", "id": job}).encode())["problem"])
    assert problem["code"] == "bad_input"
    assert "pressure" in problem["message"]
    assert "acc_x" in problem["message"]


def test_the_client_times_out_and_works_again_when_the_daemon_is_back(tmp_path, model, sensor):
    daemon = Daemon(tmp_path, {"wrist": sensor.stream(model)})
    with Client(daemon.endpoints["control"], timeout=0.1) as client:
        with pytest.raises(HarstreamError, match="no answer") as caught:
            client.forget("walking")
        assert caught.value.code == "unreachable"
        client.timeout = 60
        with daemon:
            assert "walking" in client.status().models["wrist"].labels
            assert client.status().jobs == []  # What timed out is not delivered late.


def test_the_client_gives_typed_messages(daemon, sensor):
    messages = daemon.client.subscribe("health/wrist/", "event/wrist/", timeout=60)
    assert next(messages).state == "down"
    sensor.show("walking", 10)
    event = next(message for message in messages if message.topic == "event")
    assert (event.kind, event.label, event.duration_s) == ("start", "walking", None)


def test_a_command_says_at_once_that_no_daemon_runs(tmp_path):
    assert "harstream run" in harstream("status", "--control", "ipc:///nowhere/control", status=1).stderr


def test_the_client_passes_over_what_a_later_daemon_adds(monkeypatch):
    event = {"stream": "hall", "kind": "start", "label": "walking", "time": 0}
    entry = {"kind": "health", "start": 0, "end": 1}
    with zmq.Context.instance().socket(zmq.XPUB) as later, Client("ipc://none") as client:
        later.bind("inproc://later")
        reply = {"streams": {}, "models": {}, "jobs": [], "publish": "inproc://later"}
        reply |= {"since": 0, "until": 1, "totals": [], "entries": [entry | {"kind": "new"}, entry]}
        monkeypatch.setattr(client, "_exchange", lambda *_: [json.dumps(reply).encode()])
        messages = client.subscribe(timeout=60)
        later.recv()  # The subscription.
        for topic, body in (("new/hall/", {}), ("event/hall/", event | {"kind": "new"}), ("event/hall/", event)):
            later.send_multipart([topic.encode(), json.dumps(body).encode()])
        assert next(messages).kind == "start"
        assert [one.kind for one in client.history().entries] == ["health"]
