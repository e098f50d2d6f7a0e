import re
from pathlib import Path

from adapters.simulated_streams import STREAMS

PAGE = Path(__file__).parents[2] / "docs/reference/python.md"


def test_the_readers_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("take.csv").write_bytes(STREAMS["text-csv"].content)
    Path("capture.dat").write_bytes(STREAMS["intel5300"].content)
    readers = PAGE.read_text(encoding="utf-8").partition("## Readers")[2]
    (example,) = re.findall(r"```python\n(.*?)```", readers, re.DOTALL)
    exec(example, {})
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) >= example.count("print(")
    assert "nan" not in printed
