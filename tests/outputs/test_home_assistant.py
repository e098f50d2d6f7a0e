"""Against Home Assistant itself.

python3.13 -m venv /tmp/hass && /tmp/hass/bin/pip install homeassistant==2025.4.4 paho-mqtt
HASS_PYTHON=/tmp/hass/bin/python .venv/bin/pytest -m on_demand tests/outputs/test_home_assistant.py
"""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import Daemon, eventually, free_port
from outputs.rig import ROOT, Mosquitto, done, quick_event, quick_lesson, running

ACTIVITY, MOTION = "sensor.kitchen_wrist_activity", "binary_sensor.kitchen_wrist_motion"
OCCUPANCY, SENSITIVITY = "binary_sensor.kitchen_wrist_occupancy", "number.kitchen_wrist_sensitivity"
STARTED, ENDED = "event.kitchen_wrist_started", "event.kitchen_wrist_ended"
SET_SENSITIVITY = f"""
- triggers: [{{trigger: state, entity_id: {ACTIVITY}, to: waving}}]
  actions: [{{action: number.set_value, target: {{entity_id: {SENSITIVITY}}}, data: {{value: 60}}}}]
"""


@pytest.mark.on_demand
def test_home_assistant_follows_a_stream_through_its_life(tmp_path, model, sensor):
    python = os.environ.get("HASS_PYTHON") or pytest.skip("HASS_PYTHON names no Python that has Home Assistant")
    broker, log, port = Mosquitto(tmp_path), tmp_path / "hass.log", free_port()
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/guides/events.md").read_text(), re.DOTALL)[1]
    (tmp_path / "automations.yaml").write_text(example + SET_SENSITIVITY)
    (tmp_path / "configuration.yaml").touch()
    command = [python, Path(__file__).with_name("home_assistant.py"), tmp_path, str(broker.port), str(port)]

    def changes(entity):
        lines = [json.loads(line) for line in re.findall(r"^\{.*\}$", log.read_text(), re.MULTILINE)]
        return [line for line in lines if line["entity"] == entity]

    def becomes(entity, state, showing=None):
        def look():
            return changes(entity) and changes(entity)[-1]["state"] == state

        eventually(look, **({"while_doing": lambda: sensor.show(showing, 1)} if showing else {}))

    daemon = Daemon(tmp_path, {"wrist": sensor.stream(model)}, mqtt=broker.table("kitchen", commands=True))
    with broker.running(), running(command, port, log):
        with daemon:
            becomes(ACTIVITY, "walking", "walking")
            becomes(MOTION, "on")
            becomes("sensor.kitchen_wrist_health", "up")
            becomes(OCCUPANCY, "on")
            eventually(
                lambda: changes("sensor.kitchen_wrist_motion_score")[-1]["state"].isdecimal(),
                while_doing=lambda: sensor.show("walking", 1),
            )
            becomes(SENSITIVITY, "50")
            becomes(MOTION, "off", "resting")
            becomes(OCCUPANCY, "off", "resting")
            becomes(ACTIVITY, "unknown", "waving")
            quick_lesson(daemon, "waving")
            becomes(ACTIVITY, "waving", "waving")
            quick_event(daemon, "wave")
            sensor.flick()
            becomes("light", "toggled")
            assert changes("event.kitchen_wrist_happened")[-1]["attributes"]["count"] == 1
            becomes(SENSITIVITY, "60")
            assert daemon.client.tune().sensitivity == 60
            old = "waving"
            for label, state in [("None", "None (label)"), ("1.50", "1.50"), ("{{ 2 }} 招手", "{{ 2 }} 招手")]:
                done(daemon, daemon.client.rename(old, label))
                becomes(ACTIVITY, state, "waving")
                assert changes(STARTED)[-1]["attributes"]["event_type"] == label
                assert changes(ENDED)[-1]["attributes"]["event_type"] == old
                old = label
            done(daemon, daemon.client.forget(old))
            becomes(ACTIVITY, "walking", "walking")
            assert old not in changes(ACTIVITY)[-1]["attributes"]["options"]
            becomes(ACTIVITY, "unavailable")  # The sensor has fallen silent.
            becomes(OCCUPANCY, "unavailable")
            becomes(ACTIVITY, "walking", "walking")
            daemon.stop(signal.SIGKILL)
            becomes(ACTIVITY, "unavailable")
        assert not re.findall(r"^(?:ERROR|WARNING:homeassistant.components).*", log.read_text(), re.MULTILINE)
        seen = len(changes(ACTIVITY))
        daemon.tables["mqtt"]["commands"] = False
        daemon.configure({"wrist": sensor.stream(model)})
        with daemon:
            becomes(SENSITIVITY, None)
            becomes(OCCUPANCY, "unknown", "resting")
        daemon.configure({"empty": sensor.stream("empty")})
        with daemon:
            becomes(ACTIVITY, None)
            becomes("sensor.kitchen_empty_activity", "unknown", "walking")
        assert "walking" not in [change["state"] for change in changes(ACTIVITY)[seen:]]
        assert len(changes("light")) == 1
    assert not re.findall(r"^\w+:homeassistant.components.mqtt.*", log.read_text(), re.MULTILINE)
