"""The options that say where a data set keeps its labels and its people."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from harstream.datasets.layouts import DataSet


@Parameter(name="*", group=Group("Data set", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class TagColumns:
    label_column: str | None = None
    """The column that holds each row's label, by name or by number from 1. It is never a channel."""
    domain_column: str | None = None
    """The column that holds each row's person or room, by name or number."""

    def at(self, path: Path) -> "DataSet":
        from harstream.datasets.layouts import DataSet

        return DataSet(path=path, **asdict(self))


@Parameter(name="*", group=Group("Data set", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Labelling(TagColumns):
    domains: bool = False
    """The layout is `DATA/<person or room>/<label>/<recording>`."""
    skip_label: tuple[str, ...] = ()
    """A label that stands for none, such as 0 between activities. It may be repeated."""
    unknown_label: tuple[str, ...] = ()
    """A label that stands for ordinary life, and is taught as `unknown`. It may be repeated."""


TAG_COLUMNS, LABELLING = TagColumns(), Labelling()
