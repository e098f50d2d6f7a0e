"""The manual's commands, configurations, examples and links hold."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest

from harness import Daemon, eventually, write_recordings
from harstream.cli.program import app
from harstream.config.tables import Config, Learning, Security, StreamConfig
from harstream.demo.wearer import HEADER, MOVEMENTS, Movement, Wearer
from harstream.protocol import messages, requests
from harstream.store.folder import KEPT_VERSIONS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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
    assert all(f"docs/{page.name}" in PAGES[0].read_text() for page in PAGES[1:])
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


def test_the_teaching_page_runs_from_top_to_bottom(daemon, sensor, tmp_path, monkeypatch):
    monkeypatch.setitem(MOVEMENTS, "unknown", Movement((0, -0.6, -0.8), 4.5, (0.6, 0.1, 0.8, 3, 0.3, 0.3)))
    write_recordings(tmp_path / "data", ["walking", "resting"])
    write_recordings(tmp_path / "more", ["running"])
    for command in commands(ROOT / "docs/teaching.md"):
        hurried = ["--delay=0"] * ("--seconds" in command)
        run_beside(daemon, sensor, [sys.executable, "-m", "harstream", *command, *hurried], cwd=tmp_path)
    assert sorted(daemon.client.status().models["wrist"].labels) == ["resting", "running", "stirring", "walking"]


@pytest.mark.on_demand
def test_the_events_page_runs_from_top_to_bottom(tmp_path, sensor, monkeypatch):
    monkeypatch.setitem(MOVEMENTS, "unknown", MOVEMENTS["stirring"])
    (tmp_path / "data/flick").mkdir(parents=True)
    for take in range(3):
        clip = (wearer := Wearer(take)).lines("resting", 3) + wearer.lines("flick", 4)
        (tmp_path / f"data/flick/{take}.csv").write_bytes(HEADER + clip)
    with Daemon(tmp_path, {"wrist": sensor.stream("wrist")}) as daemon:
        for command in commands(ROOT / "docs/events.md"):
            said = run_beside(daemon, sensor, [sys.executable, "-m", "harstream", *command], cwd=tmp_path)
    assert said.count("flick happens") == 3


def test_the_examples_run(daemon, sensor):
    def example(name, *arguments):
        return [sys.executable, ROOT / "examples" / name, *arguments]

    with subprocess.Popen(example("subscribe.py", daemon.endpoints["publish"]), stdout=subprocess.PIPE) as subscriber:
        try:
            taught = run_beside(daemon, sensor, example("teach.py", daemon.endpoints["control"], "wrist", "stirring"))
            assert taught.splitlines()[-1] == "done"
            recognised = run_beside(daemon, sensor, example("with_client.py", "wrist", "waving"), shown="waving")
            assert "Version 3 recognises waving" in recognised
            (snippet,) = blocks(ROOT / "docs/control.md", "python")
            assert run_beside(daemon, sensor, [sys.executable, "-c", snippet], shown="waving") == "wrist up waving\n"
        finally:
            subscriber.terminate()
        assert b"wrist start waving\n" in subscriber.stdout.read()
