"""MQTT: each stream's state and events on a broker, as a device that Home Assistant discovers."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import msgspec

from harstream.config.tables import Broker
from harstream.outputs import Host
from harstream.outputs.mqtt.commands import CommandRunner
from harstream.outputs.mqtt.connection import BrokerConnection
from harstream.outputs.mqtt.topics import StreamTopics, birth_topics, box_status, describe
from harstream.protocol.messages import Activity, Event, Health, Message, ModelState, Occupancy, Publish
from harstream_models import UNKNOWN

SETTLE_S = 1.0  # Home Assistant ignores a label until it has worked through the discovery that lists it.
EVENTS_KEPT = 256
MOTION_EVERY_S = 5  # Home Assistant stores every state, so it gets only the highest score of this time.


@asynccontextmanager
async def serve(host: Host, broker: Broker) -> AsyncIterator[Publish]:
    publisher = _Publisher(host, broker)
    try:
        yield publisher.publish
    finally:
        await publisher.close()


class _Publisher:
    def __init__(self, host: Host, broker: Broker) -> None:
        self._host, self._broker = host, broker
        self._devices: dict[str, Device] = {}
        self._births = birth_topics(broker)
        self._commands = CommandRunner(host) if broker.commands else None
        streams = StreamTopics(broker, "+")
        commands = streams.command("+") if broker.commands else None
        self._connection = BrokerConnection(
            broker, box_status(broker), streams.health, self._births, self._announce, self._on_message, commands
        )

    def publish(self, message: Message) -> None:
        if isinstance(message, ModelState):  # These come after each swap, and every few seconds.
            self._review(message.model)
        elif device := self._devices.get(message.stream):
            device.publish(message)
        else:
            self._devices[message.stream] = Device(message.stream, self._host, self._broker, self._connection)
            self.publish(message)

    async def close(self) -> None:
        if self._commands:
            self._commands.close()
        for device in self._devices.values():
            device.close()
        await self._connection.close()

    def _review(self, model: str) -> None:
        for name, device in list(self._devices.items()):
            if state := self._host.model(name):
                if state.model == model:
                    device.update()
            elif name not in self._host.config.streams:
                self._devices.pop(name).close()
                self._erase(device.topics)

    def _announce(self) -> None:
        """A broker that has restarted may have lost everything, and one that has not still holds an old state."""
        for name in self._host.config.streams.keys() - self._devices.keys():
            self._devices[name] = Device(name, self._host, self._broker, self._connection)
        for device in self._devices.values():
            device.announce()
        self._connection.send(box_status(self._broker), b"online", retain=True)

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic in self._births:
            if payload == b"online" and not retained:
                self._announce()
            return
        _, _, level, *_, leaf = topic.split("/")
        topics = StreamTopics(self._broker, level)
        if self._commands and topic == topics.command(leaf):
            self._commands.take(topics.stream, leaf, payload, retained)
        elif retained and topics.stream not in self._devices and topics.stream not in self._host.config.streams:
            self._erase(topics)  # Left by an earlier run. Once we are online, its last state would look true.

    def _erase(self, topics: StreamTopics) -> None:
        for topic in filter(None, (topics.discovery, topics.activity, topics.occupancy, topics.health)):
            self._connection.send(topic, b"", retain=True)


class _Labels(NamedTuple):
    activities: tuple[str, ...] = ()
    events: tuple[str, ...] = ()


class Device:
    """One stream as the broker sees it. Only changes are sent, in an order that Home Assistant accepts."""

    def __init__(self, name: str, host: Host, broker: Broker, connection: BrokerConnection) -> None:
        self.topics = StreamTopics.of(broker, name)
        self._name, self._host, self._connection = name, host, connection
        self._label, self._moving = UNKNOWN, False
        self._began = 0.0
        self._labels: _Labels | None = None  # The model's. They are kept for the last state, after a stop.
        self._health: dict[str, object] = {"state": "down", "reason": "starting", "drifted": False}
        self._occupancy: dict[str, object] = {"occupied": None, "sensitivity": None}
        self._peak, self._peak_sent = 0, -math.inf
        self._events: deque[Event] = deque(maxlen=EVENTS_KEPT)
        self._listed: _Labels | None = None  # The labels that Home Assistant has been told of.
        self._retained: dict[str, object] = {}
        self._next: asyncio.Handle | None = None

    def publish(self, message: Activity | Event | Health | Occupancy) -> None:
        match message:
            case Activity():
                if message.motion is not None:
                    self._send_peak(message.motion)
                if message.moving == self._moving:
                    return
                self._moving = message.moving
            case Event(kind="start"):
                self._label, self._began = message.label, message.time
                self._queue(message)
            case Event(kind="end"):
                if message.label == self._label:  # Otherwise `_relist` has ended it already.
                    self._end(message)
            case Event():
                self._queue(message)
            case Occupancy():
                self._occupancy = {"occupied": message.occupied, "sensitivity": message.sensitivity}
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

    def _send_peak(self, motion: int) -> None:
        self._peak, now = max(self._peak, motion), time.monotonic()
        if now - self._peak_sent >= MOTION_EVERY_S:
            self._connection.send(self.topics.named("motion"), msgspec.json.encode({"motion": self._peak}))
            self._peak, self._peak_sent = 0, now

    def _read_labels(self) -> None:
        if model := self._host.model(self._name):
            self._labels = _Labels(model.labels, model.events)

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
        if labels is not None and self._label not in (*labels.activities, UNKNOWN):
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
        listed, events = self._listed or _Labels()
        while self._events and self._events[0].label in (events if self._events[0].kind == "once" else listed):
            event = self._events.popleft()
            fields = {"event_type": event.label, **msgspec.to_builtins(event)}
            self._connection.send(self.topics.named(event.kind), msgspec.json.encode(fields))
        label = self._label if self._label in listed else UNKNOWN
        live = {self.topics.activity: {"label": label, "moving": self._moving}, self.topics.occupancy: self._occupancy}
        health = {self.topics.health: self._health}
        # In this order, an entity is never available with a state that is not true.
        for topic, value in (health | live if self._health["state"] == "down" else live | health).items():
            self._retain(topic, value)

    def _send_discovery(self) -> None:
        if self.topics.discovery and self._listed is not None:
            self._retain(self.topics.discovery, describe(self._name, *self._listed, self.topics))

    def _retain(self, topic: str, value: object) -> None:
        if self._retained.get(topic) != value:
            self._retained[topic] = value
            self._connection.send(topic, msgspec.json.encode(value), retain=True)
