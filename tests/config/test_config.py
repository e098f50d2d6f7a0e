from pathlib import Path

import pytest

from harstream.config.file import load_config
from harstream.errors import HarstreamError

STREAM = '[streams.hall]\nsource = "udp:127.0.0.1:5005"\nrecipe = "imu"\n'
FUSED = '[streams.hall]\nrecipe = "imu"\n{}\n[streams.hall.sources.arm]\nsource = "udp:127.0.0.1:5005"\n'
LEG = '[streams.hall.sources.leg]\nsource = "udp:127.0.0.1:5006"\n'


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "h.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(tmp_path / "h.toml")

    return load


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", " \t\n\n\t"),
    ],
    ids=["bom", "utf-16", "crlf", "no-last-newline", "spaces"],
)
@pytest.mark.parametrize("name", ["hall", "Küche", "客厅"])
def test_a_file_as_people_save_it_reads_as_a_clean_one(load, saved, name):
    text = STREAM.replace("hall", f'"{name}"')
    assert load(saved(text)) == load(text)
    assert list(load(text).streams) == [name]


def test_relative_paths_start_at_the_file_and_a_model_at_the_state_folder(load, tmp_path):
    (tmp_path / "walk.csv").touch()
    (tmp_path / "own.toml").write_text('extends = "imu"')
    config = load('state_dir = "state"\n[streams.hall]\nsource = "walk.csv"\nrecipe = "own.toml"\n')
    stream = config.streams["hall"]
    assert list(map(Path, (stream.source, stream.recipe, stream.model))) == [
        tmp_path / "walk.csv",
        tmp_path / "own.toml",
        tmp_path / "state" / "hall",
    ]


def test_a_fused_streams_sources_keep_their_order_and_settings(load):
    sources = load(FUSED.format("rate = 200") + "rate = 50\n" + LEG).streams["hall"].sources
    assert [(name, one.rate) for name, one in sources.items()] == [("arm", 50), ("leg", None)]


@pytest.mark.parametrize(
    ("text", "key", "fix"),
    [
        ("", "streams", "add a table"),
        (STREAM.replace("streams.", "stream."), "`stream`", "did you mean `streams`"),
        (STREAM.replace(".hall", ""), "streams", "[streams.hall]"),
        (STREAM.replace("source", "Source"), "streams.hall", "did you mean `source`"),
        (STREAM + "colour = 1", "`colour`", "the keys here are source"),
        (STREAM + 'state_dir = "x"', "`state_dir`", "move it to the top of the file"),
        ('web = ""\n' + STREAM, "`web`", "move it to [endpoints]"),
        (STREAM + '[endpoints]\nmetric = ""', "endpoints", "did you mean `metrics`"),
        (STREAM + '[endpoints]\nweb = "9478"', "endpoints.web", ":"),
        (STREAM + '[mqtt]\nhost = "a"\nbox = "b"\nprot = 1', "mqtt", "did you mean `port`"),
        (STREAM + '[mqtt]\nhost = "a"', "mqtt", "add the key `box`"),
        (STREAM + '[security]\nkeys = "none"', "security.keys", "harstream keys"),
        (STREAM + 'baud = "9600"', "streams.hall: baud", "a whole number, without quotes"),
        (STREAM + "baud = 9600", "streams.hall: `baud`", "serial:"),
        (STREAM + 'loop = "yes"', "loop", "true or false"),
        (STREAM + 'columns = "x,y"', "columns", "a list"),
        (STREAM + "rate = -1", "rate", "must be above 0"),
        (STREAM + 'format = "csv"', "format", "text"),
        (STREAM + "model = hall", "model", "quotes"),
        (STREAM + "model = “hall”", "model", "straight quotes"),
        (STREAM + 'recipe = "csi"\n', "recipe", "each key once"),
        (STREAM + STREAM, "[streams.hall]", "twice"),
        (STREAM.replace('"imu"', '"imus"'), "recipe", "imu-gesture"),
        (STREAM.replace('recipe = "imu"', ""), "streams.hall: recipe", "set recipe"),
        (STREAM.replace(":5005", ""), "source", "udp:HOST:PORT"),
        (STREAM.replace("hall", '"a/b"'), "a/b", "holds a /"),
        (STREAM + STREAM.replace("hall", "den").replace("imu", "csi") + 'model = "hall"', "recipe", "the same recipe"),
        (FUSED.format(""), "`sources`", "set `source` instead"),
        (FUSED.format("baud = 9600") + LEG, "`baud`", "move it into the table of one source"),
        (FUSED.format("") + LEG + "colums = []", "sources.leg", "did you mean `columns`"),
        (FUSED.format("") + LEG + "speed = 2", "sources.leg", "`speed` must be 1"),
        (FUSED.format("") + LEG.replace("leg", "Left-Leg"), "sources.Left-Leg", "small letters"),
        (FUSED.format("") + LEG.replace("5006", "5005"), "sources.leg", "`mac` or `columns`"),
    ],
)
def test_a_fault_names_the_file_the_key_and_the_fix(load, tmp_path, text, key, fix):
    with pytest.raises(HarstreamError) as caught:
        load(text)
    path, _, message = caught.value.message.partition(": ")
    assert (path, caught.value.code) == (str(tmp_path / "h.toml"), "bad_input")
    assert key in message
    assert fix in message


def test_a_secret_on_a_broken_line_is_not_repeated(load):
    for line in ("token = hunter2", "token: hunter2", "token hunter2"):
        with pytest.raises(HarstreamError, match="token") as caught:
            load(STREAM + line)
        assert "hunter2" not in caught.value.message


@pytest.mark.parametrize(
    "content", [bytes(range(256)), b"#" * (2 << 20), b"a = " + b"[" * 5000], ids=["binary", "huge", "deep"]
)
def test_a_file_that_is_no_configuration_is_refused(load, content):
    with pytest.raises(HarstreamError, match=r"h\.toml"):
        load(content)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "none.toml", tmp_path):
        with pytest.raises(HarstreamError, match=str(path)):
            load_config(path)
