"""How a stream is described to Home Assistant: device discovery, which it has had since 2024.11."""

from collections.abc import Sequence
from typing import Any, get_args

from harstream.config.broker import Broker
from harstream.outputs.mqtt.topics import StreamTopics, box_status
from harstream.protocol.messages import StreamState
from harstream_models import UNKNOWN

# As a sensor's state, these two words mean something else to Home Assistant.
_ALIASES = {word: f"{word} (label)" for word in ("None", "unavailable")}


def birth_topics(broker: Broker) -> set[str]:
    """Where Home Assistant says that it has started. Changing its discovery prefix does not move this by itself."""
    return {"homeassistant/status", f"{broker.discovery_prefix}/status"} if broker.discovery_prefix else set()


def describe(stream: str, labels: Sequence[str], topics: StreamTopics) -> dict[str, Any]:
    """Labels are only ever data here. Inside a template they would be code."""
    box = {"topic": box_status(topics.broker)}
    sensor = {"topic": topics.health, "value_template": "{{ 'offline' if value_json.state == 'down' else 'online' }}"}
    live = {"state_topic": topics.activity, "availability": [box, sensor], "availability_mode": "all"}
    entities: dict[str, dict[str, Any]] = {
        "activity": {
            "platform": "sensor",
            "device_class": "enum",
            "icon": "mdi:walk",
            "options": [*(_ALIASES.get(label, label) for label in labels), UNKNOWN],
            "value_template": f"{{{{ {_ALIASES}.get(value_json.label, value_json.label) }}}}",
            **live,
        },
        "motion": {
            "platform": "binary_sensor",
            "device_class": "motion",
            "value_template": "{{ 'ON' if value_json.moving else 'OFF' }}",
            **live,
        },
        "health": {
            "platform": "sensor",
            "device_class": "enum",
            "entity_category": "diagnostic",
            "icon": "mdi:heart-pulse",
            "options": get_args(StreamState),
            "state_topic": topics.health,
            "value_template": "{{ value_json.state }}",
            "json_attributes_topic": topics.health,
            "availability": [box],
        },
        # These are never unavailable: coming back would look like their last event happening again.
        "started": {"platform": "event", "state_topic": topics.named("start"), "event_types": labels},
        "ended": {"platform": "event", "state_topic": topics.named("end"), "event_types": labels},
    }
    return {
        "origin": {"name": "harstream"},
        "device": {"identifiers": [topics.id], "name": f"{topics.broker.box} {stream}", "model": "harstream"},
        "components": {
            key: {"name": key.capitalize(), "unique_id": f"{topics.id}_{key}", **entity}
            for key, entity in entities.items()
        },
    }
