"""Writes simulated recordings into ./simulated, so that the guides can be followed with no sensor.

They are far cleaner than real ones, and say nothing about accuracy.
"""

from pathlib import Path

import numpy as np

from harstream.demo.wearer import HEADER, Wearer

CSI_RATE_HZ, TONES = 50, 64
GUARD_TONES = [0, *range(27, 38)]
random = np.random.default_rng(0)


def write(name, content):
    path = Path("simulated", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def room(activity, seconds, start=0):
    """The lines that esp-csi prints. The walls' echo is constant, and a walker adds one whose phase turns."""
    time = start + np.arange(seconds * CSI_RATE_HZ)[:, None] / CSI_RATE_HZ
    tone = np.arange(TONES)
    csi = 30 + 8 * np.exp(0.2j * tone) + random.normal(0, 0.4, (len(time), TONES))
    if activity == "walking":
        csi += 8 * np.exp(1j * (0.35 * tone + 20 * time + 6 * np.sin(time)))
    csi[:, GUARD_TONES] = 0
    rows = np.stack([csi.imag, csi.real], axis=2).reshape(len(time), -1).round().astype(int)
    return "".join(
        f"CSI_DATA,{round(at * CSI_RATE_HZ)},02:00:00:00:00:01,-55,11,1,7,0,1,1,0,0,0,1,-95,0,6,0,{round(at * 1e6)},"
        f'0,44,0,{len(row)},0,"[{",".join(map(str, row))}]"\n'
        for at, row in zip(time[:, 0], rows, strict=True)
    ).encode()


write("room.csv", room("walking", 30) + room("empty", 60, start=30))
for activity in ("empty", "walking"):
    write(f"room/{activity}/take.csv", room(activity, 30))

for seed, person in enumerate(("people/anna", "people/ben", "people/cleo", "visitors/dan")):
    for activity in ("resting", "walking", "running"):
        write(f"{person}/{activity}/take.csv", HEADER + Wearer(seed).lines(activity, 20))
write("more/waving/take.csv", HEADER + Wearer(4).lines("waving", 20))

for take in range(3):
    wearer = Wearer(take)
    write(f"gestures/flick/{take}.csv", HEADER + wearer.lines("resting", 3) + wearer.lines("flick", 4))
