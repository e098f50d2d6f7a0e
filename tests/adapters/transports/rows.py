"""Simulated rows at 100 Hz, whose first channel is their number."""

COLUMNS = ("time (s)", "acc_x (m/s^2)", "acc_y (m/s^2)", "acc_z (m/s^2)")
HEADER = ",".join(COLUMNS).encode() + b"\n"


def rows(start, stop=None):
    numbers = range(start, start + 1 if stop is None else stop)
    return "".join(f"{number / 100},{number},0.25,9.75\n" for number in numbers).encode()
