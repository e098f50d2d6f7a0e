"""Every operation by which the store changes the disk. Tests fail or cut the power at each one."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FOLDER_MODE, FILE_MODE = 0o750, 0o640


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(FOLDER_MODE, exist_ok=True)
        _give_to_folder_owner(path)
        sync_folder(path.parent)


@contextmanager
def create(path: Path, mode: int = FILE_MODE) -> Iterator[BinaryIO]:
    """A new file. An existing one is refused, since it could be a link, or readable by others."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        _give_to_folder_owner(path)
        yield file
        file.flush()
        os.fsync(file.fileno())


def write(path: Path, content: bytes, mode: int = FILE_MODE) -> None:
    with create(path, mode) as file:
        file.write(content)


def move(source: Path, target: Path) -> None:
    source.replace(target)
    sync_folder(target.parent)


def replace(path: Path, content: bytes, mode: int = FILE_MODE) -> None:
    with replacing(path, mode) as file:
        file.write(content)


@contextmanager
def replacing(path: Path, mode: int = FILE_MODE) -> Iterator[BinaryIO]:
    """Readers see the old content or the new, never a part."""
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    try:
        with create(draft, mode) as file:
            yield file
        move(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def lock(path: Path) -> int | None:
    """A descriptor that holds the path's lock until it is closed or we die. None if another has it.

    A folder can be locked on a read-only disk, where a lock file could not be made.
    """
    descriptor = os.open(path, os.O_RDONLY | (0 if path.is_dir() else os.O_CREAT), FILE_MODE)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _give_to_folder_owner(path: Path) -> None:
    """What root makes goes to the folder's owner, or one `sudo` would lock the service out of its own files."""
    if os.geteuid() == 0:
        own, folder = path.lstat(), path.parent.stat()
        if (own.st_uid, own.st_gid) != (folder.st_uid, folder.st_gid):
            with suppress(PermissionError):  # Not every file system has owners.
                os.lchown(path, folder.st_uid, folder.st_gid)
