"""Models in narrow floats, and those quantised for torch.export, get narrow kernels."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed
from support.layer_model import OCC
from support.onnx_models import refused

import occ

q = torch.ops.quantized_decomposed
INT8 = -128, 127, torch.int8


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def test_each_operator_agrees_with_eager_mode():
    scales, zeros = normal(6).abs() / 20 + 0.01, torch.arange(-3, 3)
    grouped = scales.double()[:, None].repeat(1, 4), zeros[:, None].repeat(1, 4)

    def there_and_back(x):
        found = []
        for kind, operands in [
            ("per_tensor", (0.013, 7, -100, 100, torch.int8)),
            ("per_tensor", (1e-5, 0, -(2**31), 2**31 - 1, torch.int32)),
            (
                "per_tensor",
                (*q.choose_qparams.tensor(x, 0, 255, 1e-7, torch.uint8), 0, 255, torch.uint8),
            ),
            (
                "per_tensor",
                (*q.choose_qparams_symmetric.tensor(x, -127, 127, 1e-7, torch.int8), *INT8),
            ),
            ("per_channel", (scales, zeros, 0, *INT8)),
            ("per_token", (*q.choose_qparams_per_token(x, torch.int8), *INT8)),
            ("per_token", (*q.choose_qparams_per_token_asymmetric(x, torch.int8), *INT8)),
            ("per_channel_group", (*grouped, -8, 7, torch.int8, 16)),
        ]:
            codes = getattr(q, f"quantize_{kind}")(x, *operands)
            result = [torch.float32] * (kind in ("per_token", "per_channel_group"))
            found += [codes, getattr(q, f"dequantize_{kind}")(codes, *operands, *result)]
        return found

    x = normal(6, 64)
    for got, want in zip(occ.compile(there_and_back, x)(x), there_and_back(x), strict=True):
        np.testing.assert_allclose(got, want.numpy(), rtol=1e-7, strict=True)


class Quantized(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("codes", (normal(64, 32, 3, 3) * 30).to(torch.int8))
        self.register_buffer("scales", normal(64).abs() / 99)
        self.register_buffer("zeros", torch.zeros(64, dtype=torch.int64))

    def forward(self, x):
        x = q.dequantize_per_tensor(q.quantize_per_tensor(x, 0.03, -5, *INT8), 0.03, -5, *INT8)
        w = q.dequantize_per_channel(self.codes, self.scales, self.zeros, 0, *INT8)
        return torch.nn.functional.conv2d(x, w, padding=1).relu()


def test_a_saved_quantized_model_multiplies_integers(tmp_path):
    model, x = Quantized(), normal(1, 32, 6, 6)
    torch.export.save(torch.export.export(model, (x,)), source := tmp_path / "net.pt2")
    # In a new process, which has not imported the operators.
    subprocess.run([*OCC, "compile", source, "-q"], cwd=tmp_path, check=True)
    np.testing.assert_allclose(occ.load(tmp_path / "net.so")(x), model(x), rtol=1e-4, atol=1e-4)
    dump = Path(tmp_path, "net.steps/step1_linalg.mlir").read_text()
    assert "arith.muli" in dump and 'instruction = "fma"' not in dump


def test_scales_and_zero_points_must_fit():
    x, scales = torch.zeros(3, 4, dtype=torch.int8), torch.ones(3)
    with refused("the zero point 300 is no int8"):
        occ.compile(
            lambda x: q.dequantize_per_channel(x, scales, scales.long() * 300, 0, *INT8), x
        )(x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_weights_stay_narrow(dtype, tmp_path):
    layers = torch.nn.Embedding(100, 128), torch.nn.Linear(128, 128), torch.nn.Linear(128, 64)
    model, ids = torch.nn.Sequential(*layers).to(dtype).eval(), torch.arange(0, 100, 9)
    report = occ.CPUCompiler().compile(model, tmp_path / "net.so", ids)
    assert report.weight_bytes <= 1.02 * sum(2 * p.numel() for p in model.parameters())
    got, want = occ.load(tmp_path / "net.so")(ids).astype(np.float32), model(ids).detach().float()
    np.testing.assert_allclose(got, want, atol=2 * torch.finfo(dtype).eps)
