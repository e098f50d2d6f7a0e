"""A model as one file: a zip of its current version. What comes in is not trusted."""

import io
import zipfile
import zlib

import msgspec

from harstream import limits
from harstream.errors import HarstreamError
from harstream.store.bundle import MANIFEST, MEMORY, Bundle, DamagedError, gather, seal

DIRECTORY_ENTRY = b"PK\x01\x02"


def to_archive(bundle: Bundle, *, memory: bool = False, parent: bool = False) -> bytes:
    """Only a backup keeps the `parent`, whose number means nothing in another folder."""
    files = {name: content for name, content in bundle.files.items() if memory or name != MEMORY}
    checksums = {name: bundle.manifest.sha256[name] for name in files}
    manifest = msgspec.structs.replace(
        bundle.manifest, sha256=checksums, parent=bundle.manifest.parent if parent else None
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # Not compressed: weights hardly shrink.
        for name, content in ({MANIFEST: seal(manifest)} | files).items():
            archive.writestr(zipfile.ZipInfo(name), content)  # Undated: zip cannot hold a clock that says 1970.
    return buffer.getvalue()


def from_archive(content: bytes) -> Bundle:
    """Members are read into memory by the names that the manifest allows. No name ever becomes a path."""
    if content.count(DIRECTORY_ENTRY) > limits.ARCHIVE_MEMBERS:  # Listing millions would take gigabytes.
        raise HarstreamError("limit", f"an export holds at most {limits.ARCHIVE_MEMBERS} files")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {member.filename: member for member in archive.infolist()}
            if sum(member.file_size for member in members.values()) > limits.PAYLOAD_BYTES:
                raise HarstreamError("limit", f"a model unpacks to at most {limits.PAYLOAD_BYTES >> 20} MB")
            if MANIFEST in members and members[MANIFEST].file_size > limits.MANIFEST_BYTES:
                raise HarstreamError("limit", f"a model's manifest holds at most {limits.MANIFEST_BYTES >> 20} MB")
            if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members.values()):
                raise DamagedError("it uses a compression whose output cannot be bounded")

            def read(name: str) -> bytes | None:
                if name not in members:
                    return None
                with archive.open(members[name]) as file:
                    return file.read(members[name].file_size)

            return gather(read)
    except (DamagedError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError) as error:
        raise HarstreamError("bad_input", f"not a sound harstream export: {error}") from None
