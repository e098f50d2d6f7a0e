"""A serial port, opened again whenever it comes back, with its baud rate searched for unless one is set."""

import asyncio
import errno
import grp
import os
import termios
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import serial
from msgspec.structs import replace

from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.coalescing import pump
from harstream_adapters.transports.connection import Connection
from harstream_adapters.transports.intake import RETRY_S, Waiting, absolute

# Sketches, ESP32 CSI firmware and WitMotion first. Never 1200, which sends many Arduinos to their boot loader.
BAUD_RATES = (
    *(115200, 921600, 2000000, 9600, 230400, 460800, 1000000, 1152000, 1500000, 1552000),
    *(57600, 38400, 500000, 250000, 19200),
)
_TRIAL_S = 0.5
_TRIAL_BYTES = 64
_SILENT_TRIALS = 4
_RESTING_BYTES = 2048  # Linux stops taking bytes from an adapter when about 4096 wait.
_PRINTABLE = bytes(range(32, 127)) + b"\t\r\n\x1b"


def check(address: str, settings: SourceSettings, base: Path) -> str:
    return str(absolute(address, base))


def identity(address: str) -> str:
    """A device also has names under /dev/serial, which are links."""
    return os.path.realpath(address)


async def serve(address: str, connection: Connection) -> None:
    fixed = connection.settings.baud is not None
    while True:
        try:
            with _open(address, connection.settings.baud or BAUD_RATES[0]) as port:
                connection.problem = None
                line = _Line(port, connection)
                tuning = asyncio.create_task(line.tune(fixed))
                try:
                    await pump(port.fileno(), line.receive, line.rest_s)
                finally:
                    tuning.cancel()
            connection.interrupt(f"{address} was unplugged; waiting for it")
        except (OSError, ValueError, termios.error) as error:
            connection.problem = _explain(address, error)
        await asyncio.sleep(RETRY_S)
        connection.confirm_identity()


def _open(path: str, baud: int) -> serial.Serial:
    """An ESP32 board resets while RTS is raised without DTR.

    The kernel raises both together on opening, so both stay raised: lowering them, as pyserial does one after the
    other, would pass through that state. They stay raised after closing too, so that the next opening changes nothing.
    """
    port = serial.Serial(path, baud, timeout=0, exclusive=True)
    with suppress(termios.error):
        attributes = termios.tcgetattr(port)
        attributes[2] &= ~termios.HUPCL
        termios.tcsetattr(port, termios.TCSANOW, attributes)
    return port


def _explain(path: str, error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code == errno.EACCES:
        group = "dialout"
        with suppress(OSError, KeyError):
            group = grp.getgrgid(Path(path).stat().st_gid).gr_name
        return f"no permission to open {path}; run `sudo usermod -aG {group} $USER` and log in again"
    if code == errno.ENOENT:
        others = sorted(str(port) for kind in ("ttyUSB*", "ttyACM*") for port in Path("/dev").glob(kind))
        return f"{path} is not there; is it plugged in?" + (f" Present: {', '.join(others)}" if others else "")
    if code in (errno.EBUSY, errno.EAGAIN):
        return f"{path} is in use by another program, such as a serial monitor or a running daemon"
    return f"{path} cannot be opened as a serial port: {error}"


class _Line:
    def __init__(self, port: serial.Serial, connection: Connection) -> None:
        self._port, self._connection = port, connection
        self._heard = bytearray()
        self._active = asyncio.Event()

    def receive(self, data: bytes) -> None:
        if len(self._heard) < 16 * _TRIAL_BYTES:
            self._heard += data
        self._active.set()
        self._connection.receive(data)

    def rest_s(self) -> float:
        """A USB adapter delivers a line in many pieces. While none is urgent, they can gather in the kernel."""
        return min(self._connection.rest_s(), 10 * _RESTING_BYTES / self._port.baudrate)

    async def tune(self, fixed: bool) -> None:
        """At a wrong rate, bytes come that are neither packets nor text."""
        connection, port = self._connection, self._port
        rates = cycle([*(rate for rate in BAUD_RATES if rate != port.baudrate), port.baudrate])
        searching, failed_trials = False, 0
        while True:
            if not searching:
                if connection.problem:  # The noise may have ended.
                    try:
                        async with asyncio.timeout(_SILENT_TRIALS * _TRIAL_S):
                            await self._active.wait()
                    except TimeoutError:
                        connection.problem = None
                await self._active.wait()
            packets = {one: one.reader.stats.packets for one in connection.intakes}
            await asyncio.sleep(_TRIAL_S)
            self._active.clear()
            heard, noise = len(self._heard), len(self._heard.translate(None, _PRINTABLE))
            is_text = heard >= _TRIAL_BYTES and noise < heard / 10
            if is_text or any(one.holding or one.reader.stats.packets > before for one, before in packets.items()):
                connection.problem = None
                for one in connection.intakes:
                    one.settings = replace(one.settings, baud=port.baudrate)
                searching, failed_trials = False, 0
                self._heard.clear()
                continue
            failed_trials += 1
            # One burst of noise, as a board makes when it boots, does not start a search.
            too_quiet = heard < _TRIAL_BYTES and not (searching and failed_trials >= _SILENT_TRIALS)
            if too_quiet or (failed_trials < 2 and not searching):
                continue
            self._heard.clear()
            if fixed:
                connection.problem = (
                    f"{port.port} gives noise at {port.baudrate} baud; "
                    "`baud` looks wrong: set it to the sensor's rate, or leave it out"
                )
            else:
                problem = f"{port.port} {'gives noise' if heard else 'is silent'}; trying other baud rates"
                connection.problem = problem if heard else Waiting(problem)
                searching, failed_trials = True, 0
                with suppress(OSError, ValueError, termios.error):  # Not every adapter has every rate.
                    port.baudrate = next(rates)
                connection.interrupt(connection.problem)
