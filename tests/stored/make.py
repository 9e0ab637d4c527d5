"""Makes a fixture with the real command: `python -m tests.stored.make database|bundles`."""

import json
import lzma
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import torch
from PIL import Image
from torch import nn

from monitor.bundle.folder import FORMAT_VERSION, read_folder, write_folder
from tests.helpers import Daemon, encoded, json_lines, monitor
from tests.stored.pictures import CLASSES, picture, write_pictures, write_production

HERE = Path(__file__).parent


def make_bundles(work):
    """One of our own backbone, and one of an attached ONNX model."""
    data, out = work / "labelled", work / "out"
    for label, name in enumerate(CLASSES):
        write_pictures(data / name, range(label, 300, 3))
    write_production(work / "production")
    flags = ("--data", data, "--sets", 102, "--offline")
    monitor("train", "--out", out / "trained", "--epochs", 60, *flags)
    plain = ("--mean", 0, "--std", 1)
    monitor("attach", "--model", small_onnx(work), "--out", out / "onnx", *plain, *flags)
    for bundle in list(out.iterdir()):
        coarsen(bundle)
        (bundle / ".lock").unlink(missing_ok=True)
        arguments = ("--bundle", bundle, "--window", 60, "--json", work / "production")
        bundle.with_suffix(".json").write_text(json.dumps(json_lines("estimate", *arguments)))
    with tarfile.open(HERE / f"bundles-{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
        for path in sorted(out.iterdir()):
            archive.add(path, path.name)


def small_onnx(work):
    torch.manual_seed(0)
    levels = np.array([list(picture(number)[-256:]) for number in range(2100, 2400)])
    images = torch.tensor(levels / 255).float().view(-1, 1, 16, 16).expand(-1, 3, -1, -1)
    pooling = (nn.ReLU(), nn.MaxPool2d(10), nn.Flatten())
    model = nn.Sequential(nn.Conv2d(3, 16, 7), *pooling, nn.Linear(16, 3))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(80):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), torch.arange(300) % 3).backward()
        optimiser.step()
    path = work / "model.onnx"
    torch.onnx.export(model.eval(), (images[:2].clone(),), path, dynamic_shapes=({0: "n"},))
    without_provenance(path)
    return path


def without_provenance(path):
    """The exporter notes the source file of each node."""

    model = onnx.load(path)
    for node in model.graph.node:
        del node.metadata_props[:]
    onnx.save(model, path)


def coarsen(bundle):
    """Large arrays keep few distinct values, so that the archive is small."""

    def coarse(array):
        if array.size < 2000 or array.dtype.kind != "f":
            return array
        step = 2 ** np.floor(np.log2(array.std() / (1 if array.size > 30_000 else 8)))
        return (np.round(array / step) * step + 0).astype(array.dtype)

    contents = read_folder(bundle)
    parts = contents.parts | {"scatter.png": encoded(Image.new("L", (1, 1)))}
    for role in (each for each in parts if each.endswith(".safetensors")):
        arrays = safetensors.numpy.load(parts[role])
        parts[role] = safetensors.numpy.save({key: coarse(each) for key, each in arrays.items()})
    write_folder(bundle, contents.manifest, parts)


def make_database(work):
    """A live history with an alert that fires, a backfill, a posted image that waits, a label."""
    with tarfile.open(HERE / "bundles-1.tar.xz") as archive:
        archive.extractall(work, filter="data")
    write_production(work / "incoming")
    (work / "incoming/0000.pgm").write_text("no image")
    (work / "monitor.toml").write_text(
        'window.size = 60\nmodels.m.bundle = "trained"\n'
        'models.m.streams.s = { watch = "incoming", write_grace = 0.1 }\n'
        "models.m.streams.posted.http = true\n"
    )
    daemon = Daemon(work, ())
    try:
        daemon.wait_until_serving()
        daemon.post("/api/v1/streams/posted/images?id=waiting", content=picture(0))
        daemon.wait_for_scored(120, stream="s")
        daemon.wait_for_metric("alert_firing", 1, rule="out_of_range", stream="s")
    finally:
        daemon.stop()
    monitor("backfill", "--stream", "s", "incoming", cwd=work)
    (work / "labels.csv").write_text("1002.pgm,across\n")
    monitor("sample", "-n", 10, cwd=work)
    monitor("label", "labels.csv", cwd=work)
    with closing(sqlite3.connect(work / "monitor.db")) as connection:
        # The daemon's name has the host's in it.
        connection.executescript("UPDATE keepers SET daemon = 'a daemon'; VACUUM")
        (revision,) = connection.execute("SELECT * FROM alembic_version").fetchone()
    with (
        (work / "monitor.db").open("rb") as plain,
        lzma.open(HERE / f"database-{revision}.xz", "x") as packed,
    ):
        shutil.copyfileobj(plain, packed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"bundles": make_bundles, "database": make_database}[sys.argv[1]](Path(folder))
