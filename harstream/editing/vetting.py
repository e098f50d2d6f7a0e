"""Has an imported model, which anybody may have made, tried out in a process that may die of it."""

import signal
import subprocess
import sys

from harstream.errors import HarstreamError

PASSED = "passed"


def vet(archive: bytes) -> None:
    """The trial names each step before it takes it, so its last line is the verdict however it ends."""
    command = [sys.executable, "-P", "-m", "harstream.editing.trial"]
    trial = subprocess.run(command, input=archive, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=False)
    last = trial.stdout.decode(errors="replace").rstrip().rpartition("\n")[2] or "starting its trial"
    if trial.returncode == 0 and last == PASSED:
        return
    if trial.returncode == -signal.SIGPROF:
        raise HarstreamError("limit", f"the model is refused: {last} takes too long")
    if trial.returncode:
        raise HarstreamError("bad_input", f"the model is refused: {last} ended in a crash, or ran out of memory")
    raise HarstreamError("bad_input", f"the model is refused: {last}")
