import asyncio
import base64
import hashlib
import json
import re
import signal
import socket

import msgspec
import pytest
import trustme
from paho.mqtt import client as paho

from harness import KNOWN, PATIENCE_S, Daemon, Sensor, eventually, harstream
from harstream.config.tables import Broker
from harstream.outputs.mqtt import connection as link
from outputs.rig import Listener, Mosquitto, decoded, done, quick_event, quick_lesson

WRIST, DISCOVERY, STATUS = "harstream/box/wrist", "homeassistant/device/+/config", "harstream/box/status"


@pytest.fixture
def broker(tmp_path):
    with (mosquitto := Mosquitto(tmp_path)).running() as mosquitto.process:
        yield mosquitto


@pytest.fixture
def heard(broker):
    with Listener(broker) as listener:
        yield listener


@pytest.fixture
def box(tmp_path, model, sensor, broker, heard):
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, mqtt=broker.table()) as daemon:
        eventually(lambda: heard.all(DISCOVERY))
        yield daemon


def show(sensor, activity, heard, label=None, topic=WRIST):
    def shown():
        return heard.last(f"{topic}/activity").get("label") == (label or activity)

    eventually(shown, while_doing=lambda: sensor.show(activity, 1))


def options(heard):
    return heard.last(DISCOVERY)["components"]["activity"]["options"]


def test_a_stream_is_one_device_whose_changes_are_sent(box, sensor, heard):
    show(sensor, "walking", heard)
    assert heard.last(f"{WRIST}/activity") == {"label": "walking", "moving": True}
    sent = len(heard.all(f"{WRIST}/activity"))
    box.windows(sensor, "walking", 20)
    assert len(heard.all(f"{WRIST}/activity")) == sent
    show(sensor, "resting", heard)

    quick_event(box, "flick")
    sensor.flick()
    (once,) = eventually(lambda: heard.all(f"{WRIST}/once"))
    assert (once["event_type"], once["count"]) == ("flick", 1)

    described = heard.last(DISCOVERY)
    assert described["components"]["happened"]["event_types"] == ["flick"]
    assert described["device"]["name"] == "box wrist"
    assert options(heard) == [*sorted(KNOWN), "unknown"]
    assert described["components"]["sensitivity"] == {"platform": "number"}
    assert heard.last(f"{WRIST}/occupancy") == {"occupied": True, "sensitivity": 50}
    assert heard.all(f"{WRIST}/motion")[0]["motion"] > 50
    assert all(heard.all(topic) for topic in re.findall(r'topic": "(.*?)"', json.dumps(described)))
    assert heard.all(f"{WRIST}/start")[0]["event_type"] == heard.all(f"{WRIST}/end")[0]["event_type"] == "walking"
    assert heard.all(f"{WRIST}/end")[0]["duration_s"] >= 20


def test_a_label_is_listed_before_it_is_used_and_goes_when_forgotten(box, sensor, heard, broker):
    label = '{{ 1 + 1 }} "wave" #+/ 招手'
    quick_lesson(box, label)
    show(sensor, "waving", heard, label)
    done(box, box.client.forget(label))
    eventually(lambda: label not in options(heard), while_doing=lambda: sensor.show("waving", 1))

    assert heard.last(f"{WRIST}/end")["label"] == label
    listed = []
    for message in heard.messages:
        if message.topic.endswith("/config"):
            components = decoded(message)["components"]
            listed = components["started"]["event_types"]
            assert all("招手" not in entity.get("value_template", "") for entity in components.values())
        elif message.topic.endswith(("/activity", "/start", "/end")):
            assert decoded(message)["label"] in [*listed, "unknown"]
    with Listener(broker) as later:
        assert later.all(DISCOVERY)
        assert all("招手".encode() not in message.payload for message in later.messages)


@pytest.mark.parametrize("away", [False, True])
def test_a_forgotten_label_is_not_retained_though_its_sensor_is_silent(box, sensor, heard, broker, away):
    show(sensor, "walking", heard)
    if away:  # Another client with the box's name makes the broker hang up on it, and keep what it has retained.
        rival = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id="harstream-box")
        rival.connect("127.0.0.1", broker.port)
        eventually(lambda: "has gone" in box.log.read_text())
        rival.disconnect()
    done(box, box.client.forget("walking"))
    eventually(lambda: "walking" not in options(heard))
    box.stop(signal.SIGKILL)
    with Listener(broker) as later:
        assert later.all(DISCOVERY)
        assert all(b"walking" not in message.payload for message in later.messages)


def test_commands_run_unless_they_are_retained_or_bad(tmp_path, model, sensor, broker, heard):
    command = f"{WRIST}/command/sensitivity"
    heard.client.publish(command, "11", retain=True).wait_for_publish()
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, mqtt=broker.table(commands=True)) as daemon:
        eventually(lambda: heard.all(DISCOVERY))
        assert heard.last(DISCOVERY)["components"]["sensitivity"]["command_topic"] == command
        heard.client.publish(command, "12", retain=True)
        for payload in ("", "nan", "inf", "100", "1e300", "loud", b"\xff", "7" * 5000):
            heard.client.publish(command, payload)
        heard.client.publish(f"{WRIST}/command/forget", "walking")
        heard.client.publish("harstream/box/other/command/sensitivity", "13")
        heard.client.publish(command, "70.0")
        eventually(lambda: heard.last(f"{WRIST}/occupancy")["sensitivity"] == 70)
        assert {one["sensitivity"] for one in heard.all(f"{WRIST}/occupancy")} - {None} == {50, 70}
        assert daemon.log.read_text().count("retained MQTT command") == 2
        assert "walking" in daemon.client.status().models["wrist"].labels
        button = heard.last(DISCOVERY)["components"]["that_was_nothing"]
        daemon.windows(sensor, "walking", 10)
        heard.client.publish(button["command_topic"], button["payload_press"])
        eventually(lambda: "correct on wrist: rejected" in daemon.log.read_text())  # It really was walking.


def test_everything_is_announced_again_when_home_assistant_starts(box, heard):
    heard.messages.clear()
    heard.client.publish(f"{WRIST}/command/sensitivity", "70")  # Commands are off.
    heard.client.publish("homeassistant/status", "online")
    eventually(lambda: heard.all(DISCOVERY) and heard.all(f"{WRIST}/activity") and heard.all(STATUS) == ["online"])
    assert box.client.tune().sensitivity == 50


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_box_goes_offline_however_it_stops(box, sensor, heard, broker, how):
    show(sensor, "walking", heard)
    box.stop(how)
    eventually(lambda: heard.last(STATUS) == "offline")
    assert bool(heard.all(f"{WRIST}/end")) == (how == signal.SIGTERM)
    with Listener(broker) as later:
        assert later.all(STATUS) == ["offline"]
        assert not later.all(f"{WRIST}/start")
        with box:  # What the last run left must be corrected before it becomes visible.
            eventually(lambda: later.last(STATUS) == "online")
            online = [message.payload for message in later.messages].index(b"online")
            before = [decoded(message) for message in later.messages[:online] if message.topic.endswith("/activity")]
            assert before[-1]["label"] == "unknown"


def test_an_outage_stalls_nothing_and_replays_no_event(tmp_path, model, sensor):
    broker = Mosquitto(tmp_path)
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, mqtt=broker.table()) as daemon:
        for activity in ("walking", "resting"):  # The broker is not there yet, and then no longer.
            assert daemon.windows(sensor, "running", 10)[-1]["label"] == "running"
            assert daemon.windows(sensor, activity, 10)[-1]["label"] == activity
            with broker.running() as process, Listener(broker) as heard:
                show(sensor, activity, heard)
                eventually(lambda: heard.all(DISCOVERY) and heard.last(STATUS) == "online")
                assert "running" not in [event["label"] for event in heard.all(f"{WRIST}/start")]
                process.send_signal(signal.SIGSTOP)
                assert daemon.windows(sensor, "running", 10)[-1]["label"] == "running"
                process.kill()
    assert "cannot be reached" in daemon.log.read_text()


def test_a_broker_that_never_answers_does_not_hold_up_serving_or_stopping(tmp_path, model, sensor):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        table = {"host": "127.0.0.1", "port": mute.getsockname()[1], "box": "box", "tls": True}
        with Daemon(tmp_path, {"wrist": sensor.stream(model)}, mqtt=table) as daemon:
            assert daemon.windows(sensor, "walking", 10)[-1]["label"] == "walking"
            assert daemon.stop() == 0
    assert "MQTT" not in daemon.log.read_text()  # It left while the handshake was still waiting.


def test_a_hung_broker_gets_a_bounded_backlog_and_then_the_state_anew(tmp_path, broker, heard, monkeypatch):
    monkeypatch.setattr(link, "BACKLOG", 10)

    async def flood():
        ready = asyncio.Queue()
        settings = Broker(**broker.table()).checked(tmp_path)
        connection = link.BrokerConnection(settings, STATUS, "old", [], lambda: ready.put_nowait(True), print)
        await ready.get()
        broker.process.send_signal(signal.SIGSTOP)
        for _ in range(1000):
            connection.send("flood", bytes(200_000))
            await asyncio.sleep(0)
        broker.process.send_signal(signal.SIGCONT)
        await ready.get()
        await connection.close()

    asyncio.run(asyncio.wait_for(flood(), PATIENCE_S))
    eventually(lambda: heard.all(STATUS))
    assert 10 <= len(heard.all("flood")) < 200  # The kernel's buffers take some too.


def test_removed_streams_leave_the_broker_and_odd_names_stay_text(tmp_path, model, sensor, broker, heard):
    def devices():
        with Listener(broker) as later:
            names = sorted(one["device"]["name"] for one in later.all(DISCOVERY))
            return names if len(later.all("harstream/box/+/+")) == 3 * len(names) else None

    odd = {"a+b #厨房\uffff": sensor.stream(model)}
    second, third = {"second": Sensor().stream(model)}, {"third": Sensor().stream(model)}
    with Daemon(tmp_path, odd | second | third, mqtt=broker.table()) as daemon:
        show(sensor, "walking", heard, topic="harstream/box/a%2Bb %23厨房%EF%BF%BF")
        assert all(re.fullmatch(r"[\w/]+", m.topic, re.ASCII) for m in heard.messages if m.topic.endswith("config"))
        daemon.configure(odd | second)
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: heard.all(DISCOVERY).count("") == 1)
    assert devices() == ["box a+b #厨房\uffff", "box second"]
    daemon.configure(odd)
    eventually(lambda: heard.last(STATUS) == "offline")
    with daemon:
        eventually(lambda: heard.last(STATUS) == "online")
        online = max(place for place, message in enumerate(heard.messages) if message.payload == b"online")
        assert [m.topic.endswith("config") and not m.payload for m in heard.messages[:online]].count(True) == 2
    assert devices() == ["box a+b #厨房\uffff"]


@pytest.fixture
def guarded(tmp_path):
    """A broker that wants TLS, a client certificate and a password."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "broker.pem")
    authority.issue_cert("box").private_key_and_cert_chain_pem.write_to_path(tmp_path / "box.pem")
    (tmp_path / "password").write_bytes("\ufeffpass wörd\r\n".encode())  # As Notepad saves it.
    (tmp_path / "wrong").write_text("password")
    salt = bytes(12)
    hashed = b"$".join(map(base64.b64encode, (salt, hashlib.sha512("pass wörd".encode() + salt).digest())))
    (tmp_path / "users").write_bytes(b"box:$6$" + hashed + b"\n")
    files = {"cafile": "ca.pem", "certfile": "broker.pem", "keyfile": "broker.pem", "password_file": "users"}
    settings = "".join(f"{key} {tmp_path / name}\n" for key, name in files.items()) + "require_certificate true"
    with (mosquitto := Mosquitto(tmp_path, settings)).running():
        yield mosquitto


@pytest.mark.parametrize(
    ("change", "logged"),
    [
        ({}, "connected to"),
        ({"password_file": "wrong"}, "check username and password_file"),
        ({"ca_file": "other-ca.pem"}, "certificate verify failed"),
        ({"host": "localhost"}, "Hostname mismatch"),
    ],
)
def test_tls_and_credentials(tmp_path, model, sensor, guarded, change, logged):
    secure = {"username": "box", "password_file": "password", "ca_file": "ca.pem", "cert_file": "box.pem"}
    table = guarded.table(port=guarded.guarded_port, **secure) | change
    with Listener(guarded) as heard, Daemon(tmp_path, {"wrist": sensor.stream(model)}, mqtt=table) as daemon:
        eventually(lambda: "MQTT" in daemon.log.read_text())
        assert logged in daemon.log.read_text()
        assert not heard.all(STATUS) if change else eventually(lambda: heard.all(STATUS))
    assert "wörd" not in daemon.log.read_text()


def test_a_certificate_that_is_none_stops_the_start(tmp_path, model, sensor):
    table = {"host": "127.0.0.1", "box": "box", "ca_file": "harstream.toml"}
    config = Daemon(tmp_path, {"wrist": sensor.stream(model)}, mqtt=table).config
    assert "PEM" in harstream("run", "--config", config, status=2).stderr


def checked(tmp_path, **table):
    (tmp_path / "file").touch()
    return msgspec.convert({"host": "broker.local", "box": "box"} | table, Broker).checked(tmp_path)


@pytest.mark.parametrize(
    ("table", "tls", "port"),
    [({"host": "::1"}, False, 1883), ({"ca_file": "file"}, True, 8883), ({"port": 8883}, True, 8883)],
)
def test_tls_and_port_follow_each_other(tmp_path, table, tls, port):
    assert (checked(tmp_path, **table).tls, checked(tmp_path, **table).port) == (tls, port)


@pytest.mark.parametrize(
    ("key", "table"),
    [
        ("host", {"host": "mqtt://broker"}),
        ("host", {"host": "broker:1883"}),
        ("host", {"host": "a..b"}),
        ("box", {"box": "a/b"}),
        ("discovery_prefix", {"discovery_prefix": "#"}),
        ("username", {"password_file": "file"}),
        ("ca_file", {"ca_file": "missing"}),
        ("tls", {"ca_file": "file", "tls": False}),
    ],
)
def test_a_bad_setting_is_named(tmp_path, key, table):
    with pytest.raises(ValueError, match=key):
        checked(tmp_path, **table)
