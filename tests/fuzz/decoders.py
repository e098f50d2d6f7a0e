"""Fuzzes one format's decoder, or with `detect` the Reader that chooses among them. Needs atheris.

    python tests/fuzz/decoders.py FORMAT [-max_total_time=60] [other libFuzzer options]

No input may raise anything but SensorError, warn, give a value that is not finite, or decode differently in chunks.
"""

import sys
import tempfile
import warnings
from pathlib import Path

DETECT = "detect"


def check(target, data):
    from adapters.simulated_streams import cut, decode
    from harstream_adapters import formats
    from harstream_adapters.reader import Reader
    from harstream_adapters.samples import SensorError
    from harstream_adapters.settings import SourceSettings

    chunks, results = cut(data, [1 + len(data) % 7, 1 + sum(data[-3:])]), []
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            if target == DETECT:  # Which of two formats wins may depend on how much of a mixture has arrived.
                decode(Reader(SourceSettings()), chunks)
                return
            formats.load(target).recognises(data)
            for pieces in ([data], chunks):
                decoder = formats.load(target).Decoder(SourceSettings())
                results.append((decode(decoder, pieces), decoder.tally.packets))
        except SensorError:
            return
    assert results[0] == results[1]


def seeds(target):
    from adapters.simulated_streams import STREAMS

    streams = [stream for stream in STREAMS.values() if target in (DETECT, stream.format)]
    return [stream.header + b"".join(stream.records[:count]) for stream in streams for count in (1, 3, 10)]


def main():
    import atheris

    sys.path.insert(0, str(Path(__file__).parents[1]))
    target, *options = sys.argv[1:]
    with atheris.instrument_imports(include=["harstream_adapters"]):
        from harstream_adapters import formats

        for name in formats.FORMATS:
            formats.load(name)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(target)):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], "-max_total_time=60", *options, corpus], lambda data: check(target, data))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
