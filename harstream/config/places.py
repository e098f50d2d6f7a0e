"""Where a configuration keeps its data. It needs no sensor, model or secret to exist, so it also suits a new box."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from harstream.config import file
from harstream.config.tables import Config, convert
from harstream.config.unit import CONFIG, as_the_service
from harstream.locations import ipc_path

SYSTEM_CONFIG = Path("/", CONFIG)


class Places(NamedTuple):
    state_dir: Path
    models: dict[str, Path]
    control: str

    @classmethod
    def of(cls, config: Config) -> "Places":
        return cls(Path(config.state_dir), {path.name: path for path in config.models()}, config.endpoints.control)

    def model(self, name: str) -> Path:
        return self.models.get(name) or (self.state_dir / name).resolve()


def places_in(text: str, path: Path) -> Places:
    """As if the file at `path` held this text."""
    with file.at(str(path)), _defaults_for(path):
        tables, base = file.parse_toml(text), path.absolute().parent
        config = convert({key: tables[key] for key in ("state_dir", "endpoints") if key in tables}, Config)
        state_dir, control = Path(file.absolute(config.state_dir, base)), config.endpoints.control
        streams = file.stream_tables(tables.get("streams")) if text else {}
        folders = [file.model_folder(name, str(table.get("model", "")), state_dir) for name, table in streams.items()]
        if socket := ipc_path(control):
            control = f"ipc://{base / socket}"
        return Places(state_dir, {folder.name: folder for folder in folders}, control)


def _defaults_for(path: Path) -> AbstractContextManager[None]:
    """The system's configuration means the service's default folders, whoever reads it."""
    return as_the_service() if Path(os.path.normpath(path.absolute())).parent == SYSTEM_CONFIG.parent else nullcontext()
