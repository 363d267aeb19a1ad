"""Programs that branch on whether a symbolic size is 0 or 1."""

import pytest
import torch
from support.tools import only_in_full_suite
from support.torch_batches import assert_matches, randn
from torch import nn

import occ

SHAPES = {"x": ("n", "m")}
X = randn(3, 4)


def nested(x):
    if x.shape[0] == 1:
        return x + 1 if x.shape[1] == 1 else x
    return x


def in_a_condition(x):
    return torch.cond(x.sum() > -99, lambda x: x + (5 if x.shape[0] == 1 else 7), torch.cos, (x,))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(0) if x.shape[0] > 1 else x,
        pytest.param(lambda x: x * 2 if x.numel() != 1 else -x, marks=only_in_full_suite),
        lambda x: x * torch.tensor(3.0 if x.shape[1] == 1 else 4.0),
        lambda x: x * max(x.shape[0], 2) + min(x.shape[1], 2),
        pytest.param(nested, marks=only_in_full_suite),
        pytest.param(in_a_condition, marks=only_in_full_suite),
    ],
)
def test_a_size_of_one_takes_its_own_branch(function):
    model = occ.compile(function, X, shapes=SHAPES)
    assert model.signature.outputs[0].shape == ("n", "m")
    for shape in ((1, 1), (1, 3), (3, 1), (2, 2)):
        x = randn(*shape)
        expected = x + (5 if len(x) == 1 else 7) if function is in_a_condition else function(x)
        assert_matches(model(x), expected)


@pytest.mark.parametrize(
    "function, rows, message",
    [
        (lambda x: x.sum(0) if x.shape[0] else x.new_ones(4), 0, r"x.shape\[0\] > 0"),
        (lambda x: x.sum(0) if x.shape[0] > 1 else x.sum(0) + 1, 0, r"x.shape\[0\] > 1"),
        (lambda x: x[0] if x.shape[0] == 1 else x, 1, r"x.shape\[0\] != 1"),
        (lambda x: x.sum(0) + x[1:].shape[0], 0, ">= 0"),
        (lambda x: x.sum(0) / max(x.shape[0], 1), 0, "> 0"),
        (lambda x: x.squeeze(0), 1, "squeezed"),
    ],
)
def test_a_size_that_no_trace_covers_gets_a_message(function, rows, message):
    model = occ.compile(function, X, shapes={"x": ("n", 4)})
    assert_matches(model(randn(2, 4)), function(randn(2, 4)))
    with pytest.raises(occ.OccError, match=message):
        model(randn(rows, 4))


def test_the_guards_of_a_file_cover_small_sizes(tmp_path):
    class Centring(nn.Module):
        def forward(self, x):
            return x - x.mean(0) if x.shape[0] > 1 else x

    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        program = torch.export.export(
            Centring(), (X,), dynamic_shapes=({0: torch.export.Dim.AUTO},)
        )
    torch.export.save(program, tmp_path / "centring.pt2")
    model = occ.compile(tmp_path / "centring.pt2")
    assert_matches(model(X), Centring()(X))
    with pytest.raises(occ.OccError, match=r"x.shape\[0\] > 1"):
        model(X[:1])


def test_torch_compile_takes_the_branch_of_a_small_size():
    def function(x):
        return x.sum(0) + (x.shape[0] > 1) + 2 * (x.shape[0] == 0)

    compiled = torch.compile(function, backend="occ", dynamic=True)
    for rows in (3, 1, 0):
        assert_matches(compiled(randn(rows, 4)), function(randn(rows, 4)))


@only_in_full_suite
def test_a_llama_needs_one_graph_for_all_sizes(tmp_path):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=16, num_hidden_layers=1, use_cache=False, **sizes)
    net, tokens = transformers.LlamaModel(config).eval(), torch.arange(12).view(3, 4)
    shapes = {"input_ids": ("batch", "length")}
    occ.CPUCompiler().compile(
        net, tmp_path / "net.so", tokens, shapes=shapes, dump_dir=tmp_path / "steps"
    )
    assert "torch.prim.If" not in (tmp_path / "steps" / "step0_input.mlir").read_text()
    model = occ.load(tmp_path / "net.so")
    for part in (tokens[:1, :1], tokens[:1], tokens[:, :1], tokens):
        assert_matches(model(part), net(part).last_hidden_state)
