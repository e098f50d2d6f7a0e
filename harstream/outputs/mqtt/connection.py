"""The connection to the broker. paho's thread does all the waiting, so a dead broker costs serving nothing."""

import asyncio
import logging
import ssl
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from harstream.config.tables import Broker
from harstream.errors import HarstreamError

log = logging.getLogger(__name__)

KEEPALIVE_S = 20
LONGEST_RETRY_S = 15
BACKLOG = 5000  # Messages that the broker has not taken. Further ones are dropped, and the state is sent anew later.
DISCONNECT_S = 1.0


class BrokerConnection:
    """Sends at most once, so that no event waits out an outage and fires late. Callbacks run on the serving thread.

    On each connection, `on_message` gets what is retained under `leftovers`, and only then is `on_ready` called.
    A message under `commands` keeps its sender's retain flag, which takes MQTT 5.
    """

    def __init__(
        self,
        broker: Broker,
        status_topic: str,
        leftovers: str,
        subscriptions: Iterable[str],
        on_ready: Callable[[], None],
        on_message: Callable[[str, bytes, bool], None],
        commands: str | None = None,
    ) -> None:
        assert broker.port
        self.connected = False
        self._status_topic, self._leftovers, self._subscriptions = status_topic, leftovers, subscriptions
        self._on_ready, self._on_message, self._commands = on_ready, on_message, commands
        self._where, self._problem = f"the MQTT broker at {broker.host}:{broker.port}", ""
        self._unsent, self._behind = 0, False
        self._loop, self._disconnected = asyncio.get_running_loop(), asyncio.Event()
        self._client = client = _client(broker)
        client.will_set(status_topic, b"offline", qos=1, retain=True)
        client.on_connect = lambda _client, _data, _flags, reason, _more: self._soon(self._on_connect, reason)
        client.on_connect_fail = lambda *_: self._soon(self._report, f"cannot be reached: {sys.exception()}")
        client.on_disconnect = lambda *_: self._soon(self._on_disconnect)
        client.on_unsubscribe = lambda *_: self._soon(on_ready)
        client.on_publish = lambda *_: self._soon(self._on_sent)
        client.on_message = lambda _client, _data, message: self._soon(self._deliver, message)
        client.reconnect_delay_set(1, LONGEST_RETRY_S)
        client.connect_async(broker.host, broker.port, KEEPALIVE_S)
        client.loop_start()

    def send(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        self._behind |= self._unsent >= BACKLOG
        if self.connected and not self._behind:
            self._unsent += 1
            self._client.publish(topic, payload, retain=retain)

    async def close(self) -> None:
        """paho's thread is not joined: it may be in a look-up or a handshake that nothing can cut short."""
        was_connected, self.connected = self.connected, False
        self._client.on_connect = self._client.on_connect_fail = self._client.on_unsubscribe = None
        self._client.on_message = None
        self._client.on_disconnect = lambda *_: self._soon(self._disconnected.set)
        if was_connected:
            self._client.publish(self._status_topic, b"offline", retain=True)  # A clean disconnect cancels the will.
        self._client.disconnect()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._disconnected.wait(), DISCONNECT_S if was_connected else 0)

    def _soon(self, callback: Callable[..., object], *arguments: Any) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _on_connect(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            outdated = self._commands and str(reason) == "Unsupported protocol version"
            advice = "`commands` needs MQTT 5" if outdated else "check username and password_file"
            self._report(f"refuses us: {reason}; {advice} in [mqtt]")
            return
        log.info("connected to %s", self._where)
        self.connected, self._problem, self._unsent, self._behind = True, "", 0, False
        self._client.subscribe([(topic, 0) for topic in (self._leftovers, *self._subscriptions)])
        if self._commands:
            self._client.subscribe(self._commands, options=SubscribeOptions(retainAsPublished=True))
        self._client.unsubscribe(self._leftovers)  # The broker's answer comes after the retained messages.

    def _on_disconnect(self) -> None:
        if self.connected:
            self._report("has gone, or another daemon has connected with the same `box`")
        elif not self._problem.startswith("refuses"):
            self._report("hangs up without an answer; check port, tls and cert_file in [mqtt]")
        self.connected = False

    def _on_sent(self) -> None:
        self._unsent -= 1
        if self._behind and not self._unsent:
            self._behind = False
            self._on_ready()

    def _deliver(self, message: MQTTMessage) -> None:
        self._on_message(message.topic, bytes(message.payload), message.retain)

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("%s %s; trying again", self._where, problem)
        self._problem = problem


def _client(broker: Broker) -> Client:
    protocol = MQTTProtocolVersion.MQTTv5 if broker.commands else MQTTProtocolVersion.MQTTv311
    client = Client(CallbackAPIVersion.VERSION2, client_id=f"harstream-{broker.box}", protocol=protocol)
    if broker.username:
        password = broker.password_file and Path(broker.password_file).read_text("utf-8-sig", "replace").rstrip("\n")
        client.username_pw_set(broker.username, password)
    if broker.tls:
        try:
            context = ssl.create_default_context(cafile=broker.ca_file)
            if broker.cert_file:
                context.load_cert_chain(broker.cert_file, broker.key_file, password="")  # Never ask at a terminal.
        except OSError as error:
            advice = "ca_file, cert_file and key_file must be readable PEM files, with no passphrase"
            raise HarstreamError("bad_input", f"mqtt: {advice}: {error.strerror}") from None
        client.tls_set_context(context)
    return client
