"""Runs a fuzzing target under atheris.

    python tests/fuzz/driver.py control|configuration|exports [-max_total_time=60] [other libFuzzer options]

A target is a module with `seeds()`, and a context manager `checker(folder)` that yields the check of one input.
"""

import importlib
import random
import re
import sys
import tempfile
from pathlib import Path

TARGETS = ("control", "configuration", "exports")

# Changed bytes seldom get past a parser. These replace one value of JSON or TOML, or the end of one in quotes.
_VALUE = re.compile(rb'(?<=[:=\[,]) ?(?:"[^"]*"(?!:)|[-\d.e]+|true|false|null|\[[^\]]*\])|(?<=:)[^":, ]*(?=")')
_VALUES = [
    *b'0 -1 1e-320 1e308 1e999 nan inf 65536 true null [] {} [[]] [""] [1] {a=1} {"a":1} 2027-01-01'.split(),
    *(b"9" * 30, b"9" * 5000, b"[" * 3000),
]
_TEXTS = [
    *rb". .. / ~ ~nobody-here * @ : :: [ ]:1 %s \u0000 \ud800 \n \u202e \u00b2 \u0661 unknown - // a/b".split(),
    *(b"", b" ", b"x" * 300, b"x" * 5000),
]


def with_another_value(data, chance):
    if not (places := list(_VALUE.finditer(data))):
        return data
    place, text = chance.choice(places), chance.choice(_TEXTS)
    within_quotes = data[place.end() : place.end() + 1] == b'"'
    value = text if within_quotes else chance.choice([chance.choice(_VALUES), b'"%s"' % text, b'["%s"]' % text])
    return data[: place.start()] + value + data[place.end() :]


def main():
    import atheris

    def mutate(data, size, seed):
        return atheris.Mutate(data, size) if seed % 2 else with_another_value(data, random.Random(seed))[:size]

    sys.path[0] = str(Path(__file__).parents[1])
    name, *options = sys.argv[1:]
    with atheris.instrument_imports(include=["harstream", "harstream_adapters", "zipfile", "tomllib"]):
        target = importlib.import_module(f"fuzz.{name}")
    with tempfile.TemporaryDirectory() as folder, target.checker(Path(folder)) as check:
        (corpus := Path(folder, "corpus")).mkdir()
        for number, seed in enumerate(target.seeds()):
            (corpus / str(number)).write_bytes(seed)
        arguments = [sys.argv[0], "-max_total_time=60", "-timeout=10", "-max_len=8000", *options, str(corpus)]
        atheris.Setup(arguments, check, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
