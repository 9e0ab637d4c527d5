import json
import shutil

import pytest

from monitor.bundle import folder as bundle_folder
from monitor.bundle.bundle import load_bundle
from monitor.bundle.folder import check_destination, read_folder, write_folder
from monitor.errors import MonitorError


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda m: m.update(format_version=99), "format 99.*upgrade"),
        (lambda m: m.pop("files"), "lacks"),
        (lambda m: m.pop("calibration"), "calibration: Field required"),
        (lambda m: m["files"].pop("weights.safetensors"), "lacks 'weights"),
        (lambda m: m["files"].update(weights="../elsewhere"), "missing"),
        (lambda m: m["model"]["classes"].append("extra"), "do not fit"),
    ],
)
def test_a_manifest_that_is_wrong_is_named(copy, edit, complaint):
    manifest = json.loads((copy / "manifest.json").read_text())
    edit(manifest)
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(MonitorError, match=complaint):
        load_bundle(copy)


@pytest.mark.parametrize(
    ("pattern", "complaint"), [("weights*", "checksum"), ("*.json", "not JSON")]
)
def test_a_half_copied_file_is_detected(copy, pattern, complaint):
    (path,) = copy.glob(pattern)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(MonitorError, match=complaint):
        load_bundle(copy)


def test_a_write_that_fails_leaves_the_old_bundle_whole(tmp_path, monkeypatch):
    write_folder(tmp_path, {"note": "old"}, {"weights.safetensors": b"old"})
    write_whole = bundle_folder._write_whole

    def fail_on_the_manifest(path, data):
        if path.name == "manifest.json":
            raise OSError("disk full")
        write_whole(path, data)

    monkeypatch.setattr(bundle_folder, "_write_whole", fail_on_the_manifest)
    with pytest.raises(OSError, match="disk full"):
        write_folder(tmp_path, {"note": "new"}, {"weights.safetensors": b"new"})
    assert read_folder(tmp_path).parts == {"weights.safetensors": b"old"}


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_of_other_files_is_never_written_to(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(MonitorError):
        check_destination(tmp_path)
