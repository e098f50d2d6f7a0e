"""Finds feature extractors, encoders and methods by name: built in, or from another package's entry points."""

from importlib.util import find_spec
from typing import Any

from harstream_common.plugins import Registry
from harstream_models import ModelError

ATTENTION, NO_ENCODER, CLOSED_FORM = "attention", "none", "closed-form"


def _registry(noun: str, group: str, built_in: dict[str, str], *, takes_paths: bool = False) -> Registry:
    paths = {name: f"harstream_models.{path}" for name, path in built_in.items()}
    return Registry(noun, group, paths, ModelError, takes_paths)


FEATURES = _registry(
    "feature extractor", "harstream.features", {"imu": "features.imu:ImuFeatures", "csi": "features.csi:CsiFeatures"}
)
ENCODERS = _registry(
    "network",
    "harstream.encoders",
    {
        ATTENTION: "encoders.attention:AttentionEncoder",
        "resnet1d": "encoders.resnet:ResNet",
        "resnet1d-slim": "encoders.resnet:SlimResNet",
    },
    takes_paths=True,
)
METHODS = _registry(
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
