"""The errors that users see. Each has a code for programs and a message for people."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Code = Literal["bad_request", "bad_input", "not_found", "limit", "busy", "storage", "unreachable", "failed"]
USERS_OWN: frozenset[Code] = frozenset({"bad_request", "bad_input", "not_found", "limit"})  # Caused by the user.
_NO_MEMORY = ("allocate memory", "failed to map segment", "bad_alloc")  # As torch, the loader and C++ say it.


class HarstreamError(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message


@contextmanager
def storing(place: str) -> Iterator[None]:
    """Turns a failure of the disk into a `storage` error, which gives `place` and then the cause."""
    try:
        yield
    except OSError as error:
        raise HarstreamError("storage", f"{place}: {error.strerror}") from None


def explained(error: BaseException) -> HarstreamError | None:
    """The error as users should see it, or None if it is a fault of ours."""
    if isinstance(error, HarstreamError):
        return error
    # Imported here because they bring numpy, which `status` and `--help` should not wait for.
    from harstream_adapters import SensorError
    from harstream_models import ModelError

    match error:
        case SensorError() | ModelError():
            return HarstreamError("bad_input", str(error))
        case _ if isinstance(error, MemoryError) or any(sign in str(error) for sign in _NO_MEMORY):
            return HarstreamError("failed", "out of memory; try less data at a time, or the closed-form method")
        case OSError(filename=str(name), strerror=str(cause)):
            return HarstreamError("bad_input" if isinstance(error, FileNotFoundError) else "failed", f"{name}: {cause}")
    return None
