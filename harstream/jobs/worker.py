"""The worker process: does one job at low priority and exits, so that torch never stalls or swells the daemon."""

import os
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from harstream.editing.editor import Editor
from harstream.errors import HarstreamError, explained
from harstream.jobs.pipe import Advance, Failure, Letter, Pipe, Prepare, Task
from harstream.protocol.messages import Problem
from harstream.store.folder import ModelFolder
from harstream_models import ModelError, teaching

PROGRESS_EVERY_S = 0.2


def main() -> None:
    threading.Thread(target=_die_with_the_daemon, daemon=True).start()
    pipe = Pipe(socket.socket(fileno=int(sys.argv[1])))
    with suppress(EOFError, ConnectionError):
        while True:
            match pipe.receive():
                case Prepare(metadata, method), _:
                    with suppress(ModelError):  # The task will say it again, to somebody who is listening.
                        teaching.prepare(metadata, method)
                case Task() as task, frames:
                    pipe.send(_perform(task, frames, pipe))


def _perform(task: Task, frames: list[bytes], pipe: Pipe) -> Letter:
    reported = time.monotonic()

    def progress(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > PROGRESS_EVERY_S:
            reported = time.monotonic()
            pipe.send(Advance(float(share)))

    try:
        return Editor(ModelFolder(Path(task.folder)), task.base, progress, task.recipe).perform(task.request, frames)
    except Exception as error:
        if (known := explained(error)) is None:
            traceback.print_exc()
            known = HarstreamError("failed", f"internal error: {error!r}")
        return Failure(Problem(known.code, known.message))


def _die_with_the_daemon() -> None:
    """Standard input is a pipe that only the daemon holds, so it closes however the daemon ends."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
