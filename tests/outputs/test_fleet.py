"""The several boxes of docs/guides/service.md, run as they are written, but on loopback."""

import json
import re
import subprocess
import tomllib
from contextlib import ExitStack

from harness import Daemon, Sensor, eventually
from outputs.rig import ROOT, Listener, Mosquitto, program, prometheus, quick_lesson

BOXES = ("kitchen", "hall", "garage")


def blocks(language):
    section = (ROOT / "docs/guides/service.md").read_text().partition("Several boxes")[2]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def test_a_model_taught_on_one_box_serves_on_three(tmp_path, model):
    program("prometheus")
    (tmp_path / "acl").write_text(blocks("text")[0])
    (tmp_path / "metrics-token").write_text("0123456789abcdef\n")
    broker = Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl")
    documented, sensors, daemons = tomllib.loads(blocks("toml")[0]), {box: Sensor() for box in BOXES}, {}
    with ExitStack() as stack:
        stack.enter_context(broker.running())
        heard = stack.enter_context(Listener(broker))
        for box, sensor in sensors.items():
            daemon = Daemon(
                tmp_path / box,
                {"wrist": sensor.stream(model if box == "kitchen" else "wrist")},
                mqtt=documented["mqtt"] | broker.table(box, port=broker.guarded_port, username=box),
                security={key: tmp_path / name for key, name in documented["security"].items()},
            )
            daemons[box] = stack.enter_context(daemon)
        targets = json.dumps([daemon.endpoints["metrics"] for daemon in daemons.values()])
        config = re.sub(r"targets: .*", f"targets: {targets}", blocks("yaml")[0]).replace("15s", "1s")
        ask = stack.enter_context(prometheus(tmp_path, config))

        quick_lesson(daemons["kitchen"], "waving")
        export, import_ = (line.split()[1:] for line in blocks("sh")[0].splitlines())
        daemons["kitchen"].cli(*export, cwd=tmp_path, stdin=subprocess.DEVNULL)
        for box in BOXES[1:]:
            daemons[box].cli(*import_, cwd=tmp_path, stdin=subprocess.DEVNULL)

        def wave():
            for sensor in sensors.values():
                sensor.show("waving", 1)

        def waving_boxes():
            return len(ask("query", query='harstream_activity{label="waving"} == 1')["result"])

        def started(box):
            return heard.last(f"harstream/{box}/wrist/start").get("label")

        eventually(lambda: all(started(box) == "waving" for box in BOXES) and waving_boxes() == 3, while_doing=wave)
        devices = {one["device"]["identifiers"][0]: one for one in heard.all("homeassistant/device/+/config")}
        assert sorted(one["device"]["name"] for one in devices.values()) == sorted(f"{box} wrist" for box in BOXES)
        assert all("waving" in one["components"]["activity"]["options"] for one in devices.values())

        daemons["garage"].stop()
        eventually(lambda: heard.last("harstream/garage/status") == "offline")
        assert heard.all("harstream/hall/status") == heard.all("harstream/kitchen/status") == ["online"]
