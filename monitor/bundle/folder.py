"""A manifest and the files that it names, checked on reading and replaced in one step."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from monitor.common.errors import MonitorError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
PART_NAME = re.compile(r"[a-z]+-[0-9a-f]{16}\.(safetensors|onnx|png)")
UNFINISHED, LOCK = ".unfinished", ".lock"


@dataclass(frozen=True)
class Contents:
    """A bundle folder as read and checked: its id, its manifest, and its files by role."""

    id: str
    manifest: dict[str, Any]
    parts: dict[str, bytes]
    version: int


def check_destination(folder: Path) -> None:
    """Fail now, before the long work, if a bundle could not or should not be written here."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise MonitorError(f"cannot write a bundle to {folder}: {nearest} is a file")
    if not os.access(nearest, os.W_OK):
        raise MonitorError(f"cannot write a bundle to {folder}: no permission to write {nearest}")
    if (folder / MANIFEST).exists():
        _read_manifest(folder)
    elif folder.exists() and any(not _is_ours(path.name) for path in folder.iterdir()):
        raise MonitorError(f"{folder} is not a bundle and is not empty; choose another folder")


def write_folder(folder: Path, manifest: Mapping[str, Any], parts: Mapping[str, bytes]) -> None:
    """Write a bundle's files, and then replace its manifest in one step.

    Files are named by their content, so the old manifest stays valid until it is replaced.
    """
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    names = {role: _part_name(role, data) for role, data in parts.items()}
    document = json.loads(
        json.dumps({"format_version": FORMAT_VERSION, "files": names, **manifest})
    )
    document["checksum"] = _identity(document)
    # A second writer would remove this one's parts as leftovers.
    with FileLock(folder / LOCK):
        for role, data in parts.items():
            _write_whole(folder / names[role], data)
        _write_whole(folder / MANIFEST, json.dumps(document, indent=1).encode())
        for path in folder.iterdir():
            if PART_NAME.fullmatch(path.name) and path.name not in names.values():
                path.unlink()


def read_folder(folder: Path) -> Contents:
    """Read a bundle. If it is being replaced, return the old or the new one, never a mix."""
    while True:
        manifest = _read_manifest(folder)
        try:
            return _read_contents(folder, dict(manifest))
        except MonitorError:
            if _identity(_read_manifest(folder)) == _identity(manifest):
                raise


def _read_contents(folder: Path, manifest: dict[str, Any]) -> Contents:
    if (checksum := manifest.pop("checksum", None)) is None:
        raise damaged(folder, f"{MANIFEST} has no checksum; it must not be edited")
    identity = _identity(manifest)
    if checksum != identity:
        raise damaged(folder, f"{MANIFEST} does not match its checksum; it must not be edited")
    version = manifest.pop("format_version")
    parts = {role: _read_part(folder, role, name) for role, name in manifest.pop("files").items()}
    return Contents(identity, manifest, parts, version)


def _read_part(folder: Path, role: str, name: object) -> bytes:
    with suppress(FileNotFoundError):
        if PART_NAME.fullmatch(str(name)) and (path := folder / str(name)).is_file():
            if _part_name(role, data := path.read_bytes()) != name:
                raise damaged(folder, f"{name} does not match its checksum")
            return data
    raise damaged(folder, f"{name} is missing")


def damaged(folder: Path, reason: str) -> MonitorError:
    return MonitorError(f"bundle {folder} is damaged: {reason}")


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise MonitorError(f"no bundle folder at {folder}; `monitor attach` or `train` makes one")
    if not (folder / MANIFEST).is_file():
        raise MonitorError(f"{folder} is not a bundle: it has no {MANIFEST}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST} is not JSON ({error})") from error
    match manifest:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise MonitorError(
                f"bundle {folder} has format {version}, and this monitor knows up to "
                f"{FORMAT_VERSION}; upgrade monitor"
            )
        case {"format_version": int(), "files": dict()}:
            return dict(manifest)
    raise damaged(folder, f"{MANIFEST} lacks format_version or files")


def _is_ours(name: str) -> bool:
    return name.startswith(".") or bool(PART_NAME.fullmatch(name))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _identity(manifest: Mapping[str, Any]) -> str:
    """Hash the parsed manifest, so that a checkout that changes line ends does no harm."""
    return _digest(json.dumps(manifest, sort_keys=True).encode())


def _part_name(role: str, data: bytes) -> str:
    return role.replace(".", f"-{_digest(data)}.")


def _write_whole(path: Path, data: bytes) -> None:
    unfinished = path.with_name(UNFINISHED)
    with unfinished.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)
    # After a power cut, the new manifest must not be there without its parts. Not every file
    # system can promise that.
    with suppress(OSError):
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
