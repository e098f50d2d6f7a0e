"""What a change came to, before it is stored."""

from collections.abc import Callable

import msgspec

from harstream.store.bundle import Bundle
from harstream.store.writer import ModelWriter
from harstream_models.report import Report


class Result(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    bundle: Bundle | None = None  # None if the gate rejected the lesson.
    report: Report | None = None
    existing: int | None = None  # The bundle is this stored version.
    purge: frozenset[int] = frozenset()  # Versions that must be gone when this one is stored.

    def store(self, writer: ModelWriter, on_current: Callable[[int], None] = lambda _number: None) -> int:
        """`on_current` hears of the version as soon as it is durable, even if the purge then fails."""
        assert self.bundle
        number = writer.point_at(self.existing) if self.existing else writer.commit(self.bundle, self.purge)
        on_current(number)
        if self.purge:
            writer.confirm_purge()
        return number
