import json

import onnx
from support.layer_model import layer, save_layer


def test_targets_have_a_vector_width_and_features(command):
    rows = {line.split()[0]: line for line in command("targets").out.splitlines()}
    assert "512 bits" in rows["x86-64-v4"] and "neon" in rows["apple-m1"] and "host" in rows
    [haswell] = json.loads(command("targets", "haswell:macos", "--json").out)
    assert (haswell["vector_bytes"], haswell["os"]) == (32, "macos")


def test_pipelines_are_listed_with_their_stages(command):
    assert "-O0" in command("pipelines").out
    listed = {entry["name"]: entry for entry in json.loads(command("pipelines", "--json").out)}
    assert list(listed["default"]["stages"]) == ["linalg", "vector", "llvm"]


def test_inspect_describes_a_model_that_does_not_compile(command):
    model = layer()
    model.graph.node[2].op_type, model.graph.node[2].domain = "Fancy", "com.example"
    onnx.save(model, "a.onnx")
    facts = json.loads(command("inspect", "a.onnx", "--json").out)
    assert facts["operators"] == {"MatMul": 1, "Mul": 1, "com.example.Fancy": 1}
    assert facts["unsupported"] == {"com.example.Fancy": 1}
    assert (facts["opsets"], facts["symbols"]) == ({"ai.onnx": 20}, ["batch"])
    assert "batch x 24" in command("inspect", "a.onnx").out


def test_inspect_describes_a_dump(command):
    command("compile", save_layer(), "--target", "haswell", "--stop-after", "linalg")
    facts = json.loads(command("inspect", "layer.steps/step1_linalg.mlir", "--json").out)
    assert (facts["kind"], facts["target"]) == ("dump", "haswell:linux")
