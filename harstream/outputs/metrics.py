"""`/metrics` and `/healthz`. The numbers are read at each scrape, so serving a window never waits for them."""

import asyncio
import hmac
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import accumulate
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector

from harstream.config.tables import Config
from harstream.errors import HarstreamError
from harstream.outputs import Host
from harstream.outputs.access import listen, stored_token
from harstream.protocol.messages import OUTCOMES
from harstream.protocol.metrics import Histogram, Metrics, StreamMetrics
from harstream_common import http_server as http
from harstream_models import UNKNOWN

TOKEN = re.compile(rb"[!-~]{16,}")
TOKEN_FILE = "metrics-token"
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
            page = await asyncio.to_thread(generate_latest, _Collector(host, with_activity=bool(request.bearer)))
        return http.Response(200, page, CONTENT_TYPE_PLAIN_0_0_4)

    async with http.serving(listen(address), respond):
        yield


def _token(config: Config) -> bytes:
    if not (token_file := config.security.metrics_token_file):
        return stored_token(Path(config.state_dir, TOKEN_FILE))
    token = Path(token_file).read_text("utf-8-sig", "replace").strip().encode()
    if not TOKEN.fullmatch(token):
        raise HarstreamError("bad_input", f"{token_file} must hold one word of 16 or more ASCII characters")
    return token


class _Collector:
    """Runs on another thread, beside the event loop."""

    def __init__(self, host: Host, *, with_activity: bool) -> None:
        self._host, self._with_activity = host, with_activity

    def collect(self) -> Iterator[Metric]:
        metrics = self._host.metrics()
        yield from self._streams(metrics.streams)
        yield from self._models(metrics)
        yield from ProcessCollector(registry=None).collect()

    def _streams(self, streams: list[StreamMetrics]) -> Iterator[Metric]:
        by = ["stream"]
        samples = CounterMetricFamily("harstream_samples", "Samples received.", labels=by)
        dropped = CounterMetricFamily("harstream_dropped", "Packets, samples or windows lost.", labels=[*by, "reason"])
        windows = CounterMetricFamily("harstream_windows", "Windows answered.", labels=by)
        latency = HistogramMetricFamily("harstream_window_latency_seconds", "From arrival to publication.", labels=by)
        up = GaugeMetricFamily("harstream_stream_up", "1 while usable data arrives.", labels=by)
        rate = GaugeMetricFamily("harstream_stream_rate_hertz", "Samples a second of sensor time.", labels=by)
        drift = GaugeMetricFamily("harstream_drift", "The recent share of unfamiliar windows.", labels=by)
        activity = GaugeMetricFamily("harstream_activity", "1 for the present label.", labels=[*by, "label"])
        events = CounterMetricFamily("harstream_events", "Events that have happened.", labels=[*by, "label"])
        motion = GaugeMetricFamily("harstream_motion", "The latest motion score, from 0 to 100.", labels=by)
        occupied = GaugeMetricFamily("harstream_occupied", "1 if anything moved within the hold time.", labels=by)
        for status, labels, latency_s in streams:
            name = status.stream
            samples.add_metric([name], status.samples)
            windows.add_metric([name], status.windows)
            latency.add_metric([name], *_buckets(latency_s))
            up.add_metric([name], status.state != "down")
            rate.add_metric([name], status.rate_hz)
            drift.add_metric([name], status.drift)
            for family, value in ((motion, status.motion), (occupied, status.occupied)):
                if value is not None:  # A 0 would say that nobody is there.
                    family.add_metric([name], value)
            for reason, count in ({"damaged": 0, "late_window": 0} | status.dropped).items():
                if self._with_activity or reason not in NEIGHBOURS:
                    dropped.add_metric([name, reason], count)
            for label in (*labels, UNKNOWN):
                activity.add_metric([name, label], label == status.label)
            for label, count in status.events.items():
                events.add_metric([name, label], count)
        yield from (samples, dropped, windows, latency, up, rate)
        if self._with_activity:
            # Drift changes only while somebody moves, so it reveals presence too.
            yield from (drift, activity, events, motion, occupied)

    def _models(self, metrics: Metrics) -> Iterator[Metric]:
        version = GaugeMetricFamily("harstream_model_version", "The version that is serving.", labels=["model"])
        fallback = GaugeMetricFamily("harstream_model_fallback", "1 while the model has a warning.", labels=["model"])
        for model in metrics.models:
            version.add_metric([model.model], model.version)
            fallback.add_metric([model.model], bool(model.warning))
        jobs = CounterMetricFamily("harstream_jobs", "Jobs that have ended.", labels=["outcome"])
        for outcome in OUTCOMES:
            jobs.add_metric([outcome], metrics.job_outcomes.get(outcome, 0))
        duration = HistogramMetricFamily("harstream_job_duration_seconds", "From the end of capture to the outcome.")
        duration.add_metric([], *_buckets(metrics.job_durations_s))
        yield from (version, fallback, jobs, duration)


def _buckets(histogram: Histogram) -> tuple[list[tuple[str, float]], float]:
    bounds = [*(str(float(bound)) for bound in histogram.bounds), "+Inf"]
    return list(zip(bounds, accumulate(histogram.counts), strict=True)), histogram.total
