"""The CSI model that several benchmarks share: eight WiAR activities, in windows of 9 s."""

import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from benchmarks import data, reference, rig
from harstream.pipeline.windows import windows
from harstream.store.bundle import Bundle
from harstream.store.folder import ModelFolder
from harstream_adapters import SourceSettings, read_samples


class Room:
    def __init__(self, folder: Path, work: Path) -> None:
        self.data, self.work = folder, work

    @cached_property
    def known(self) -> data.Takes:
        return data.wiar(self.data, range(1, 9))

    @cached_property
    def new(self) -> data.Takes:
        """48 takes of two further activities."""
        return data.wiar(self.data, (9, 10))

    @cached_property
    def bundle(self) -> Bundle:
        lessons = data.lay_out(self.work / "wiar", self.known)
        rig.harstream(
            "train", lessons, "--recipe=csi-gesture", "--window=9", "--hop=0.5", "--model", self.work / "room"
        )
        return ModelFolder(self.work / "room").required().bundle

    @cached_property
    def run_reference(self) -> Callable[[], object]:
        return reference.runner(self.amplitudes(self.windows(self.new)[0][:1]))

    def model(self) -> Path:
        """A copy to teach."""
        assert self.bundle
        return shutil.copytree(self.work / "room", Path(mkdtemp(dir=self.work), "room"))

    def windows(self, takes: data.Takes) -> tuple[np.ndarray, np.ndarray]:
        """The first window of each take, and its class."""
        metadata, runs = (
            self.bundle.manifest.metadata,
            (read_samples(take, SourceSettings()) for take in takes.values()),
        )
        firsts = [next(windows(run, metadata.recipe, metadata.channels)).values.copy() for run in runs]
        return np.stack(firsts), np.unique([label for label, _ in takes], return_inverse=True)[1]

    @staticmethod
    def amplitudes(ours: np.ndarray) -> np.ndarray:
        """The peers' input: the 90 tones, without the signal strength."""
        return np.ascontiguousarray(ours[..., : reference.CHANNELS])
