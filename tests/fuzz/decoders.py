"""Fuzzes a format's decoder, the Reader that chooses among them (`detect`), compressed files (`files`), or a
kind of file that is read whole (`npy`, `npz`, `mat`, `json`).

    python tests/fuzz/decoders.py TARGET [-max_total_time=60] [other libFuzzer options]

It needs atheris. No input may raise anything but SensorError, warn, give a value that is not finite, or decode
differently in chunks.
"""

import bz2
import gzip
import io
import lzma
import sys
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

DETECT, FILES = "detect", "files"
WHOLE = ("npy", "npz", "mat", "json")


def check(target, data):
    from adapters.simulated_streams import cut, decode
    from harstream_adapters import Reader, SensorError, SourceSettings, formats, read_samples

    chunks = cut(data, [1 + len(data) % 7, 1 + sum(data[-3:])])
    rate = 50 if len(data) % 2 else None
    with warnings.catch_warnings(), suppress(SensorError):
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        if target in (FILES, *WHOLE):
            assert all(np.isfinite(run.values).all() for run in read_samples(data, SourceSettings(rate=rate)))
        elif target == DETECT:  # Which of two formats wins may depend on how much of a mixture has arrived.
            decode(Reader(SourceSettings()), chunks)
        else:
            formats.load(target).recognises(data)
            whole, chunked = (formats.new_decoder(target, SourceSettings()) for _ in range(2))
            assert decode(whole, [data]) == decode(chunked, chunks)
            assert whole.stats.packets == chunked.stats.packets


def seeds(target):
    from adapters.formats.csi import tables as csi
    from adapters.formats.table.dialects import DIALECTS, written
    from adapters.formats.table.tables import TABLES, table
    from adapters.simulated_streams import STREAMS

    if target in WHOLE:
        from adapters.files.whole_files import whole_files

        return [content for name, (content, _) in whole_files(8).items() if name.startswith(target)]
    if target == FILES:
        rows = STREAMS["text-csv"].content[:400]
        with zipfile.ZipFile(export := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo("Metadata.csv"), "platform\nios")
            for name in ("Accelerometer.csv", "Gyroscope.csv"):
                archive.writestr(zipfile.ZipInfo(name), "t (s),x,y,z\n0,1,2,3\n1,1,2,3\n")
        return [export.getvalue(), gzip.compress(rows, mtime=0), bz2.compress(rows), lzma.compress(rows, preset=0)]
    streams = [stream for stream in STREAMS.values() if target in (DETECT, stream.format)]
    texts = [written(head, row, 5).encode() for head, row, *_ in DIALECTS.values() if target in (DETECT, "text")]
    texts += [table(head, row, 17) for head, row, *_ in TABLES.values() if target == "text"]
    texts += [csi.written(form, 3) for form in csi.FORMS if target in (DETECT, "csi_table")]
    return texts + [stream.header + b"".join(stream.records[:count]) for stream in streams for count in (1, 3, 10)]


def main():
    import atheris

    sys.path.insert(0, str(Path(__file__).parents[1]))
    target, *options = sys.argv[1:]
    with atheris.instrument_imports(include=["harstream_adapters"]):
        from harstream_adapters import formats, read_samples  # noqa: F401
        from harstream_adapters.files.whole import json_file, matlab_file, numpy_file  # noqa: F401

        for name in formats.FORMATS:
            formats.load(name)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(target)):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], "-max_total_time=60", *options, corpus], lambda data: check(target, data))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
