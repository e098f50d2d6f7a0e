"""The demo: the real daemon, in its own process, on a simulated sensor that sends over UDP."""

import json
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path

from harstream.client import Client
from harstream.demo.wearer import COLUMNS, GESTURE_S, HEADER, MOVEMENTS, Wearer
from harstream.errors import HarstreamError
from harstream.protocol.messages import Activity, Event, JobStatus, Message

KNOWN, NEW, UNTAUGHT = ("resting", "walking", "running"), "waving", "stirring"
EVENT, TIMES, PAUSE_S = "flick", 3, 3
CORRECTED, CORRECTED_S = "brushing", 6
SUGGESTED = "sawing"
SPEED, EVENT_SPEED = 2, 8  # Times real time.
DATAGRAM_S, LESSON_S, MOVEMENT_S = 0.1, 20, 10
WINDOWS_SHOWN, WINDOWS_JUDGED, WINDOWS_SUGGESTED = 18, 6, 22
HARSTREAM = (sys.executable, "-P", "-m", "harstream")

Say = Callable[[str], None]


class SimulatedSensor(threading.Thread):
    def __init__(self, port: int) -> None:
        super().__init__(daemon=True)
        self.activity, self.stopped, self.port = KNOWN[0], threading.Event(), port
        self.speed, self._gesture = SPEED, threading.Event()
        self._answered: tuple[str, int] | None = None

    def run(self) -> None:
        wearer = Wearer(seed=1)
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            seconds = 0.0
            while not self.stopped.wait(seconds / self.speed):
                what, seconds = (EVENT, 1.5 * GESTURE_S) if self._gesture.is_set() else (self.activity, DATAGRAM_S)
                if what == EVENT:
                    self._gesture.clear()
                sender.sendto(wearer.lines(what, seconds), ("127.0.0.1", self.port))

    def gesture(self) -> None:
        self._gesture.set()

    def follow(self, job: JobStatus) -> bool:
        """Rests during a lesson of an event, and makes the gesture once at each cue. Returns whether it makes it."""
        if not job.cue:
            return False
        self.activity, cue = KNOWN[0], (job.id, job.cue.number)
        if due := job.cue.phase == "now" and cue != self._answered:
            self._answered = cue
            self.gesture()
        return due


class StreamChecker:
    """Follows the stream, and fails the demo on a missing window or a wrong label."""

    def __init__(self, messages: Iterator[Message], sensor: SimulatedSensor, say: Say) -> None:
        self._activities = (message for message in messages if isinstance(message, Activity))
        self._sensor, self._say = sensor, say
        self.seen: list[Activity] = []

    def next(self) -> Activity:
        if (activity := next(self._activities, None)) is None:
            raise HarstreamError("failed", "the demo failed: the daemon stopped publishing")
        if self.seen and activity.seq != self.seen[-1].seq + 1:
            raise HarstreamError("failed", "the demo failed: a window went missing")
        self.seen.append(activity)
        return activity

    def watch(self, movement: str, windows: int) -> None:
        self._sensor.activity, started = movement, time.time()
        while self.next().time < started:  # Windows that queued up during the lesson.
            pass
        for _ in range(windows):
            self.next()

    def expect(self, movement: str, label: str) -> None:
        self.watch(movement, 0)
        for number in range(1, WINDOWS_SHOWN + 1):
            one = self.next()
            if number % 3 == 0:
                self._say(f"    window {one.seq:3}  version {one.model_version}  {one.label}")
        if (answers := {one.label for one in self.seen[-WINDOWS_JUDGED:]}) != {label}:
            raise HarstreamError("failed", f"the demo failed: {movement} was answered {answers}, not {label}")


def run_demo(seconds: float, say: Say) -> None:
    until = time.monotonic() + seconds
    for number in (signal.SIGTERM, signal.SIGHUP):  # As on Ctrl-C: stop the daemon, and leave no files.
        signal.signal(number, signal.default_int_handler)
    say(f"harstream demo. The wrist sensor is SIMULATED, at {SPEED} times real time. The daemon is the real one.")
    with tempfile.TemporaryDirectory(prefix="harstream-") as folder, ExitStack() as stack:
        say(f"1. Training a first model on simulated {', '.join(KNOWN)}.")
        _train(Path(folder))
        sensor = SimulatedSensor(_free_port(socket.SOCK_DGRAM))
        client = stack.enter_context(_daemon(Path(folder), sensor))
        checker = StreamChecker(client.subscribe("activity/wrist/", timeout=10), sensor, say)
        say(f"2. The daemon is running. Its control socket is {client.address}")
        say(f"   Its page is {(page := client.status().web)}")
        say("3. The simulated wearer walks.")
        checker.expect("walking", "walking")
        say(f"4. The wearer starts {NEW}, which the model has never seen.")
        checker.expect(NEW, "unknown")
        say(f"5. Learn this: {LESSON_S} s of {NEW}. The stream keeps running.")
        _lesson(client, say)
        say("6. The same movement, after the swap.")
        checker.expect(NEW, NEW)
        say("7. Walking is still known.")
        checker.expect("walking", "walking")
        say(f"8. Learn an event: {TIMES} {EVENT}s of the wrist, each at a cue, now at {EVENT_SPEED} times real time.")
        _event(client, sensor, say)
        say(f"10. A correction: the wearer is {CORRECTED}, and says so afterwards. Nothing is acted out again.")
        checker.expect(CORRECTED, "unknown")
        _correction(client, say)
        checker.expect(CORRECTED, CORRECTED)
        say(f"11. A suggestion: the wearer is {SUGGESTED} now and then, and tells nobody.")
        _suggestion(client, checker, say)
        checker.expect(SUGGESTED, SUGGESTED)
        sensor.speed = SPEED
        say(f"Done: {len(checker.seen)} windows, none missing, and no restart.")
        if (left := until - time.monotonic()) > 0:
            say(f"It keeps running for {left:.0f} s, or until Ctrl-C. The wearer sometimes does {UNTAUGHT}, untaught.")
            say(f"    Teach it on the page: {page}")
            say(f"    Or use `harstream watch` and `harstream learn {UNTAUGHT}` in another terminal, after:")
            say(f"    export HARSTREAM_CONTROL={client.address}")
            _idle(sensor, client, until)
        else:
            say("To keep it running and try its page: harstream demo --seconds 600")


def _train(folder: Path) -> None:
    for seed, label in enumerate(KNOWN, 2):
        (folder / "data" / label).mkdir(parents=True)
        (folder / "data" / label / "simulated.csv").write_bytes(HEADER + Wearer(seed).lines(label, 40))
    command = [*HARSTREAM, "train", f"{folder}/data", "--recipe", "imu", "--model", f"{folder}/wrist"]
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
        raise HarstreamError("failed", "the demo failed: no first model could be trained")


@contextmanager
def _daemon(folder: Path, sensor: SimulatedSensor) -> Iterator[Client]:
    (folder / "harstream.toml").write_text(f"""
        state_dir = "."
        [endpoints]
        publish = "ipc://events"
        control = "ipc://control"
        metrics = ""
        web = "127.0.0.1:{_free_port(socket.SOCK_STREAM)}"
        [streams.wrist]
        source = "udp:127.0.0.1:{sensor.port}"
        columns = {json.dumps(COLUMNS)}
    """)
    log = folder / "daemon.log"
    with (
        log.open("wb") as errors,
        subprocess.Popen([*HARSTREAM, "run", "--config", folder / "harstream.toml"], stderr=errors) as daemon,
        Client(f"ipc://{folder}/control", timeout=20) as client,
    ):
        sensor.start()
        try:
            yield client
        except HarstreamError:
            sys.stderr.write(log.read_text())
            raise
        finally:
            sensor.stopped.set()
            daemon.terminate()


def _lesson(client: Client, say: Say) -> None:
    since: dict[str, float] = {}

    def note(job: JobStatus) -> None:
        if job.state not in since:
            say(f"    {job.state}")
            since[job.state] = time.monotonic()
        if job.state == "capturing":
            since["capturing"] = time.monotonic()

    job = _done(client.wait(client.learn(NEW, seconds=LESSON_S), note))
    say(f"    swapped in version {job.version}, {time.monotonic() - since['capturing']:.1f} s after the capture ended")


def _event(client: Client, sensor: SimulatedSensor, say: Say) -> None:
    def cue(job: JobStatus) -> None:
        if sensor.follow(job) and job.cue:
            say(f"    cue {job.cue.number} of {job.cue.times}")

    sensor.speed, messages = EVENT_SPEED, client.subscribe("event/wrist/", timeout=10)
    _done(client.wait(client.learn(EVENT, event=True, times=TIMES), cue))
    say(f"9. Each {EVENT} is counted once.")
    events = (one for one in messages if isinstance(one, Event) and one.kind == "once")
    for number in range(1, TIMES + 1):
        time.sleep(PAUSE_S / EVENT_SPEED)
        sensor.gesture()
        if (event := next(events, None)) is None or event.count != number:
            raise HarstreamError("failed", f"the demo failed: {EVENT} number {number} was not counted as that")
        say(f"    {event.summary}")


def _correction(client: Client, say: Say) -> None:
    began = time.monotonic()
    job = _done(client.wait(client.correct(CORRECTED, seconds=CORRECTED_S)))
    say(f"    correct {CORRECTED} --seconds {CORRECTED_S}: version {job.version} in {time.monotonic() - began:.1f} s")


def _suggestion(client: Client, checker: StreamChecker, say: Say) -> None:
    for movement in (SUGGESTED, KNOWN[1]) * 2:
        checker.watch(movement, WINDOWS_SUGGESTED)
    if not (found := client.suggestions()):
        raise HarstreamError("failed", f"the demo failed: {SUGGESTED} was not suggested")
    say(f"    {found[0].question}")
    job = _done(client.wait(client.learn(SUGGESTED, suggestion=found[0].id)))
    say(f"    learn {SUGGESTED} --suggestion {found[0].id}: version {job.version}")


def _done(job: JobStatus) -> JobStatus:
    if job.state != "done":
        why = job.problem.message if job.problem else "; ".join(job.report.reasons if job.report else ())
        raise HarstreamError("failed", f"the demo failed: the lesson was {job.state}: {why}")
    return job


def _idle(sensor: SimulatedSensor, client: Client, until: float) -> None:
    """The wearer goes through every movement, and demonstrates when somebody teaches."""
    movements, change, flicked = cycle(MOVEMENTS), 0.0, 0.0
    while (now := time.monotonic()) < until:
        job = next((job for job in client.status().jobs if job.label), None)
        if job and job.cue:
            sensor.follow(job)
        elif job:
            sensor.activity, change = job.label if job.label in MOVEMENTS else UNTAUGHT, now + MOVEMENT_S
        elif now > change:
            sensor.activity, change = next(movements), now + MOVEMENT_S
        elif sensor.activity == KNOWN[0] and change - now < MOVEMENT_S / 2 and flicked != change:
            flicked = change
            sensor.gesture()
        time.sleep(DATAGRAM_S)


def _free_port(kind: int) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
