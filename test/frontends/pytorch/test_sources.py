"""The forms that a program may come in, and its inputs and outputs."""

import collections
import dataclasses
import sys

import numpy as np
import pytest
import torch
from support.torch_batches import assert_matches, randn
from torch import nn
from torch.export import Dim

import occ
from occ.abi.metadata import read_signature
from occ.runtime.tensors import as_array

X = randn(3, 4)
HOST = occ.TargetArch.detect_host()
Pair = collections.namedtuple("Pair", "low high")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.tied = nn.Linear(4, 4), nn.Linear(4, 4)
        self.tied.weight = self.first.weight
        self.register_buffer("scale", randn(4), persistent=False)

    def forward(self, x):
        return self.tied(self.first(x).relu_()) * self.scale


@dataclasses.dataclass
class Result:
    total: torch.Tensor


def load(source, examples=None, **options):
    return occ.PyTorchFrontend().load(source, HOST, example_inputs=examples, **options)


def names(specs):
    return [spec.name for spec in specs]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "form",
    [
        lambda net: net,
        lambda net: lambda x: net(x),
        lambda net: torch.export.export(net, (X,)),
        torch.fx.symbolic_trace,
        torch.jit.script,
        lambda net: torch.jit.trace(net, X),
    ],
    ids=["module", "function", "exported", "fx", "scripted", "traced"],
)
def test_each_form_of_a_module(form):
    net = Net()
    assert_matches(occ.compile(form(net), (X,))(X), net(X))


def test_tied_weights_are_stored_once():
    net = nn.Sequential(nn.Embedding(30, 4), nn.Linear(4, 30, bias=False))
    net[1].weight = net[0].weight
    weights = load(net, torch.tensor([1, 2])).snapshot()[1]
    assert [weight.shape for weight in weights.values()] == [(30, 4)]


def test_arguments_and_results_keep_their_nesting():
    def function(state, batch, *, doubles, bias):
        y = state[0] * batch["mask"] + state[1] * (2 if doubles else 1) + bias
        return {"range": Pair(y.min(), y.max()), "rest": [y, None, 3]}

    examples = {"bias": X[0], "state": (X, X), "batch": {"mask": X > 0}, "doubles": True}
    model = occ.compile(function, examples)
    assert names(model.signature.inputs) == ["state.0", "state.1", "batch.mask", "bias"]
    assert names(model.signature.outputs) == ["range.low", "range.high", "rest.0"]

    found = model((X, -X), {"mask": X < 0}, bias=X[1])
    expected = function((X, -X), {"mask": X < 0}, doubles=True, bias=X[1])
    assert_matches(found["range"].high, expected["range"].high)
    assert_matches(found["rest"][0], expected["rest"][0])
    assert found["rest"][1:] == [None, 3]
    for changes, message in [
        ({"doubles": False}, "'doubles' was compiled as True"),
        ({"state": (X,)}, "'state' is not nested as its example was"),
        ({"other": X}, r"takes \(state, batch, "),
    ]:
        with pytest.raises(occ.OccError, match=message):
            model(**examples | changes)


def test_dynamic_dimensions():
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.positions, self.layer = nn.Parameter(randn(9, 4)), nn.MultiheadAttention(4, 2)

        def forward(self, x):
            x = x + self.positions[: x.shape[0], None]
            y = self.layer(x, x, x, need_weights=False)[0] / x.shape[0] ** 0.5
            return y.reshape(-1, 2), y[1:].mean(0), x.shape[0] // 2

    net = Encoder().eval()
    model = occ.compile(net, randn(5, 1, 4), shapes={"x": ("time", "batch", 4)})
    assert model.signature.inputs[0].shape == ("time", "batch", 4)
    for shape in ((9, 1, 4), (3, 5, 4)):
        assert_matches(model(randn(*shape)), net(randn(*shape)))
    with pytest.raises(occ.OccError, match=r"traced for sizes where .*x.shape\[0\] <= 9"):
        model(randn(10, 1, 4))


def test_a_recurrent_layer_takes_any_length():
    net = nn.LSTM(4, 3, batch_first=True)
    model = occ.compile(net, randn(2, 3, 4), shapes={"input": ("batch", "time", 4)})
    assert_matches(model(randn(1, 7, 4)), net(randn(1, 7, 4)))


def test_a_branch_on_a_size_is_guarded():
    model = occ.compile(lambda x: x + 1 if x.shape[0] % 2 else x, X, shapes={"x": ("n", 4)})
    assert_matches(model(randn(5, 4)), randn(5, 4) + 1)
    with pytest.raises(occ.OccError, match=r"x.shape\[0\] % 2"):
        model(randn(4, 4))


def test_control_flow():
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return torch.while_loop(lambda y: y.abs().sum() < 99, lambda y: (y * 2,), (y,))

    model = occ.compile(function, X)
    for x in (X.abs(), -X.abs()):
        y = x.sin() if x.sum() > 0 else x.cos()
        while y.abs().sum() < 99:
            y = y * 2
        assert_matches(model(x), y)


def test_an_input_changes_in_a_run_and_not_in_the_trace():
    x = X.clone()
    model = occ.compile(nn.ReLU(inplace=True), x)
    assert torch.equal(x, X)
    assert_matches(model(x), X.relu())
    assert torch.equal(x, X.relu())


def test_a_module_in_bfloat16():
    net, x = Net().bfloat16(), X.bfloat16()
    assert_matches(occ.compile(net, x)(x), net(x), tolerance=2**-6)


def test_tensors_are_passed_without_a_copy():
    for tensor in (X, X.bfloat16(), nn.Parameter(X)):
        assert as_array(tensor).ctypes.data == tensor.data_ptr()
    model = occ.compile(lambda x: x + 1, X)
    assert_matches(model.run({"x": X.T.contiguous().T}), X + 1)
    with pytest.raises(occ.OccError, match="input 'x' is float64, but the model needs float32"):
        model(X.double())
    with pytest.raises(occ.OccError, match=r"input 'x' .* meta"):
        model(X.to("meta"))


def test_ahead_of_time_from_python(tmp_path):
    net, steps = nn.Sequential(nn.Linear(4, 64)), tmp_path / "steps"
    occ.CPUCompiler().compile(net, tmp_path / "net.so", X, dump_dir=steps)
    assert_matches(occ.load(tmp_path / "net.so")(X), net(X))
    text = (steps / "step0_input.mlir").read_text()
    assert "torch.aten.linear" in text and "dense_resource" in text and len(text) < 2000
    with pytest.raises(occ.OccError, match="holds no data for the constant"):
        occ.compile(steps / "step0_input.mlir")

    occ.CPUCompiler("apple-m1").compile(net, tmp_path / "mac.dylib", X)
    assert read_signature(tmp_path / "mac.dylib")["os"] == "macos"
    assert "mac_run" in (tmp_path / "mac.h").read_text()


def test_a_pt2_file(command):
    net = Net()
    program = torch.export.export(net, (X,), dynamic_shapes=({0: Dim("batch", max=6)},))
    torch.export.save(program, "net.pt2")
    command("compile", "net.pt2")
    model = occ.load("net.so")
    assert model.signature.inputs[0].shape == ("x_dim0", 4)
    assert_matches(model(X[:1]), net(X[:1]))
    with pytest.raises(occ.OccError, match="<= 6"):
        model(randn(7, 4))
    assert load("net.pt2", dims={"x_dim0": 2}).signature.outputs[0].shape == (2, 4)


def test_a_pt2_file_needs_none_of_the_classes_that_it_names(tmp_path):
    class Summing(nn.Module):
        def forward(self, x):
            return Result(x.sum())

    torch.export.register_dataclass(Result, serialized_type_name="tests.Result")
    torch.export.save(torch.export.export(Summing(), (X,)), tmp_path / "sum.pt2")
    torch.utils._pytree._deregister_pytree_node(Result)
    assert names(load(tmp_path / "sum.pt2").signature.outputs) == ["total"]


@pytest.mark.parametrize("name", ["net.pt", "net.pt2"])
def test_a_checkpoint_is_refused(command, name):
    torch.save(Net().state_dict(), name)
    assert "torch.export.save" in command("compile", name, status=1).err


def test_an_unsupported_operation_names_its_line():
    def helper(x):
        return torch.linalg.matrix_exp(x)

    line = helper.__code__.co_firstlineno + 1
    expected = f"test_sources.py:{line}: aten.linalg_matrix_exp: the operation is not supported"
    with pytest.raises(occ.OccError, match=expected):
        load(lambda x: helper(x) + 1, X[:, :3])


@pytest.mark.parametrize(
    "source, message",
    [
        (nn.Dropout(), r"(?s)random in training mode.*\.eval\(\)"),
        (nn.BatchNorm1d(4), r"(?s)\.eval\(\)"),
        (lambda x: x if x.sum() > 0 else -x, r"(?s)test_sources.py:\d+: torch.export .*torch.cond"),
        (lambda x: torch.linalg.qr(x), r"test_sources.py:\d+: .*linalg_qr.* not supported"),
        (lambda x: None, "returns no tensor"),
    ],
)
def test_what_cannot_be_compiled_gets_a_message(source, message):
    with pytest.raises(occ.OccError, match=message):
        load(source, X)


def test_a_module_without_its_data_gets_a_message():
    with pytest.raises(occ.OccError, match="'weight' is not a dense tensor that holds its data"):
        load(nn.Linear(4, 4, device="meta"), X.to("meta"))


def test_bad_examples_and_shapes():
    with pytest.raises(occ.OccError, match=r"x.size\(\)\[1\] as dynamic but .* constant \(4\)"):
        occ.compile(Net(), X, shapes={"x": (3, "width")})
    with pytest.raises(occ.UsageError, match="Net: it needs example inputs"):
        occ.compile(Net())
    with pytest.raises(occ.UsageError, match="no input 'y'; the inputs are x"):
        occ.compile(Net(), np.zeros((3, 4), "f"), shapes={"y": (3, 4)})


def test_without_pytorch_the_error_says_what_to_install(command, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "net.pt2").write_bytes(b"PK\3\4")
    assert "pip install 'opencompiler[torch]'" in command("compile", "net.pt2", status=1).err
