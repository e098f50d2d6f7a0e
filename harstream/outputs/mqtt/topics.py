"""The names of the topics, and how Home Assistant's device discovery (2024.11 and later) is told of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self, get_args
from urllib.parse import quote, unquote

from harstream.config.tables import Broker
from harstream.protocol.messages import StreamState
from harstream_models import UNKNOWN

# As a sensor's state, these two words mean something else to Home Assistant.
_ALIASES = {word: f"{word} (label)" for word in ("None", "unavailable")}


def box_status(broker: Broker) -> str:
    return f"harstream/{broker.box}/status"


@dataclass(frozen=True)
class StreamTopics:
    broker: Broker
    level: str

    @classmethod
    def of(cls, broker: Broker, stream: str) -> Self:
        """Escapes the name: + and # are wildcards, and a broker may hang up on a character that is not printable."""
        return cls(broker, "".join(quote(c, safe="") if c in "+#%" or not c.isprintable() else c for c in stream))

    @property
    def stream(self) -> str:
        return unquote(self.level)

    @property
    def activity(self) -> str:
        return self.named("activity")

    @property
    def health(self) -> str:
        return self.named("health")

    @property
    def occupancy(self) -> str:
        return self.named("occupancy")

    @property
    def id(self) -> str:
        """Home Assistant allows few characters here, and a stream's name may have any."""
        return f"harstream_{sha256(self.named('').encode()).hexdigest()[:16]}"

    @property
    def discovery(self) -> str | None:
        return f"{self.broker.discovery_prefix}/device/{self.id}/config" if self.broker.discovery_prefix else None

    def command(self, name: str) -> str:
        return self.named(f"command/{name}")

    def named(self, leaf: str) -> str:
        return f"harstream/{self.broker.box}/{self.level}/{leaf}"


def birth_topics(broker: Broker) -> set[str]:
    """Where Home Assistant says that it has started. Changing its discovery prefix does not move this by itself."""
    return {"homeassistant/status", f"{broker.discovery_prefix}/status"} if broker.discovery_prefix else set()


def describe(stream: str, labels: Sequence[str], events: Sequence[str], topics: StreamTopics) -> dict[str, Any]:
    """A stream's discovery message. Labels stay out of its templates, where they would be run as code."""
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
        "motion_score": {
            "platform": "sensor",
            "state_class": "measurement",
            "icon": "mdi:motion-sensor",
            "value_template": "{{ value_json.motion }}",
            **live,
            "state_topic": topics.named("motion"),
        },
        "occupancy": {
            "platform": "binary_sensor",
            "device_class": "occupancy",
            "value_template": "{{ {true: 'ON', false: 'OFF'}.get(value_json.occupied, 'None') }}",
            **live,
            "state_topic": topics.occupancy,
        },
        "sensitivity": {
            "platform": "number",
            "entity_category": "config",
            "min": 1,
            "max": 99,
            "mode": "slider",
            "command_topic": topics.command("sensitivity"),
            "state_topic": topics.occupancy,
            "value_template": "{{ value_json.sensitivity }}",
            "availability": [box],
        },
        "that_was_nothing": {
            "platform": "button",
            "icon": "mdi:undo",
            "command_topic": topics.command("correct"),
            "payload_press": UNKNOWN,
            "availability": [box],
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
        "happened": {"platform": "event", "state_topic": topics.named("once"), "event_types": events},
    }
    return {
        "origin": {"name": "harstream"},
        "device": {"identifiers": [topics.id], "name": f"{topics.broker.box} {stream}", "model": "harstream"},
        "components": {key: _component(key, entity, topics) for key, entity in entities.items()},
    }


def _component(key: str, entity: dict[str, Any], topics: StreamTopics) -> dict[str, Any]:
    if "command_topic" in entity and not topics.broker.commands:
        return {"platform": entity["platform"]}  # This removes the entity, if commands were once on.
    return {"name": key.capitalize().replace("_", " "), "unique_id": f"{topics.id}_{key}", **entity}
