"""Nothing but signal becomes signal, in simulated tables."""

import re
import shlex
from functools import partial

import numpy as np
import pytest

from adapters.formats.table.tables import ACC, BARE_ACC, GYRO, LINACC, ROWS, SIGNAL, TABLES, bare, table
from adapters.simulated_streams import cut, decode
from harstream.datasets.recordings import for_channels
from harstream_adapters import Reader, SensorError, SourceSettings, read
from harstream_adapters.diagnostics.surveyor import survey_path
from harstream_adapters.files.columns import decided
from harstream_adapters.files.recording import RecordingReader
from harstream_adapters.formats.table.lines import readable

HEADER = "time (s),acc_x (m/s^2),acc_y (m/s^2),acc_z (m/s^2)"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="take.csv"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", TABLES)
def test_each_table_gives_its_signal_and_its_clock_however_it_is_chunked(name, saved):
    head, row, channels, clocked = TABLES[name]
    recording = read(saved(content := table(head, row)))
    assert recording.channels == channels
    expected = SIGNAL[:, :3] - ([0, 0, 9.8] if channels == LINACC else 0)
    assert recording.values[:, :3] == pytest.approx(expected, abs=1e-3)
    assert (recording.time is not None) == clocked
    assert not clocked or np.diff(recording.time) == pytest.approx(0.02, abs=1e-5)
    assert decode(Reader(SourceSettings()), cut(content, [1500, 7])) == decode(Reader(SourceSettings()), [content])


def test_rows_for_the_start_and_the_rate_are_no_samples_and_the_files_name_tells_the_sensor(saved):
    recording = read(saved(table("1700000000.0, 1700000000.0, 1700000000.0\n32.0, 32.0, 32.0", "{A}"), "ACC.csv"))
    assert (recording.channels, len(recording.values)) == (BARE_ACC, ROWS)
    assert np.diff(recording.time) == pytest.approx(1 / 32)


@pytest.mark.parametrize("first", ["", "nan"])
def test_an_empty_first_stamp_costs_only_its_row(saved, first):
    recording = read(saved(table(f"{HEADER}\n{first},1,2,9", "{s},{A}")))
    assert recording.time == pytest.approx(np.arange(ROWS) / 50)


def test_absurd_values_are_refused_and_not_judged(saved):
    with pytest.raises(SensorError, match="absurdly large"):
        read(saved(table(f"{HEADER},ramp", "{s},1e308,1e308,1e308,{n}")))


def test_a_dead_axis_and_a_switch_stay_signal(saved):
    assert len(read(saved(table("", "{A},{w[0]},{w[1]},0"))).channels) == 6
    assert read(saved(table("power,door", "{a[0]},1"))).channels == ("power", "door")


def test_signal_overrules_every_judgement(saved):
    path = saved(table("", "{ms},{A},3"))
    recording = read(path, signal=["column_5", "column_1..column_2"])
    assert (recording.channels, recording.time) == (("column_5", "column_1", "column_2"), None)
    assert recording.values[1] == pytest.approx([3, 5020, SIGNAL[1, 0]])
    with pytest.raises(SensorError, match="is in `signal`"):
        read(path, signal=["heat"])


def test_a_data_set_decides_its_columns_once(saved):
    paths = [saved(table("", row), f"{n}.csv") for n, row in enumerate(["{s},{A}", "{w[0]},{A}", "{w[1]},{A}"])]
    assert read(paths[0]).channels == bare(2, 3, 4)
    signal = decided(paths, SourceSettings()).signal
    assert {read(path, signal=signal).channels for path in paths} == {bare(1, 2, 3, 4)}


@pytest.mark.parametrize(
    ("head", "row", "tags"),
    [
        (f"who,{HEADER},Mood", "{half}.0,{s},{A},a b", ("mood", "WHO")),
        ("", "{half},a b,{ms},{A};", ("2", "column_1")),
        ("", '{{"who": {half}, "t": {s}, "acc": [{A}], "mood": "a b"}}', ("mood", "who")),
    ],
)
def test_tags_travel_beside_the_signal(head, row, tags):
    stored = RecordingReader(table(head, row), SourceSettings(), partial(Reader, tags=tags))
    values = np.concatenate([run.values for run in stored.samples()])
    assert values[:, :-2] == pytest.approx(SIGNAL[:, :3])
    cells = np.array(stored.stats.tag_cells)[values[:, -2:].astype(int)].tolist()
    assert cells == [["a b", str(2 * n // ROWS)] for n in range(ROWS)]
    with pytest.raises(SensorError, match="no column 'x'; the columns are"):
        list(RecordingReader(table(head, row), SourceSettings(), partial(Reader, tags=("x",))).samples())


@pytest.mark.parametrize("starts", [(0, 60, 200), (0, 0, 0, 0, 0)], ids=["pauses", "new clocks"])
def test_the_takes_of_a_file_are_no_fault(saved, starts):
    rows = (f"{start + n / 50},{x},{y},{z}\n" for start in starts for n, (x, y, z) in enumerate(SIGNAL[:, :3]))
    verdict = survey_path(saved(f"{HEADER}\n{''.join(rows)}".encode())).verdict
    assert verdict == f"Good enough: 3 channels at 50 Hz, in {len(starts)} takes."


def test_a_column_that_empties_later_is_named_with_an_option_that_works(saved):
    path = saved(table(f"{HEADER},pulse", "{s},{A},{w[0]}") + table("", "{later},{A},"))
    survey = survey_path(path)
    assert not survey.good
    assert "column 'pulse'" in survey.verdict
    assert "`signal`" in survey.verdict
    assert len(read(path, signal=BARE_ACC).values) == 2 * ROWS


def test_rows_of_another_length_are_counted(saved):
    stray = b"1,2,3,4\n1,2,3,4,5\n" * 5
    assert read(saved(stray + table("", "{A},{W}"))).tally.damaged == 10


@pytest.mark.parametrize("odd", [4, 8])
def test_arrays_of_another_length_are_counted(saved, odd):
    rows = (f'{{"v": {np.resize(row, odd if n % 10 == 5 else 6).tolist()}}}\n' for n, row in enumerate(SIGNAL))
    recording = read(saved("".join(rows).encode()))
    assert (len(recording.values), recording.tally.damaged) == (72, 8)


def test_a_triple_that_nothing_explains_is_not_good_enough_until_the_user_says(saved):
    path = saved(table("t (s),rawX,rawY,rawZ", "{s},{W}"))
    assert "nothing says what rawX, rawY, rawZ measure" in survey_path(path).verdict
    assert survey_path(path, SourceSettings(signal=("rawX", "rawY", "rawZ"))).good
    assert survey_path(path, SourceSettings(columns=("t (s)", "gx", "gy", "gz"))).good


def test_jumping_is_not_taken_for_missing_gravity(saved):
    rows = (
        f"{n / 25},{(32.0 if n % 13 < 4 else 0.3) + n % 7 / 50},{n % 5 / 10 + 0.01},{n % 3 / 10 + 0.01}"
        for n in range(100)
    )
    assert read(saved("\n".join([",".join(("t (s)", *ACC)), *rows, ""]).encode())).channels == ACC


def test_gravity_that_goes_missing_only_later_is_a_fault(saved):
    path = saved(table(HEADER, "1.58,{A}", 1) + table("", "{later},{L}"))
    assert "shows no gravity" in survey_path(path).verdict
    assert survey_path(path, SourceSettings(signal=LINACC)).good


def test_two_unfamiliar_sensors_of_a_kind_keep_their_places(saved):
    head = ",".join(f"Accel_{axis}_{place} (m/s2)" for place in ("wrist", "hip") for axis in "XYZ")
    channels = read(saved(table(f"{head},Turn X (rad/s),Turn Y (rad/s),Turn Z (rad/s)", "{A},{A},{W}"))).channels
    assert channels == tuple(f"{p}_{c}" for p, own in (("wrist", ACC), ("hip", ACC), ("turn", GYRO)) for c in own)


@pytest.mark.parametrize("length", [100, 101])
def test_junk_in_an_unused_column_does_not_turn_its_line_into_wide_text(length):
    junk = b"0.04,0.8657,1.3936,10.4402,-0.70" + b"\xc8" * 7 + b"\xac" + b"\xc8" * length + b"18"
    assert readable(junk).startswith("0.04,0.8657,1.3936,10.4402,")


def test_a_weightless_start_is_a_fault_until_the_columns_are_named(saved):
    path = saved(table(HEADER, "{s},{L}", 64) + table("", "{later},{A}"))
    assert "`linacc` shows gravity" in survey_path(path).verdict
    assert survey_path(path, SourceSettings(columns=("t (s)", *ACC))).good


def test_features_that_are_named_like_bookkeeping_stay_signal(saved):
    head = "user_id,Subject No,user_load,activity_level,heat_index,room_id,Activity"
    channels = read(saved(table(head, "3,4,{A},{w[0]},{half}"))).channels
    assert channels == ("user_load", "activity_level", "heat_index")


@pytest.mark.parametrize(
    ("head", "row", "channels", "clocked", "named"),
    [
        ("", "{ms},{A},1013.{ms}", bare(2, 3, 4, 5), True, "column_5"),
        ("", "{A},1013.{ms}", bare(1, 2, 3, 4), False, "column_4"),
        ("", "{A},10{ms}.5", bare(1, 2, 3, 4), False, "column_4"),
        ("P,load", "{ms},{a[0]}", ("P", "load"), False, "P"),
        (",".join((*ACC, "P")), "{A},1013.{ms}", (*ACC, "P"), False, "P"),
        (f"{HEADER},P", "{s},{A},3.{ms}", (*ACC, "P"), True, "P"),
        (",".join((*ACC, "Dauer")), "{A},{ms}", ACC, True, "Dauer"),
        (f"{HEADER},p,q,r", "{s},{A},0,0,0", (*ACC, "p", "q", "r"), True, "p, q, r"),
        (f"{HEADER},Klasse", "{s},{A},2", ACC, True, "Klasse"),
        ("", "{ms},{A},1", bare(2, 3, 4), True, "column_5"),
    ],
)
def test_a_column_in_doubt_is_named_with_an_option_that_settles_it(saved, head, row, channels, clocked, named):
    recording = read(path := saved(table(head, row)))
    assert (recording.channels, recording.time is not None) == (channels, clocked)
    survey, notes = survey_path(path), []
    decided([path], SourceSettings(), on_note=notes.append)
    assert not survey.good
    assert f"{named} may" in survey.verdict
    assert notes[-1] in survey.verdict
    [signal] = shlex.split(re.search(r"--signal (.+)\), or", survey.verdict)[1])
    settled = survey_path(path, SourceSettings(signal=tuple(signal.split(",")), rate=None if clocked else 50))
    assert (settled.good, tuple(settled.channels)) == (True, channels)


@pytest.mark.parametrize(
    "row",
    [
        "{ms},{A}",
        "{A},{s}",
        "{n},{ms},{A},{later}",
        "9{ms},{A}",
        "{s},{A},170000000{ms}",
        "{A},150{ms}000",
        "12,2,9{ms},{A}",
    ],
)
def test_bare_clocks_and_counters_are_in_no_doubt(saved, row):
    survey = survey_path(saved(table("", row)))
    assert survey.verdict == "Good enough: 3 channels at 50 Hz."


@pytest.mark.parametrize(
    ("head", "row", "channels"),
    [
        (HEADER, "{s},{L}", ACC),
        (HEADER, "{s},0,0,0", LINACC),
        ("t (s),rawX,rawY,rawZ", "{s},{L}", BARE_ACC),
        (f"{HEADER},grip", "{s},{A},0", (*ACC, "grip")),
        (f"{HEADER},R", "{s},{A},{size}", (*ACC, "R")),
        (f"{HEADER},Weg", "{s},{A},{n}", (*ACC, "Weg")),
        ("", "{ms},{A},0,0", bare(2, 3, 4, 5, 6)),
        ("", "{ms},{a[0]}", bare(1, 2)),
        ("", "0,0,0,7", bare(1, 2, 3)),
    ],
)
def test_a_model_gets_its_channels_whatever_the_first_rows_suggest(head, row, channels):
    def first(settings):
        return next(RecordingReader(table(head, row), settings).samples()).channels

    assert first(SourceSettings()) != channels
    assert first(SourceSettings().for_model(channels)) == channels


def test_a_model_is_not_fed_gravity_for_linacc_or_a_new_clock_for_its_first_column():
    def first(content, channels):
        return next(RecordingReader(content, for_channels(channels, SourceSettings())).samples()).channels

    assert first(table(HEADER, "{s},{A}"), LINACC) == ACC
    assert first(table("", "{ms},{A}"), bare(1, 2, 3)) == bare(2, 3, 4)


def test_infinity_in_a_json_line_costs_only_its_row(saved):
    rows = table("", '{{"t": {s}, "acc": [{A}]}}').replace(b"[0.0,", b"[-Infinity,")
    assert survey_path(saved(rows)).dropped == {"not_finite": 1}
