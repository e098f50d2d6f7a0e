"""Watches every call by which a folder changes. It can fail any one, and say what a power cut there would leave."""

import errno
import os
import stat
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from harstream.store import disk


class Killed(BaseException):
    """The process is gone: no handler of its own gets to touch the disk."""


def full():
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class SimulatedDisk:
    """Only what was synced is safe: a file's bytes by its own fsync, and a name by its folder's."""

    def __init__(self, root):
        self.root, self.steps = root, 0
        self.before_step = lambda: None
        self._handles = {}  # Held open, so that no inode number is used twice.
        self._safe = {}
        for inode in self._look(root):
            self._safe[inode] = self._now(inode)

    def fail(self, step, error, *, for_good):
        def before_step():
            if self.steps == step or (for_good and self.steps > step):
                raise error

        self.steps, self.before_step = 0, before_step

    @contextmanager
    def attached(self):
        def stepping(real, changes=lambda *_: True):
            def call(*arguments, **options):
                if changes(*arguments):
                    self.steps += 1
                    self.before_step()
                return real(*arguments, **options)

            return call

        @contextmanager
        def opened(*arguments, **options):
            with open(*arguments, buffering=0, **options) as file:  # noqa: PTH123
                yield SimpleNamespace(write=stepping(file.write), flush=file.flush, fileno=file.fileno)

        calls = {name: stepping(getattr(os, name)) for name in ("mkdir", "replace", "rename", "unlink", "rmdir")}
        calls["open"] = stepping(os.open, lambda _path, flags, *_: flags & os.O_CREAT)
        try:
            with (
                mock.patch.multiple(os, fsync=stepping(self._sync), **calls),
                mock.patch.object(disk, "open", opened, create=True),
            ):
                yield self
        finally:
            for handle in self._handles.values():
                os.close(handle)

    def after_power_cut(self, name_survives, bytes_survive, inode=None):
        """The tree as nested tuples. The two functions decide the fate of each change that was not synced."""
        inode = inode or self._look(self.root)[0]
        now = self._now(inode)
        safe = self._safe.get(inode, type(now)())
        if isinstance(now, bytes):
            return now if now == safe or bytes_survive() else safe or now[: len(now) // 2]
        kept = {name: (now if name_survives() else safe).get(name) for name in sorted({*now, *safe})}
        return tuple(
            (name, self.after_power_cut(name_survives, bytes_survive, child)) for name, child in kept.items() if child
        )

    def _sync(self, descriptor):
        if (inode := os.fstat(descriptor).st_ino) in self._look(self.root):
            self._safe[inode] = self._now(inode)

    def _look(self, root):
        found, waiting = [], [(str(root), root.stat().st_ino, True)]
        for path, inode, is_folder in waiting:
            found.append(inode)
            if inode not in self._handles:
                self._handles[inode] = os.open(path, os.O_RDONLY)
            if is_folder:
                waiting += [(entry.path, entry.inode(), entry.is_dir()) for entry in os.scandir(path)]
        return found

    def _now(self, inode):
        status = os.fstat(handle := self._handles[inode])
        if stat.S_ISDIR(status.st_mode):
            return {entry.name: entry.inode() for entry in os.scandir(handle)} if status.st_nlink else {}
        return os.pread(handle, status.st_size, 0)


def restore(tree, path):
    if isinstance(tree, bytes):
        path.write_bytes(tree)
    else:
        path.mkdir()
        for name, child in tree:
            restore(child, path / name)
    return path
