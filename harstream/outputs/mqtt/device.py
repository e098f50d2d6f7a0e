"""One stream as the broker sees it. Only changes are sent, and in an order that Home Assistant accepts."""

import asyncio
from collections import deque

import msgspec

from harstream.broker import Broker
from harstream.messages import Activity, Event, Health
from harstream.outputs.mqtt import discovery
from harstream.outputs.mqtt.link import Link
from harstream.outputs.mqtt.topics import StreamTopics
from harstream.serving.plant import Plant
from harstream_models import UNKNOWN

SETTLE_S = 1.0  # Home Assistant ignores a label until it has worked through the discovery that lists it.
EVENTS_KEPT = 256


class Device:
    def __init__(self, name: str, plant: Plant, broker: Broker, link: Link) -> None:
        self.topics = StreamTopics.of(broker, name)
        self._name, self._plant, self._link = name, plant, link
        self._label, self._moving = UNKNOWN, False
        self._health: dict[str, object] = {"state": "down", "reason": "starting", "drifted": False}
        self._events: deque[Event] = deque(maxlen=EVENTS_KEPT)
        self._listed: tuple[str, ...] | None = None  # The labels that Home Assistant has been told of.
        self._retained: dict[str, object] = {}
        self._next: asyncio.Handle | None = None

    def hear(self, message: Activity | Event | Health) -> None:
        match message:
            case Activity():
                if message.moving == self._moving:
                    return
                self._moving = message.moving
            case Event():
                self._label = message.label if message.kind == "start" else UNKNOWN
                if self._link.connected:  # Once the broker is back, it would be old news.
                    self._events.append(message)
            case Health():
                self._health = {"state": message.state, "reason": message.reason, "drifted": message.drifted}
                self._moving &= message.state != "down"
        self.update()

    def update(self) -> None:
        """Soon, not now: one activity's end and the next one's start then make one change of state."""
        self._next = self._next or asyncio.get_running_loop().call_soon(self._send)

    def announce(self) -> None:
        self._retained.clear()
        self._send_state()
        self._send_discovery()
        self.update()

    def close(self) -> None:
        if self._next:
            self._next.cancel()
        self._send_state()

    def _send(self) -> None:
        self._next = None
        self._send_state()
        stream = self._plant.streams.get(self._name)
        labels = stream.slot.current.labels if stream else self._listed
        # A label that was renamed or forgotten stays listed until its activity has ended.
        if labels is not None and labels != self._listed and self._label in (*labels, UNKNOWN):
            self._listed = labels
            self._send_discovery()
            self._next = asyncio.get_running_loop().call_later(SETTLE_S, self._send)
        else:
            self._events.clear()

    def _send_state(self) -> None:
        listed = self._listed or ()
        while self._events and self._events[0].label in listed:
            event = self._events.popleft()
            fields = {"event_type": event.label, **msgspec.to_builtins(event)}
            self._link.send(self.topics.named(event.kind), msgspec.json.encode(fields))
        label = self._label if self._label in listed else UNKNOWN
        activity = self.topics.activity, {"label": label, "moving": self._moving}
        health = self.topics.health, self._health
        # In this order, an entity is never available with a state that is not true.
        for topic, value in (health, activity) if self._health["state"] == "down" else (activity, health):
            self._retain(topic, value)

    def _send_discovery(self) -> None:
        if self.topics.discovery and self._listed is not None:
            self._retain(self.topics.discovery, discovery.describe(self._name, self._listed, self.topics))

    def _retain(self, topic: str, value: object) -> None:
        if self._retained.get(topic) != value:
            self._retained[topic] = value
            self._link.send(topic, msgspec.json.encode(value), retain=True)
