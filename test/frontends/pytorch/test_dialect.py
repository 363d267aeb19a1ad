"""Files in the `torch` dialect, as torch-mlir's own exporter writes them."""

from pathlib import Path

import pytest
import torch
from support.torch_batches import assert_matches, randn
from torch import nn
from torch_mlir import fx

import occ


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2))
        self.norm, self.head = nn.LayerNorm(16), nn.Linear(16, 3)
        self.register_buffer("kept", torch.tensor([True, False, True]))
        self.register_buffer("scale", randn(3).bfloat16())

    def forward(self, x):
        y = self.head(self.norm(self.stem(x).flatten(1))) * self.scale
        return y.masked_fill(~self.kept, -9).softmax(1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("form, suffix", [("raw", ".mlir"), ("torch", ".mlirbc")])
def test_embedded_weights(tmp_path, form, suffix):
    net, path = Net().eval(), tmp_path / f"net{suffix}"
    module = fx.export_and_import(
        net, randn(2, 2, 6, 6), output_type=form, dynamic_shapes=({0: torch.export.Dim("n")},)
    )
    with path.open("wb") as file:
        module.operation.write_bytecode(file) if form == "torch" else file.write(
            str(module).encode()
        )
    assert_matches(occ.compile(path)(randn(3, 2, 6, 6)), net(randn(3, 2, 6, 6)))


def test_an_operation_that_only_torch_mlir_lowers():
    x = randn(3, 4).sigmoid()
    assert_matches(occ.compile(Path(__file__).with_name("upstream.mlir"))(x), x.logit())
