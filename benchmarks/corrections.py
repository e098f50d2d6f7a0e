"""python -m benchmarks.corrections DATA [--validation] [PART...]. What corrections do, and what they cost.

`falls` and `hundred` call what the daemon's worker calls. `daemon` drives a real daemon with a simulated sensor.
"""

import argparse
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import data, rig
from benchmarks import event_tasks as tasks
from benchmarks.ablation_tasks import IMU, Sides
from harstream import Recognizer
from harstream.datasets.recordings import Recording
from harstream.demo.wearer import COLUMNS, HEADER, Wearer
from harstream.protocol.messages import Event
from harstream.protocol.requests import Attachment, Correction, Subject
from harstream.streams.recent import EVENT_S
from harstream.teacher import teach
from harstream_adapters import SourceSettings
from harstream_models import UNKNOWN

RATE_HZ, CLIP_S = 50, 6
HAPT = ("walking", "upstairs", "downstairs", "sitting", "standing", "lying")


def corrected(model: Recognizer, label: str, values: np.ndarray, subject: Subject) -> Recognizer:
    shown = [tasks.recording(Attachment(label=label), tasks.AXES, values, RATE_HZ)]
    bundle = teach("correct", model.bundle_, shown, SourceSettings(), correction=Correction(subject=subject)).bundle
    return Recognizer.from_bundle(bundle) if bundle else model


def falls(sides: Sides) -> Iterator[str]:
    """A model of one person's eight falls and nothing else, which is the one that gives enough false falls.

    Its first ten in the daily movements of people 1 to 7 are then corrected. Other people are scored.
    """
    others = sides.pick((*range(8, 15), *range(21, 32)), range(5, 8))
    exam = [one for person in others for one in tasks.worn(sides, "weda", person).values()]
    life = [
        one for person in sides.pick(range(1, 8), range(1, 5)) for one in tasks.worn(sides, "weda", person).values()
    ]
    for teacher in sides.pick(range(1, 8), range(1, 5)):
        lesson = [one for one in tasks.weda_lesson(sides, teacher, ["fall"], 1) if _is_fall(one)]
        model = first = tasks.taught(IMU, lesson, ["fall"])
        mistakes = [values for one in life if not _is_fall(one) for values in _before_events(first, one)][:10]
        for values in mistakes:
            model = corrected(model, UNKNOWN, values, "event")
        before, after = (tasks.scored([(one, exam)])["fall"] for one in (first, model))
        change = f"found {before.found:.1%} to {after.found:.1%}; false {before.false} to {after.false}"
        yield f"Teacher {teacher}, {len(mistakes)} corrections: in {before.hours:.2f} h, {change}"


def _is_fall(recording: Recording) -> bool:
    return recording.about.spans[0].label == "fall"


def _before_events(model: Recognizer, recording: Recording) -> Iterator[np.ndarray]:
    """What a stream would keep of each event. The recording goes on at rest, so that one at its end fires too."""
    values = np.pad(recording.content.samples[0].values, ((0, 4 * RATE_HZ), (0, 0)), "edge")
    padded = tasks.recording(recording.about, tasks.AXES, values, RATE_HZ)
    for message in model.predictor.messages("", padded.content.samples):
        if isinstance(message, Event) and message.kind == "once":
            yield values[: round(message.time * RATE_HZ) + 1][-EVENT_S * RATE_HZ :]


def hundred(sides: Sides) -> Iterator[str]:
    """Another person has taught five activities. The wearer corrects moments of one recording, and the next is scored.

    The moments are drawn at random from the six activities, and every tenth gets a wrong label.
    """
    for number, person in enumerate(sides.pick(data.HAPT_TEST_PEOPLE[:3], (1, 3, 5))):
        known = [label for label in HAPT if label != HAPT[2 * number + 1]]
        lesson = [(label, signal) for label, signal in _stretches(sides, 30 - number)[0] if label in known]
        model = first = Recognizer(IMU, tasks.AXES, RATE_HZ, method="closed-form")
        first.fit([signal for _, signal in lesson], [label for label, _ in lesson])
        (lived, later), rng, accepted = _stretches(sides, person)[:2], np.random.default_rng(0), [0, 0]
        for turn in range(100):
            label, signal = lived[rng.integers(len(lived))]
            label, start = label if label in known else UNKNOWN, rng.integers(len(signal) - CLIP_S * RATE_HZ + 1)
            if wrong := turn % 10 == 9:
                label = rng.choice([other for other in (*known, UNKNOWN) if other != label]).item()
            before, model = model, corrected(model, label, signal[start:][: CLIP_S * RATE_HZ], "span")
            accepted[wrong] += model is not before
        rows = CLIP_S * RATE_HZ
        clips = [(label, one[at : at + rows]) for label, one in later for at in range(0, len(one) - rows + 1, rows)]
        labels, signals = zip(*clips, strict=True)
        began, ended = (
            one.set_params(channels=tasks.AXES, rate=RATE_HZ).score(signals, labels) for one in (first, model)
        )
        yield f"Person {person}: {began:.1%} right, then {ended:.1%}; accepted {accepted[0]} right, {accepted[1]} wrong"


def _stretches(sides: Sides, person: int) -> list[list[tuple[str, np.ndarray]]]:
    """For each of a person's recordings."""
    found: dict[int, list[tuple[str, np.ndarray]]] = {}
    for number, label, signal in data.segments(sides.folder, "hapt", person):
        if 0 <= label < len(HAPT) and len(signal) >= CLIP_S * RATE_HZ:
            found.setdefault(number, []).append((HAPT[label], signal))
    return list(found.values())


def daemon(_: Sides) -> Iterator[str]:
    """The model has an encoder."""
    with TemporaryDirectory() as folder, socket.socket(type=socket.SOCK_DGRAM) as sensor:
        work, wearer, (port,), times = Path(folder), Wearer(), rig.free_ports(1), []
        takes = {(label, 0): HEADER + Wearer(1).lines(label, 30) for label in ("resting", "walking", "running")}
        rig.harstream("train", data.lay_out(work / "data", takes), "--recipe=imu", "--model", work / "wrist")
        stream = {"source": f"udp:127.0.0.1:{port}", "columns": COLUMNS, "model": work / "wrist"}
        with rig.daemon(work, {"wrist": stream}) as running:
            for label in ("walking", "waving", "running", "waving", "resting"):
                sensor.sendto(wearer.lines(label, 12), ("127.0.0.1", port))
                running.server.drain(0.5)
                began = time.perf_counter()
                job = running.client.wait(running.client.correct(label, seconds=10))
                times.append(time.perf_counter() - began)
                assert job.state == "done", job
            time.sleep(1)  # For the last worker to be reaped, which adds its time to the daemon's children's.
            ticks = Path(f"/proc/{running.server.pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    yield f"From a correction of 10 s to its version: median {median(times):.2f} s, at most {max(times):.2f} s"
    yield f"CPU time of its worker: {sum(map(int, ticks)) / os.sysconf('SC_CLK_TCK') / len(times):.2f} s"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (falls, hundred, daemon)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--validation", action="store_true")
    options = parser.parse_intermixed_args()
    for name in options.parts or parts:
        for line in parts[name](Sides(options.data, options.validation)):
            print(line, flush=True)
