"""Compares a compiled model with an exported PyTorch program, or with outputs that were saved."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from occ.abi.signature import Signature
from occ.analysis.arrays import Arrays, read_arrays
from occ.analysis.compare import Difference, compare
from occ.analysis.own_rounding import coarse_tolerance
from occ.analysis.terms import NUDGE, term_sizes
from occ.errors import OccError, cause_of
from occ.frontends.common.protocol import require
from occ.runtime.tensors import as_array, as_complex, as_pairs

Options = Sequence[str | None]  # by which the compile has rounded
_ROUNDS = 2


def against_saved(
    path: Path, signature: Signature, outputs: Arrays, tolerance: float | None, rounding: Options
) -> list[Difference]:
    """Nothing tells the sizes of the terms, so an error is relative to the largest element."""
    saved = read_arrays(path, (*signature.outputs, *signature.inputs))
    known = [spec.name for spec in (*signature.outputs, *signature.inputs)]
    for name in (name for name in saved if name not in known):
        raise OccError(f"{path}: the model has no output '{name}'", ", ".join(outputs))
    for name in (name for name in outputs if name not in saved):
        raise OccError(f"{path}: it has no array for the output '{name}'")
    tolerance = coarse_tolerance(rounding) if tolerance is None else tolerance
    return [compare(name, got, saved[name], tolerance) for name, got in outputs.items()]


def against_program(
    path: Path, inputs: Arrays, outputs: Arrays, tolerance: float | None, rounding: Options
) -> list[Difference]:
    require("torch", "PyTorch")
    expected = _run_program(path, inputs, 0, 0)
    for name in (name for name in outputs if name not in expected):
        raise OccError(f"{path}: has no output '{name}', as the compiled model has")
    if coarse := coarse_tolerance(rounding):
        limit = coarse if tolerance is None else tolerance
        return [compare(name, got, expected[name], limit) for name, got in outputs.items()]
    nudges = ((sign * NUDGE, seed) for seed in range(_ROUNDS) for sign in (1, -1))
    moved = [_run_program(path, inputs, *nudge) for nudge in nudges]
    found = []
    for name, got in outputs.items():
        terms = term_sizes(expected[name], [run[name] for run in moved])
        found.append(compare(name, got, expected[name], tolerance, terms))
    return found


def _run_program(path: Path, inputs: Arrays, nudge: float, seed: int) -> Arrays:
    """It is read afresh, since a run may change its buffers. Each float moves by about `nudge`."""
    import torch

    from occ.frontends.pytorch import archive

    traced, generator = archive.read(path), torch.Generator().manual_seed(seed)

    def nudged(x: torch.Tensor) -> torch.Tensor:
        is_moved = nudge and x.is_floating_point()
        return x * (1 + nudge * torch.randn(x.shape, generator=generator)).to(x) if is_moved else x

    def given(name: str, node: torch.fx.Node) -> torch.Tensor:
        if name not in inputs:
            raise OccError(f"{path}: has an input '{name}', which the compiled model lacks")
        like, array = node.meta["val"], np.array(inputs[name])
        bits = as_complex(array) if like.is_complex() else array.view(f"u{array.itemsize}")
        return nudged(torch.from_numpy(bits).view(like.dtype))

    tensors = iter(map(given, traced.inputs.names, traced.input_nodes()))
    nests = traced.inputs.nests.values()
    arguments = [x for nest in nests for x in nest.spec.flatten_up_to(nest.filled(tensors))]
    module = traced.program.module(check_guards=False)
    for weight in (*module.parameters(), *module.buffers()):
        weight.data = nudged(weight.data)
    try:
        with torch.no_grad():
            results = traced.outputs.tensors(traced.outputs.spec.unflatten(module(*arguments)), "")
    except Exception as error:
        raise OccError(f"{path}: PyTorch cannot run it: {cause_of(error)[:400]}") from None
    arrays = (as_pairs(x) if np.iscomplexobj(x) else x for x in map(as_array, results))
    return dict(zip(traced.outputs.result_names(), arrays))
