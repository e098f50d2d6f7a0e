"""Runs a command in a fork of a process that has loaded the libraries, whose imports cost more than most commands."""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["harstream_models", "onnxruntime", "onnx", "torch", "cyclopts", "zmq"])


def _interpreter_settings(env):
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "LC_", "LANG"))}


_AT_START = _interpreter_settings(os.environ)


def can_run(env=os.environ, cwd=None, **others):
    """A fork cannot follow other options of `subprocess.run`, what Python reads at its start, or `make coverage`."""
    if others or "COVERAGE_PROCESS_CONFIG" in env:
        return False
    return _interpreter_settings(env) == _interpreter_settings(os.environ) == _AT_START


def run(command, timeout, env=os.environ, cwd=None):
    with TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _SERVER.Process(target=_main, args=(command, dict(env), cwd or Path.cwd(), outputs))
        process.start()
        process.join(timeout)
        status = process.exitcode
        if status is None:
            process.kill()
        return CompletedProcess(command, status, *(path.read_text() for path in outputs))


def _main(command, env, cwd, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = command

    from harstream.cli import main

    main()
