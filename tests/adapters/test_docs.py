import re
from pathlib import Path

from adapters.simulated_streams import STREAMS

DOCS = Path(__file__).parents[2] / "docs"


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("take.csv").write_bytes(STREAMS["text-csv"].content)
    Path("capture.dat").write_bytes(STREAMS["intel5300"].content)
    for example in re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(example, {})
        printed = capsys.readouterr().out
        assert printed
        assert "nan" not in printed
