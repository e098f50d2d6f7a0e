"""The `csi_amplitude` format: a table whose numbers are amplitudes."""

from functools import partial

from harstream_adapters.formats import csi_table

Decoder = partial(csi_table.Decoder, kind="amplitude")


def recognises(_head: bytes) -> bool:
    return False
