"""Finds a part by its name: built in, or from another package's entry points.

Nothing is imported until it is used, and entry points are scanned only for a name that is not built in.
"""

import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Registry:
    noun: str
    group: str  # The group of entry points.
    built_in: Mapping[str, str]  # Import paths, by name. A plug-in cannot replace one of these.
    error: type[Exception]  # What users get for a part that is missing or broken.
    takes_paths: bool = False  # Whether a name may itself be an import path, "package.module:Class".
    callables: tuple[str, ...] = ()  # The functions and classes that every plug-in must have.

    def installed(self) -> dict[str, str]:
        """The import paths of other packages' plug-ins, by name."""
        if not any(_may_offer(Path(place), self.group) for place in sys.path):
            return {}
        from importlib.metadata import entry_points

        found = {point.name: point.value for point in entry_points(group=self.group)}
        return {name: found[name] for name in sorted(found) if name not in self.built_in}

    def load(self, name: str) -> Any:
        if name in self.built_in:
            return _resolve(self.built_in[name])
        if not (path := name if self.takes_paths and ":" in name else self.installed().get(name)):
            choices = ", ".join([*self.built_in, *self.installed()])
            raise self.error(f"there is no {self.noun} '{name}'; choose from {choices}, or install its package")
        with self.blaming(name):
            found = _resolve(path)
        for member in self.callables:
            if not callable(getattr(found, member, None)):
                raise self.error(f"the {self.noun} '{name}' does not work: it has no `{member}`")
        return found

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Turns a plug-in's failure into an error that names the plug-in. A built-in's failure stays a bug."""
        try:
            yield
        except Exception as error:
            if name in self.built_in or isinstance(error, (self.error, MemoryError)):
                raise
            cause = f"{type(error).__name__}: {error}"
            raise self.error(f"the {self.noun} '{name}' does not work: {cause}") from error


def _may_offer(place: Path, group: str) -> bool:
    """A quick look, because `importlib.metadata` takes 20 ms to load and to scan, and mostly finds nothing."""
    try:
        files = place.glob("*-info/entry_points.txt")
        return place.is_file() or place.suffix == ".egg" or any(group.encode() in path.read_bytes() for path in files)
    except OSError:
        return True


def _resolve(path: str) -> Any:
    """Without a colon, pkgutil would take a module that fails to import for a missing attribute."""
    return pkgutil.resolve_name(path if ":" in path else f"{path}:")
