"""What the learner thread and its worker process say to each other."""

import socket
import struct
from collections.abc import Sequence
from typing import Any

import msgspec

from harstream.editing.result import Result
from harstream.protocol.messages import Problem
from harstream.protocol.requests import Change, Frame
from harstream_models.model import ModelMetadata
from harstream_models.recipe import Recipe

_LENGTH = struct.Struct("<Q")


class Prepare(msgspec.Struct, tag=True):
    metadata: ModelMetadata | None
    method: str | None


class Task(msgspec.Struct, tag=True):
    request: Change
    folder: str
    base: int
    recipe: Recipe


class Advance(msgspec.Struct, tag=True):
    progress: float


class Failure(msgspec.Struct, tag=True):
    problem: Problem


Letter = Prepare | Task | Advance | Failure | Result
_DECODER = msgspec.msgpack.Decoder(Letter)


class Pipe:
    """A letter and its frames. Frames bypass the encoder, whose copying would hold the serving thread's GIL."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._incoming = connection, connection.makefile("rb")

    def send(self, letter: Letter, frames: Sequence[Frame] = ()) -> None:
        if isinstance(letter, Result):  # Its files are handed over, and it is left without them.
            frames = [content for bundle in letter.bundles for content in bundle.files.values()]
            for bundle in letter.bundles:
                bundle.files.update(dict.fromkeys(bundle.files, b""))
        self._connection.sendall(_LENGTH.pack(1 + len(frames)))
        for frame in (msgspec.msgpack.encode(letter), *frames):
            self._connection.sendall(_LENGTH.pack(len(frame)))
            self._connection.sendall(frame)

    def receive(self) -> tuple[Letter, list[bytes]]:
        head, *frames = (self._read(self._number()) for _ in range(self._number()))
        letter: Letter = _DECODER.decode(head)
        if isinstance(letter, Result):
            places = [(bundle.files, name) for bundle in letter.bundles for name in bundle.files]
            for (files, name), frame in zip(places, frames, strict=True):
                files[name] = frame
        return letter, frames

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()

    def _number(self) -> Any:
        return _LENGTH.unpack(self._read(_LENGTH.size))[0]

    def _read(self, size: int) -> bytes:
        if len(data := self._incoming.read(size)) < size:
            raise EOFError
        return data
