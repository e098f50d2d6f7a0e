"""MQTT: each stream's state and events on a broker, as a device that Home Assistant discovers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from harstream.config.tables import Broker
from harstream.outputs import Host
from harstream.outputs.mqtt.connection import BrokerConnection
from harstream.outputs.mqtt.device import Device
from harstream.outputs.mqtt.topics import StreamTopics, birth_topics, box_status
from harstream.protocol.messages import Message, ModelState, Publish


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
        leftovers = StreamTopics(broker, "+").health
        self._connection = BrokerConnection(
            broker, box_status(broker), leftovers, self._births, self._announce, self._on_message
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
        elif retained:  # Left by an earlier run. Once we are online, a removed stream's last state would look true.
            topics = StreamTopics(self._broker, topic.split("/")[-2])
            if topics.stream not in self._devices and topics.stream not in self._host.config.streams:
                self._erase(topics)

    def _erase(self, topics: StreamTopics) -> None:
        for topic in filter(None, (topics.discovery, topics.activity, topics.health)):
            self._connection.send(topic, b"", retain=True)
