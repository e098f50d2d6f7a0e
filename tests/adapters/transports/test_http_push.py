import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from adapters.transports.rows import HEADER, rows
from harness import PATIENCE_S, free_port
from harstream_adapters import SensorError, SourceSettings, check_source
from harstream_adapters.formats.imu.sensor_logger import MAX_MESSAGE_BYTES
from harstream_adapters.transports import senders

TOKEN = "long enough/ü"
IN_A_URL = "/long%20enough/%C3%BC"


def message(first, indent=None, device="d"):
    """A second of Sensor Logger's simulated readings."""
    payload = [
        {"name": "gyroscope", "time": 17 * 10**17 + number * 10**7, "values": {"z": 0, "y": 0, "x": number}}
        for number in range(first, first + 100)
    ]
    return json.dumps({"messageId": first, "sessionId": "s", "deviceId": device, "payload": payload}, indent=indent)


@pytest.fixture
def phone(listen):
    def connect(**settings):
        port = free_port()
        listener = listen(f"http:127.0.0.1:{port}", **settings)
        listener.until_problem("nothing has been pushed")

        def request(body, path, method, headers):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
            try:
                connection.request(method, path, body, headers)
                return connection.getresponse().status
            finally:
                connection.close()

        def push(body, path="/data", method="POST", **headers):
            with ThreadPoolExecutor(1) as pool:
                listener.until((reply := pool.submit(request, body, path, method, headers)).done)
            return reply.result()

        return listener, push

    return connect


def test_pushed_messages_become_samples_however_they_are_indented(phone):
    listener, push = phone()
    assert [push(message(0)), push(message(100, indent=2))] == [200, 200]
    assert (listener.numbers, listener.restarts) == (list(range(200)), [])
    assert (listener.source.format, listener.source.problem) == ("sensor_logger", None)


def test_a_second_phone_at_the_same_address_never_takes_the_stream(phone, monkeypatch):
    monkeypatch.setattr(senders, "_HOST_QUIET_S", 0)
    listener, push = phone()
    for body in (message(0), message(100, device="other"), message(200, device="other"), message(100)):
        push(body)
    assert (listener.numbers, listener.restarts) == (list(range(200)), [])
    assert "(phone other), is being ignored" in listener.source.problem


def test_the_apps_test_message_is_accepted_and_does_no_harm(phone):
    listener, push = phone()
    assert push(json.dumps({"messageId": 0, "payload": [{"name": "test", "time": 1, "values": []}]})) == 200
    push(message(0))
    assert len(listener.numbers) == 100


def test_rows_of_text_can_be_pushed_too(phone):
    listener, push = phone()
    push(HEADER + rows(0, 2))
    push(rows(2).strip())
    assert listener.numbers == [0, 1, 2]


def test_the_token_goes_in_the_url_or_a_header(phone):
    listener, push = phone(token=TOKEN)
    assert [push(message(0)), push(message(0), IN_A_URL + "x"), push(message(0), Authorization="Bearer x")] == [499] * 3
    assert "wrong `token`" in listener.source.problem
    assert (listener.numbers, listener.source.stats.dropped) == ([], {"wrong_token": 3})
    assert push(message(0), IN_A_URL) == 200
    assert phone(token="0123456789")[1](message(0), Authorization="Bearer 0123456789") == 200


@pytest.mark.parametrize("token", [None, "", "short"])
def test_beyond_loopback_a_token_is_needed(token):
    with pytest.raises(SensorError, match="`token` must be a secret"):
        check_source(SourceSettings(source="http:0.0.0.0:8000", token=token), Path())


def test_what_is_not_a_sensors_push_is_refused(phone):
    listener, push = phone()
    assert push(message(0), Origin="https://example.com") == 499
    assert push(None, method="GET") == 405
    assert push(b" " * (MAX_MESSAGE_BYTES + 1)) == 413
    assert push(message(0) + " " * MAX_MESSAGE_BYTES) == 499
    assert phone(allow=("127.0.0.2",))[1](rows(0)) == 403
    assert phone(token=TOKEN)[1](rows(0)) == 401
    assert listener.numbers == []
