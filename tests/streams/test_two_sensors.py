"""Two simulated IMUs send to one port of a running daemon."""

import time

import pytest

from harness import Sensor, eventually


def test_the_second_sensor_is_named_and_never_served_while_the_first_pauses(daemon, sensor):
    other = Sensor(seed=2)
    other.port = sensor.port

    def stream():
        return daemon.client.status().streams["wrist"]

    def both():
        sensor.show("walking", 0.5)
        other.show("walking", 0.5)
        time.sleep(0.05)

    eventually(lambda: "is being ignored" in daemon.log.read_text(), while_doing=both)
    before = stream()
    eventually(lambda: stream().state == "down", while_doing=lambda: other.show("walking", 0.5) or time.sleep(0.05))
    after = stream()
    assert (after.samples, after.sender) == (pytest.approx(before.samples, abs=50), before.sender)
    assert f'set `sender = "{before.sender}"`' in after.reason
