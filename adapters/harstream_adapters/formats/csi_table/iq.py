"""The `csi_iq` format: a table whose numbers are pairs of real and imaginary parts."""

from harstream_adapters.formats.csi_table import decoder


def recognises(_head: bytes) -> bool:
    return False


class Decoder(decoder.Decoder):
    kind = "iq"
