"""The `csi_iq` format: a table whose numbers are pairs of real and imaginary parts."""

from functools import partial

from harstream_adapters.formats import csi_table

Decoder = partial(csi_table.Decoder, kind="iq")


def recognises(_head: bytes) -> bool:
    return False
