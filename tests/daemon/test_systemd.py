"""The unit, and the daemon's side of what the unit assumes. No unit is installed or started."""

import logging
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from harness import EXECUTABLE, PATIENCE_S, Daemon, eventually
from harstream.config.file import load_config
from harstream.daemon import systemd
from harstream.demo.wearer import COLUMNS, Wearer
from wrapping import wrap

FOLDER = Path(__file__).parents[2] / "systemd"
UNIT = defaultdict(list)
for key, value in re.findall(r"^(\w+)=(.*)$", (FOLDER / "harstream.service").read_text(), re.MULTILINE):
    UNIT[key].append(value)

OWN = r"/dev/null|/proc/\d+/oom_score_adj|/proc/self/coredump_filter"
NOT_REALTIME = {"SCHED_OTHER", "SCHED_BATCH", "SCHED_IDLE"}
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True, check=False)


@needs_systemd
def test_the_unit_verifies_and_is_exposed_no_more_than_2(tmp_path):
    unit = tmp_path / "harstream.service"
    unit.write_text((FOLDER / unit.name).read_text().replace("/opt/harstream/bin/harstream", EXECUTABLE))
    verified = analyze("verify", unit)
    assert (verified.returncode, "harstream" in verified.stderr) == (0, False), verified.stderr
    scored = analyze("security", "--offline=true", "--threshold=20", unit)
    assert scored.returncode == 0, scored.stdout


@needs_systemd
def test_sysusers_makes_the_user_and_groups_that_the_unit_names(tmp_path):
    (tmp_path / "etc").mkdir()
    command = ["systemd-sysusers", f"--root={tmp_path}", "--dry-run", FOLDER / "harstream.sysusers.conf"]
    told = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"Creating user '?(\w+)", told)) == set(UNIT["User"])
    assert set(re.findall(r"Creating group '?(\w+)", told)) == {*UNIT["Group"], *UNIT["SupplementaryGroups"]}


def test_the_example_configuration_uses_the_units_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(state := tmp_path / UNIT["StateDirectory"][0]))
    monkeypatch.setenv("RUNTIME_DIRECTORY", f"/run/{UNIT['RuntimeDirectory'][0]}")
    example = FOLDER / "harstream.toml"
    (uncommented := tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (\[.*\]$|\w+ = )", r"\1", example.read_text()))
    plain, full = load_config(example), load_config(uncommented)
    assert (list(full.models()), plain.endpoints) == ([state / "hall", state / "wrist"], full.endpoints)


def test_systemd_hears_of_readiness_liveness_and_stopping_and_the_journal_of_levels(tmp_path, model, sensor):
    (log := tmp_path / "daemon.log").touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0harstream-test-{os.getpid()}")
        manager.settimeout(PATIENCE_S)
        env = {
            "NOTIFY_SOCKET": f"@harstream-test-{os.getpid()}",
            "WATCHDOG_USEC": f"{UNIT['WatchdogSec'][0]}000000",
            "JOURNAL_STREAM": f"{log.stat().st_dev}:{log.stat().st_ino}",
        }
        with Daemon(tmp_path, {"wrist": sensor.stream(model)}, env=env) as daemon:
            # The sensor has been silent all along.
            assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            daemon.config.write_text('"two\\nlines" = 1')
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda: "reload" in log.read_text())
            assert daemon.stop() == 0
        eventually(lambda: manager.recv(99) == b"STOPPING=1")
    lines = log.read_text().splitlines()
    assert all(re.match("<[2-7]>[a-z]", line) for line in lines), lines
    assert {line[:9] for line in lines} >= {"<6>servin", "<3>the re"}


def test_a_daemon_that_fails_to_start_never_says_ready(tmp_path, model, sensor):
    daemon = Daemon(tmp_path, {"wrist": sensor.stream(model)})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, socket.socket(type=socket.SOCK_DGRAM) as rival:
        rival.bind(("127.0.0.1", sensor.port))
        manager.bind(f"\0harstream-test-{os.getpid()}")
        env = os.environ | {"NOTIFY_SOCKET": f"@harstream-test-{os.getpid()}"}
        assert subprocess.run([EXECUTABLE, "run", "--config", daemon.config], env=env, timeout=PATIENCE_S).returncode
        with pytest.raises(BlockingIOError):
            manager.recv(99, socket.MSG_DONTWAIT)


def test_repeats_are_limited_and_counted_and_never_hide_a_worse_line():
    limit = systemd._RateLimit()

    def passes(second, level=logging.INFO, line=1):
        record = logging.makeLogRecord({"msg": "again", "created": second, "levelno": level, "lineno": line})
        return limit.filter(record) and record.getMessage()

    assert sum(bool(passes(second / 100)) for second in range(1000)) == systemd.BURST
    assert passes(11, logging.ERROR) == passes(11, line=2) == "again"
    assert passes(systemd.BURST_S) == f"again ({1000 - systemd.BURST} like it were left out)"
    assert passes(-3600) == "again"  # The clock was stepped back.


def test_a_traceback_and_a_warning_are_one_line_each():
    script = (
        "import logging, warnings; from harstream.daemon import systemd; systemd.set_up_logging()\n"
        "warnings.warn('odd')\ntry: 1 / 0\nexcept Exception: logging.exception('a \\x1b[2J fault')"
    )
    told = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    warning, fault = told.splitlines()
    assert (" WARNING " in warning, r" ERROR a \x1b[2J fault\nTraceback" in fault) == (True, True)


def system_calls(group):
    listed = [line.strip() for line in analyze("syscall-filter", group).stdout.splitlines()[1:]]
    return {
        call for name in listed if re.match(r"[@\w]", name) for call in (system_calls(name) if "@" in name else [name])
    }


@needs_systemd
def test_all_that_the_daemon_and_its_worker_do_is_within_the_sandbox(tmp_path, sensor, monkeypatch):
    """A serial port, UDP, a first lesson with torch and an import, under strace."""
    allowed = set()
    for rule in UNIT["SystemCallFilter"]:
        allowed = allowed - system_calls(rule[1:]) if rule[0] == "~" else allowed | system_calls(rule)
    watched = {"socket", "connect", "sendto", "openat", "mkdir", "mkdirat", "sched_setscheduler"}
    quiet = ",".join(f"?{call}" for call in allowed - watched)
    wrap(monkeypatch, tmp_path, "strace", "-DDfqq", "--seccomp-bpf", f"--trace=!{quiet}", "-o", tmp_path / "trace")
    board, port = os.openpty()
    serial = {"source": f"serial:{os.ttyname(port)}", "baud": 115200, "columns": COLUMNS, "model": "wrist"}
    (tmp_path / "tmp").mkdir()
    env = {"PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": str(tmp_path / "tmp"), "HOME": str(tmp_path / "state")}
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")  # The daemon has to see to that itself.
    with Daemon(tmp_path, {"wrist": sensor.stream("wrist"), "ankle": serial}, env=env) as daemon:
        wearer = Wearer()
        eventually(
            lambda: daemon.client.status().streams["ankle"].windows,
            while_doing=lambda: os.write(board, wearer.lines("walking", 0.5)),
        )
        job = daemon.client.learn("walking", seconds=6, force=True, stream="wrist")
        worker = eventually(daemon.workers)[0]
        eventually(lambda: Path(f"/proc/{worker}/oom_score_adj").read_text() == "1000\n")
        assert os.getpriority(os.PRIO_PROCESS, worker) > 0
        sensor.show("walking", 7)
        assert daemon.client.wait(job).state == "done"
        assert daemon.client.wait(daemon.client.import_model(daemon.client.export_model())).state == "done"
        assert "harstream_windows_total" in daemon.get()

    trace = (tmp_path / "trace").read_text()
    if os.geteuid() == 0:  # Only for root, which the service is not, SQLite gives its journal to the file's owner.
        allowed |= {"fchown"}
    assert {"socket", "openat"} <= set(re.findall(r"(?m)^\d+ +(\w+)\(", trace)) <= allowed
    assert set(re.findall(r"socket\((AF_\w+)", trace)) <= set(UNIT["RestrictAddressFamilies"][0].split())
    assert not re.findall(r"(?:connect|sendto)\(.*AF_INET.*", trace), "it calls nobody"
    assert set(re.findall(r"sched_setscheduler\(\d+, (\w+)", trace)) <= NOT_REALTIME
    written = re.findall(r'openat\(\w+, "(/.*?)", O_(?:WRONLY|RDWR)', trace) + re.findall(
        r'mkdir\w*\(.*?"(.*?)"', trace
    )
    runtime = Path(daemon.endpoints["control"].removeprefix("ipc://")).parent
    places = (f"{tmp_path}/state", f"{tmp_path}/tmp", str(runtime), os.ttyname(port))
    os.close(board)
    os.close(port)
    assert not {path for path in written if not path.startswith(places) and not re.fullmatch(OWN, path)}
    assert {path.name for path in (tmp_path / "state").iterdir()} == {
        "wrist",
        "metrics-token",
        "history.sqlite",
        ".history.lock",
    }
