"""Activity recognition on live WiFi CSI and IMU streams, which learns while it runs."""

# Every command passes through this file before it can catch Ctrl-C, so nothing is imported until it is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from harstream.client import Client
    from harstream.errors import HarstreamError
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from harstream import client

        return getattr(client, name)


__all__ = ["Client", "HarstreamError"]
