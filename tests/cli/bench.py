"""What stands on a user's desk: a terminal, and simulated sensors that keep sending."""

import os
import pty
import select
import signal
import subprocess
import termios
import threading
import tty
from contextlib import contextmanager, suppress

from harness import EXECUTABLE, eventually
from harstream.demo.wearer import Wearer


@contextmanager
def repeating(action, every_s=0.02):
    stop = threading.Event()

    def repeat():
        while not stop.wait(every_s):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def serial_sensor(baud=termios.B115200, *, named=True):
    """A pty that gives lines at one baud rate, and noise at any other."""
    master, slave = pty.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)
    wearer = Wearer()

    def send():
        time, *values = wearer.signal("walking", 0.02)[0, :4]
        line = "time_ms:{:.0f},acc_x:{:.3f},acc_y:{:.3f},acc_z:{:.3f}\n" if named else "{:.0f},{:.3f},{:.3f},{:.3f}\n"
        heard = termios.tcgetattr(slave)[4] == baud
        with suppress(BlockingIOError):
            os.write(master, line.format(1000 * time, *values).encode() if heard else bytes(range(200, 240)))

    with os.fdopen(master), os.fdopen(slave), repeating(send):
        yield os.ttyname(slave)


class Terminal:
    """A command with a person in front of it."""

    def __init__(self, *arguments, **options):
        self._master, slave = pty.openpty()
        self.shown, self._read_to = b"", 0
        streams, env = dict.fromkeys(("stdin", "stdout", "stderr"), slave), os.environ | {"TERM": "xterm"}
        # A test run that a shell put in the background ignores Ctrl-C, and its children would too.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.process = subprocess.Popen([EXECUTABLE, *map(str, arguments)], env=env, **streams, **options)
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def expect(self, text, answer=None):
        def shows():
            ended = self.process.poll() is not None
            with suppress(OSError):  # Linux's way of saying that the other end has closed.
                while select.select([self._master], [], [], 0)[0]:
                    self.shown += os.read(self._master, 65536)
            assert not ended or text.encode() in self.shown[self._read_to :], self.shown.decode()
            return text.encode() in self.shown[self._read_to :]

        eventually(shows)
        self._read_to = self.shown.index(text.encode(), self._read_to) + len(text.encode())
        if answer is not None:
            os.write(self._master, f"{answer}\n".encode())
