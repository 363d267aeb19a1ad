"""Reading models and their weights from files."""

import os
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.onnx_models import floats, node_model, refused, run

import occ
from occ.ir.graph import Constant

WEIGHT = floats(64, 64)


def load(source, **sizes):
    return occ.ONNXFrontend().load(source, occ.TargetArch.detect_host(), **sizes)


def only_weight(source):
    (weight,) = [node.weight for node in load(source).graph.nodes if isinstance(node, Constant)]
    return weight.load()


def weighted_model(weight=WEIGHT):
    return node_model("Identity", weight, constants=[0])[0]


def save_external(path, location, shape=WEIGHT.shape, **entries):
    model = weighted_model()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.dims[:], tensor.data_location = shape, TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_inline_weights_are_not_copied(tmp_path):
    weight = floats(1024, 1024)
    onnx.save(weighted_model(weight), path := tmp_path / "modèle 1.ONNX")
    load(path)
    tracemalloc.start()
    loaded = only_weight(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes // 10
    np.testing.assert_array_equal(loaded, weight)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_text_may_have_a_bom_and_any_line_ending(tmp_path, newline):
    text = "# a comment\n" + onnx.printer.to_text(weighted_model(np.float32([1, 2])))
    text = text.replace("\n", newline)
    (path := tmp_path / "model.ONNXTXT").write_bytes(text.encode("utf-8-sig"))
    assert only_weight(path).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", b"", "the file is empty"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("m.onnx", b"<!DOCTYPE html><html></html>", "not an ONNX model"),
        ("m.onnx", weighted_model().SerializeToString()[:5000], "cut short"),
        ("m.onnx", b"\x08\x07", "it has no graph"),
        ("m.onnxtxt", b"g (float[2] x) => {", "not valid ONNX text"),
        ("m.onnxtxt", b"\xff\xfe", "not valid ONNX text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_model(tmp_path, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    with refused(message) as error:
        load(path)
    assert str(error.value).startswith(f"{path}: ")


def test_external_data_at_an_offset_in_a_subfolder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(b"abc" + WEIGHT.tobytes())
    path = save_external(tmp_path / "m.onnx", "data/w", offset=3, length=WEIGHT.nbytes)
    np.testing.assert_array_equal(occ.compile(path)(), WEIGHT)


def test_external_data_past_two_gigabytes(tmp_path):
    with (tmp_path / "w").open("wb") as file:
        file.seek(3 * 2**30 - 4)
        file.write(np.float32(7).tobytes())
    weight = only_weight(save_external(tmp_path / "m.onnx", "w", (3, 2**28)))
    assert (weight[0, 0], weight[-1, -1]) == (0, 7)


def cached_model(cache, model_blob, data_blob):
    """Laid out as in the Hugging Face cache, where a repository's blob may link to a shared one."""
    (snapshot := cache / "models--a--b/snapshots/cccc/onnx").mkdir(parents=True)
    save_external(cache / model_blob, "model.onnx_data")
    (cache / data_blob).parent.mkdir(parents=True, exist_ok=True)
    (cache / data_blob).write_bytes(WEIGHT.tobytes())
    (blobs := cache / "models--a--b/blobs").mkdir(exist_ok=True)
    for name, blob in {
        "model.onnx": cache / model_blob,
        "model.onnx_data": cache / data_blob,
    }.items():
        if not blob.is_relative_to(blobs):
            (blobs / blob.name).symlink_to(os.path.relpath(blob, blobs))
            blob = blobs / blob.name
        (snapshot / name).symlink_to(os.path.relpath(blob, snapshot))
    return snapshot / "model.onnx"


@pytest.mark.parametrize("model", ["models--a--b/blobs", "models--a--b/blobs/aa", "blobs/aa"])
@pytest.mark.parametrize("data", ["models--a--b/blobs", "models--a--b/blobs/0b", "blobs/0b"])
def test_a_model_in_the_hugging_face_cache(tmp_path, model, data):
    path = cached_model(tmp_path, f"{model}/aaaa", f"{data}/0bbb")
    np.testing.assert_array_equal(only_weight(path), WEIGHT)


@pytest.mark.parametrize("reference", ["onnxruntime", "onnx.reference"])
def test_a_model_in_the_cache_can_be_verified(command, tmp_path, reference):
    path = cached_model(tmp_path, "blobs/aa/aaaa", "blobs/0b/0bbb")
    assert " ok " in command("verify", path, "--reference", reference).out


@pytest.mark.parametrize("model", ["models--a--b/blobs/aaaa", "blobs/aa/aaaa"])
@pytest.mark.parametrize(
    "data", ["token", "models--a--b/x", "models--c--d/blobs/x", "blobs/key/x", "other/blobs/0b/x"]
)
def test_a_link_in_the_cache_may_lead_only_to_its_blobs(tmp_path, model, data):
    with refused("lies outside the model's folder"):
        load(cached_model(tmp_path, model, data))


@pytest.mark.parametrize("location", ["../other", "{root}/other", "link", "folder/other"])
def test_external_data_may_not_leave_the_folder(tmp_path, location):
    (tmp_path / "other").write_bytes(WEIGHT.tobytes())
    path = save_external(tmp_path / "model/m.onnx", location.format(root=tmp_path))
    (tmp_path / "model/link").symlink_to(tmp_path / "other")
    (tmp_path / "model/folder").symlink_to(tmp_path)
    with refused("lies outside the model's folder"):
        load(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone"}, "'gone' is missing"),
        ({"location": "w", "offset": 4}, "'w' is cut short"),
        ({"location": "w", "offset": -4}, "bad offset or length"),
        ({"location": "w", "length": 8}, "it has 8 bytes, but float32 [64, 64] takes 16384"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    (tmp_path / "w").write_bytes(WEIGHT.tobytes())
    with refused(message):
        load(save_external(tmp_path / "m.onnx", **entries))


def test_external_data_needs_the_models_path(tmp_path):
    model = onnx.load(save_external(tmp_path / "m.onnx", "w"), load_external_data=False)
    with refused("compile the model by its path"):
        load(model)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_constants(indices):
    parts = (numpy_helper.from_array(x, "w") for x in (np.float32([7, 8]), np.int64(indices)))
    case = node_model("Constant", sparse_value=helper.make_sparse_tensor(*parts, [2, 3]))
    assert run(*case)[0].tolist() == [[0, 7, 0], [0, 0, 8]]
