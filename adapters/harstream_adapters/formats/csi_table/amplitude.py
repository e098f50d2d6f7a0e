"""The `csi_amplitude` format: a table whose numbers are amplitudes."""

from harstream_adapters.formats.csi_table import decoder


def recognises(_head: bytes) -> bool:
    return False


class Decoder(decoder.Decoder):
    kind = "amplitude"
