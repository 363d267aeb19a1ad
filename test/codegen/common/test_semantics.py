"""Folding an exact operation gives the bits that running it gives, whatever the operands."""

import numpy as np
import pytest
from support.machines import HOST
from support.sample_graphs import make

import occ
from occ.ir.arith import SPELLINGS, column
from occ.ir.program import Program
from occ.ir.scalar import apply, bitcast, cast, const
from occ.ir.semantics import BOOL, COMPARISONS, DTYPES, EXACT

_UNARY = ("neg", "abs", "sqrt", "floor", "ceil", "trunc", "roundeven")


def awkward_values(dtype):
    if dtype == BOOL:
        return np.array([False, True] * 5)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 0.5, 1, 2.5, 1 / 3, 128.5, 65536, 1 + 2**-24]
        sizes += [2**31 - 0.5, 2**32, 2**63, 2**64, info.max, np.inf]
        return np.array([*sizes, *-np.array(sizes, dtype), np.nan], dtype)
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
    # The last is rounded wrongly by a conversion to float32 that goes through float64.
    values = [0, 1, 2, 7, -1, -7, bits - 1, bits, low, high, high - 1, 2**60 + 2**36 + 1]
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


def operations(dtype):
    """Each exact operation on the type, as a function of two elements."""
    found = {f"cast to {to}": lambda a, _, to=to: cast(a, to) for to in DTYPES}
    for to in DTYPES:
        if to.itemsize == dtype.itemsize and "f" in (to.kind, dtype.kind):
            found[f"bitcast to {to}"] = lambda a, _, to=to: bitcast(a, to)
    names = [op for op in EXACT if op in SPELLINGS and SPELLINGS[op][column(dtype)]]
    for op in (*(["and", "or", "xor", "max", "min"] if dtype == BOOL else names), *COMPARISONS):
        found[op] = lambda a, b, op=op: apply(op, *((a,) if op in _UNARY else (a, b)))
    for op in {"div", "rem", "max", "min", "mul"}.intersection(found):
        # Constant operands take short cuts.
        for value in (0, -1, np.nan if dtype.kind == "f" else 7):
            c = const(value, dtype)
            found[f"{op} by {c}"] = lambda a, _, op=op, c=c: apply(op, a, c)
    return dict(sorted(found.items()))


def run_graph(build, pipeline, *inputs):
    program = Program(*make(build, 0), HOST.target)
    return occ.CPUCompiler(pipeline=pipeline).jit(program, threads=1)(*inputs)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_folding_agrees_with_running(dtype):
    values, functions = awkward_values(dtype), operations(dtype)
    left, right = (np.ascontiguousarray(x).ravel() for x in np.meshgrid(values, values))
    left, right = np.tile(left, 2), np.tile(right, 2)

    def results(builder, a, b):
        return [builder.compute(a.shape, lambda i, f=f: f(a[i], b[i])) for f in functions.values()]

    def at_run_time(builder, n):
        return results(builder, builder.input(dtype, left.shape), builder.input(dtype, left.shape))

    def folded(builder, n):
        return results(builder, builder.constant(left), builder.constant(right))

    expected = run_graph(folded, "default")
    for pipeline in "plain", "default":
        for name, got, want in zip(
            functions, run_graph(at_run_time, pipeline, left, right), expected
        ):
            # Which NaN comes out is up to the CPU.
            bits = f"u{got.itemsize}"
            wrong = (got.view(bits) != want.view(bits)) & ((got == got) | (want == want))
            at = wrong.argmax()
            assert not wrong.any(), (
                f"{pipeline}: {name} of {left[at]}, {right[at]}: {got[at]}, {want[at]}"
            )
