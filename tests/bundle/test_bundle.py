import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product

import pytest
from onnx import TensorProto, helper

from monitor.bundle import folder
from monitor.bundle.bundle import load_bundle
from monitor.bundle.folder import check_destination, read_folder, write_folder
from monitor.common.errors import MonitorError
from monitor.models.adapters.runner import MODEL_GRAPH, MODEL_WEIGHTS, Origin
from monitor.models.adapters.specs import restore_model


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda m: m.pop("files"), "lacks"),
        (lambda m: m.pop("calibration"), "calibration: Field required"),
        (lambda m: m["files"].pop("weights.safetensors"), "lacks 'weights"),
        (lambda m: m["files"].update(weights="../elsewhere"), "missing"),
        (lambda m: m["model"]["classes"].append("extra"), "do not fit"),
    ],
)
def test_a_manifest_that_is_wrong_is_named_even_with_a_right_checksum(copy, edit, complaint):
    manifest = json.loads((copy / "manifest.json").read_text())
    del manifest["checksum"]
    edit(manifest)
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())
    manifest["checksum"] = digest.hexdigest()[:16]
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(MonitorError, match=complaint):
        load_bundle(copy)


def test_a_manifest_with_its_checksum_removed_is_refused(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    del manifest["checksum"]
    manifest["model"]["classes"].reverse()
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(MonitorError, match="has no checksum"):
        load_bundle(copy)


def test_no_flipped_bit_in_a_manifest_goes_unnoticed(tmp_path):
    content = {"classes": ["cat", "dog"], "slope": 0.75}
    write_folder(tmp_path, content, {"weights.safetensors": b"w"})
    whole, accepted = (tmp_path / "manifest.json").read_bytes(), []
    for at, bit in product(range(len(whole)), range(8)):
        flipped = bytearray(whole)
        flipped[at] ^= 1 << bit
        (tmp_path / "manifest.json").write_bytes(flipped)
        with suppress(MonitorError):
            accepted.append(read_folder(tmp_path).manifest)
    assert accepted == []


def test_readers_see_a_whole_bundle_while_two_writers_replace_it(tmp_path):
    def write(first):
        for number in range(first, first + 10):
            parts = {f"{role}.safetensors": str(number).encode() for role in "abcdef"}
            write_folder(tmp_path, {"number": number}, parts)

    def read():
        contents = read_folder(tmp_path)
        assert set(contents.parts.values()) == {str(contents.manifest["number"]).encode()}

    write_folder(tmp_path, {"number": 0}, {"a.safetensors": b"0"})
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, first) for first in (100, 200)]
        while not all(each.done() for each in writers):
            read()
        assert [each.exception() for each in writers] == [None, None]
    read()


def test_a_reader_that_is_overtaken_by_a_writer_gets_the_new_bundle(tmp_path, monkeypatch):
    write_folder(tmp_path, {}, {"weights.safetensors": b"old"})

    def overtaken(*arguments):
        monkeypatch.undo()
        write_folder(tmp_path, {}, {"weights.safetensors": b"new"})
        return folder._read_part(*arguments)

    monkeypatch.setattr(folder, "_read_part", overtaken)
    assert read_folder(tmp_path).parts == {"weights.safetensors": b"new"}


@pytest.mark.parametrize("place", ["initializer", "constant"])
def test_a_graph_in_a_bundle_cannot_have_a_file_read(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "monitor.toml").write_text("token = 'abcd'")
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3, 1, 1])
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="monitor.toml")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, 1, 1]) for name in "xy")
    graph = helper.make_graph([], "graph", [x], [y], [weights] if place == "initializer" else [])
    if place == "constant":
        graph.node.append(helper.make_node("Constant", [], ["w"], value=weights))
    graph.node.append(helper.make_node("Mul", ["x", "w"], ["y"]))
    files = {MODEL_GRAPH: helper.make_model(graph).SerializeToString()}
    with pytest.raises(MonitorError, match="refers to other files"):
        restore_model(Origin(kind="onnx", name="a.onnx"), files, 3, None)


def test_a_bundle_can_name_only_the_config_of_an_image_classifier():
    origin = Origin(kind="hf", name="a", config=json.dumps({"model_type": "bert"}))
    with pytest.raises(MonitorError, match="no image classifier of the type 'bert'"):
        restore_model(origin, {MODEL_WEIGHTS: b""}, 3, None)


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
    write_whole = folder._write_whole

    def fail_on_the_manifest(path, data):
        if path.name == "manifest.json":
            raise OSError("disk full")
        write_whole(path, data)

    monkeypatch.setattr(folder, "_write_whole", fail_on_the_manifest)
    with pytest.raises(OSError, match="disk full"):
        write_folder(tmp_path, {"note": "new"}, {"weights.safetensors": b"new"})
    assert read_folder(tmp_path).parts == {"weights.safetensors": b"old"}


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_of_other_files_is_never_written_to(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(MonitorError):
        check_destination(tmp_path)
