"""Any file is either a configuration or refused with its name."""

from contextlib import contextmanager

from harstream import HarstreamError, keys
from harstream.config.file import load_config

GENERAL = """state_dir = "state"
[endpoints]
publish = "ipc://events"
control = "tcp://127.0.0.1:5555"
metrics = "[::1]:9477"
web = ""
[learning]
keep_versions = 3
patience_s = 1e2
"""
STREAMS = [
    'source = "serial:port"\nbaud = 921600\nmac = "aa:bb:cc:dd:ee:ff"\nformat = "esp32"',
    'source = "udp:127.0.0.1:5005"\ncolumns = ["time (s)", "acc_x (g)"]\nallow = ["127.0.0.0/8"]',
    'source = "take.csv"\nspeed = 2.5\nloop = true\nrate = 50\nunits = { acc = "g", time = "ms" }\nmodel = "~/m"',
    'source = "udp:localhost:1"\nsender = "[::1]:1"\n[security]\nkeys = "keys"\nmetrics_token_file = "take.csv"',
    'source = "tail:take.csv"\n[mqtt]\nhost = "localhost"\nbox = "home"',
    'source = "-"\n[streams."客厅"]\nsource = "http:127.0.0.1:8000"\ntoken = "0123456789abcdef"\nmodel = "hall"',
]


def seeds():
    return [f'{GENERAL}[streams.hall]\nrecipe = "imu"\n{stream}\n'.encode() for stream in STREAMS]


@contextmanager
def checker(folder):
    path = folder / "harstream.toml"
    keys.create(folder / "keys", "client")
    (folder / "take.csv").write_text("time (s),acc_x (g)\n0,1\n")

    def check(data):
        path.write_bytes(data)
        try:
            config = load_config(path)
        except HarstreamError as error:
            assert error.message.startswith(str(path))
        else:
            assert config.streams

    yield check
