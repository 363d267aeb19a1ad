"""Makes quantising cheaper, without changing a bit of its result.

A division by a constant scale becomes a product, where that provably rounds to the same integer for
every dividend. What is dequantised at once stays a float, and what is quantised back is left alone.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from occ.ir.evaluate import table_of
from occ.ir.graph import Compute
from occ.ir.program import Program
from occ.ir.ranges import whole_range
from occ.ir.rewrite import transformed
from occ.ir.rounding import BIAS, biased, low_bits, parts_of_biased
from occ.ir.scalar import Const, Scalar, apply, const, is_op, walk
from occ.ir.semantics import F32, I32

_NEIGHBOURS = np.arange(-4, 5, dtype=np.int32)  # of a tie, among which the result steps up
_SAFE = 2.0**60  # within this factor of 1, a scale leaves every term here a normal number


@cache
def _reciprocal(scale: float, low: int, high: int) -> tuple[float, float] | None:
    """A large and a small part, such that `fma(x, large, x * small)` rounds as `x / scale` does.

    Both are positive, so either side never falls as `x` grows. It is then enough that the two agree
    around each step.
    """
    if not 1 / _SAFE < scale < _SAFE:
        return None
    levels = np.arange(low, high)
    ties = ((levels + 0.5) * scale).astype(F32)
    x = np.sort((ties.view(I32)[:, None] + _NEIGHBOURS).view(F32))
    wanted = np.rint(x / np.float32(scale))
    if (wanted[:, 0] != levels).any() or (wanted[:, -1] != levels + 1).any():
        return None
    large = np.float32(1 / scale)
    for _ in range(3):
        large = np.nextafter(large, np.float32(0))
        small = np.float32(1 / scale - float(large))
        total = x.astype(np.float64) * float(large) + x * small
        # That sum is rounded twice, which an FMA's is not. Its neighbours show if that matters.
        sums = (np.nextafter(total, toward).astype(F32) for toward in (-np.inf, np.inf))
        if all((np.rint(each) == wanted).all() for each in sums):
            return float(large), float(small)
    return None


def _without_division(total: Scalar) -> Scalar | None:
    if not (parts := parts_of_biased(total)) or not is_op(parts[0], "div"):
        return None
    (x, scale), low, high = parts[0].args, *parts[1:]
    if not (isinstance(scale, Const) and isinstance(low, Const) and isinstance(high, Const)):
        return None
    if not (found := _reciprocal(float(scale.value), int(low.value), int(high.value))):
        return None
    x = transformed(x, _without_division)
    return biased(apply("fma", x, found[0], x * found[1]), low, high)


def _as_float(x: Scalar) -> Scalar | None:
    """`float(code - zero)`, for a code that has just been rounded."""
    if not is_op(x, "cast") or x.dtype != F32:
        return None
    code, zero = x.args[0].args if is_op(x.args[0], "sub") else (x.args[0], const(0, I32))
    code = code.args[0] if is_op(code, "cast") and code.dtype == I32 else code
    if not (isinstance(zero, Const) and is_op(code, "cast")) or code.dtype.itemsize > 2:
        return None
    bits = code.args[0].args[0] if is_op(code.args[0], "add") else code.args[0]
    if not is_op(bits, "bitcast") or not (parts := parts_of_biased(total := bits.args[0])):
        return None
    least, most = whole_range(code.dtype)
    fits = all(isinstance(n, Const) and least <= n.value + zero.value <= most for n in parts[1:])
    is_same = fits and low_bits(total, zero) is code.args[0]
    return transformed(total, _as_float) - BIAS if is_same else None


def _as_it_was(x: Scalar) -> Scalar | None:
    if x.dtype.itemsize != 1 or len(x.loads) != 1 or (code := x.loads[0]).dtype != x.dtype:
        return None
    codes = np.arange(256).astype(x.dtype)
    table = table_of(x, code, codes) if any(map(parts_of_biased, walk(x))) else None
    return code if table is not None and (table == codes).all() else None


def _fused_bias(x: Scalar) -> Scalar | None:
    """An integer sum has been scaled in another order already, so no bits depend on this one."""
    if not is_op(x, "add") or not is_op(product := x.args[0], "mul") or x.dtype != F32:
        return None
    if not is_op(total := product.args[0], "cast") or not all(y.dtype == I32 for y in total.loads):
        return None
    return apply("fma", *product.args, x.args[1]) if total.loads else None


def run(program: Program) -> None:
    changes: list[Callable[[Scalar], Scalar | None]] = [_as_it_was, _as_float]
    changes += [_without_division, _fused_bias] if program.target.has_fma else []
    for graph in program.graph.scopes():
        for number, node in enumerate(graph.nodes):
            if isinstance(node, Compute) and any(map(parts_of_biased, walk(node.body))):
                for change in changes:
                    node = node.rewritten(partial(transformed, change=change))
                graph.nodes[number] = node
