"""Commands that back up and restore the whole box."""

import io
import sys
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harstream import limits
from harstream.cli.box import BOX, Box
from harstream.cli.display import agrees, complain, say, say_json
from harstream.cli.options import Json
from harstream.client import Client
from harstream.errors import HarstreamError, storing
from harstream.locations import HISTORY

if TYPE_CHECKING:
    from harstream.backup.archive import Backup
    from harstream.config.places import Places

PRIVATE = 0o600  # A configuration may hold a sensor's token.
NO_CONFIG = "the configuration; to include it, run this on the box with --config and no --control"


def backup(file: Path, /, *, box: Box = BOX, json: Json = False) -> None:
    """Save the models with all their versions, the history and the configuration as one file. The daemon may run.

    Args:
        file: Where to write it.
    """
    from harstream.backup.archive import Backup, is_backup, write_backup
    from harstream.store import disk

    if file.exists() and not is_backup(file):
        raise HarstreamError("bad_input", f"{file} exists and is not an earlier backup; name another file")
    with ExitStack() as stack:
        client = _client(box, stack)
        config, places = _whereabouts(box, client)
        _require_box(client, config)
        text = config.read_bytes() if config else None
        stack.enter_context(storing(f"cannot back up to {file}"))
        with disk.replacing(file, PRIVATE) as out:
            if places:
                contents = write_backup(out, places, text)
            else:
                assert client
                out.write(archive := client.backup())
                contents = Backup(io.BytesIO(archive)).contents
            if contents.left_out and file.exists():  # It may be the only sound copy.
                raise HarstreamError(
                    "storage",
                    f"{file} is kept, since a new backup would lack {contents.left_out[0]}; name another file",
                )
    left_out = [*contents.left_out, *(() if config else (NO_CONFIG,))]
    for what in left_out:
        complain(f"warning: the backup lacks {what}")
    size, models = file.stat().st_size, [model.name for model in contents.models]
    if json:
        return say_json({"file": str(file), "bytes": size, "models": models, "left_out": left_out})
    say(f"wrote {file} ({size >> 10} KB), with the models: {', '.join(models) or 'none yet'}")
    return say("Keys, passwords and token files are not in it.")


def restore(
    file: Path,
    /,
    *,
    keep_config: bool = False,
    trust: bool = False,
    yes: bool = False,
    box: Box = BOX,
    json: Json = False,
) -> int:
    """Bring back a backup's models, history and configuration. What it replaces is kept. The daemon may run.

    Args:
        keep_config: Leave the configuration as it is.
        trust: Skip the checks that an imported model gets. Only for your own backup, with the daemon stopped.
        yes: Do not ask first. Only a terminal is ever asked.
    """
    from harstream.backup.archive import Backup
    from harstream.backup.restore import Restoration

    with ExitStack() as stack:
        source, client = Backup(stack.enter_context(file.open("rb"))), _client(box, stack)
        if client and (trust or file.stat().st_size > limits.PAYLOAD_BYTES):
            cause = "--trust" if trust else f"a backup of over {limits.PAYLOAD_BYTES >> 20} MB"
            raise HarstreamError("bad_request", f"stop the daemon first, for {cause}")
        config, places = _whereabouts(box, client)
        restoration = stack.enter_context(closing(Restoration()))
        if with_config := bool(config and source.config is not None and not keep_config):
            assert config and places and source.config is not None
            places = _checked_places(source.config, config, places)
        else:
            _require_box(client, config)
        if sys.stdin.isatty() and sys.stderr.isatty() and not yes and not _confirmed(source, with_config):
            complain("cancelled: nothing changed")
            return 1
        if with_config:
            assert config and source.config is not None
            restoration.prepare_config(source.config, config)
        if client:
            done = restoration.commit(partial(client.restore, file.read_bytes()))
        else:
            from harstream.editing.validation import validate

            assert places
            restoration.prepare_data(source, places, None if trust else validate)
            restoration.lock_folders()
            done = restoration.commit()
    if json:
        say_json(done)
        return 0
    for name, version in done.models.items():
        say(f"{name} is at version {version}")
    if done.history:
        say("the history is restored")
    if with_config:
        say(f"{config} is restored; `harstream check` it{', and restart the daemon' if client else ''}")
    for path in done.replaced:
        say(f"kept until you delete it: {path}")
    return 0


def _client(box: Box, stack: ExitStack) -> Client | None:
    if client := box.running():
        stack.enter_context(client).status()  # A wrong key shows now, and not after the long wait for a backup.
    return client


def _require_box(client: Client | None, config: Path | None) -> None:
    if not (client or (config and config.exists())):
        raise HarstreamError("not_found", f"no daemon was found, and there is no {config}; name one with --config")


def _whereabouts(box: Box, client: Client | None) -> tuple[Path | None, "Places | None"]:
    """The configuration's path, and where the data is. Neither is known of a daemon that may be on another machine."""
    from harstream.config.places import Places

    if not client:
        return box.file(), box.places()
    if not box.is_local(client):
        return None, None
    files = client.files()
    models = {name: Path(folder) for name, folder in files.models.items()}
    return box.config or Path(files.config), Places(Path(files.state_dir), models, client.address)


def _checked_places(content: bytes, config: Path, present: "Places") -> "Places":
    """Where the backup's configuration keeps its data. A file from elsewhere must not choose where we write."""
    from harstream.config.places import places_in
    from harstream_common.charsets import to_text

    wanted = places_in(to_text(content), config)
    if config.exists():
        strange = [path for name, path in wanted.models.items() if path != present.model(name)]
        strange += [wanted.state_dir] if wanted.state_dir.resolve() != present.state_dir.resolve() else []
        fix = "restore with --keep-config, or first edit this box's configuration to match"
    else:
        homes = config.resolve().parent, present.state_dir.resolve()
        paths = wanted.state_dir, *wanted.models.values()
        strange = [path for path in paths if not any(map(path.resolve().is_relative_to, homes))]
        fix = f"if that is right, take harstream.toml out of the zip, save it as {config}, and restore again"
    if strange:
        raise HarstreamError("bad_input", f"the backup's configuration keeps data in {strange[0]}; {fix}")
    return wanted


def _confirmed(source: "Backup", with_config: bool) -> bool:
    parts = [f"the model {model.name}" for model in source.contents.models]
    parts += [
        part for part, chosen in (("the history", HISTORY in source), ("the configuration", with_config)) if chosen
    ]
    made = datetime.fromtimestamp(source.contents.created)
    return agrees(f"Go back to {made:%Y-%m-%d %H:%M} for {', '.join(parts) or 'nothing'}?")
