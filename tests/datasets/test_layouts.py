"""Simulated data sets, laid out as public ones are distributed."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from harstream import HarstreamError, Recognizer, read_dataset
from harstream.cli.program import app
from harstream.datasets.layouts import DataSet
from harstream.datasets.recordings import channels_of
from harstream.store.folder import ModelFolder
from harstream_adapters import SourceSettings

G = 9.80665
ACC, GYRO = (
    tuple(f"{sensor}_{axis} ({unit})" for axis in "xyz") for sensor, unit in (("acc", "m/s^2"), ("gyro", "rad/s"))
)
HEADER = "time (s)," + ",".join(ACC)
PAGE = (Path(__file__).parents[2] / "docs/guides/datasets.md").read_text().replace("\\\n", "")


def movement(kind, seconds, rate, seed=0):
    """[row, 6] in m/s^2 and rad/s. Each kind has its own pace and size."""
    phase = 2 * np.pi * (1 + kind) * np.arange(seconds * rate)[:, None] / rate + np.arange(6)
    return (1 + kind) * np.sin(phase) + np.random.default_rng(seed).normal(0, 0.1, phase.shape) + [0, 0, G, 0, 0, 0]


def put(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def cells(row, separator=","):
    return separator.join(f"{value:.4f}" for value in row)


def run(*command):
    try:
        app(list(map(str, command)), exit_on_error=False)
    except SystemExit as stop:
        assert not stop.code


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wisdm():
    lines = []
    for user, kind, label in [(33, 1, "Jogging"), (33, 0, "Walking"), (17, 0, "Walking"), (17, 1, "Jogging")]:
        start = (50 - 9 * kind - user) * 10**12
        rows = enumerate(movement(kind, 10, 20, user)[:, :3])
        lines += [f"{user},{label},{start + n * 50_000_000},{cells(row)};" for n, row in rows]
    lines[500:500] = ["17,Walking,0,0,0,0.0;"] * 3
    lines[300] = lines[300].replace(";", ",;")
    lines[250:252] = [lines[250] + lines[251], ""]
    put(Path("WISDM_ar_v1.1/WISDM_ar_v1.1_raw.txt"), lines)
    return ("Jogging", "Walking"), ACC


def pamap2():
    for person in (101, 102):
        lines = []
        for label, kind, seconds in [(0, 3, 1), (1, 0, 6), (0, 3, 1), (24, 1, 6)]:
            for row in movement(kind, seconds, 100, person):
                unit, n = cells([30.5, *row[:3], *row[:3], *row[3:], 20, 5, -40, 1, 0, 0, 0], " "), len(lines)
                hand = " ".join(["NaN"] * 17) if n % 211 == 210 else unit
                lines.append(f"{8.38 + n / 100:.2f} {label} {'NaN' if n % 11 else 104} {hand} {unit} {unit}")
        put(Path(f"PAMAP2_Dataset/Protocol/subject{person}.dat"), lines)
    return ("1", "24"), tuple(f"{place}_{name}" for place in ("hand", "chest", "ankle") for name in ACC + GYRO)


def sisfall():
    put(Path("SisFall_dataset/Readme.txt"), ["Simulated."])
    for seed, person in enumerate(("SA01", "SE06")):
        put(Path(f"SisFall_dataset/{person}/desktop.ini"), ["[.ShellClassInfo]"])
        for kind, label in enumerate(("D01", "F01")):
            rows = movement(kind, 6, 200, seed)
            counts = np.hstack([rows[:, :3] / G * 256, np.degrees(rows[:, 3:]) * 16.384, rows[:, :3] / G * 1024])
            lines = [",".join(f"{count:4.0f}" for count in row) + ";" for row in counts]
            put(Path(f"SisFall_dataset/{person}/{label}_{person}_R01.txt"), lines)
    return ("D01", "F01"), ACC + GYRO


@pytest.mark.parametrize("write", [wisdm, pamap2, sisfall])
def test_the_manuals_command_teaches_the_labels_on_motion_alone(write, capsys):
    labels, channels = write()
    command = shlex.split(re.search(rf"^harstream (train .*--model {write.__name__} .*)", PAGE, re.MULTILINE)[1])
    run(*command, "--method", "closed-form")
    metadata = ModelFolder(Path(write.__name__)).required().bundle.manifest.metadata
    assert (tuple(sorted(metadata.labels)), metadata.channels) == (labels, channels)
    capsys.readouterr()
    run("evaluate", command[1], *(word.replace("--source-rate", "--rate") for word in command[4:]), "--json")
    scores = json.loads(capsys.readouterr().out)
    assert len(scores["domains"]) == 2
    assert scores["top_accuracy"] > 0.9
    # The same movement in our own units is recognised only if the command's units are right.
    signal = np.tile(movement(1, 6, 100, 9), 3)[:, : len(channels)]
    assert Recognizer.load(write.__name__, rate=100).predict([signal]).tolist() == [labels[write is not wisdm]]


def day(rows, header=HEADER + ",what,who"):
    """`rows` holds each row's time, label and person. The signal is the row's number."""
    return put(Path("day.csv"), [header, *(f"{t},{n},{-n},{G},{what},{who}" for n, (t, what, who) in enumerate(rows))])


def test_runs_of_a_label_become_spans():
    labels = ["4.0"] * 50 + ["0"] * 25 + [""] * 25 + ["4"] * 25 + ["9"] * 25 + ["sit", "SIT"] * 25
    path = day((7 + n / 50, one, "") for n, one in enumerate(labels))
    source = DataSet(path=path, label_column="WHAT", skip_label=["0"], unknown_label=["9"])
    [found] = source.labelled(SourceSettings(), clocked=True)
    spans = [(round(span.start, 6), round(span.end, 6), span.label) for span in found.about.spans]
    assert spans == [(0, 1, "4"), (2, 2.5, "4"), (2.5, 3, "unknown"), (3, 4, "sit")]


@pytest.mark.parametrize(
    "rows",
    [
        [(n / 50, "walk", 1 + n // 60) for n in range(120)],
        [(n % 60 / 200, "walk", 1 + n // 60) for n in range(120)],
        [(n // 2 / 50 + n % 2 * 900, "walk", 1 + n % 2) for n in range(120)],
    ],
    ids=["on one clock", "each from zero", "taking turns"],
)
def test_rows_of_different_people_are_never_joined(rows):
    data = read_dataset(day(rows), label_column="what", domain_column=6)
    assert (data.channels, data.labels, data.domains) == ((*ACC, "time (s)"), ["walk"] * 2, ["1", "2"])
    for person, signal in enumerate(data.signals, 1):
        own = [[n, t] for n, (t, _, who) in enumerate(rows) if who == person]
        np.testing.assert_allclose(signal[:, [0, -1]], own)


def test_unlabelled_recordings_lose_the_label_column_and_need_not_have_one():
    source = DataSet(path=day((n / 50, n % 7, n // 50) for n in range(100)), label_column="what", domain_column="who")
    plain = put(Path("plain.csv"), [HEADER, *(f"{n / 50},{n % 3},1,{G}" for n in range(50))])
    for path, count in ((source.path, 2), (plain, 1)):
        found = source.unlabelled(path, SourceSettings())
        assert [channels_of(one.content, SourceSettings()) for one in found] == [ACC] * count


def test_a_table_with_no_header_and_no_clock_trains_on_its_runs_and_learns_more():
    def table(name, kinds):
        put(Path(name), [f"{cells(row)},{kind}" for kind in kinds for row in movement(kind, 10, 30)[:, :4]])

    table("first.csv", [0, 1])
    table("more.csv", [3])
    run("train", "first.csv", "--label-column", 5, "--recipe", "table", "--method", "closed-form", "--model", "m")
    run("learn", "--from", "more.csv", "--label-column", "column_5", "--model", "m", "--method", "closed-form")
    metadata = ModelFolder(Path("m")).required().bundle.manifest.metadata
    assert (metadata.labels, metadata.channels) == (("0", "1", "3"), tuple(f"column_{n}" for n in range(1, 5)))


@pytest.mark.parametrize("odd", ["a/0.npy", "b/1.csv"])
def test_one_file_whose_first_column_rises_is_read_like_the_others(odd, capsys):
    for name in ("a/0.npy", "a/1.csv", "b/0.csv", "b/1.csv"):
        rows = movement(name[0] == "b", 5, 30)[:, :4]
        if name == odd:
            rows[:, 0] = np.arange(150) / 50
        path = put(Path("data", name), map(cells, rows))
        if path.suffix == ".npy":
            np.save(path, rows)
    run("train", "data", "--recipe", "table", "--method", "closed-form", "--model", "m")
    assert len(ModelFolder(Path("m")).required().bundle.manifest.metadata.channels) == 4
    run("predict", "--model", "m", Path("data", odd))


@pytest.mark.parametrize(
    ("pattern", "paths", "expected"),
    [
        (
            "{label}_*/sub_{domain}.csv",
            ["dws_1/sub_10.csv", "sit_down_2/sub_3.csv"],
            [("dws", "10"), ("sit_down", "3")],
        ),
        ("[a]/{label}.*.csv", ["[a]/idle.4f.x.csv", "[a]/wave.1.csv"], [("idle", ""), ("wave", "")]),
        ("**/{domain}/{label}_{domain}.csv", ["x/y/a_b/run_a_b.csv", "x/c/run_d.csv"], [("run", "a_b")]),
    ],
)
def test_a_pattern_gives_labels_and_domains(pattern, paths, expected):
    for path in paths:
        put(Path(path), [])
    found = DataSet(path=Path(pattern)).labelled(SourceSettings(), clocked=True)
    assert [(one.about.label, one.domain) for one in found] == expected


@pytest.mark.parametrize(
    ("data", "options"), [("data", {}), ("data/*/{label}_*.txt", {}), ("data", {"label_column": "what"})]
)
def test_sensors_side_by_side_are_one_recording(data, options):
    for take in (1, 2):
        for sensor, rate in (("acc", 50), ("gyro", 100), ("ori", 50)):
            lines = [f"{n / rate},{n / rate + take},{n % 2},{G},walk" for n in range(2 * rate)]
            put(Path(f"data/walk/walk_{sensor}_{take}.txt"), ["time (s),x,y,z,what", *lines])
    found = read_dataset(data, units={"acc": "m/s^2", "gyro": "rad/s"}, **options)
    assert (found.channels, found.labels) == ((*ACC, *GYRO, "time (s)"), ["walk"] * 2)
    for take, signal in enumerate(found.signals, 1):
        assert len(signal) >= 99
        np.testing.assert_allclose(signal[:, [0, 3]].T, [signal[:, -1] + take] * 2, atol=1e-5)


def test_arrays_with_labels_go_straight_into_a_recognizer():
    rows = np.vstack([movement(kind, 8, 50)[:, :3] for kind in (0, 1)])
    np.savez("day.npz", acc=rows, y=np.repeat([3, 5], 400), fs=50)
    data = read_dataset("day.npz", label_column="label", units={"acc": "m/s^2"})
    recognizer = Recognizer("imu", data.channels, method="closed-form").fit(data.signals, data.labels)
    assert recognizer.predict(data.signals).tolist() == ["3", "5"]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ("day.csv", {}, "has no label.*--label-column"),
        ("day.csv", {"label_column": "activity"}, "day.csv.*activity.*what, who"),
        ("day.csv", {"label_column": "what", "skip_label": "walk"}, "no row.*has a label"),
        ("day.csv", {"label_column": "who"}, "300 different values"),
        ("{label}.csv", {"label_column": "what"}, "not both"),
        ("{person}.csv", {}, "use {label}, {domain}"),
        ("{label}.txt", {}, "no file fits"),
        ("*.csv", {}, "put {label} in the pattern"),
    ],
)
def test_a_layout_that_cannot_work_is_refused_with_the_cause(data, options, cause):
    day((n / 50, "walk", n) for n in range(300))
    with pytest.raises(HarstreamError, match=cause):
        read_dataset(data, **options)
