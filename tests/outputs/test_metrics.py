import json
import re
import signal
import subprocess

import pytest
from prometheus_client import ProcessCollector
from prometheus_client.parser import text_string_to_metric_families

from harness import KNOWN, Daemon, Sensor, eventually, harstream
from outputs.rig import ROOT, deaf_client, done, fetch, program, prometheus, quick_event, quick_lesson

TOKEN = "0123456789abcdef"
PRIVATE = {"harstream_activity", "harstream_drift"}


def samples(page):
    return [sample for family in text_string_to_metric_families(page) for sample in family.samples]


def values(daemon, name, by="stream"):
    return {one.labels.get(by): one.value for one in samples(daemon.get()) if one.name == f"harstream_{name}"}


def promtool(*arguments, **options):
    command = [program("promtool"), *arguments]
    checked = subprocess.run(command, cwd=ROOT / "monitoring", capture_output=True, text=True, check=False, **options)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_numbers_follow_the_stream(daemon, sensor):
    assert daemon.get("/healthz") == "ok\n"
    assert values(daemon, "stream_up") == {"wrist": 0}
    sensor.show("walking", 2)
    sensor.send(b"not,a,row\n")
    daemon.windows(sensor, "walking", 10)
    assert values(daemon, "samples_total")["wrist"] == pytest.approx(600, abs=25)
    assert values(daemon, "dropped_total", "reason").items() > {"other_line": 1, "damaged": 0}.items()
    eventually(lambda: values(daemon, "windows_total") == {"wrist": len(daemon.heard("activity/"))})
    buckets = values(daemon, "window_latency_seconds_bucket", "le")
    assert next(iter(buckets)) == "0.0001"
    assert buckets["+Inf"] >= 10

    walking = {"resting": 0, "running": 0, "walking": 1, "unknown": 0}
    eventually(
        lambda: values(daemon, "activity", "label") == walking and values(daemon, "stream_up") == {"wrist": 1},
        while_doing=lambda: sensor.show("walking", 1),
    )
    assert values(daemon, "drift")["wrist"] < 0.01
    assert values(daemon, "motion")["wrist"] > 50
    assert values(daemon, "occupied") == {"wrist": 1}
    eventually(lambda: values(daemon, "drift")["wrist"] > 0.05, while_doing=lambda: sensor.show("stirring", 20))


def test_the_process_metrics_agree_with_the_official_clients(daemon):
    ours = {one.name: one.value for one in samples(daemon.get()) if one.name.startswith("process_")}
    official = ProcessCollector(pid=lambda: daemon.process.pid, registry=None).collect()
    theirs = {one.name: one.value for family in official for one in family.samples}
    assert ours.pop("process_start_time_seconds") == pytest.approx(theirs.pop("process_start_time_seconds"), abs=2)
    assert ours == pytest.approx(theirs, rel=0.3)


def test_users_words_stay_text_and_go_when_forgotten(tmp_path, model, sensor):
    stream, label = 'the "hall" \\n 厅', '"} 1 \\ {招手'
    with Daemon(tmp_path, {stream: sensor.stream(model)}) as daemon:
        quick_lesson(daemon, label)
        daemon.windows(sensor, "waving", 10, stream)
        assert label in values(daemon, "activity", "label")
        assert list(values(daemon, "stream_up")) == [stream]
        assert values(daemon, "model_version", "model") == {"wrist": 2}
        page = daemon.get()
        done(daemon, daemon.client.forget(label))
        assert "招手" not in daemon.get()
        assert values(daemon, "jobs_total", "outcome") == {"done": 2, "rejected": 0, "failed": 0, "cancelled": 0}
        assert values(daemon, "job_duration_seconds_count") == {None: 2}
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    documented = set(re.findall(r"^\| `(harstream_\w+)`", manual, re.MULTILINE))
    assert documented == set(re.findall(r"^# TYPE (harstream_\w+)", page, re.MULTILINE))
    promtool("check", "metrics", input=page)


def test_events_are_counted_for_the_holder_of_the_token_until_they_are_forgotten(daemon, sensor):
    quick_event(daemon, "flick")
    assert values(daemon, "events_total", "label") == {"flick": 0}
    sensor.flick()
    eventually(lambda: values(daemon, "events_total", "label") == {"flick": 1})
    assert "flick" not in fetch(daemon.endpoints["metrics"], "/metrics").text
    done(daemon, daemon.client.forget("flick"))
    assert "flick" not in daemon.get()


def tells_activity(address, **options):
    names = {sample.name for sample in samples(fetch(address, "/metrics", **options).text)}
    assert "harstream_stream_up" in names
    assert len(names & PRIVATE) != 1
    return bool(names & PRIVATE)


def test_by_default_only_the_holder_of_the_daemons_own_token_learns_of_activity(tmp_path, model, sensor):
    daemon = Daemon(tmp_path, {"wrist": sensor.stream(model, allow=["192.0.2.1"])})
    address = daemon.endpoints["metrics"]
    with daemon:
        sensor.send(b"from a neighbour\n")
        eventually(lambda: "not_allowed" in daemon.get())
        token, open_page = daemon.metrics_token.read_text().strip(), fetch(address, "/metrics").text
        assert not daemon.metrics_token.stat().st_mode & 0o007
        assert not tells_activity(address)
        assert [word for word in (*KNOWN, "not_allowed", "motion", "occupied") if word in open_page] == []
        assert "# TYPE harstream_occupied" in daemon.get()  # It has no value, because the stream is down.
        assert {one.name for one in samples(daemon.get())} - {one.name for one in samples(open_page)} == PRIVATE
        assert fetch(address, "/metrics", token=TOKEN).status == 401
    with daemon:
        assert tells_activity(address, token=token)


def test_a_configured_token_replaces_the_daemons_own(tmp_path, model, sensor):
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, security={"metrics_token_file": "token"}) as daemon:
        address = daemon.endpoints["metrics"]
        assert not tells_activity(address)
        assert tells_activity(address, token=TOKEN)
        assert fetch(address, "/metrics", token=TOKEN[::-1]).status == 401
        assert not (tmp_path / "state/metrics-token").exists()


def test_an_unusable_token_stops_the_start(tmp_path, model, sensor):
    (tmp_path / "token").write_text(TOKEN, "utf-16")
    config = Daemon(tmp_path, {"wrist": sensor.stream(model)}, security={"metrics_token_file": "token"}).config
    assert "16 or more" in harstream("run", "--config", config, status=2).stderr


def test_clients_that_never_read_hold_up_nobody(daemon, sensor):
    scrape = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
    clients = [deaf_client(daemon.endpoints["metrics"], text) for text in [scrape * 200, "GET /met", ""] + [""] * 40]
    assert daemon.windows(sensor, "walking", 10)[-1]["label"] == "walking"
    assert values(daemon, "windows_total")["wrist"] > 0
    assert daemon.stop() == 0
    for client in clients:
        client.close()


def test_a_removed_stream_leaves_the_metrics(daemon, model):
    daemon.configure({"other": Sensor().stream(model)})
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: list(values(daemon, "stream_up")) == ["other"])


def test_the_alert_rules_pass_their_tests():
    promtool("check", "config", "--syntax-only", "prometheus.yml")
    promtool("test", "rules", "alerts.test.yml")
    rules, tests = ((ROOT / "monitoring" / name).read_text() for name in ("alerts.yml", "alerts.test.yml"))
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"- alertname: (\w+)", tests))


def test_every_query_finds_data_in_a_real_prometheus(tmp_path, daemon, sensor):
    config = (ROOT / "monitoring/prometheus.yml").read_text()
    config = config.replace("127.0.0.1:9477", daemon.endpoints["metrics"]).replace("15s", "500ms")
    config = config.replace("/etc/prometheus/harstream-token", str(daemon.metrics_token))
    dashboard = json.loads((ROOT / "monitoring/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [
        re.fullmatch(r"label_values\((.*), \w+\)", one["query"])[1] for one in dashboard["templating"]["list"][1:]
    ]
    with prometheus(tmp_path, config) as ask:

        def data(query):
            query = re.sub(r"\$__(rate_interval|range)", "1m", re.sub(r"\$(instance|stream)", ".*", query))
            return [one["value"][1] for one in ask("query", query=query)["result"] if one["value"][1] != "NaN"]

        eventually(lambda: data('ALERTS{alertname="HarstreamSensorDown", stream="wrist"}'))
        quick_event(daemon, "flick")
        for query in queries:
            eventually(lambda query=query: data(query), while_doing=lambda: sensor.show("walking", 2))
        rules = ask("rules")["groups"][0]["rules"]
        assert {rule["health"] for rule in rules} == {"ok"}
        for selector in re.findall(r"harstream_\w+(?:\{.*?\})?", " ".join(rule["query"] for rule in rules)):
            assert data(selector), selector
