"""The names of the topics."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Self
from urllib.parse import quote, unquote

from harstream.config.broker import Broker


def box_status(broker: Broker) -> str:
    return f"harstream/{broker.box}/status"


@dataclass(frozen=True)
class StreamTopics:
    broker: Broker
    level: str

    @classmethod
    def of(cls, broker: Broker, stream: str) -> Self:
        """+ and # are wildcards, and a broker may hang up on a character that is not printable."""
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
    def id(self) -> str:
        """Home Assistant allows few characters here, and a stream's name may have any."""
        return f"harstream_{sha256(self.named('').encode()).hexdigest()[:16]}"

    @property
    def discovery(self) -> str | None:
        return f"{self.broker.discovery_prefix}/device/{self.id}/config" if self.broker.discovery_prefix else None

    def named(self, leaf: str) -> str:
        return f"harstream/{self.broker.box}/{self.level}/{leaf}"
