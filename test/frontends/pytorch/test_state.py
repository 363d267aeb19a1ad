"""Buffers and caches that a program writes, several entries, and writes to arguments."""

import copy

import numpy as np
import pytest
import torch
from support.language_models import assert_follows, saved_decoder
from support.onnx_models import refused
from support.tools import only_in_full_suite
from torch import nn

import occ


def assert_near(got, want):
    np.testing.assert_allclose(got, want.detach().numpy(), rtol=1e-4, atol=1e-5)


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(4, 5, 3, dilation=2)
        self.register_buffer("history", torch.zeros(1, 4, 4))

    def forward(self, x):
        x = torch.cat([self.history, x], 2)
        self.history.copy_(x[..., -4:])
        return self.convolution(x)


@torch.no_grad()
def test_a_causal_convolution_in_chunks():
    net, x = Streaming(), randn(1, 4, 50)
    context = occ.compile(net, x, shapes={"x": (1, 4, "n")}).context()
    chunks = [context(chunk) for chunk in x.split([1, 2, 7, 30, 10], 2)]
    assert not net.history.any()
    assert_near(np.concatenate(chunks, 2), net(x))


class Keeper(nn.Module):
    def __init__(self, step, start):
        super().__init__()
        self.step = step
        self.register_buffer("kept", start)
        self.register_buffer("count", torch.tensor([1]))

    def forward(self, x):
        return self.step(self, x)


def added(net, x):
    return net.kept.add_(x) * 2


def assigned(net, x):
    net.kept = net.kept.tanh() + x
    return net.kept


def scattered(net, x):
    net.kept.index_copy_(0, net.count, x)
    net.count += 1
    return net.kept.sum(0)


def appended(net, x):
    net.kept = torch.cat([net.kept, x])
    return (x @ net.kept.T).softmax(-1) @ net.kept


@pytest.mark.parametrize(
    ("step", "rows"), [(added, 1), (assigned, 1), (scattered, 6), (appended, 0), (appended, 2)]
)
def test_a_buffer_starts_with_its_value(step, rows):
    net = Keeper(step, randn(rows, 8))
    context = occ.compile(net, randn(1, 8)).context()
    for _ in range(2):
        eager = copy.deepcopy(net)
        for x in randn(4, 1, 8):
            assert_near(context(x), eager(x))
        context.reset()


def test_a_saved_program_keeps_its_state(tmp_path):
    net, x = Keeper(added, randn(1, 8)), randn(1, 8)
    torch.export.save(torch.export.export(net, (x,)), tmp_path / "net.pt2")
    occ.CPUCompiler().compile(tmp_path / "net.pt2", tmp_path / "net.so")
    context = occ.load(tmp_path / "net.so").context()
    for _ in range(3):
        assert_near(context(x), net(x))


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(128, 128)
        self.register_buffer("total", torch.ones(1, 128))

    def write(self, x):
        return self.total.add_(self.layer(x)).sum()

    def read(self, scale, x):
        return self.layer(x) * self.total * scale, -scale


@torch.no_grad()
def test_entries_share_weights_and_state(tmp_path):
    net, x, scale = Memory(), randn(1, 128), randn(1)
    entries = {"write": (net.write, (x,)), "read": (net.read, (scale, x))}
    report = occ.CPUCompiler().compile(entries, tmp_path / "m.so", dump_dir=tmp_path)
    assert report.weight_bytes < 1.1 * net.layer.weight.nbytes
    header = (tmp_path / "m.h").read_text()
    assert all(x in header for x in ("m_entry_read = 1", "m_read_input_x = 1", "m_input_scale = 0"))
    assert "m_input_x" not in header

    model = occ.compile(tmp_path / "step1_linalg.mlir")
    assert list(model.entries) == ["write", "read"]
    context = model.context()
    for _ in range(2):
        got = context.run({"scale": scale, "x": x}, entry="read")
        assert_near(got["output.0"], net.read(scale, x)[0])
        assert_near(context(x), net.write(x))
    with refused("there is no entry 'erase'; the model has 'write', 'read'"):
        context.run({}, entry="erase")


@pytest.mark.parametrize("shapes", [{"y": ("n",)}, {"less": {"y": ("n",)}}])
def test_entries_without_state_need_no_context(shapes):
    entries = {"sum": (lambda x: x.sum(0), (randn(3, 2),)), "less": (lambda y: y - 1, (randn(4),))}
    model = occ.compile(entries, shapes=shapes)
    assert_near(model.run({"y": randn(7)}, entry="less")["output"], randn(7) - 1)
    assert_near(model(randn(3, 2)), randn(3, 2).sum(0))


@torch.no_grad()
def test_a_transformers_cache_is_state():
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=16, num_hidden_layers=1, **sizes)
    net = transformers.LlamaModel(config).eval()
    cache = transformers.DynamicCache(config=config)
    net(torch.tensor([[1, 2, 3]]), cache=cache)
    examples = {"input_ids": torch.tensor([[4]]), "cache": cache}
    context = occ.compile(net, examples).context()
    assert cache.get_seq_length() == 3
    for token in torch.tensor([[[4]], [[9]], [[2]]]):
        assert_near(context(token).last_hidden_state, net(token, cache=cache).last_hidden_state)
    context.rewind(0)
    assert_near(context(token).last_hidden_state, net(token).last_hidden_state)


@only_in_full_suite
@pytest.mark.parametrize("is_static", [False, True])
@torch.no_grad()
def test_an_empty_cache_with_any_length(tmp_path, is_static):
    import transformers

    net = saved_decoder(tmp_path)
    net.set_attn_implementation("sdpa")
    kind = transformers.StaticCache if is_static else transformers.DynamicCache
    cache = kind(config=net.config, **{"max_cache_len": 150} if is_static else {})

    def step(input_ids, cache):
        return {"logits": net(input_ids, cache=cache).logits[:, -1]}

    model = occ.compile(step, (torch.tensor([[1, 2]]), cache), shapes={"input_ids": (1, "n")})
    assert_follows(model.context(), net)


def swap(a, b):
    kept = a.clone()
    a.copy_(b)
    b.copy_(kept * 2)
    return kept


def test_writes_to_arguments_reach_the_caller():
    a, b = randn(2, 3), randn(3, 2).T + 1
    model, expected = occ.compile(swap, (a, b.contiguous())), (a.clone(), b.clone())
    assert_near(model(a, b), swap(*expected))
    assert torch.equal(a, expected[0]) and torch.equal(b, expected[1])
    with refused("the model writes input 'a', which shares its memory"):
        model(a, a)
    fixed = np.broadcast_to(np.float32(1), (2, 3))
    assert_near(model(fixed, a), torch.ones(2, 3))
    assert (a == 2).all() and (fixed == 1).all()
