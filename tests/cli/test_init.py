import shutil
import socket
import subprocess
import sys
import termios
import time
import tomllib
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import pytest

from adapters.simulated_streams import STREAMS
from cli.bench import Terminal, repeating, serial_sensor
from harness import EXECUTABLE, PATIENCE_S, Daemon, Sensor, eventually, free_port, harstream, recording, toml
from harstream.cli import setup
from harstream.cli.options import LiveSensor
from harstream.config import unit
from harstream.config.file import load_config
from harstream.demo.wearer import COLUMNS, HEADER, Wearer
from harstream.errors import HarstreamError
from harstream_adapters import Reader, SourceSettings
from harstream_adapters.diagnostics.surveyor import Surveyor
from harstream_adapters.formats.csi import espectre, ruview
from harstream_adapters.formats.imu import witmotion_wifi

QUICKLY, LOOPBACK = "--seconds=0.7", "--listen=127.0.0.1"


@pytest.fixture
def walk(tmp_path):
    (tmp_path / "walk.csv").write_bytes(recording("walking", 5))
    return str(tmp_path / "walk.csv")


def test_without_prompts_it_finds_format_and_baud_and_the_daemon_runs_on_the_result(tmp_path):
    with serial_sensor(termios.B921600) as port:
        harstream("init", f"serial:{port}", "--seconds=1.2", cwd=tmp_path, stdin=subprocess.DEVNULL)
        streams = tomllib.loads((tmp_path / "harstream.toml").read_text())["streams"]
        expected = {"source": f"serial:{port}", "format": "text", "baud": 921600, "model": "wearable", "recipe": "imu"}
        assert expected.items() <= streams["wearable"].items()
        with Daemon(tmp_path, streams) as daemon:
            eventually(lambda: daemon.heard("activity/wearable/"))


def test_a_header_that_was_printed_only_once_is_written_down(tmp_path):
    sensor, config = Sensor(), tmp_path / "h.toml"
    with subprocess.Popen(
        [EXECUTABLE, "init", f"udp:127.0.0.1:{sensor.port}", "--yes", QUICKLY, "--config", config]
    ) as init:
        eventually(lambda: f":{sensor.port:04X} " in Path("/proc/net/udp").read_text())
        sensor.send(HEADER)
        eventually(
            lambda: init.poll() is not None,
            while_doing=lambda: time.sleep(0.1) or sensor.send(sensor.wearer.lines("walking", 0.1)),
        )
    assert load_config(config).streams["wearable"].columns == COLUMNS


def test_a_header_that_was_missed_does_not_change_the_channels_at_the_next_boot():
    settings, wearer = SourceSettings(source="serial:/dev/ttyUSB0"), Wearer()
    reader, surveyor = Reader(settings), Surveyor()
    for samples in reader.feed(wearer.lines("walking", 2)):
        surveyor.add(samples)
    found = surveyor.report(settings, reader.format, reader.stats)
    written = tomllib.loads(found.config)["streams"]["wearable"]
    reader = Reader(SourceSettings(columns=tuple(written["columns"])))
    runs = reader.feed(wearer.lines("walking", 2) + HEADER + Wearer().lines("walking", 2))
    assert {run.channels for run in runs} == {tuple(found.channels)}
    assert sum(len(run.values) for run in runs) == 200


def test_a_person_is_asked_for_what_cannot_be_detected(tmp_path):
    (tmp_path / "harstream.toml").write_text('# Mine.\n[streams.old]\nsource = "udp:127.0.0.1:5005"\nrecipe = "imu"')
    with serial_sensor(named=False) as port, Terminal("init", QUICKLY, LOOPBACK, cwd=tmp_path) as terminal:
        terminal.expect("Add a stream, replace it, or stop? [add]", "")
        terminal.expect("source such as", port)
        terminal.expect("Name the 4 values", "too, few")
        terminal.expect("Name the 4 values", "time (ms), acc_x (g), acc_y (g), acc_z (g)")
        terminal.expect("acc_x (m/s^2)")
        terminal.expect("A name for the stream [wearable]", "left wrist")
        terminal.expect("Recipe", "imu-gesture")
        terminal.expect("harstream run --config")
        assert terminal.process.wait(PATIENCE_S) == 0
    streams = load_config(tmp_path / "harstream.toml").streams
    assert list(streams) == ["old", "left wrist"]
    assert (streams["left wrist"].recipe, streams["left wrist"].columns[0]) == ("imu-gesture", "time (ms)")
    assert (tmp_path / "harstream.toml").read_text().startswith("# Mine.")


def test_the_only_usb_port_is_taken_and_several_are_named(monkeypatch, tmp_path):
    def plug_in(*devices):
        ports = [SimpleNamespace(device=str(device), description="CP2102", vid=0x10C4) for device in devices]
        built_in = SimpleNamespace(device=str(tmp_path / "ttyS0"), description="n/a", vid=None)
        monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [built_in, *ports])

    config = tmp_path / "h.toml"
    monkeypatch.setattr(setup, "FIRMWARE", ())
    for devices, message in [((), "no USB serial port"), ((tmp_path / "a", tmp_path / "b"), "several.*/a.*/b")]:
        plug_in(*devices)
        with pytest.raises(HarstreamError, match=message):
            setup.init(config=config, yes=True)
    with serial_sensor() as port:
        plug_in(port)
        setup.init(config=config, yes=True, seconds=0.3)
    assert load_config(config).streams["wearable"].source == f"serial:{port}"


def test_with_no_source_it_hears_a_flashed_board_beside_a_port_in_use_and_keeps_to_its_node(monkeypatch, tmp_path):
    board, config = Sensor(), tmp_path / "h.toml"
    monkeypatch.setattr(setup, "serial_ports", dict)
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        ports = {ruview: board.port, espectre: taken.getsockname()[1], witmotion_wifi: free_port(socket.SOCK_DGRAM)}
        for firmware, port in ports.items():
            monkeypatch.setattr(firmware, "PORT", port)
        with repeating(lambda: [board.send(record) for record in STREAMS["ruview"].records[:5]]):
            setup.init(config=config, yes=True, seconds=0.3, listen="127.0.0.1")
    room = load_config(config).streams["room"]
    assert (room.source, room.format, room.node, room.recipe) == (f"udp:127.0.0.1:{board.port}", "ruview", "1", "csi")


def test_a_file_that_is_there_changes_only_when_asked_and_only_into_a_valid_one(walk, tmp_path, sensor):
    config, silent = tmp_path / "h.toml", f"udp:127.0.0.1:{sensor.port}"
    setup.init(walk, config=config, yes=True)
    before = config.read_text()
    for source, options, message in [
        (walk, {}, "exists; --add"),
        (walk, {"add": True, "name": "wearable"}, "already has a stream"),
        (walk, {"force": True, "recipe": "none"}, "recipe"),
        (silent, {"force": True, "wait": 0, "seconds": 0.05}, "nothing has arrived"),
    ]:
        with pytest.raises(HarstreamError, match=message):
            setup.init(source, config=config, yes=True, **options)
        assert config.read_text() == before
    setup.init(walk, config=config, yes=True, force=True, name="new")
    assert list(load_config(config).streams) == ["new"]


def test_a_token_is_written_but_not_for_everyone_to_read_and_inspect_hides_it(tmp_path):
    port, sensor, wearer = free_port(), LiveSensor(token="a-long-enough-secret", columns=",".join(COLUMNS)), Wearer()

    def push():
        with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection, suppress(OSError):
            connection.request("POST", "/", wearer.lines("walking", 0.1), {"Authorization": f"Bearer {sensor.token}"})
            connection.getresponse()

    with repeating(push):
        setup.init(f"http:127.0.0.1:{port}", config=tmp_path / "h.toml", yes=True, seconds=0.2, sensor=sensor)
    assert load_config(tmp_path / "h.toml").streams["wearable"].token == sensor.token
    assert (tmp_path / "h.toml").stat().st_mode & 0o007 == 0
    assert sensor.token not in Surveyor().report(sensor.checked((f"http:127.0.0.1:{port}",))).config


def test_the_unit_is_installed_beside_its_configuration_and_never_over_an_edited_one(walk, tmp_path):
    root = tmp_path / "root"
    setup.init(walk, install_unit=True, root=root, yes=True)
    assert f"{sys.executable} -m harstream run --config /{unit.CONFIG}\n" in (root / unit.UNIT).read_text()
    assert "u harstream" in (root / unit.USERS).read_text()
    assert list(load_config(root / unit.CONFIG).streams) == ["wearable"]
    setup.init(install_unit=True, root=root, yes=True)
    (root / unit.UNIT).write_text("edited")
    with pytest.raises(HarstreamError, match="--force replaces it"):
        setup.init(install_unit=True, root=root, yes=True)
    assert (root / unit.UNIT).read_text() == "edited"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_printed_unit_with_an_awkward_path(walk, tmp_path):
    config = tmp_path / "100% my $HOME" / "h.toml"
    setup.init(walk, config=config, yes=True)
    text = harstream("init", "--print-unit", "--config", config).stdout
    assert '100%% my $$HOME/h.toml"\n' in text
    (tmp_path / "harstream.service").write_text(text)
    command = ["systemd-analyze", "verify", tmp_path / "harstream.service"]
    verified = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (verified.returncode, "harstream.service" in verified.stderr) == (0, False), verified.stderr


def test_an_installation_in_a_home_folder_is_let_into_the_sandbox(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "prefix", "/home/pi/venv")
    lines = unit.files_for(tmp_path / "h.toml", unit.Needs(set(), set()))[unit.UNIT].splitlines()
    assert "ProtectHome=tmpfs" in lines
    assert any(line.startswith("BindReadOnlyPaths=") and "/home/pi/venv" in line for line in lines)


def test_the_unit_lets_in_all_that_the_configuration_names_and_no_more(tmp_path):
    for name in ("password", "ca.pem", "token", "take.csv", "logs/imu.log", "secret/real.pem"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(recording("walking", 1))
    (tmp_path / "cert.pem").symlink_to("secret/real.pem")
    (tmp_path / "own.toml").write_text('kind = "imu"\nwindow_s = 2\nhop_s = 1\nrate_hz = 50\n')
    harstream("keys", tmp_path / "keys")
    secrets = {"username": "u", "password_file": "password", "ca_file": "ca.pem", "cert_file": "cert.pem"}
    parts = {"a": {"source": "tail:logs/imu.log"}, "b": {"source": "serial:/dev/ttyUSB0"}}
    tables = {
        "endpoints": {"control": "ipc:///srv/sockets/control"},
        "security": {"keys": "keys", "metrics_token_file": "token"},
        "mqtt": {"host": "localhost", "box": "box"} | secrets,
        "streams": {
            "usual": {"source": "take.csv", "recipe": "own.toml"},
            "hidden": {"sources": parts, "recipe": "imu", "model": tmp_path / "hidden"},
            "elsewhere": {"source": "udp:127.0.0.1:5005", "recipe": "imu", "model": "/srv/models/one"},
        },
    }
    (tmp_path / "h.toml").write_text(toml(tables))
    lines = harstream("init", "--print-unit", "--config", tmp_path / "h.toml").stdout.splitlines()

    def granted(key):
        return {line.removeprefix(f"{key}=-") for line in lines if line.startswith(f"{key}=")}

    read = "h.toml password ca.pem cert.pem secret/real.pem token keys take.csv own.toml logs"
    own = {path for path in granted("BindReadOnlyPaths") if path.startswith(str(tmp_path))}
    assert own == {str(tmp_path / name) for name in read.split()}
    assert granted("BindPaths") == {str(tmp_path / "hidden")}
    assert granted("ReadWritePaths") == {"/srv/models/one", "/srv/sockets"}
