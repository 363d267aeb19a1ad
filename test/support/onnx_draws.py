"""Draws the operands of seeded property tests, and checks many cases with few compilations."""

import numpy as np

from support.onnx_models import (
    FULL,
    assert_close,
    check,
    node_model,
    run,
    run_reference,
    side_by_side,
)


def one_of(rng, *options):
    return options[rng.integers(len(options))]


def several(rng, count, least, most):
    return rng.integers(least, most + 1, count).tolist()


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def shape_of(rng, least_rank=1, most_rank=3, least=1, most=5):
    return tuple(rng.integers(least, most + 1, rng.integers(least_rank, most_rank + 1)).tolist())


def axis_of(rng, rank):
    return int(rng.integers(-rank, rank))


def tied(rng, shape, dtype=np.float32, nans=0.0):
    """Small whole numbers, so that many are equal and sums are exact."""
    x = np.asarray(rng.integers(0 if np.dtype(dtype).kind in "ub" else -3, 4, shape)).astype(dtype)
    return np.where(rng.random(shape) < nans, dtype(np.nan), x) if nans else x


class Cases:
    """Nodes that are compared as one model. The full suite also makes their constants inputs."""

    def __init__(self, opset, reference="onnx"):
        self.opset, self.reference = opset, reference
        self.fixed, self.free, self.expected = [], [], []

    def add(self, op_type, *inputs, constants=(), expected=None, **node):
        self.fixed.append(
            node_model(op_type, *inputs, opset=self.opset, constants=constants, **node)
        )
        self.free.append(node_model(op_type, *inputs, opset=self.opset, **node))
        self.expected += expected or run_reference(*self.fixed[-1], self.reference)

    def merged(self):
        return _merged(self.fixed)

    def check(self, symbolic=True, **tolerances):
        fixed, free = self.merged(), _merged(self.free)
        check(*fixed, self.expected, symbolic=symbolic, **tolerances)
        if FULL and free[0] != fixed[0]:
            assert_close(run(*free), self.expected, note="run-time operands", **tolerances)


def _merged(cases):
    model, feeds = side_by_side(cases)
    imports = {entry.domain: entry for case, _ in cases for entry in case.opset_import}
    del model.opset_import[:]
    model.opset_import.extend(imports.values())
    return model, feeds
