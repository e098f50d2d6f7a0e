"""The first moments of a command."""

import os
import subprocess
import sys

import pytest

from harness import EXECUTABLE
from harstream.cli import pictures
from harstream.errors import HarstreamError

INTERRUPTER = """
import os, signal, sys

class Interrupter:
    def find_spec(self, name, *_):
        if "harstream" in sys.modules and name not in ("harstream.__main__", "harstream.cli") and {when}:
            sys.meta_path.remove(self)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                {then}

sys.meta_path.insert(0, Interrupter())
"""


@pytest.mark.parametrize("program", [[EXECUTABLE], [sys.executable, "-m", "harstream"]], ids=["script", "module"])
@pytest.mark.parametrize(
    ("when", "then"),
    [("True", "raise"), ("name == 'cyclopts'", "raise"), ("name == 'numpy'", "raise ImportError('failed to load')")],
)
def test_ctrl_c_during_any_import_is_quiet(tmp_path, program, when, then):
    (tmp_path / "sitecustomize.py").write_text(INTERRUPTER.format(when=when, then=then))
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, (str(tmp_path), os.environ.get("PYTHONPATH"))))}
    done = subprocess.run([*program, "check"], env=env, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (130, "")


def test_the_hint_for_an_extra_names_this_interpreter(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", "/opt/my env/bin/python")
    monkeypatch.setattr(pictures, "find_spec", lambda _name: None)
    with pytest.raises(HarstreamError, match=r"""'/opt/my env/bin/python' -m pip install "\.\[plot\]"$"""):
        pictures.check(tmp_path / "picture.png")
