"""Finds feature extractors, encoders and methods by name: built in, or from another package's entry points.

Nothing is imported until it is used, and entry points are scanned only for a name that is not built in.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from harstream_models import ModelError

ATTENTION, NO_ENCODER, CLOSED_FORM = "attention", "none", "closed-form"


@dataclass(frozen=True)
class Registry:
    noun: str
    group: str  # Of entry points.
    built_in: dict[str, str]  # Import paths within this package.
    takes_paths: bool = False  # Whether a name may itself be an import path, "package.module:Class".

    def installed(self) -> dict[str, str]:
        """The import paths of other packages' plug-ins, by name."""
        from importlib.metadata import entry_points  # It is slow to import, and most lessons never need it.

        found = {point.name: point.value for point in entry_points(group=self.group)}
        return {name: path for name, path in found.items() if name not in self.built_in}

    def load(self, name: str) -> Any:
        if name in self.built_in:
            return pkgutil.resolve_name(f"harstream_models.{self.built_in[name]}")
        if not (path := name if self.takes_paths and ":" in name else self.installed().get(name)):
            choices = ", ".join([*self.built_in, *self.installed()])
            raise ModelError(f"there is no {self.noun} '{name}'; choose from {choices}, or install its package")
        with self.blaming(name):
            return pkgutil.resolve_name(path)

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Turns a plug-in's failure into an error that names the plug-in. A built-in's failure stays a bug."""
        try:
            yield
        except Exception as error:
            if name in self.built_in or isinstance(error, ModelError | MemoryError):
                raise
            raise ModelError(f"the {self.noun} '{name}' does not work: {type(error).__name__}: {error}") from error


FEATURES = Registry(
    "feature extractor", "harstream.features", {"imu": "features.imu:ImuFeatures", "csi": "features.csi:CsiFeatures"}
)
ENCODERS = Registry(
    "network",
    "harstream.encoders",
    {
        ATTENTION: "encoders.attention:AttentionEncoder",
        "resnet1d": "encoders.resnet:ResNet",
        "resnet1d-slim": "encoders.resnet:SlimResNet",
    },
    takes_paths=True,
)
METHODS = Registry(
    "method",
    "harstream.methods",
    {
        "supervised": "methods.supervised",
        "consense": "methods.consense",
        CLOSED_FORM: "methods.closed_form",
        "replay-ewc": "methods.replay",
        "affar": "methods.affar",
        "cosmo": "methods.cosmo",
    },
)


def owner_of(table: str, network: str) -> tuple[Registry, str] | None:
    """The plug-in whose settings a recipe's table holds: the entry point of that name, or the network's class."""
    if network.partition(":")[2] == table:
        return ENCODERS, network
    return next(((one, table) for one in (FEATURES, ENCODERS, METHODS) if table in one.installed()), None)


def load_owner(table: str, network: str) -> Any:
    if not (owner := owner_of(table, network)):
        raise ModelError(f"no installed plug-in takes the recipe's table [{table}]")
    return owner[0].load(owner[1])


def has_torch() -> bool:
    return find_spec("torch") is not None
