"""Writes the tar and zip archives that backfills are tested on."""

import tarfile
import zipfile

CLUTTER = ("__MACOSX/._00000.png", "00000.json", "day/.hidden.png")


def write_tar(path, files, mode="w"):
    """Out of time order, with the clutter that archives come with."""
    with tarfile.open(path, mode) as archive:
        for file in reversed(files):
            archive.add(file, f"./day/{file.name}")
        for name in CLUTTER:
            archive.add(files[0], name)
    return path


def write_zip(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in reversed(files):
            archive.write(file, f"day/{file.name}")
        for name in CLUTTER:
            archive.write(files[0], name)
    return path
