"""MQTT: each stream's state and events on a broker, as a device that Home Assistant discovers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from harstream.config.broker import Broker
from harstream.daemon.runtime import Runtime
from harstream.outputs.mqtt import discovery
from harstream.outputs.mqtt.connection import Link
from harstream.outputs.mqtt.device import Device
from harstream.outputs.mqtt.topics import StreamTopics, box_status
from harstream.protocol.messages import Message, ModelState, Publish


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[Publish]:
    assert runtime.config.mqtt
    box = _Box(runtime, runtime.config.mqtt)
    try:
        yield box.hear
    finally:
        await box.close()


class _Box:
    def __init__(self, runtime: Runtime, broker: Broker) -> None:
        self._runtime, self._broker = runtime, broker
        self._devices: dict[str, Device] = {}
        self._births = discovery.birth_topics(broker)
        leftovers = StreamTopics(broker, "+").health
        self._link = Link(broker, box_status(broker), leftovers, self._births, self._announce, self._on_message)

    def hear(self, message: Message) -> None:
        if isinstance(message, ModelState):  # These come after each swap, and every few seconds.
            self._review(message.model)
        elif device := self._devices.get(message.stream):
            device.hear(message)
        else:
            self._devices[message.stream] = Device(message.stream, self._runtime, self._broker, self._link)
            self.hear(message)

    async def close(self) -> None:
        for device in self._devices.values():
            device.close()
        await self._link.close()

    def _review(self, model: str) -> None:
        for name, device in list(self._devices.items()):
            if stream := self._runtime.streams.get(name):
                if stream.slot.name == model:
                    device.update()
            elif name not in self._runtime.config.streams:
                self._devices.pop(name).close()
                self._erase(device.topics)

    def _announce(self) -> None:
        """A broker that has restarted may have lost everything, and one that has not still holds an old state."""
        for name in self._runtime.config.streams.keys() - self._devices.keys():
            self._devices[name] = Device(name, self._runtime, self._broker, self._link)
        for device in self._devices.values():
            device.announce()
        self._link.send(box_status(self._broker), b"online", retain=True)

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic in self._births:
            if payload == b"online" and not retained:
                self._announce()
        elif retained:  # Left by an earlier run. Once we are online, a removed stream's last state would look true.
            topics = StreamTopics(self._broker, topic.split("/")[-2])
            if topics.stream not in self._devices and topics.stream not in self._runtime.config.streams:
                self._erase(topics)

    def _erase(self, topics: StreamTopics) -> None:
        for topic in filter(None, (topics.discovery, topics.activity, topics.health)):
            self._link.send(topic, b"", retain=True)
