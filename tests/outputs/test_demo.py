import json
import os
import subprocess
from urllib.parse import urlsplit

import pytest

from harness import EXECUTABLE, eventually
from outputs.rig import fetch, listening


@pytest.mark.on_demand
def test_a_demo_that_is_kept_running_can_be_taught_and_leaves_nothing(tmp_path_factory):
    scratch, command = tmp_path_factory.mktemp("d"), [EXECUTABLE, "demo", "--seconds", "900"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": scratch}) as demo:
        try:
            page = urlsplit(next(line for line in demo.stdout if "Teach it on the page" in line).split()[-1])

            def ask(**request):
                token = page.fragment.removeprefix("token=")
                return json.loads(fetch(page.netloc, "/control", json.dumps(request), token=token).text)

            job = ask(command="learn", label="cooking", seconds=20, delay=1)["job"]
            eventually(lambda: not ask(command="status")["jobs"])
            assert ask(command="job", id=job)["state"] == "done"
            eventually(lambda: ask(command="status")["streams"]["wrist"]["label"] == "cooking")
        finally:
            demo.terminate()
    assert not listening(page.port)
    assert not list(scratch.glob("harstream-*"))
