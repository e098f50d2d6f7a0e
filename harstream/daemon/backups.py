"""The `backup` and `restore` requests.

The configuration is in neither, because a client must not read its secrets or choose the daemon's paths.
"""

import asyncio
import io
from contextlib import closing

from harstream import limits
from harstream.backup.archive import Backup, write_backup
from harstream.backup.restore import Restoration
from harstream.config.places import Places
from harstream.daemon.runtime import Runtime
from harstream.errors import HarstreamError
from harstream.jobs.worker_process import Task, WorkerProcess
from harstream.protocol import requests
from harstream.protocol.messages import Restored
from harstream.protocol.requests import Frame
from harstream.store.archive import DIRECTORY_ENTRY
from harstream_models.recipe import load_recipe


class _Bounded(io.BytesIO):
    def write(self, content: Frame) -> int:  # type: ignore[override]
        if self.tell() + len(content) > limits.PAYLOAD_BYTES:
            raise HarstreamError("limit", f"a reply holds at most {limits.PAYLOAD_BYTES >> 20} MB; back up on the box")
        return super().write(content)


async def backup(runtime: Runtime) -> tuple[tuple[str, ...], bytes]:
    """What was left out, and the archive."""
    out = _Bounded()
    await runtime.history.catch_up()
    contents = await asyncio.to_thread(write_backup, out, Places.of(runtime.config), None)
    return contents.left_out, out.getvalue()


async def restore(runtime: Runtime, archive: Frame) -> Restored:
    _check_idle(runtime)
    with closing(Restoration()) as restoration:
        await asyncio.to_thread(_prepare, restoration, archive, runtime)
        async with runtime.history.paused():
            _check_idle(runtime)
            async with runtime.replacing(restoration.folders):
                await asyncio.to_thread(restoration.lock_folders)
                try:
                    return await asyncio.to_thread(restoration.commit)
                finally:
                    restoration.close()


def _check_idle(runtime: Runtime) -> None:
    if jobs := runtime.jobs.open:
        raise HarstreamError("busy", f"job {jobs[0].id} is open; wait for it, or cancel it")


def _prepare(restoration: Restoration, archive: Frame, runtime: Runtime) -> None:
    if (content := bytes(archive)).count(DIRECTORY_ENTRY) > limits.BACKUP_MEMBERS:  # Listing millions takes gigabytes.
        raise HarstreamError("limit", f"the daemon takes a backup of at most {limits.BACKUP_MEMBERS} files")
    places = Places.of(runtime.config)
    # The worker tries each version as an import, which writes nothing. That keeps onnx out of the daemon.
    task = Task(requests.Import(), str(places.state_dir), 0, load_recipe("imu"))

    def trial(export: bytes) -> None:
        with closing(WorkerProcess(runtime.config.learning.patience_s)) as worker:
            worker.perform(task, [export], lambda _: None)

    restoration.prepare_data(Backup(io.BytesIO(content)), places, trial)
