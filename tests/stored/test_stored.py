"""What earlier versions wrote must open whole. docs/storage.md says how to add a fixture."""

import json
import lzma
import sqlite3
import tarfile
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select

from monitor.bundle.bundle import load_bundle, save_bundle
from monitor.bundle.folder import FORMAT_VERSION
from monitor.common.errors import MonitorError
from monitor.config.settings import StreamSettings, WindowSettings
from monitor.estimators.fused import mixer
from monitor.sources.files import list_images
from monitor.windows.scorer import Scorer
from monitor.windows.windower import split_into_windows
from storage import alerting, history, tables
from storage.database import MIGRATIONS, Database
from tests.driver import Driver
from tests.helpers import ROOT, json_lines, refusal
from tests.stored.pictures import CLASSES, picture, write_pictures, write_production

STORED = ROOT / "tests/stored"
REVISIONS = sorted(path.name[:4] for path in MIGRATIONS.glob("versions/*.py"))


def unpack_bundles(version, folder):
    with tarfile.open(STORED / f"bundles-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def unpack_database(revision, folder):
    path = folder / "monitor.db"
    path.write_bytes(lzma.decompress((STORED / f"database-{revision}.xz").read_bytes()))
    return path


def query(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.row_factory = sqlite3.Row
        return list(map(dict, connection.execute(sql)))


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["trained", "onnx"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_bundle_scores_as_it_did(tmp_path, incoming, version, name):
    unpack_bundles(version, tmp_path)
    write_production(incoming)
    scorer = Scorer(load_bundle(tmp_path / name), "cpu")
    windows = split_into_windows(scorer.measure(list_images([incoming])), WindowSettings(size=60))
    healthy, noisy = map(scorer.score, windows)
    then = json.loads((tmp_path / f"{name}.json").read_text())[0]
    assert [image.predicted for image in healthy.images] == [
        CLASSES[number % 3] for number in range(1000, 1060)
    ]
    assert healthy.result.bundle == then["bundle"]
    # Processors round differently, and some score in bfloat16.
    for figure in ("estimated_accuracy", "lower", "upper"):
        assert getattr(healthy.result, figure) == pytest.approx(then[figure], abs=0.03)
    assert healthy.result.estimates.keys() >= then["estimates"].keys()
    assert noisy.result.estimated_accuracy < 0.6


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ('"across"', '"acrost"', "does not match its checksum"),
        ('"checksum"', '"checksun"', "has no checksum"),
    ],
)
def test_an_edited_manifest_is_refused(tmp_path, before, after, complaint):
    unpack_bundles(1, tmp_path)
    path = tmp_path / "trained/manifest.json"
    path.write_text(path.read_text().replace(before, after))
    with pytest.raises(MonitorError, match=complaint):
        load_bundle(path.parent)


def test_a_newer_bundle_is_neither_read_nor_written_over(tmp_path):
    unpack_bundles(1, tmp_path)
    known = load_bundle(folder := tmp_path / "trained")
    manifest = json.loads((folder / "manifest.json").read_text())
    newer = manifest | {"format_version": FORMAT_VERSION + 1}
    (folder / "manifest.json").write_text(json.dumps(newer))
    before = files_in(folder)
    with pytest.raises(MonitorError, match="upgrade monitor"):
        load_bundle(folder)
    with pytest.raises(MonitorError, match="upgrade monitor"):
        save_bundle(folder, known.classifier, known.calibration)
    assert files_in(folder) == before


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_stored_database_keeps_every_row(tmp_path, revision):
    path = unpack_database(revision, tmp_path)
    assert query(path, "SELECT * FROM alembic_version") == [{"version_num": revision}]
    names = {row["name"] for row in query(path, "SELECT name FROM sqlite_master")}
    before = {
        name: query(path, f"SELECT * FROM {name}") for name in names & {*tables.metadata.tables}
    }
    assert {name for name, rows in before.items() if not rows} <= {"pruned"}

    exported = json_lines("export", "--db", path)
    assert sorted(
        each["estimated_accuracy"] for each in exported if each["images"] == 60
    ) == sorted(row["estimated_accuracy"] for row in before["windows"] if row["images"] == 60)
    for name, rows in before.items():
        assert query(path, f"SELECT {', '.join(rows[0]) if rows else '*'} FROM {name}") == rows
    with Database(str(path)) as database, database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        live = history.ensure_stream(connection, "m", "s")
        assert any(state.firing for state in alerting.load_states(connection, live).values())
        assert alerting.past_messages(connection, live, "log", 10)[0]["status"] == "firing"
        if revision >= "0002":
            assert connection.scalar(select(tables.spool.c.data)) == picture(0)


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_daemon_goes_on_from_a_stored_database_and_counts_nothing_again(
    tmp_path, incoming, revision
):
    unpack_bundles(1, tmp_path)
    write_production(incoming)
    write_pictures(incoming, range(2000, 2060))
    scorer = Scorer(load_bundle(tmp_path / "trained"), thumbnails=True)
    with Database(str(unpack_database(revision, tmp_path))) as database:
        stream = Driver(database, scorer, StreamSettings(watch=incoming, window={"size": 60}))
        stream.run_until(lambda: stream.totals.scored >= 180)
        keys = [key for (key,) in stream.rows(tables.images.c.key) if key[0] in "12"]
        assert sorted(keys) == sorted(path.name for path in incoming.iterdir())
        stream.source.close()


def test_a_newer_database_is_refused_untouched(tmp_path):
    path = unpack_database(REVISIONS[-1], tmp_path)
    query(path, "UPDATE alembic_version SET version_num = '9999'")
    before = files_in(tmp_path)
    assert "schema 9999" in refusal("status", "--db", path)
    assert files_in(tmp_path) == before


def test_a_bundle_of_format_1_is_saved_again_with_the_same_answers(tmp_path, incoming):
    unpack_bundles(1, tmp_path)
    write_production(incoming)
    before = files_in(tmp_path / "trained")
    migrated = load_bundle(tmp_path / "trained")
    save_bundle(tmp_path / "again", migrated.classifier, migrated.calibration)
    assert files_in(tmp_path / "trained") == before
    assert estimate_of(load_bundle(tmp_path / "again"), incoming) == estimate_of(migrated, incoming)


def test_a_bundle_keeps_its_answers_when_another_mixer_is_shipped(tmp_path, incoming, monkeypatch):
    unpack_bundles(2, tmp_path)
    write_production(incoming)
    before = estimate_of(load_bundle(tmp_path / "trained"), incoming)
    monkeypatch.setattr(mixer, "SHIPPED", tmp_path / "no such file")
    assert estimate_of(load_bundle(tmp_path / "trained"), incoming) == before


def estimate_of(bundle, folder):
    scorer = Scorer(bundle, precision="fp32")
    (window,) = split_into_windows(scorer.measure(list_images([folder])), WindowSettings())
    result = scorer.score(window).result
    return result.estimated_accuracy, result.lower, result.upper
