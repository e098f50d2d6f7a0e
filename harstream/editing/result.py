"""The result of a change to a model, before it is stored."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from harstream.store.bundle import Bundle
from harstream.store.writer import ModelWriter, Purge, writing
from harstream_models.report import Report


class Result(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    bundle: Bundle | None = None  # None if the gate rejected the lesson.
    report: Report | None = None
    existing: int | None = None  # The bundle is this stored version.
    purge: Purge | None = None
    renamed: dict[str, str | None] = {}  # What became of each name that is given up: a new one, or None if forgotten.
    copies: dict[str, "Result"] = {}  # What a forget does to each folder that a restore has set aside.

    @property
    def bundles(self) -> list[Bundle]:
        own = [bundle for bundle in (self.bundle, *(self.purge.rewritten.values() if self.purge else ())) if bundle]
        return own + [bundle for copy in self.copies.values() for bundle in copy.bundles]

    def store(self, writer: ModelWriter, on_current: Callable[[int], None] = lambda _number: None) -> int:
        """`on_current` is called with the version as soon as it is durable, even if the purge then fails."""
        assert self.bundle
        for path, result in self.copies.items():  # These go first, so that a forget which fails can be repeated.
            with writing(Path(path)) as copy:
                result.store(copy)
        number = writer.point_at(self.existing) if self.existing else writer.commit(self.bundle, self.purge)
        on_current(number)
        if self.purge:
            writer.confirm_purge()
        return number
