"""Formats and transports from another package, found through real entry points."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from adapters.transports.rows import HEADER, rows
from harstream_adapters import SensorError, SourceSettings, check_source, formats, open_source, read, transports

FORMAT = """
import msgspec
from harstream_adapters import DecodeStats, Rows

TEXTUAL = True

class Settings(msgspec.Struct):
    gain: float = 1.0

def recognises(head):
    return b"ACME," in head

class Decoder:
    def __init__(self, settings, own):
        self.stats, self._gain, self._rest = DecodeStats(), own.gain, b""

    def feed(self, data, *, boundary=False):
        *lines, self._rest = (self._rest + data).split(b"\\n")
        table = [[float(cell) for cell in line.split(b",")[1:]] for line in lines]
        self.stats.packets += len(table)
        return [Rows(("level",), [[row[1] * self._gain] for row in table], [row[0] for row in table])]

    def finish(self):
        return []
"""
TRANSPORT = """
import msgspec

class Settings(msgspec.Struct):
    count: int

def check(address, settings, base):
    return address

async def serve(address, connection):
    for number in range(connection.own_settings.count):
        connection.receive(b"ACME,%d,%d\\n" % (number, int(address)))
"""
ENTRY_POINTS = """
[harstream.formats]
absent = no_such_module
acme = acme_format
text = json
wrong = json
[harstream.transports]
acme = acme_transport
absent = no_such_module
wrong = json
"""
CONTENT = b"".join(b"ACME,%d,%d,7,7\n" % (number, number) for number in range(9))  # It is a table of text too.


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (tmp_path / "acme_format.py").write_text(FORMAT)
    (tmp_path / "acme_transport.py").write_text(TRANSPORT)
    monkeypatch.syspath_prepend(tmp_path)
    caches = formats.plugin_names, formats.load, transports.plugins
    for cached in caches:
        cached.cache_clear()
    yield
    for cached in caches:
        cached.cache_clear()


@pytest.fixture
def load(tmp_path):
    def load(content, **settings):
        (tmp_path / "take").write_bytes(content)
        return read(tmp_path / "take", **settings)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_format_is_detected_before_the_plain_table(load, encoding):
    recording = load(CONTENT.decode().encode(encoding))
    assert (recording.format, recording.values[:, 0].tolist()) == ("acme", list(range(9)))


def test_a_named_format_takes_its_own_settings(load):
    assert load(CONTENT, format="acme", format_settings={"gain": 2}).values[-1, 0] == 16


def test_broken_plugins_leave_the_built_in_formats_working_and_are_named(load):
    recording = load(HEADER + rows(0, 5))
    assert (recording.format, len(recording.values)) == ("text", 5)
    assert ["'absent'" in recording.tally.notes[0], "'wrong'" in recording.tally.notes[1]] == [True, True]


def test_what_a_decoder_gets_wrong_is_dropped_or_blamed_on_it(load):
    assert load(CONTENT + b"ACME,9,nan\n").tally.dropped == {"not_finite": 1}
    with pytest.raises(SensorError, match="the format 'acme' does not work: ValueError"):
        load(CONTENT + b"ACME,oops\n")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"format": "acme", "format_settings": {"gian": 2}}, "unknown key `gian`; 'acme' takes gain"),
        ({"format": "acme", "format_settings": {"gain": "high"}}, "format_settings of 'acme': .*gain"),
        ({"format": "text", "format_settings": {"gain": 2}}, "'text' takes no settings"),
        ({"format_settings": {"gain": 2}}, "needs `format`"),
        ({"format": "acne"}, "not one of absent, acme"),
        ({"format": "absent"}, "the format 'absent' does not work: ModuleNotFoundError"),
        ({"format": "wrong"}, "has no `recognises`"),
        ({"source": "acme:1"}, "missing required field `count`"),
        ({"source": "acme:1", "transport_settings": {"count": 1, "cuont": 1}}, "unknown key `cuont`"),
        ({"transport_settings": {"count": 1}}, "'stdin' takes no settings"),
        ({"source": "absent:1"}, "the transport 'absent' does not work: ModuleNotFoundError"),
        ({"source": "wrong:1"}, "has no `check`"),
        ({"source": "acne:1"}, "does not exist; .*acme:ADDRESS"),
    ],
)
def test_a_mistake_is_named_by_the_check(settings, said):
    with pytest.raises(SensorError, match=said):
        check_source(SourceSettings(**{"source": "-"} | settings), Path())


def served(source):
    runs, settings = [], check_source(SourceSettings(source=source, transport_settings={"count": 3}), Path())
    asyncio.run(open_source(settings, runs.append).run())
    return [value for run in runs for value in run.values[:, 0].tolist()]


def test_a_transport_serves_with_its_own_settings_and_is_blamed_when_it_fails():
    assert served("acme:5") == [5, 5, 5]
    with pytest.raises(SensorError, match="the transport 'acme' does not work: ValueError"):
        served("acme:five")


def test_named_built_ins_scan_no_entry_points():
    program = (
        "import sys, pathlib, harstream_adapters as adapters;"
        "adapters.check_source(adapters.SourceSettings(source='udp:127.0.0.1:5005', format='text'), pathlib.Path());"
        "sys.exit('importlib.metadata' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_plain_table_loads_neither_the_reader_of_entry_points_nor_that_of_csi_tables(tmp_path):
    (path := tmp_path / "take.csv").write_bytes(HEADER + rows(0, 5))
    program = (
        "import sys, harstream_adapters as adapters; adapters.read(sys.argv[1]);"
        "sys.exit('importlib.metadata' in sys.modules or 'harstream_adapters.formats.csi_table.decoder' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, path], check=True)
