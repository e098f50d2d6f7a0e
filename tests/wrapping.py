"""Runs the daemon under another command, such as `prlimit` or `strace`."""

import shlex
import shutil
import subprocess

import pytest

import harness


def wrap(monkeypatch, folder, *command):
    """From now on the harness runs `COMMAND... harstream ARGUMENTS...`. Skips where the command does not work."""
    command = [str(word) for word in command]
    if not shutil.which(command[0]) or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip(f"`{command[0]}` is missing, or not permitted here")
    script = folder / "wrapped"
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*command, harness.EXECUTABLE])} "$@"\n')
    script.chmod(0o700)
    monkeypatch.setattr(harness, "EXECUTABLE", str(script))
