"""`torch.compile(model, backend="occ")`"""

import runpy
from pathlib import Path

import pytest
import torch
from frontends.pytorch.batches import assert_matches, randn
from torch import nn

from occ.torch_backend import _Runner


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """How many weights each compile has had."""
    torch.compiler.reset()
    counts, compile_ = [], _Runner._compile

    def counted(self, arguments, weights):
        counts.append(len(weights))
        return compile_(self, arguments, weights)

    monkeypatch.setattr(_Runner, "_compile", counted)
    return counts


def test_weights_are_constants_until_they_change(compiles):
    net = nn.Sequential(
        nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(True), nn.Linear(3, 2)
    ).eval()
    compiled, x = torch.compile(net, backend="occ"), randn(1, 2, 5, 5)
    for _ in range(2):
        assert_matches(compiled(x), net(x))
    assert compiles == [8]
    net[3].weight.data.mul_(2)
    assert_matches(compiled(x), net(x))
    assert compiles == [8, 8]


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
    runpy.run_path(Path(__file__).parents[3] / "examples" / "pytorch_model.py")
    *_, from_library, from_backend = capsys.readouterr().out.splitlines()
    assert from_library.partition("[")[2] == from_backend.partition("[")[2] != ""
