"""Activity recognition on live WiFi CSI and IMU streams, which learns while it runs."""

# Every command passes through this file before it can catch Ctrl-C, so nothing is imported until it is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from harstream.api import Recognizer
    from harstream.client import Client
    from harstream.datasets.signals import read_dataset
    from harstream.errors import HarstreamError
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


_MODULES = {"Client": "client", "HarstreamError": "errors", "Recognizer": "api", "read_dataset": "datasets.signals"}
__all__ = ["Client", "HarstreamError", "Recognizer", "read_dataset"]
