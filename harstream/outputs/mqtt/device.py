"""One stream as the broker sees it. Only changes are sent, and in an order that Home Assistant accepts."""

import asyncio
import time
from collections import deque

import msgspec

from harstream.config.tables import Broker
from harstream.outputs import Host
from harstream.outputs.mqtt.connection import BrokerConnection
from harstream.outputs.mqtt.topics import StreamTopics, describe
from harstream.protocol.messages import Activity, Event, Health
from harstream_models import UNKNOWN

SETTLE_S = 1.0  # Home Assistant ignores a label until it has worked through the discovery that lists it.
EVENTS_KEPT = 256


class Device:
    def __init__(self, name: str, host: Host, broker: Broker, connection: BrokerConnection) -> None:
        self.topics = StreamTopics.of(broker, name)
        self._name, self._host, self._connection = name, host, connection
        self._label, self._moving = UNKNOWN, False
        self._began = 0.0
        self._labels: tuple[str, ...] | None = None  # The model's. They are kept for the last state, after a stop.
        self._health: dict[str, object] = {"state": "down", "reason": "starting", "drifted": False}
        self._events: deque[Event] = deque(maxlen=EVENTS_KEPT)
        self._listed: tuple[str, ...] | None = None  # The labels that Home Assistant has been told of.
        self._retained: dict[str, object] = {}
        self._next: asyncio.Handle | None = None

    def publish(self, message: Activity | Event | Health) -> None:
        match message:
            case Activity():
                if message.moving == self._moving:
                    return
                self._moving = message.moving
            case Event(kind="start"):
                self._label, self._began = message.label, message.time
                self._queue(message)
            case Event():
                if message.label == self._label:  # Otherwise `_relist` has ended it already.
                    self._end(message)
            case Health():
                self._health = {"state": message.state, "reason": message.reason, "drifted": message.drifted}
                self._moving &= message.state != "down"
        self.update()

    def update(self) -> None:
        """Send in the loop's next turn, so that one activity's end and the next one's start are one change."""
        self._read_labels()
        self._next = self._next or asyncio.get_running_loop().call_soon(self._send)

    def announce(self) -> None:
        self._retained.clear()
        self._send_state()
        self._send_discovery()
        self.update()

    def close(self) -> None:
        if self._next:
            self._next.cancel()
        self._relist()

    def _read_labels(self) -> None:
        if model := self._host.model(self._name):
            self._labels = model.labels

    def _queue(self, event: Event) -> None:
        if self._connection.connected:  # An event must not fire late, once the broker is back.
            self._events.append(event)

    def _end(self, event: Event) -> None:
        self._label = UNKNOWN
        self._queue(event)

    def _send(self) -> None:
        self._next = None
        if self._relist():
            self._next = asyncio.get_running_loop().call_later(SETTLE_S, self._send)
        else:
            self._events.clear()

    def _relist(self) -> bool:
        """Send the state, and then the model's labels if they have changed. Returns whether they had."""
        self._read_labels()
        labels = self._labels
        if labels is not None and self._label not in (*labels, UNKNOWN):
            # The stream would end a removed label only with its next window, which may never come.
            now = time.time()
            self._end(Event(self._name, "end", self._label, now, round(max(0.0, now - self._began), 3)))
        self._send_state()
        if labels == self._listed:
            return False
        self._listed = labels
        self._send_discovery()
        return True

    def _send_state(self) -> None:
        listed = self._listed or ()
        while self._events and self._events[0].label in listed:
            event = self._events.popleft()
            fields = {"event_type": event.label, **msgspec.to_builtins(event)}
            self._connection.send(self.topics.named(event.kind), msgspec.json.encode(fields))
        label = self._label if self._label in listed else UNKNOWN
        activity = self.topics.activity, {"label": label, "moving": self._moving}
        health = self.topics.health, self._health
        # In this order, an entity is never available with a state that is not true.
        for topic, value in (health, activity) if self._health["state"] == "down" else (activity, health):
            self._retain(topic, value)

    def _send_discovery(self) -> None:
        if self.topics.discovery and self._listed is not None:
            self._retain(self.topics.discovery, describe(self._name, self._listed, self.topics))

    def _retain(self, topic: str, value: object) -> None:
        if self._retained.get(topic) != value:
            self._retained[topic] = value
            self._connection.send(topic, msgspec.json.encode(value), retain=True)
