"""The daemon's handle on a worker process, and the messages that pass between the two."""

import os
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from harstream.editing.result import Result
from harstream.errors import HarstreamError
from harstream.protocol.messages import Problem
from harstream.protocol.requests import Frame, Work
from harstream_models.model import ModelMetadata
from harstream_models.recipe import Recipe
from harstream_models.report import Progress

_LENGTH = struct.Struct("<Q")


class Prepare(msgspec.Struct, tag=True):
    metadata: ModelMetadata | None
    method: str | None


class Task(msgspec.Struct, tag=True):
    request: Work
    folder: str
    base: int
    recipe: Recipe


class ProgressReport(msgspec.Struct, tag=True):
    progress: float


class Failure(msgspec.Struct, tag=True):
    problem: Problem


WorkerMessage = Prepare | Task | ProgressReport | Failure | Result
_DECODER = msgspec.msgpack.Decoder(WorkerMessage)


class Pipe:
    """Carries a message and its frames. Frames bypass the encoder, whose copying would hold the GIL."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._incoming = connection, connection.makefile("rb")

    def send(self, message: WorkerMessage, frames: Sequence[Frame] = ()) -> None:
        if isinstance(message, Result):  # Its files travel as frames, so they are taken out of it.
            frames = [content for bundle in message.bundles for content in bundle.files.values()]
            for bundle in message.bundles:
                bundle.files.update(dict.fromkeys(bundle.files, b""))
        self._connection.sendall(_LENGTH.pack(1 + len(frames)))
        for frame in (msgspec.msgpack.encode(message), *frames):
            self._connection.sendall(_LENGTH.pack(len(frame)))
            self._connection.sendall(frame)

    def receive(self) -> tuple[WorkerMessage, list[bytes]]:
        head, *frames = (self._read(self._number()) for _ in range(self._number()))
        message: WorkerMessage = _DECODER.decode(head)
        if isinstance(message, Result):
            places = [(bundle.files, name) for bundle in message.bundles for name in bundle.files]
            for (files, name), frame in zip(places, frames, strict=True):
                files[name] = frame
        return message, frames

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()

    def _number(self) -> Any:
        return _LENGTH.unpack(self._read(_LENGTH.size))[0]

    def _read(self, size: int) -> bytes:
        if len(data := self._incoming.read(size)) < size:
            raise EOFError
        return data


class WorkerProcess:
    def __init__(self, patience_s: float) -> None:
        """A worker that sends nothing for `patience_s` during a task is taken to be hung."""
        self._patience_s = patience_s
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "harstream.jobs.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the daemon, which then ends the worker.
            )
        ours.settimeout(patience_s)
        self._pipe = Pipe(ours)
        with suppress(OSError):  # The priority is low but not idle, because on a busy box idle work never finishes.
            os.sched_setscheduler(self._process.pid, os.SCHED_BATCH, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, self._process.pid, 10)
        with suppress(OSError):  # When memory runs out, the kernel should take the worker and leave the daemon.
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def prepare(self, message: Prepare) -> None:
        with suppress(OSError):  # A dead worker is noticed when it is needed.
            self._pipe.send(message)

    def perform(self, task: Task, frames: Sequence[Frame], progress: Progress) -> Result:
        try:
            self._pipe.send(task, frames)
            while True:
                match self._pipe.receive()[0]:
                    case ProgressReport(share):
                        progress(share)
                    case Failure(problem):
                        raise HarstreamError(problem.code, problem.message)
                    case Result() as result:
                        return result
        except TimeoutError:
            raise HarstreamError("failed", f"the worker made no progress for {self._patience_s:g} s") from None
        except (EOFError, ConnectionError):
            status = self._process.wait()
            cause = "was killed, perhaps for lack of memory" if status == -signal.SIGKILL else f"died ({status})"
            raise HarstreamError("failed", f"the worker {cause}") from None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with self._process:
            self.kill()
        self._pipe.close()
