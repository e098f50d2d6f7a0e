"""The manual's commands, configurations, examples and links hold."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest

from harness import Daemon, eventually, harstream
from harstream.cli.program import app
from harstream.config.tables import Config, Learning, Security, StreamConfig
from harstream.demo.wearer import MOVEMENTS
from harstream.protocol import messages, requests
from harstream.store.folder import KEPT_VERSIONS

ROOT = Path(__file__).parents[2]
GUIDES = ROOT / "docs/guides"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "(?:sh|console)")).replace("\\\n", " ")
    found = re.findall(r"(?:^|sudo |\$ |\| |bin/)harstream ([^|>;&\n]*)", lines, re.MULTILINE)
    return [shlex.split(command, comments=True) for command in found]


@each_page
def test_commands_parse_and_configurations_have_known_keys(page):
    for command in commands(page):
        app.parse_args(command, exit_on_error=False)
    for table in map(tomllib.loads, blocks(page, "toml")):
        if set(table) & set(Config.__struct_fields__):
            msgspec.convert(table, Config)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_every_page_field_and_key_is_in_the_manual():
    assert all(f"({page.relative_to(ROOT)})" in PAGES[0].read_text() for page in PAGES[1:])
    text = "".join(page.read_text() for page in PAGES)
    kinds = (*messages.Message.__args__, messages.JobStatus, messages.StreamStatus, StreamConfig, Learning, Security)
    for name in (*requests.COMMANDS, *(field for kind in kinds for field in kind.__struct_fields__)):
        assert re.search(rf"[`.]{name}\b", text), name
    assert f"| `learning.keep_versions` | {KEPT_VERSIONS} |" in text


def run_beside(daemon, sensor, command, shown=None, **options):
    """Runs a command while the simulated wearer does what the daemon is waiting for."""

    def perform():
        jobs = [job for job in daemon.client.status().jobs if job.label]
        if jobs and jobs[0].cue:
            daemon.demonstrate(sensor, jobs[0].id)
        elif activity := shown or (jobs and not jobs[0].starts_in_s and jobs[0].label):
            sensor.show(activity, 0.5)

    env = os.environ | {"HARSTREAM_CONTROL": daemon.endpoints["control"]}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, **options) as process:
        eventually(lambda: process.poll() is not None, while_doing=lambda: perform() or pause(process))
        assert process.returncode == 0, command
        return process.stdout.read()


def pause(process):
    try:
        process.wait(0.02)
    except subprocess.TimeoutExpired:
        return


@pytest.fixture
def simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples/simulate.py")


def test_the_wearable_guide_runs_from_top_to_bottom(daemon, sensor, tmp_path, monkeypatch):
    monkeypatch.setitem(MOVEMENTS, "unknown", MOVEMENTS["stirring"])
    for command in commands(GUIDES / "wearable.md"):
        if command[0] not in ("init", "run"):  # The fixture has started the daemon.
            hurried = ["--delay=0"] * ("--seconds" in command)
            run_beside(daemon, sensor, [sys.executable, "-m", "harstream", *command, *hurried], cwd=tmp_path)
    model = daemon.client.status().models["wrist"]
    assert (sorted(model.labels), model.counter_examples) == (["resting", "running", "walking"], True)


def test_the_data_set_guide_runs_from_top_to_bottom(simulated, capsys):
    for command in commands(GUIDES / "datasets.md"):
        if "simulated/" in " ".join(command):  # tests/datasets runs the commands for the public data sets.
            assert not app(command, exit_on_error=False, result_action="return_value")
    assert "waving" in capsys.readouterr().out
    (snippet,) = blocks(GUIDES / "datasets.md", "python")
    exec(snippet, {})
    assert capsys.readouterr().out == "1.0\n"


@pytest.mark.on_demand
def test_the_events_guide_runs_from_top_to_bottom(simulated, tmp_path, sensor, monkeypatch):
    monkeypatch.setitem(MOVEMENTS, "unknown", MOVEMENTS["stirring"])
    with Daemon(tmp_path, {"wrist": sensor.stream("wrist")}) as daemon:
        for command in commands(GUIDES / "events.md"):
            said = run_beside(daemon, sensor, [sys.executable, "-m", "harstream", *command])
    assert said.count("flick happens") == 3


@pytest.mark.on_demand
def test_the_room_guides_recording_is_taught_and_recognised(simulated, tmp_path):
    harstream("init", "simulated/room.csv", "--name=hall")
    stream = tomllib.loads(Path("harstream.toml").read_text())["streams"]["hall"] | {"loop": True, "speed": 10}
    with Daemon(tmp_path, {"hall": stream}) as daemon:
        daemon.cli("tune", "--sensitivity=60", "--hold=30")
        daemon.cli("learn", "--from=simulated/room")

        def state():
            hall = daemon.client.status().streams["hall"]
            return hall.label, hall.occupied

        eventually(lambda: state() == ("walking", True))
        eventually(lambda: state() == ("empty", False))


def test_the_examples_run(daemon, sensor):
    def example(name, *arguments):
        return [sys.executable, ROOT / "examples" / name, *arguments]

    with subprocess.Popen(example("subscribe.py", daemon.endpoints["publish"]), stdout=subprocess.PIPE) as subscriber:
        try:
            taught = run_beside(daemon, sensor, example("teach.py", daemon.endpoints["control"], "wrist", "stirring"))
            assert taught.splitlines()[-1] == "done"
            recognised = run_beside(daemon, sensor, example("with_client.py", "wrist", "waving"), shown="waving")
            assert "Version 3 recognises waving" in recognised
            snippet = blocks(ROOT / "docs/reference/python.md", "python")[0]
            assert run_beside(daemon, sensor, [sys.executable, "-c", snippet], shown="waving") == "wrist up waving\n"
        finally:
            subscriber.terminate()
        assert b"wrist start waving\n" in subscriber.stdout.read()
