"""Activity recognition on live WiFi CSI and IMU streams, which learns while it runs."""

from harstream.client import Client
from harstream.errors import HarstreamError

__all__ = ["Client", "HarstreamError"]
