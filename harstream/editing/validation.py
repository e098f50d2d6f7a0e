"""Validates an imported model, which anybody may have made, in a child process with caps on memory and CPU time."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

from harstream import limits, names
from harstream.datasets.recordings import csi_senders
from harstream.editing import graph_rules
from harstream.errors import HarstreamError
from harstream.pipeline.resampler import Timeline
from harstream.pipeline.windows import WindowBuffer
from harstream.store.archive import from_archive
from harstream_models import teaching
from harstream_models.classifier import Classifier, GraphRunner
from harstream_models.drift import room_after
from harstream_models.events.validation import check_events
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import INPUT, PRETRAINED, Floats, Model, ModelMetadata
from harstream_models.orientation import VECTORS, places_of
from harstream_models.training.estimates import Forecast

PASSED = "passed"
PR_SET_PDEATHSIG = 1
REAL = ("tensor(float)", "tensor(double)", "tensor(float16)")


def validate(archive: bytes) -> None:
    """The child prints each step's name before taking it, so its last line tells the cause even after a crash."""
    command = [sys.executable, "-P", "-m", "harstream.editing.validation"]
    child = subprocess.run(command, input=archive, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=False)
    last = child.stdout.decode(errors="replace").rstrip().rpartition("\n")[2] or "starting its validation"
    if child.returncode == 0 and last == PASSED:
        return
    if child.returncode == -signal.SIGPROF:
        raise HarstreamError("limit", f"the model is refused: {last} takes too long")
    if child.returncode:
        raise HarstreamError("bad_input", f"the model is refused: {last} ended in a crash, or ran out of memory")
    raise HarstreamError("bad_input", f"the model is refused: {last}")


def main() -> None:
    """The child process. It reads the export from standard input."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        _allow_memory(4 * limits.PAYLOAD_BYTES)
        _step("unpacking it", limits.TRIAL_S)
        version = from_archive(sys.stdin.buffer.read()).version()
        _allow_memory(limits.TRIAL_BYTES)
        check_metadata(version.metadata)
        _check_graph(version)
        _check_answers(version)
        _check_events(version)
        _check_statistics(version)
        _check_every_batch(version)
        verdict = PASSED
    except MemoryError:
        verdict = f"it needs more than {limits.TRIAL_BYTES >> 20} MB of memory"
    except Exception as error:  # ONNX Runtime's errors have no common base.
        verdict = str(error) if str(error) not in ("", PASSED) else repr(error)
    _say(verdict)


def _say(text: str) -> None:
    os.write(1, f"{names.printable(text[:500])}\n".encode())


def _step(what: str, seconds: float = limits.STEP_S) -> None:
    """The timer's signal kills the process, so it needs no help from Python while native code runs."""
    _say(what)
    signal.setitimer(signal.ITIMER_PROF, max(0.001, min(seconds, limits.TRIAL_S - time.process_time())))


def _allow_memory(more: int) -> None:
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (mapped + more if hard < 0 else min(mapped + more, hard), hard))


def check_metadata(metadata: ModelMetadata) -> None:
    if metadata.method == PRETRAINED:
        raise ValueError("it is only pretrained; finish it with `train --pretrained`")
    labels = metadata.all_labels
    if len(labels) > limits.LABELS or len({label.casefold() for label in labels}) < len(labels):
        raise ValueError(f"it has more than {limits.LABELS} labels, or one label twice")
    if any(names.label(label) != label for label in labels):
        raise ValueError("a label is not in its plain form")
    if len(metadata.events) > limits.EVENTS or metadata.knobs.keys() - labels:
        raise ValueError(f"it has more than {limits.EVENTS} events, or knobs of a label that it lacks")
    if not metadata.channels or len(set(metadata.channels)) < len(metadata.channels):
        raise ValueError("it has no channels, or one channel twice")
    if csi_senders(*metadata.senders) != metadata.senders:
        raise ValueError("a sender is not a MAC address, or is listed twice")
    # These decide how much work the serving loop does for each second, and for each gap, in a sensor's data.
    recipe = metadata.recipe
    gap = recipe.max_gap_s * recipe.rate_hz if recipe.sensor.clocked else 0  # Rows are counted, not timed.
    if recipe.rate_hz > min(limits.RATE_HZ, limits.WINDOWS_PER_S * recipe.hop_samples):
        raise ValueError(f"it asks for more than {limits.RATE_HZ} samples or {limits.WINDOWS_PER_S} windows a second")
    if gap > limits.BRIDGED_WINDOWS * recipe.hop_samples or gap * len(metadata.channels) > limits.WINDOW_VALUES:
        raise ValueError(f"its recipe fills in gaps of {recipe.max_gap_s:g} s, which would stall a stream")
    Timeline(recipe, metadata.channels)
    WindowBuffer(recipe, metadata.channels)


def _check_graph(version: Model) -> None:
    """Runs the graph unoptimised, so that every node runs under the caps, also those that loading would fold away."""
    _step("loading its graph")
    graph, made_by = graph_rules.check(version.graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=0)
    for output in session.get_outputs():
        # The cost of text depends on its length, and a whole number divided by zero kills the process.
        if "string" in output.type or (made_by.get(output.name) in ("Div", "Mod") and output.type not in REAL):
            raise ValueError("its graph turns the sensor's values into text, or divides them as whole numbers")
    _step("running its graph")
    session.run(None, {INPUT: _noise(version.metadata, 1)})


def _check_answers(version: Model) -> None:
    metadata, times = version.metadata, []
    _step("loading its graph")
    classifier = Classifier(metadata, version.graph, version.arrays["head"], version.arrays.get("room"))
    noise = _noise(metadata, 3)
    for windows in (noise, noise[:1], noise[1:2], np.zeros_like(noise[:1])):
        _step("classifying")
        started = time.process_time()
        verdicts = classifier.classify(windows)
        times.append(time.process_time() - started)
        columns = verdicts.probabilities, verdicts.known, verdicts.motion, verdicts.novelty
        shapes = [(len(windows), len(metadata.labels))] + [(len(windows),)] * (len(columns) - 1)
        if [column.shape for column in columns] != shapes or not np.isfinite(verdicts.probabilities).all():
            raise ValueError("it does not give one finite probability for each label")
    if min(times) > (allowed := min(limits.WINDOW_RUN_S, metadata.recipe.hop_samples / metadata.recipe.rate_hz / 2)):
        raise ValueError(f"one window takes it more than {allowed:g} s")


def _check_every_batch(version: Model) -> None:
    """Under the graph rules, cost can depend only on the number of windows, so each number is tried."""
    _step("loading its graph")
    extract = GraphRunner(version.graph)
    noise = _noise(version.metadata, extract.batch)
    width = extract(noise[:1]).shape[-1]
    for count in range(1, extract.batch + 1):
        _step("running its graph", max(limits.STEP_S, count * limits.WINDOW_RUN_S))
        if (features := extract(noise[:count])).shape != (count, width) or features.dtype != np.float32:
            raise ValueError("its graph does not give one row of features for each window")


def _check_statistics(version: Model) -> None:
    """A head that is short of a row would fail only when that label wins, and bad statistics at the next lesson."""
    _step("checking its statistics", limits.TRIAL_S)
    metadata, head = version.metadata, version.arrays["head"]
    if not all(np.isfinite(array).all() for part in version.arrays.values() for array in part.values()):
        raise ValueError("it holds numbers that are not finite")
    try:
        due = (
            ClassStatistics.from_parts(version.arrays)
            .for_labels(np.arange(len(metadata.labels)))
            .parts(metadata.recipe)["head"]
        )
        # Each of these raises an error if its arrays do not fit.
        if room := version.arrays.get("room"):
            room_after(room, [(0, _noise(metadata, 1), 1)], metadata.channels, adapting=False)
        if forecast := version.arrays.get("forecast"):
            np.stack([np.arange(len(metadata.labels)), *vars(Forecast.stored(forecast)).values()])
        if metadata.labels:
            teaching.forget(version, metadata.labels[0])
    except (KeyError, TypeError, ValueError, IndexError):
        raise ValueError("its statistics are missing or do not fit together") from None
    if {name: (a.shape, a.dtype) for name, a in head.items()} != {name: (a.shape, a.dtype) for name, a in due.items()}:
        raise ValueError("its head does not fit its labels and statistics")
    if version.arrays["counter"]["means"].shape != (len(version.arrays["counter"]["counts"]), len(head["weights"])):
        raise ValueError("its counter-examples do not fit its features")
    if (bearings := version.arrays.get("bearings")) is not None:
        shape = len(metadata.labels), len(places_of(metadata.channels)), VECTORS, 3
        vectors = bearings.get("vectors", np.zeros(0))
        if vectors.shape != shape or vectors.dtype != np.float32 or np.abs(vectors).max(initial=0) > 2:
            raise ValueError("its bearings do not fit its labels and sensors")


def _check_events(version: Model) -> None:
    _step("checking its events", limits.TRIAL_S)
    try:
        check_events(version)
    except (KeyError, TypeError, ValueError, IndexError):
        raise ValueError("its events' statistics and detectors are missing or do not fit together") from None


def _noise(metadata: ModelMetadata, count: int) -> Floats:
    shape = count, metadata.recipe.window_samples, len(metadata.channels)
    return np.random.default_rng(0).standard_normal(shape, np.float32)


if __name__ == "__main__":
    main()
