"""No label in the user's data is passed over in silence."""

import pytest

from harness import harstream, json_from, recording, write_recordings
from harstream.datasets.labels import read_spans
from harstream.errors import HarstreamError

ERRORS = "#REF! #N/A #VALUE! #NAME? #DIV/0! #BEZUG! #NV #¡REF! #¿NOMBRE? #N/D #ССЫЛКА! #Н/Д #HIÁNYZIK Err:502"
ROWS = ("{},20,waving", "{0},{0},waving", '"{}",20,waving', "10,{},waving", "10,20,{}", "{0},{0},{0}")


def spans_of(tmp_path, lines, separator=","):
    (path := tmp_path / "take.labels.csv").write_text("\n".join(lines).replace(",", separator), "utf-8")
    return read_spans(path)


@pytest.mark.parametrize("error", ERRORS.split())
@pytest.mark.parametrize("separator", ",;\t")
def test_a_spreadsheets_error_names_its_line(tmp_path, error, separator):
    for row in ROWS:
        for line, lines in enumerate(([row], ["start,end,label", row]), 1):
            with pytest.raises(HarstreamError, match=f"line {line},.*spreadsheet's error"):
                spans_of(tmp_path, [*(one.format(error) for one in lines), "0,10,walking"], separator)


@pytest.mark.parametrize("row", ["#SAKNAS,20,waving", "#####,#####,waving"])
def test_so_does_one_in_a_language_that_is_not_listed(tmp_path, row):
    with pytest.raises(HarstreamError, match="line 2,"):
        spans_of(tmp_path, ["0,10,walking", row])


def test_a_line_is_named_even_if_none_is_sound(tmp_path):
    with pytest.raises(HarstreamError, match=r"line 2,.*spreadsheet's error"):
        spans_of(tmp_path, ["start,end,label", "#REF!,10,walking"])


def test_comments_stay_comments(tmp_path):
    comments = ["# by Ann, 3, left", "#TODO", "#NOTE! redo this", "#10,20,waving", "#START,END,LABEL", "#####", "#why?"]
    spans = spans_of(tmp_path, [*comments, "0,10,walking", *comments, "10,20,#1"])
    assert [span.label for span in spans] == ["walking", "#1"]


def test_evaluate_scores_or_names_every_label(tmp_path, trained):
    data = write_recordings(tmp_path / "data", ["walking", "resting"], seed=3)
    write_recordings(data, ["running", "resting"], seconds=1, seed=4)
    (data / "jumping").mkdir()
    (data / "long.csv").write_bytes(recording("walking"))
    (data / "long.labels.csv").write_text("0,8,walking\n10.15,12.6,tripping\n100,110,tripping\n")
    (scores,) = json_from("evaluate", data, "--model", trained)
    assert set(scores["confusion"]) == {"walking", "resting"}
    counts = {label: (left["count"], left["of"]) for label, left in scores["unscored"].items()}
    assert counts == {"running": (1, 1), "resting": (1, 2), "tripping": (2, 2), "jumping": (0, 0)}
    said = harstream("evaluate", data, "--model", trained)
    assert "running is not scored: 1 of its 1" in said.stdout
    assert "resting is only partly scored: 1 of its 2" in said.stdout
    assert "`window_s`" in said.stdout
    assert "jumping is left out" in said.stderr
