"""From a sensor on the desk to a configuration that works, and a service."""

import os
import re
import shlex
import stat
import sys
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from harstream import names
from harstream.cli.display import complain, say
from harstream.cli.options import LIVE_SENSOR, STREAMING, LiveSensor, Source, positive
from harstream.cli.sensors import say_survey
from harstream.config import unit
from harstream.errors import HarstreamError

if TYPE_CHECKING:
    from harstream_adapters import SourceSettings
    from harstream_adapters.diagnostics.survey import Survey

PUBLIC_MODE = 0o644
GLANCE_S = 1.2  # Long enough for a serial port's baud rate to be confirmed.
FIRMWARE = ("espectre", "ruview", "witmotion_wifi")  # The formats that stream to a UDP port of their own.


def init(
    *source: Source,
    config: Path | None = None,
    name: str | None = None,
    recipe: str | None = None,
    seconds: float = 3,
    wait: float = 20,
    listen: str = "0.0.0.0",
    add: bool = False,
    force: bool = False,
    yes: bool = False,
    print_unit: bool = False,
    install_unit: bool = False,
    root: Path = Path("/"),
    sensor: LiveSensor = LIVE_SENSOR,
) -> None:
    """Find a sensor, listen to it, and write a configuration that works.

    Args:
        config: The file to write. Otherwise harstream.toml here, or in /etc/harstream with --install-unit.
        name: Of the stream and its model. Otherwise one that fits the sensor.
        recipe: imu, imu-gesture, csi, csi-gesture, table, or the path of your own. Otherwise one that fits the sensor.
        seconds: How long to listen.
        wait: How long to wait for the first data.
        listen: With no SOURCE, this machine's address at which to listen for firmware that streams over UDP.
        add: Add the stream to the file that is there.
        force: Replace files that are there.
        yes: Ask nothing, even at a terminal.
        print_unit: Only print the systemd unit for this installation and configuration.
        install_unit: Also install that unit. With no SOURCE, a configuration that is there is used as it is.
        root: The system to install it in.
    """
    path = (config or (root / unit.CONFIG if install_unit else Path("harstream.toml"))).absolute()
    if print_unit:
        if source or install_unit:
            raise HarstreamError("bad_request", "--print-unit only prints; give it nothing but --config")
        print(unit.files_for(path, unit.needs_of(path))[unit.UNIT], end="")
        return
    asking = sys.stdin.isatty() and not yes
    if source or not (install_unit and path.exists()):
        before = _text_to_keep(path, add=add, force=force, asking=asking)
        taken = _streams_in(before, path)
        source = source or (_choose_source(listen, asking),)
        settings, found = _listen(sensor.checked(source), positive(seconds), wait, asking)
        secret = any(one.token for one in settings.singles().values())
        _write(path, before + _table(found, settings, name, recipe, taken, asking), secret=secret)
        say(f"wrote {path}")
    if install_unit:
        _install(path, root.absolute(), force=force)
    else:
        say(f"Start the daemon:   harstream run --config {shlex.quote(str(path))}")
        say("Then teach it:      harstream learn LABEL")


def serial_ports() -> dict[str, str]:
    """USB serial ports and their descriptions. A name under /dev/serial/by-id is preferred: it outlasts unplugging."""
    from serial.tools.list_ports import comports

    lasting = {str(link.resolve()): str(link) for link in Path("/dev/serial/by-id").glob("*")}
    return {f"serial:{lasting.get(port.device, port.device)}": port.description for port in comports() if port.vid}


def streaming_sensors(host: str) -> dict[str, str]:
    """The usual UDP ports of ready-made firmware on which a sensor is heard, and what it sends."""
    import asyncio

    from harstream_adapters import SensorError, SourceSettings, formats
    from harstream_adapters.diagnostics.surveyor import survey_source

    async def heard(source: str) -> dict[str, str]:
        try:
            found = await survey_source(SourceSettings(source=source), GLANCE_S)
        except SensorError as error:
            complain(str(error))
            return {}
        return {source: f"{found.format} from {found.following}"} if found.samples else {}

    sources = [f"udp:{host}:{vars(formats.load(name))['PORT']}" for name in FIRMWARE]
    complain(f"Looking for a sensor on USB, and on {', '.join(sources)} ...")

    async def all_heard() -> dict[str, str]:
        return dict(pair for found in await asyncio.gather(*map(heard, sources)) for pair in found.items())

    return asyncio.run(all_heard())


def _ask(question: str, default: str = "") -> str:
    try:
        return input(f"{question} [{default}]: " if default else f"{question}: ").strip() or default
    except EOFError:
        raise KeyboardInterrupt from None


def _text_to_keep(path: Path, *, add: bool, force: bool, asking: bool) -> str:
    from harstream_common.charsets import to_text

    if not path.exists() or (force and not add):
        return ""
    answer = "add" if add else _ask(f"{path} exists. Add a stream, replace it, or stop?", "add") if asking else ""
    if answer.casefold() in ("a", "add"):
        return "".join(f"{line}\n" for line in to_text(path.read_bytes()).rstrip().splitlines()) + "\n"
    if answer.casefold() in ("r", "replace"):
        return ""
    raise HarstreamError("bad_request", f"{path} exists; --add adds a stream to it, and --force replaces it")


def _streams_in(text: str, path: Path) -> list[str]:
    from harstream.config.file import parse_config

    return list(parse_config(text, path).streams) if text.strip() else []


def _choose_source(host: str, asking: bool) -> str:
    wired, streaming = serial_ports(), streaming_sensors(host)
    ports, nothing = streaming | wired, "no USB serial port was found, and no sensor was heard"
    numbered = {str(number): port for number, port in enumerate(ports, 1)}
    for number, port in numbered.items():
        say(f"{number}  {port}  {ports[port]}")
    if not asking:
        if len(wired or streaming) == 1:  # What a neighbour sends must not change what a script gets on USB.
            return next(iter(wired or streaming))
        seen = f"there are several ports: {', '.join(ports)}" if ports else nothing
        raise HarstreamError("bad_request", f"{seen}; name a SOURCE, such as serial:/dev/ttyAMA0 or udp:0.0.0.0:5005")
    question = "Give a port's number, or a" if ports else f"So far, {nothing}. Give a"
    while not (answer := _ask(f"{question} source such as udp:0.0.0.0:5005", "1" if ports else "")):
        pass
    return numbered.get(answer, answer)


def _listen(settings: "SourceSettings", seconds: float, wait: float, asking: bool) -> tuple["SourceSettings", "Survey"]:
    """Opens the source twice: first to find its baud rate and format, then with those fixed, as a daemon will."""
    from harstream.cli.listener import survey

    if settings.source == "-":
        raise HarstreamError("bad_request", "a daemon cannot come back to this input; name the sensor itself")
    complain(f"Listening to {settings.source or ', '.join(settings.sources)} ...")
    found = survey(settings, STREAMING, min(seconds, GLANCE_S), wait)
    if found.samples:
        settings, first = _with_detected(settings, found), found
        found = survey(settings, STREAMING, seconds, wait)
        if found.unnamed and not first.unnamed and len(found.columns) == len(first.columns):
            settings = msgspec.structs.replace(settings, columns=first.columns)  # The header comes only once.
            found = survey(settings, STREAMING, seconds, wait)
    while asking and found.samples and all(re.fullmatch(r"column_\d+", channel) for channel in found.channels):
        width = int(found.channels[-1].removeprefix("column_"))  # A leading counter is no channel.
        example = "time (ms), acc_x (g), acc_y (g), acc_z (g)"
        if not (answer := _ask(f"Name the {width} values on a line, as in {example}; or press Enter")):
            break
        named = msgspec.structs.replace(settings, columns=tuple(name.strip() for name in answer.split(",")))
        if len(named.columns or ()) == width:
            settings, found = named, survey(named, STREAMING, seconds, wait)
    for one in (*found.sources.values(), found):
        if not one.samples:
            raise HarstreamError("failed", f"{one.source}: {one.verdict} Nothing was written.")
    say_survey(found)
    return settings, found


def _with_detected(settings: "SourceSettings", found: "Survey") -> "SourceSettings":
    if settings.sources:
        each = {name: _with_detected(one, found.sources[name]) for name, one in settings.sources.items()}
        return msgspec.structs.replace(settings, sources=each)
    return msgspec.structs.replace(settings, baud=found.baud, format=None if found.sources else found.format)


def _table(
    found: "Survey", settings: "SourceSettings", name: str | None, recipe: str | None, taken: list[str], asking: bool
) -> str:
    from harstream_adapters.diagnostics.survey import NAMES, config_for, kind_of
    from harstream_models.recipe import BUILT_IN

    kind = kind_of(found.channels)
    if name is None:
        numbered = (f"{NAMES[kind]}{number}" for number in count(2))
        name = next(free for free in chain([NAMES[kind]], numbered) if free not in taken)
        name = _ask("A name for the stream", name) if asking else name
    if name in taken:
        raise HarstreamError("bad_request", f"the file already has a stream {name!r}; give another --name")
    if recipe is None and asking and kind != "table":
        recipe = _ask(f"Recipe: {kind} for activities that go on, or {kind}-gesture for single movements", kind)
    if recipe and recipe not in BUILT_IN:
        recipe = str(Path(recipe).absolute())
    return config_for(found, settings, names.topic_name(name), recipe, with_secrets=True)


def _write(path: Path, text: str, *, secret: bool) -> None:
    """The file is replaced only by a configuration that the daemon accepts."""
    from harstream.config.file import parse_config
    from harstream.store import disk

    parse_config(text, path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    old = path.stat() if path.exists() else None
    disk.replace(path, text.encode())
    path.chmod((old.st_mode if old else PUBLIC_MODE) & (disk.FILE_MODE if secret else 0o777))
    if old:  # The owner is kept, because the service may read the file through its group.
        with suppress(PermissionError):
            os.chown(path, old.st_uid, old.st_gid)


def _install(config: Path, root: Path, *, force: bool) -> None:
    needs = unit.needs_of(config, root)
    files = {root / place: text for place, text in unit.files_for(unit.within(root, config), needs).items()}
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode() and not force:
            raise HarstreamError("bad_request", f"{path} exists and differs; --force replaces it")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        say(f"wrote {path}")
    say("To start the service, run as root:")
    say("  systemd-sysusers")
    for path in sorted(needs.read):
        # A folder may be somebody's home, and a file that all can read, such as a system certificate, needs nothing.
        if path == unit.within(root, config) or (path.is_file() and not path.stat().st_mode & stat.S_IROTH):
            say(f"  chgrp harstream {shlex.quote(str(path))} && chmod g+r {shlex.quote(str(path))}")
        elif path.is_dir():
            say(f"  # Let the user harstream read {shlex.quote(str(path))}")
    for path in sorted(needs.written):
        if path.exists():
            say(f"  # Let the user harstream write to {shlex.quote(str(path))} and what it holds")
        else:
            say(f"  install -d -m 750 -o harstream -g harstream {shlex.quote(str(path))}")
    say("  systemctl daemon-reload && systemctl enable --now harstream")
    say("To use it as yourself: usermod -aG harstream YOUR-USER, and log in again.")
