"""A version as files: the form in which it is stored, exported and handed over by the worker.

Its arrays refer to labels by position, and each part is a .safetensors file:

    head, detectors    the closed-form head, and what finds the events
    taught, adapted    each label's count, takes, mean and variances, and a pooled covariance: from lessons; `adapt`
    traits             which features count for novelty, and which turn with the sensor
    counter            each cluster of counter-examples: its count, its mean, and whether it is `corrected`
    bearings, room     each label's mean vectors that turn with a worn sensor; under `csi`, its mean amplitudes
    trust, forecast    each label's recall within a sitting, and each feature's doubt; the gate's estimates and tests
    array_layout       as JSON, the `channels`, `units`, `rate` and label type that `Recognizer` was given
    network            weights; a method's own part holds its state
    memory             recorded windows, only for Replay + EWC

Format 1 has no `format_again`, `traits` or takes, and another `head`. It is converted when read.
"""

import hashlib
import re
import secrets
import time
from collections.abc import Callable, Container, Mapping
from typing import Annotated, TypeVar

import msgspec
import safetensors.numpy
from safetensors import SafetensorError

from harstream.errors import HarstreamError
from harstream_models.model import DETECTORS, EVENTS, Model, ModelMetadata
from harstream_models.upgrade import upgraded

FORMAT = 2
MANIFEST, GRAPH, ARRAYS = "manifest.json", "graph.onnx", ".safetensors"
MEMORY, ROOM, TAUGHT = f"memory{ARRAYS}", f"room{ARRAYS}", f"taught{ARRAYS}"
SERVING = (GRAPH, f"head{ARRAYS}")
BEARINGS = f"bearings{ARRAYS}"  # Serving reads them too, where a model has them.
EVENT_STATISTICS, EVENT_DETECTORS = EVENTS + ARRAYS, DETECTORS + ARRAYS  # Serving reads only the detectors.

FileName = Annotated[str, msgspec.Meta(pattern=rf"\A({re.escape(GRAPH)}|[a-z_]{{1,40}}{re.escape(ARRAYS)})\Z")]
T = TypeVar("T")


class DamagedError(HarstreamError):
    def __init__(self, message: str) -> None:
        super().__init__("storage", message)


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    metadata: ModelMetadata = msgspec.field(name="card")
    change: str  # The command that made this version.
    created: float
    parent: int | None = None
    # A random number for each label, which outlasts a rename: `forget` finds the label by it.
    lineage: dict[str, Annotated[int, msgspec.Meta(ge=0, lt=1 << 48)]] = {}
    forgot: tuple[int, ...] = ()  # The lineage of the label that this version was made to forget.
    taught: tuple[int, ...] = ()  # The lineage of the labels that the lesson which made this version showed.
    sha256: dict[FileName, str] = {}


class Bundle(msgspec.Struct, frozen=True):
    manifest: Manifest
    files: dict[FileName, bytes]

    def only(self, names: Container[str]) -> "Bundle":
        return Bundle(self.manifest, {name: content for name, content in self.files.items() if name in names})

    def version(self) -> Model:
        """With today's arrays, whatever the format of the files."""
        return upgraded(self.stored())

    def stored(self) -> Model:
        try:
            parts = {name.removesuffix(ARRAYS): data for name, data in self.files.items() if name != GRAPH}
            arrays = {part: safetensors.numpy.load(data) for part, data in parts.items()}
        except (SafetensorError, KeyError, ValueError, TypeError) as error:
            raise DamagedError(f"an array file cannot be read: {error}") from None
        return Model(self.manifest.metadata, self.files[GRAPH], arrays)


class _Sealed(msgspec.Struct):
    """The outside of a stored JSON file, which every later format keeps."""

    format: Annotated[int, msgspec.Meta(ge=1)]
    sha256: str = ""
    content: msgspec.Raw = msgspec.Raw(b"null")
    format_again: int = 1  # The checksum leaves the number out, and one flipped bit in it would look like a new format.


def pack(version: Model, manifest: Manifest) -> Bundle:
    files = {GRAPH: version.graph}
    for part, arrays in version.arrays.items():
        # safetensors writes an array's memory as it lies, whatever its strides.
        files[part + ARRAYS] = safetensors.numpy.save({name: array.copy("C") for name, array in arrays.items()})
    return Bundle(msgspec.structs.replace(manifest, sha256={name: _digest(files[name]) for name in files}), files)


def new_version(model: Model, change: str, lineage: Mapping[str, int]) -> Bundle:
    """The model as files. A label that `lineage` lacks gets a new number."""
    lineage = {label: lineage.get(label, secrets.randbits(48)) for label in model.metadata.all_labels}
    return pack(model, Manifest(metadata=model.metadata, change=change, created=time.time(), lineage=lineage))


def gather(read: Callable[[str], bytes | None]) -> Bundle:
    """Read and verify a version's files. Replay memory may be absent: people are free to delete it."""
    manifest, files = unseal(read(MANIFEST), Manifest, MANIFEST), {}
    if not set(SERVING) <= set(manifest.sha256):
        raise DamagedError(f"{MANIFEST} lists no graph or no head")
    if manifest.metadata.events and not {EVENT_STATISTICS, EVENT_DETECTORS} <= set(manifest.sha256):
        raise DamagedError(f"{MANIFEST} lists events, but not their files")
    for name, digest in manifest.sha256.items():
        if (content := read(name)) is None:
            if name != MEMORY:
                raise DamagedError(f"{name} is missing")
        elif _digest(content) == digest:
            files[name] = content
        else:
            raise DamagedError(f"{name} fails its checksum")
    return Bundle(manifest, files)


def seal(content: msgspec.Struct) -> bytes:
    """JSON with a format number and its own checksum: a flipped bit in a label or a number would still parse."""
    text = msgspec.json.encode(content)
    return msgspec.json.encode(_Sealed(FORMAT, _digest(text), msgspec.Raw(text), FORMAT)) + b"\n"


def unseal(text: bytes | None, kind: type[T], name: str) -> T:
    if text is None:
        raise DamagedError(f"{name} is missing")
    try:
        sealed = msgspec.json.decode(text, type=_Sealed)
        if sealed.format != sealed.format_again and (sealed.format <= FORMAT or sealed.format_again > 1):
            raise DamagedError(f"{name} states two formats")
        if sealed.format > FORMAT:
            message = f"the model has format {sealed.format}, and this harstream reads up to {FORMAT}; upgrade it"
            raise HarstreamError("bad_input", message)
        if _digest(bytes(sealed.content)) != sealed.sha256:
            raise DamagedError(f"{name} fails its checksum")
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{name} cannot be read: {error}") from None
    try:
        return msgspec.json.decode(sealed.content, type=kind)
    except (ValueError, RecursionError) as error:  # Not damage, so no reason to fall back or to set it aside.
        message = f"{name} is intact, but not as this harstream writes it ({error}); upgrade to the one that did"
        raise HarstreamError("bad_input", message) from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
