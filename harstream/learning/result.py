"""What a change came to, before it is stored."""

import msgspec

from harstream.store.bundle import Bundle
from harstream.store.writer import ModelWriter
from harstream_models.report import Report


class Result(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    bundle: Bundle | None = None  # None if the gate rejected the lesson.
    report: Report | None = None
    existing: int | None = None  # The bundle is this stored version.
    purge: str | None = None  # A label that no other version may keep.

    def store(self, writer: ModelWriter) -> int:
        assert self.bundle
        if self.existing is None:
            return writer.commit(self.bundle, purge=self.purge)
        writer.point_at(self.existing)
        return self.existing
