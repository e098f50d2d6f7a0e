"""`/metrics` and `/healthz`. The numbers are read at each scrape, so serving a window never waits for them."""

import asyncio
import hmac
import math
import os
import re
import resource
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path

from harstream.config.tables import Config
from harstream.errors import HarstreamError
from harstream.outputs import Host
from harstream.outputs.access import listen, stored_token
from harstream.protocol.messages import OUTCOMES
from harstream.protocol.metrics import Histogram, Metrics, StreamMetrics
from harstream_common import http_server as http
from harstream_models import UNKNOWN

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
TOKEN = re.compile(rb"[!-~]{16,}")
TOKEN_FILE = "metrics-token"
ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})  # In a label's value.
BOOTED = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)  # Worked out once, so that a start time never changes.
NEIGHBOURS = ("other_sender", "not_allowed", "wrong_token")  # These drops count other devices, such as phones nearby.


@asynccontextmanager
async def serve(host: Host, address: str) -> AsyncIterator[None]:
    token = _token(host.config)
    one_at_a_time = asyncio.Lock()  # Every further thread would make a window wait longer for the interpreter.

    async def respond(request: http.Request) -> http.Response:
        if request.path == "/healthz":  # The event loop itself answers, which shows that it is running.
            return http.Response(200, b"ok\n")
        if request.path != "/metrics":
            return http.Response(404, b"try /metrics or /healthz\n")
        if request.bearer and not hmac.compare_digest(request.bearer, token):
            return http.unauthorised(f"send the content of {TOKEN_FILE} in state_dir, or of metrics_token_file")
        async with one_at_a_time:
            page = await asyncio.to_thread(_page, host, with_activity=bool(request.bearer))
        return http.Response(200, page, CONTENT_TYPE)

    async with http.serving(listen(address), respond):
        yield


def _token(config: Config) -> bytes:
    if not (token_file := config.security.metrics_token_file):
        return stored_token(Path(config.state_dir, TOKEN_FILE))
    token = Path(token_file).read_text("utf-8-sig", "replace").strip().encode()
    if not TOKEN.fullmatch(token):
        raise HarstreamError("bad_input", f"{token_file} must hold one word of 16 or more ASCII characters")
    return token


class _Family:
    """One metric, in Prometheus's text format.

    prometheus-client takes four times as long for many streams, and the web servers that it imports take 3 MB.
    """

    def __init__(self, kind: str, name: str, meaning: str, prefix: str = "harstream") -> None:
        self._name = f"{prefix}_{name}"
        self.lines = [f"# HELP {self._name} {meaning}\n# TYPE {self._name} {kind}\n"]

    def add(self, value: float, *labels: str, suffix: str = "") -> None:
        """Each of the labels is made by `_label`."""
        braced = f"{{{','.join(labels)}}}" if labels else ""
        self.lines.append(f"{self._name}{suffix}{braced} {float(value)}\n")

    def add_histogram(self, histogram: Histogram, *labels: str) -> None:
        totals = list(accumulate(histogram.counts))
        for bound, total in zip((*histogram.bounds, math.inf), totals, strict=True):
            self.add(total, _bound(bound), *labels, suffix="_bucket")
        self.add(totals[-1], *labels, suffix="_count")
        self.add(histogram.total, *labels, suffix="_sum")


@lru_cache(maxsize=4096)
def _label(name: str, text: str) -> str:
    return f'{name}="{text.translate(ESCAPES)}"'


@cache
def _bound(bound: float) -> str:
    return _label("le", "+Inf" if bound == math.inf else str(float(bound)))


def _page(host: Host, *, with_activity: bool) -> bytes:
    """Runs on another thread, beside the event loop."""
    metrics = host.metrics()
    families = *_streams(metrics.streams, with_activity=with_activity), *_models(metrics), *_process()
    return "".join(["".join(family.lines) for family in families]).encode()


def _streams(streams: list[StreamMetrics], *, with_activity: bool) -> list[_Family]:
    samples = _Family("counter", "samples_total", "Samples received.")
    dropped = _Family("counter", "dropped_total", "Packets, samples or windows lost.")
    windows = _Family("counter", "windows_total", "Windows answered.")
    latency = _Family("histogram", "window_latency_seconds", "From arrival to publication.")
    up = _Family("gauge", "stream_up", "1 while usable data arrives.")
    rate = _Family("gauge", "stream_rate_hertz", "Samples a second of sensor time.")
    drift = _Family("gauge", "drift", "The recent share of unfamiliar windows.")
    activity = _Family("gauge", "activity", "1 for the present label.")
    events = _Family("counter", "events_total", "Events that have happened.")
    motion = _Family("gauge", "motion", "The latest motion score, from 0 to 100.")
    occupied = _Family("gauge", "occupied", "1 if anything moved within the hold time.")
    for status, labels, latency_s in streams:
        stream = _label("stream", status.stream)
        samples.add(status.samples, stream)
        windows.add(status.windows, stream)
        latency.add_histogram(latency_s, stream)
        up.add(status.state != "down", stream)
        rate.add(status.rate_hz, stream)
        drift.add(status.drift, stream)
        for family, value in ((motion, status.motion), (occupied, status.occupied)):
            if value is not None:  # A 0 would say that nobody is there.
                family.add(value, stream)
        for reason, count in ({"damaged": 0, "late_window": 0} | status.dropped).items():
            if with_activity or reason not in NEIGHBOURS:
                dropped.add(count, _label("reason", reason), stream)
        for label in (*labels, UNKNOWN):
            activity.add(label == status.label, _label("label", label), stream)
        for label, count in status.events.items():
            events.add(count, _label("label", label), stream)
    public = [samples, dropped, windows, latency, up, rate]
    # Drift changes only while somebody moves, so it reveals presence too.
    return [*public, drift, activity, events, motion, occupied] if with_activity else public


def _models(metrics: Metrics) -> list[_Family]:
    version = _Family("gauge", "model_version", "The version that is serving.")
    fallback = _Family("gauge", "model_fallback", "1 while the model has a warning.")
    for model in metrics.models:
        version.add(model.version, _label("model", model.model))
        fallback.add(bool(model.warning), _label("model", model.model))
    jobs = _Family("counter", "jobs_total", "Jobs that have ended.")
    for outcome in OUTCOMES:
        jobs.add(metrics.job_outcomes.get(outcome, 0), _label("outcome", outcome))
    duration = _Family("histogram", "job_duration_seconds", "From the end of capture to the outcome.")
    duration.add_histogram(metrics.job_durations_s)
    return [version, fallback, jobs, duration]


def _process() -> Iterator[_Family]:
    """The metrics that every Prometheus client has, under their usual names."""
    # proc_pid_stat(5) has these as its fields 22 to 24. The second is the program's name, which may hold spaces.
    started, virtual, pages = map(int, Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19:22])
    for kind, name, meaning, value in (
        ("counter", "cpu_seconds_total", "User and system time.", time.process_time()),
        ("gauge", "resident_memory_bytes", "Resident memory.", pages * resource.getpagesize()),
        ("gauge", "virtual_memory_bytes", "Virtual memory.", virtual),
        ("gauge", "start_time_seconds", "Unix time of the start.", BOOTED + started / os.sysconf("SC_CLK_TCK")),
        ("gauge", "open_fds", "Open file descriptors.", len(os.listdir("/proc/self/fd"))),  # noqa: PTH208
        ("gauge", "max_fds", "The limit on them.", resource.getrlimit(resource.RLIMIT_NOFILE)[0]),
    ):
        (family := _Family(kind, name, meaning, "process")).add(value)
        yield family
