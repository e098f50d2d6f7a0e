"""The worker process: does one job at low priority and exits, so that torch never stalls or swells the daemon."""

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from harstream.editing.editor import Editor
from harstream.jobs.worker_process import Failure, Pipe, Prepare, ProgressReport, Task, WorkerMessage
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
                    with suppress(ModelError):  # The task will raise the same error, and report it.
                        teaching.prepare(metadata, method)
                case Task() as task, frames:
                    pipe.send(_perform(task, frames, pipe))


def _perform(task: Task, frames: list[bytes], pipe: Pipe) -> WorkerMessage:
    reported = time.monotonic()

    def progress(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > PROGRESS_EVERY_S:
            reported = time.monotonic()
            pipe.send(ProgressReport(float(share)))

    try:
        return Editor(ModelFolder(Path(task.folder)), task.base, progress, task.recipe).perform(task.request, frames)
    except Exception as error:
        return Failure(Problem.of(error))


def _die_with_the_daemon() -> None:
    """Standard input is a pipe that only the daemon holds, so it closes however the daemon ends."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
