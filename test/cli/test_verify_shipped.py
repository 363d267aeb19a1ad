"""`occ verify`, against saved outputs and against a PyTorch program."""

import numpy as np
import pytest
import torch
from support.layer_model import X, expected, save_layer


def test_against_saved_outputs(command):
    command("compile", save_layer(), "-o", "a.so")
    np.savez("both.npz", x=X, y=expected())
    np.savez("wrong.npz", y=expected(scale=2.4))
    np.savez("other.npz", x=X, z=expected())
    np.save("x.npy", X)
    for model in "a.so", "a.steps/step2_vector.mlir":
        assert "ok" in command("verify", model, "--against", "both.npz").out
    assert (
        "FAIL" in command("verify", "a.so", "--against", "wrong.npz", "-i", "x.npy", status=1).out
    )
    assert "no output 'z'" in command("verify", "a.so", "--against", "other.npz", status=1).err


class Counter(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.layer, self.gain = torch.nn.Linear(4, 3), gain
        self.register_buffer("total", torch.ones(3))

    def forward(self, parts, *, scale):
        self.total += self.layer(parts["a"]).sum(0)
        return {"y": self.total * scale * self.gain, "n": parts["b"] + 1}


@pytest.mark.filterwarnings("ignore")
def test_against_a_pytorch_program(command):
    parts = {"a": torch.ones(2, 4), "b": torch.ones(1, dtype=torch.int64)}
    for name, gain in ("net", 1.0), ("other", 1.01):
        torch.manual_seed(0)
        torch.export.save(torch.export.export(Counter(gain), (parts,), {"scale": 2}), f"{name}.pt2")
    assert command("verify", "net.pt2").out.count(" ok ") == 2
    command("compile", "net.pt2", "-o", "net.so", "--no-dumps")
    assert "FAIL" in command("verify", "net.so", "--against", "other.pt2", status=1).out
