"""Simulated CSI, written as each tool writes it. The encoders are plain, and share nothing with the decoders."""

import base64
import struct

import numpy as np

SENDER = "24:0a:c4:01:02:03"
OTHER = "24:0a:c4:0b:0b:0b"


def channel(subcarriers, rx=1, tx=1, *, seed=0, limit=100):
    """Complex integers [subcarrier, rx, tx], none of them zero."""
    rng = np.random.default_rng(seed)
    parts = rng.integers(limit // 4, limit + 1, (2, subcarriers, rx, tx)) * rng.choice(
        [-1, 1], (2, subcarriers, rx, tx)
    )
    return parts[0] + 1j * parts[1]


def _bits(fields):
    """(value, width) pairs, least significant bit first."""
    number = position = 0
    for value, width in fields:
        number |= (int(value) % 2**width) << position
        position += width
    return number.to_bytes((position + 7) // 8, "little")


def _address(mac):
    return bytes.fromhex(mac.replace(":", ""))


def wifi_frame(mac=SENDER, size=40, control=0x88):
    return (bytes([control, 0, 0, 0]) + b"\xff" * 6 + _address(mac)).ljust(size, b"\x07")[:size]


def _intel_bits(csi, antennas):
    fields = []
    for subcarrier in csi:
        fields += [(0, 3), *((part, 8) for value in subcarrier.ravel() for part in (value.real, value.imag))]
    return _bits(fields), sum(antenna << 2 * row for row, antenna in enumerate(antennas))


def intel5300(csi, time=0, *, antennas=(0, 1, 2), wide=False, rssi=(40, 0, 0), agc=30):
    """Row j of `csi` is from antennas[j]."""
    packed, selection = _intel_bits(csi, antennas)
    fields = (time % 2**32, 1, *csi.shape[1:], *rssi, -90, agc, selection, len(packed), 0x900 if wide else 0x100)
    body = b"\xbb" + struct.pack("<IH2x5BbBBHH", *fields) + packed
    return struct.pack(">H", len(body)) + body


def intel5300_frame(mac=SENDER):
    return struct.pack(">HB", 41, 0xC1) + wifi_frame(mac)


def _atheros_bits(csi):
    return _bits((part, 10) for value in csi.swapaxes(1, 2).ravel() for part in (value.imag, value.real))


def atheros(csi, time=0, *, order="<", mhz=2437, mac=SENDER, frame_size=40, error=0):
    """`csi` is None for a record that has none."""
    packed, shape = (b"", (56, 2, 1)) if csi is None else (_atheros_bits(csi), csi.shape)
    fields = (time, len(packed), mhz, error, 0, 0x80, shape[0] == 114, *shape, 45, 40, 40, 128, frame_size)
    body = struct.pack(order + "QHH11BH", *fields) + packed + wifi_frame(mac, frame_size)
    return struct.pack(order + "H", len(body)) + body


def _int16(csi, order=(0, 1)):
    flat = csi.transpose(1, 2, 0).ravel()
    return np.column_stack([flat.real, flat.imag])[:, order].astype("<i2").tobytes()


def nexmon(csi, *, chip=0x65, mac=SENDER, rssi=-50, core=0, stream=0, primary=0, centre=42, exponents=0):
    """One datagram. `csi` is in FFT order, and `rssi` is None for older firmware."""
    if floats := {3: (9, 5), 0x6A: (12, 6)}.get(chip):
        mantissa, exponent = floats
        packed = b""
        for value, power in zip(csi.ravel(), np.broadcast_to(exponents, csi.size), strict=True):
            parts = [field for x in (value.imag, value.real) for field in ((abs(x), mantissa - 1), (x < 0, 1))]
            packed += _bits([(power, exponent), *parts]).ljust(4, b"\0")
    else:
        packed = _int16(csi)
    chanspec = {64: 0xD000, 128: 0xD800, 256: 0xE000}[len(csi)] | primary << 8 | centre
    magic = b"\x11" * 4 if rssi is None else struct.pack("<2sbB", b"\x11\x11", rssi, 0x88)
    return magic + _address(mac) + struct.pack("<4H", 0, core | stream << 3, chanspec, chip) + packed


def _link_frame(datagram, link):
    udp = struct.pack(">4H", 5500, 5500, 8 + len(datagram), 0) + datagram
    ip = struct.pack(">BxH5xB2x4B4B", 0x45, 20 + len(udp), 17, *[10] * 4, *[255] * 4) + udp
    return {1: b"\xff" * 6 + b"NEXMON\x08\0", 113: bytes(14) + b"\x08\0", 276: b"\x08" + bytes(19)}[link] + ip


def pcap_header(order="<", *, nanoseconds=False, link=1):
    return struct.pack(order + "IHH8xII", 0xA1B23C4D if nanoseconds else 0xA1B2C3D4, 2, 4, 262144, link)


def pcap_record(datagram, time=0, order="<", *, nanoseconds=False, link=1, trailer=b""):
    frame, (seconds, fraction) = _link_frame(datagram, link) + trailer, divmod(time, 10**6)
    return struct.pack(order + "4I", seconds, fraction * (1000 if nanoseconds else 1), len(frame), len(frame)) + frame


def _block(kind, body, order):
    body += bytes(-len(body) % 4)
    return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)


def pcapng_header(order="<"):
    """A section with an Ethernet interface that counts nanoseconds, as Wireshark saves it."""
    section = _block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)
    return section + _block(1, struct.pack(order + "H2xIHHB3x4x", 1, 262144, 9, 1, 9), order)


def pcapng_record(datagram, time=0, order="<"):
    frame = _link_frame(datagram, 1)
    return _block(6, struct.pack(order + "5I", 0, *divmod(1000 * time, 2**32), len(frame), len(frame)) + frame, order)


def esp32(csi, time=0, *, tool="esp-csi", mac=SENDER, channel=6, secondary=1, state=0, length=None, rssi=-55, ht=1):
    values = [int(part) for value in csi.ravel() for part in (value.imag, value.real)]
    length = length or len(values)
    radio = f"{mac},{rssi},11,{ht},7,1,1,1,0,0,0,1,-95,0,{channel},{secondary},{time},0,44,{state}"
    commas, spaces = ",".join(map(str, values)), " ".join(map(str, values))
    radar = f"1,2025-08-26 09:30:16.322,0,unknown,{radio},20,9,{length},0"
    line = {
        "csi-tool": f"AP,{radio},0,14.5,{length},[{spaces} ]",
        "esp-csi": f'7,{radio},{length},1,"[{commas}]"',
        "early-esp-csi": f"7,{radio},{length},1,[ {spaces} ]",
        "c6": f'7,{mac},-55,11,169,13,25,{channel},{time},44,2,{length},0,"[{commas}]"',
        "radar": f'{radar},"{values}"',
        "early-radar": f'1,1000,0,unknown,{radio},{length},0,"[{commas}]"',
        "radar-base64": f"{radar},{base64.b64encode(bytes(value % 256 for value in values)).decode()}",
    }[tool]
    return f"CSI_DATA,{line}\n".encode()


def _firmware_header(csi, time, mac, width):
    subcarriers, rx, tx = csi.shape
    flags = 3 << 8 | (20, 40, 80, 160).index(width) << 11
    fields = (4 * csi.size, rx, tx, subcarriers, 41, 44, _address(mac), time % 2**32, flags)
    return struct.pack("<I42xBB4xI4xII6s14xII176x", *fields)


def feitcsi(csi, time=0, *, mac=SENDER, width=20):
    return _firmware_header(csi, time, mac, width) + _int16(csi)


def _segment(name, version, body):
    content = struct.pack(f"<B{len(name) + 1}sH", len(name) + 1, name, version) + body
    return struct.pack("<I", len(content)) + content


def picoscenes(csi, time=0, *, device=0x9300, versions=(1, 3, 4), frame=None, antennas=(0, 1, 2), matrix="<c16"):
    """`versions` are those of the frame, of RxSBasic and of the CSI segment. The RSSI is -50 dBm."""
    (subcarriers, rx, tx), selection, extra = csi.shape, 0, []
    frame_version, basic_version, csi_version = versions
    stamp = host_time = 1000 * time
    if device == 0x5300:
        (packed, selection), stamp = _intel_bits(csi, antennas), time
    elif device == 0x9300:
        packed, stamp = _atheros_bits(csi), time
    elif device == 0x2000:
        packed, stamp = _int16(csi, order=(1, 0)), 0
        extra = [_segment(b"MVMExtra", 1, struct.pack("<H", 272) + _firmware_header(csi, time, SENDER, 20))]
    else:
        numbers = np.array([*range(-subcarriers // 2, 0), *range(1, subcarriers // 2 + 1)], "<i2").tobytes()
        header = struct.pack("<4sB4Q4s", b"BBv2", 4, subcarriers, tx, rx, 1, b"CD@C" if matrix == "<c16" else b"CF C")
        packed = numbers + header + csi.swapaxes(1, 2).astype(matrix).tobytes(order="F")
    basic = struct.pack("<HQ", device, stamp) + (struct.pack("<Q", host_time) if basic_version >= 4 else b"")
    basic += bytes({1: 11, 2: 13, 3: 17, 4: 17, 5: 19}[basic_version])
    basic += struct.pack("2b", -95, 45 if basic_version < 3 else -50) + bytes(8 if basic_version == 5 else 3)
    header = struct.pack("<H", device) + bytes(csi_version >= 4)
    header += struct.pack("<BHQQIH3B", 1, 20, 2_437_000_000, 20_000_000, 312_500, subcarriers, tx, rx, 0)
    header += b"\1\0" * (csi_version >= 3) + bytes([selection]) + bytes(2 * (csi_version >= 2))
    segments = [_segment(b"RxSBasic", basic_version, basic), _segment(b"ExtraInfo", 1, bytes(9)), *extra]
    segments.append(_segment(b"CSI", csi_version, header + struct.pack("<I", len(packed)) + packed))
    frame = wifi_frame() if frame is None else frame
    body = struct.pack("<IHB", 0x20150315, frame_version, len(segments)) + (b"\1\0" if frame_version == 2 else b"")
    body += b"".join(segments) + (struct.pack("<I", len(frame)) if frame_version == 2 else b"") + frame
    return struct.pack("<I", len(body)) + body
