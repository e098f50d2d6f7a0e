"""Simulated phones that push with Sensor Logger: their order, their pace, and models that pass between them."""

import asyncio
import json
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.simulated_streams import decode
from harness import free_port
from harstream.cli.options import Sensor
from harstream.config.tables import StreamConfig
from harstream.errors import HarstreamError
from harstream.pipeline.channels import pick
from harstream.pipeline.inference import Batcher
from harstream.streams.slot import Slot
from harstream.streams.stream import Stream
from harstream_adapters import Reader, SourceSettings
from harstream_models.recipe import load_recipe

ANDROID = {"totalacceleration": 10.8, "accelerometer": 1, "gravity": 9.8, "gyroscope": 2}
IPHONE = {"accelerometer": -1, "gravity": -9.8, "gyroscope": 2}


def message(number, sensors=IPHONE, rows=10):
    payload = [
        {"name": name, "time": 17 * 10**17 + n * 2 * 10**7, "values": {"x": z / 2, "y": 0, "z": z}}
        for n in range(number * rows, (number + 1) * rows)
        for name, z in sensors.items()
    ]
    return json.dumps({"messageId": number, "sessionId": "s", "payload": payload}).encode() + b"\n"


def first_row(sensors, platform=None):
    channels, values, *_ = decode(Reader(Sensor(platform=platform).settings()), [message(0, sensors, 50)])[0]
    return channels, np.float32([values])


def seen_by(taught, served):
    """The row that a model, taught on one reading, gets from another."""
    selection = pick(served[0], taught[0], exactly=False)
    return selection.of(served[1]) if selection else served[1]


@pytest.mark.parametrize("lacking", ["totalacceleration", "accelerometer", "gravity"])
def test_a_model_passes_between_android_and_an_iphone(lacking):
    android, iphone = (
        first_row({name: z for name, z in ANDROID.items() if name != lacking}, "android"),
        first_row(IPHONE, "ios"),
    )
    assert seen_by(android, iphone) == pytest.approx(android[1])
    assert seen_by(iphone, android) == pytest.approx(iphone[1])


def test_a_model_that_was_taught_with_a_platform_names_the_option_that_works():
    android = first_row({"totalacceleration": 10.8, "gyroscope": 2})
    with pytest.raises(HarstreamError, match="--platform ios"):
        seen_by(android, first_row(IPHONE))
    assert seen_by(android, first_row(IPHONE, "ios")) == pytest.approx(android[1])


@pytest.mark.parametrize(("sensors", "platform"), [(IPHONE, "ios"), (IPHONE | {"accelerometeruncalibrated": -1}, None)])
def test_so_does_one_that_was_taught_without(sensors, platform):
    taught = first_row(IPHONE)
    with pytest.raises(HarstreamError, match="set `platform` to unknown"):
        seen_by(taught, first_row(sensors, platform))
    assert seen_by(taught, first_row(sensors, "unknown")) == pytest.approx(taught[1])


@given(st.permutations(range(3, 10)))
def test_messages_that_come_out_of_order_lose_nothing(order):
    reader, in_order = Reader(SourceSettings()), decode(Reader(SourceSettings()), map(message, range(10)))
    assert decode(reader, map(message, [0, 1, 2, *order])) == in_order
    assert not +reader.stats.dropped


def test_a_lost_message_is_soon_given_up_and_stays_a_gap():
    reader = Reader(SourceSettings())
    given = {n: reader.feed(message(n, rows=50)) for n in (0, 1, 3, 4, 5, 6)}
    assert [n for n, runs in given.items() if not runs] == [3, 4]
    assert given[5][0].time[0] - given[1][-1].time[-1] == pytest.approx(1.02, abs=1e-3)


def test_a_watch_is_left_out_with_a_note():
    both, alone = Reader(SourceSettings()), Reader(SourceSettings())
    assert len(decode(both, [message(0, ANDROID | {"wrist motion": 1})])) == 10
    assert not decode(alone, [message(0, {"wrist motion": 1})])
    assert both.stats.notes == ["The watch's motion is left out: only the phone's own sensors are read."]
    assert "watch" in alone.stats.first_fault


def test_a_long_batch_period_is_no_silence(tmp_path):
    async def silences():
        slot, port = Slot(tmp_path, None, load_recipe("imu")), free_port()
        stream = Stream("s", StreamConfig(source=f"http:127.0.0.1:{port}"), slot, Batcher(), lambda _: None)
        await stream.start()
        reply, request = await asyncio.open_connection("127.0.0.1", port)
        body = message(0, rows=500)
        request.write(b"POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        assert b"200" in await reply.readline()
        request.close()
        stream.review()
        found = [stream.monitor.silences(time.monotonic() + seconds) > 1 for seconds in (12, 40)]
        await stream.stop()
        slot.close()
        return found

    assert asyncio.run(silences()) == [False, True]
