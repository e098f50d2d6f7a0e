"""The command line. Commands import what they need when they run, so that `status` and `--help` answer at once."""

import io
import os
import sys
from importlib import import_module

from cyclopts import App, CycloptsError, Group, Parameter

from harstream.cli import (
    backups,
    daemon,
    evaluation,
    history,
    lessons,
    sensors,
    setup,
    suggestions,
    training,
    tuning,
    versions,
)
from harstream.cli.display import complain
from harstream.errors import USERS_OWN, explained

FAILED, BAD_INPUT = 1, 2

COMMANDS = {
    "Run": (
        daemon.demo,
        setup.init,
        daemon.run,
        daemon.check,
        daemon.status,
        daemon.watch,
        history.history,
        daemon.keys,
    ),
    "Sensors": (sensors.inspect, sensors.record),
    "Teach": (
        training.train,
        training.pretrain,
        lessons.learn,
        lessons.adapt,
        lessons.correct,
        suggestions.suggestions,
        lessons.finish,
        lessons.cancel,
    ),
    "Judge": (evaluation.predict, evaluation.evaluate),
    "Manage": (
        tuning.tune,
        versions.versions,
        versions.rollback,
        versions.rename,
        versions.forget,
        versions.export,
        versions.import_,
        backups.backup,
        backups.restore,
    ),
}

app = App(
    name="harstream",
    help="Recognises activities in live WiFi CSI and IMU streams, and learns new ones without stopping.",
    version=lambda: import_module("importlib.metadata").version("harstream"),
    help_format="plaintext",  # Markdown takes longer to load than all the rest.
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.register_install_completion_command(add_to_startup=False)
for order, (title, commands) in enumerate(COMMANDS.items()):
    group = Group(title, sort_key=order)
    for place, command in enumerate(commands):
        app.command(command, group=group, sort_key=place)


def run() -> int | None:
    """Returns the exit status."""
    # The matrices are small. A pool of threads would only spin, and make results depend on the number of cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every label.
    try:
        status: int | None = app(exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        status = BAD_INPUT
    except BrokenPipeError:  # As in `harstream watch | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except Exception as error:
        if (known := explained(error)) is None:
            raise
        complain(f"error: {known.message}")
        status = BAD_INPUT if known.code in USERS_OWN else FAILED
    return status
