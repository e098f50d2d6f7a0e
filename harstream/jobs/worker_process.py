"""The daemon's handle on a worker process."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harstream.editing.result import Result
from harstream.errors import HarstreamError
from harstream.jobs.pipe import Advance, Failure, Pipe, Prepare, Task
from harstream.protocol.requests import Frame
from harstream_models.report import Progress


class WorkerProcess:
    def __init__(self, patience_s: float) -> None:
        """A worker that says nothing for `patience_s` during a task is taken to be hung."""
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
        with suppress(OSError):  # Low, but not idle: on a box with other jobs, an idle worker would never finish.
            os.sched_setscheduler(self._process.pid, os.SCHED_BATCH, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, self._process.pid, 10)
        with suppress(OSError):  # When memory runs out, the kernel should take the worker and leave the daemon.
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def prepare(self, letter: Prepare) -> None:
        with suppress(OSError):  # A dead worker is noticed when it is needed.
            self._pipe.send(letter)

    def perform(self, task: Task, frames: Sequence[Frame], progress: Progress) -> Result:
        try:
            self._pipe.send(task, frames)
            while True:
                match self._pipe.receive()[0]:
                    case Advance(share):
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
