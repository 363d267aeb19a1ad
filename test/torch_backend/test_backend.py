"""`torch.compile(model, backend="occ")`"""

import runpy
from pathlib import Path

import pytest
import torch
from support.tools import only_in_full_suite
from support.torch_batches import assert_matches, randn
from torch import nn

import occ
from occ.torch_backend.runner import Runner


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """How many frozen weights each compile has had."""
    torch.compiler.reset()
    counts, compile_ = [], Runner._compile

    def counted(self, arguments, weights):
        counts.append(len(weights))
        return compile_(self, arguments, weights)

    monkeypatch.setattr(Runner, "_compile", counted)
    return counts


def small_net():
    layers = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(True), nn.Linear(3, 2)
    return nn.Sequential(*layers).eval()


def test_no_change_to_a_weight_is_missed(compiles):
    net, other, x = small_net(), small_net(), randn(1, 2, 5, 5)
    compiled = torch.compile(net, backend="occ")

    def step():
        net(x).sum().backward()
        torch.optim.SGD(net.parameters(), 0.1).step()

    for change in (
        lambda: None,
        lambda: net[0].weight.data[-1].mul_(2),
        lambda: net[1].running_mean.numpy().fill(-1),
        step,
        lambda: net.load_state_dict(other.state_dict()),
        lambda: setattr(net[3].weight, "data", randn(2, 3)),
    ):
        change()
        assert_matches(compiled(x), net(x))
    assert_matches(torch.compile(other, backend="occ")(x), other(x))
    assert compiles == [0]


def test_frozen_weights_are_constants_until_pytorch_counts_a_write(compiles):
    net, x = small_net(), randn(1, 2, 5, 5)
    compiled = torch.compile(net, backend="occ", options={"freezing": True})
    with torch.no_grad():
        for change in (lambda: None, lambda: None, lambda: net[3].weight.mul_(2)):
            change()
            assert_matches(compiled(x), net(x))
    assert compiles == [8, 8]


@pytest.mark.parametrize("freezing", [False, True])
@torch.inference_mode()
def test_a_buffer_keeps_its_earlier_writes(freezing):
    class Rows(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(4, 16))

        def forward(self, x, position):
            self.rows.index_copy_(0, position, x)
            return self.rows.sum(0)

    eager, compiled = Rows(), torch.compile(Rows(), backend="occ", options={"freezing": freezing})
    for position in torch.tensor([[1], [2], [3]]):
        assert_matches(compiled(randn(1, 16), position), eager(randn(1, 16), position))


@only_in_full_suite
@torch.inference_mode()
def test_a_llama_with_a_static_cache():
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=16, num_hidden_layers=1, **sizes)
    net = transformers.LlamaForCausalLM(config).eval()
    compiled = torch.compile(net, backend="occ")
    ours, theirs = (transformers.StaticCache(config, max_cache_len=8) for _ in range(2))
    for cache in (ours, theirs):
        net(torch.tensor([[1, 2]]), past_key_values=cache)
    for token in torch.tensor([3, 4, 5]).view(3, 1, 1):
        expected = net(token, past_key_values=theirs).logits
        assert_matches(compiled(token, past_key_values=ours).logits, expected)


def test_modes_and_options():
    x = randn(3)
    for choice in ({"mode": "max-autotune"}, {"options": {"triton.cudagraphs": True}}):
        assert_matches(torch.compile(lambda x: x + 1, backend="occ", **choice)(x), x + 1)
    for choice in ({"mode": "quickest"}, {"options": {"quickest": True}}):
        with pytest.raises(Exception, match=r"there is no \w+ 'quickest'"):
            torch.compile(lambda x: x + 1, backend="occ", **choice)(x)


@torch.no_grad()
def test_frozen_weights_are_quantised():
    net, x = torch.nn.Linear(64, 64, bias=False), randn(2, 64)
    options = {"freezing": True, "quantize": "bf16", "precision": "f32"}
    got = torch.compile(net, backend="occ", options=options)(x)
    assert_matches(got, x @ net.weight.bfloat16().float().T)


def layouts(tensors):
    """Which of them share memory, and where each one's elements lie."""
    memory = [x.untyped_storage().data_ptr() for x in tensors]
    steps = ([step for step, size in zip(x.stride(), x.shape) if size > 1] for x in tensors)
    return list(zip(map(memory.index, memory), (x.storage_offset() for x in tensors), steps))


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_share_memory_as_in_eager_mode(dynamic):
    def function(x):
        y, z = x * 2, x.T + 1
        views = y[0], y[1:, ::2].T, *y.split(2, 1), z[-1].expand(2, -1), x[1], x.T, y.detach()
        copies = y.clone(), x.clone(), y.repeat(1, 1), torch.cat([x]), x.roll(0), y.flip([])
        return y, y, z, *views, *copies, x * 1, x.T.reshape(-1), (x + 1)[:, 1]

    compiled, kept = torch.compile(function, backend="occ", dynamic=dynamic), []
    for x in (randn(3, 4), randn(4, 4)[1:]):
        kept.append((compiled(x), function(x)))
        assert layouts([x, *kept[-1][0]]) == layouts([x, *kept[-1][1]])
    assert_matches(*zip(*kept))


def test_a_view_sees_a_write_after_a_graph_break():
    def function(x):
        y = x * 2
        row = y[0]
        torch._dynamo.graph_break()
        y.add_(1)
        return row, y

    for x in (randn(3, 4), randn(3, 4).requires_grad_()):
        assert_matches(torch.compile(function, backend="occ")(x), function(x))


@pytest.mark.parametrize("order, dynamic", [(1, True), (-1, False)])
def test_arguments_may_share_memory_in_some_calls(order, dynamic):
    def function(a, b):
        a.add_(1)
        return a * b

    compiled = torch.compile(function, backend="occ", dynamic=dynamic)
    pairs = (lambda x: (x[0], randn(4)), lambda x: (x[1], x[1]), lambda x: (x[2], x.view(-1)[6:10]))
    for pair in pairs[::order]:
        ours, theirs = randn(3, 4), randn(3, 4)
        assert_matches([compiled(*pair(ours)), ours], [function(*pair(theirs)), theirs])
    with pytest.raises(occ.OccError, match="different storages"):
        compiled(ours[0], torch.from_numpy(ours.numpy()[0]))


class Rotating(nn.Module):
    def forward(self, x):
        with torch.no_grad():
            angle = x.cos()
        return x * angle


@pytest.mark.parametrize("middle", [nn.Linear(4, 4), nn.ReLU(inplace=True), Rotating()])
def test_a_gradient_through_compiled_code_is_an_error(middle):
    first, x = nn.Linear(4, 4), randn(3, 4)
    y = torch.compile(middle, backend="occ")(first(x))
    assert_matches(y, middle(first(x)))
    with pytest.raises(occ.OccError, match="no gradient flows"):
        (y.relu_() + first(x)).sum().backward()


def test_a_gradient_inside_a_graph_is_computed():
    gradient = torch.func.grad(lambda x: x.sin().sum())
    assert_matches(torch.compile(lambda x: gradient(x), backend="occ")(randn(3)), randn(3).cos())


def test_gradients_that_avoid_compiled_code_are_right():
    def function(x):
        return x[0], x.detach() * 2

    gradients = []
    for run in (function, torch.compile(function, backend="occ")):
        x = randn(3, 4).requires_grad_()
        row, doubled = run(x + 1)
        (row.mul_(3) * doubled).sum().backward()
        gradients.append(x.grad)
    assert_matches(*gradients)


def test_dynamic_sizes_compile_once(compiles):
    net = nn.TransformerEncoderLayer(8, 2, 16).eval()
    compiled = torch.compile(net, backend="occ", dynamic=True)
    for x in (randn(5, 3, 8), randn(7, 2, 8)):
        assert_matches(compiled(x), net(x))
    assert len(compiles) == 1


def test_side_effects_and_graph_breaks(compiles):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            self.total += x.sum(0)
            x.mul_(2)
            y = x.T + self.total[:, None]
            return y.T.view(-1) + (1 if y.sum() > 0 else 2)

    eager, counter = Counter(), Counter()
    compiled = torch.compile(counter, backend="occ")
    for _ in range(4):
        ours, theirs = randn(3, 4), randn(3, 4)
        assert_matches([compiled(ours), ours, counter.total], [eager(theirs), theirs, eager.total])
    assert len(compiles) <= 4


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["example", str(tmp_path / "classifier.so")])
    runpy.run_path(Path(__file__).parents[2] / "examples" / "pytorch_model.py")
    *_, from_library, from_backend = capsys.readouterr().out.splitlines()
    assert from_library.partition("[")[2] == from_backend.partition("[")[2] != ""
