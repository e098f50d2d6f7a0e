"""One simulated channel, as people's scripts save it."""

import base64
import json

import numpy as np

from adapters.formats.csi import simulated

MAC = "02:00:00:00:00:01"
_TONES = np.fft.ifftshift(np.arange(-32, 32))


def packet(n):
    """64 bins in the order of an FFT, with empty guards."""
    shape = 30 + 12 * np.sin(_TONES / 7 + n / 5)
    return (shape * np.exp(1j * (_TONES / 6 + n)) * ((_TONES != 0) & (abs(_TONES) <= 26))).round()


def pairs(csi):
    return np.column_stack([csi.imag, csi.real]).astype(int).ravel().tolist()


def joined(values, separator=",", form="{}"):
    return separator.join(map(form.format, values))


def _names(form, count=64, separator=","):
    return joined(range(count), separator, form)


def _sizes(csi):
    return np.abs(csi).round(3).tolist()


def _json(n, **fields):
    return json.dumps({"ts_us": 9_000_000 + 20_000 * n, "rssi": -50, **fields})


def _esp32(n, csi):
    return simulated.esp32(csi, 20_000 * n, secondary=0, rssi=-50).decode().strip()


def _long(n, csi):
    rows = (f"{n / 50},{tone},{value.real},{value.imag}" for tone, value in zip(_TONES, csi, strict=True))
    return "\n".join(rows)


def _bytes(csi):
    return np.array(pairs(csi), np.int8).tobytes()


# The header, and a packet's text from its number and its CSI.
FORMS = {
    "complex columns": (f"mac,time,{_names('_{}')}", lambda n, h: f"020000000001,{n / 50},{joined(h.tolist())}"),
    "complex as matlab writes it": ("", lambda n, h: f"{20 * n}\t" + joined(h, "\t", "{0.real:g}{0.imag:+g}i")),
    "complex list in a cell": ("t (s),csi", lambda n, h: f'{n / 50},"{h.tolist()}"'),
    "pairs in columns": (f"Timestamp,{_names('sub_{}', 128)}", lambda n, h: f"{n / 50},{joined(pairs(h))}"),
    "halves in columns": (
        f"millis,{_names('csi{}', 128)},label", lambda n, h: f"{20 * n},{joined(h.real)},{joined(h.imag)},2"),
    "parts in turn": (f"time,{_names('I{0},Q{0}')}", lambda n, h: f"{n / 50},{joined(pairs(h))}"),
    "amplitudes and phases": (
        f"time;{_names('phase_{}', 64, ';')};{_names('amp_{}', 64, ';')}",
        lambda n, h: f"{n / 50};{joined(np.angle(h).round(2), ';')};{joined(_sizes(h), ';')}".replace(".", ",")),
    "centred amplitudes under numbers": (
        f",time,rssi,{_names('{}')}", lambda n, h: f"{n},{n / 50},-50,{joined(_sizes(np.fft.fftshift(h)))}"),
    "columns in the order of the alphabet": (
        "time," + joined(sorted(range(64), key=str), form="amp{}"),
        lambda n, h: f"{n / 50},{joined(np.array(_sizes(h))[sorted(range(64), key=str)])}"),
    "units, spare columns and an empty label": (
        f"time,{_names('csi_{}', 130)},label\n(s){',(-)' * 131}", lambda n, h: f"{n / 50},{joined(pairs(h))},,,"),
    "array with spaces": ("time,mac,data", lambda n, h: f"{n / 50},{MAC},[{joined(pairs(h), ' ')} ]"),
    "array without brackets": ("time,rssi,csi_data", lambda n, h: f"{n / 50},-50,{joined(pairs(h))}"),
    "unsigned bytes": ("time,rssi,raw", lambda n, h: f'{n / 50},-50,"{list(_bytes(h))}"'),
    "json pairs": ("", lambda n, h: _json(n, node_id="a", len=128, csi=pairs(h))),
    "json pairs of pairs": ("", lambda n, h: _json(n, frame={"csi": np.reshape(pairs(h), (-1, 2)).tolist()})),
    "json parts": ("", lambda n, h: _json(n, csi=[{"re": value.real, "im": value.imag} for value in h])),
    "json amplitudes": ("", lambda n, h: _json(n, phase=np.angle(h).tolist(), amplitude=_sizes(h))),
    "json decibels": ("", lambda n, h: _json(n, csi_db=(20 * np.log10(abs(h) + 1e-3) - 60).tolist())),
    "json hex": ("", lambda n, h: "I (5) csi: " + _json(n, iq_hex=_bytes(h).hex())),
    "json base64": ("", lambda n, h: _json(n, payload=base64.b64encode(_bytes(h)).decode())),
    "amplitudes and then phases": (
        "", lambda n, h: _json(n, csi=_sizes(h) + np.angle(h).round(2).tolist())),
    "a python dictionary": ("", lambda n, h: str({"millis": 20 * n, "csi": pairs(h)})),
    "hex alone": ("", lambda n, h: f"{n / 50} {_bytes(h).hex()}"),
    "nodes in one message": (
        "", lambda n, h: _json(n, nodes=[{"id": 1, "amplitude": _sizes(h)}, {"id": 2, "amplitude": [1] * 64}])),
    "nodes by their port": (
        "time,via,csi", lambda n, h: f'{n / 50},COM3,"{pairs(h)}"\n{n / 50},COM4,"{pairs(packet(0))}"'),
    "a row for each subcarrier": ("time,subcarrier_index,real,imag", _long),
    "esp32 with a label": ("", lambda n, h: _esp32(n, h).replace(',"[', ',walk,"[')),
    "esp32 with no brackets": ("", lambda n, h: _esp32(n, h).replace("[", "").replace("]", "") + ",walk"),
}  # fmt: skip


def written(name, count=24):
    head, row = FORMS[name]
    return "".join(f"{line}\n" for line in (head, *(row(n, packet(n)) for n in range(count))) if line).encode()
