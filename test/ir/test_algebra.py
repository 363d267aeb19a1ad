"""Random expressions, simplified as they are built, against plain evaluation."""

import operator
import random

import numpy as np
import pytest

from occ.ir import index, mlir
from occ.ir.index import Binary, Expr
from occ.ir.linalg.affine import apply_map, is_affine, to_affine
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, Tensor, apply, cast, const, from_index, select
from occ.ir.semantics import BOOL, DTYPES, I64, apply_exact

SEEDS = range(4)
M, N, SIGNED = index.symbol("m"), index.symbol("n"), index.symbol("s", signed=True)
VARIABLES = index.loop_vars((4, 12, N, M * N, 2 * M + 1))
BINARY = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (index.minimum, min),
    (index.maximum, max),
]


def value(x, point):
    if not isinstance(x, Expr):
        return x
    if isinstance(x, Binary):
        a, b = value(x.left, point), value(x.right, point)
        return a // max(b, 1) if x.op == "floordiv" else {"min": min, "max": max}[x.op](a, b)
    if x in point:
        return point[x]
    return sum(index.product([f, *(value(a, point) for a in atoms)]) for atoms, f in x.terms)


def random_point(rng):
    point = {M: rng.choice([1, 2, 3, 7]), N: rng.choice([1, 2, 5, 6]), SIGNED: rng.randint(-9, 9)}
    for variable in VARIABLES:
        last = value(variable.extent, point) - 1
        point[variable] = rng.choice([0, last, rng.randint(0, last)])
    return point


def random_dim(rng, points, depth, leaves=(M, N, SIGNED, *VARIABLES, *VARIABLES)):
    """An expression, and its value at each point."""
    if depth == 0 or rng.random() < 0.1:
        leaf = rng.choice(leaves) if rng.random() < 0.7 else rng.randint(-4, 12)
        return leaf, [value(leaf, point) for point in points]
    a, left = random_dim(rng, points, depth - 1, leaves)
    if rng.random() < 0.4:
        divisor = rng.choice([2, 3, 4, 6, 12, 2, 4, N, 2 * N, M * N, 2 * M + 1, N * M + N])
        op = rng.choice([operator.floordiv, operator.mod])
        return op(a, divisor), [op(x, value(divisor, p)) for x, p in zip(left, points)]
    b, right = random_dim(rng, points, rng.randrange(depth), leaves)
    symbolic, plain = rng.choice(BINARY)
    return symbolic(a, b), list(map(plain, left, right))


@pytest.mark.parametrize("seed", SEEDS)
def test_sizes_keep_their_values_and_what_is_proved_of_them_is_true(seed):
    rng = random.Random(seed)
    points = [random_point(rng) for _ in range(40)]
    for _ in range(400):
        x, values = random_dim(rng, points, 3)
        assert [value(x, point) for point in points] == values, x
        low, high = index.bounds(x)
        assert low <= min(values) and max(values) <= high, x
        assert not index.is_nonnegative(x - min(values) - 1), x
        assert not index.is_nonnegative(max(values) - 1 - x), x
        assert Rewriter(points[0].items()).dim(x) == values[0], x


def random_size(rng, depth):
    """An expression in M and N, and a function for its value, or None where it divides by 0."""
    if depth == 0 or rng.random() < 0.1:
        leaf = rng.choice([M, N, M, N, rng.randint(-3, 9), rng.choice([1, 48, 6000])])
        return leaf, lambda point: value(leaf, point)
    (a, left), (b, right) = random_size(rng, depth - 1), random_size(rng, rng.randrange(depth))
    divisions = [(op, op) for op in (operator.floordiv, operator.mod, index.ceildiv)]
    symbolic, plain = rng.choice(BINARY + divisions * isinstance(b, Expr) + divisions[:1])
    divides = (symbolic, plain) in divisions
    if divides and isinstance(b, int) and b < 1:
        return a, left

    def at(point):
        x, y = left(point), right(point)
        return None if None in (x, y) or (divides and y < 1) else plain(x, y)

    return symbolic(a, b), at


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_proved_of_a_size_holds_where_its_divisors_are_zero(seed):
    rng = random.Random(seed)
    points = [{M: m, N: n} for m in (0, 1, 2, 3, 8) for n in (0, 1, 2, 5, 49)]
    for _ in range(120):
        x, expected = random_size(rng, 4)
        values = [value(x, point) for point in points]
        assert all(expected(p) in (None, v) for p, v in zip(points, values)), x
        low, high = index.bounds(x)
        assert low <= min(values) and max(values) <= high, x
        assert not index.is_nonnegative(x - min(values) - 1), x
        assert not index.is_nonnegative(max(values) - 1 - x), x
        for limit in 0, 1, N:
            clamped = index.maximum(x, limit)
            assert all(value(clamped, p) >= value(limit, p) for p in points), x


def test_a_loop_shorter_than_its_axis_stays_inside_it():
    inner = index.maximum(index.maximum(N - 2, 0) - 2, 0)
    assert inner is index.maximum(N - 4, 0)
    assert index.is_within(index.var(0, inner) + 4, N)
    assert not index.is_within(index.var(0, inner) + 5, N)


def test_shared_parts_are_visited_once():
    x = N
    for _ in range(40):
        x = index.minimum(x + M, x * SIGNED)
    assert len(index.all_atoms(x)) == 43


@pytest.mark.parametrize("seed", SEEDS)
def test_flattening_undoes_unflattening(seed):
    rng = random.Random(seed)
    for _ in range(50):
        shape = [rng.choice([1, 2, 3, 4, M, N]) for _ in range(rng.randint(1, 4))]
        axes = index.loop_vars(shape)
        assert index.unflatten(index.flatten(axes, shape), shape) == axes, shape
        offset = index.var(0, index.product(shape))
        assert index.flatten(index.unflatten(offset, shape), shape) == offset, shape


@pytest.mark.parametrize("seed", SEEDS)
def test_an_affine_map_reads_back_as_the_same_subscript(seed):
    rng = random.Random(seed)
    points = [random_point(rng) for _ in range(20)]
    with mlir.new_context():
        for _ in range(400):
            x, values = random_dim(rng, points, 3, VARIABLES)
            if is_affine(x):
                written = mlir.ir.AffineMap.get(len(VARIABLES), 0, [to_affine(x)])
                (again,) = apply_map(written, VARIABLES)
                assert [value(again, point) for point in points] == values, x


def random_scalar(rng, point, elements, dtype, depth):
    """A payload, and its value. `elements` gains the value of each load."""
    number = np.asarray(rng.choice([0, 1, 1, -1, 2, 7, -128, 255, 2**31, 2**40])).astype(dtype)
    if depth == 0:
        kind = rng.randrange(3)
        if kind == 0 and dtype == I64:
            dim, (at,) = random_dim(rng, [point], 1)
            scale = rng.choice([1, 1, 2654435761])
            return from_index(dim * scale), np.asarray(at * scale, I64)
        if kind == 1:
            return const(number, dtype), number
        load = Tensor(dtype, ())[()]
        is_special = dtype.kind == "f" and rng.random() < 0.3
        elements[load] = (
            np.asarray(rng.choice([np.nan, np.inf, 0.5]), dtype) if is_special else number
        )
        return load, elements[load]

    def operand(dtype):
        return random_scalar(rng, point, elements, dtype, rng.randrange(depth))

    source = rng.choice([I64, I64, *DTYPES])
    ops = {"f": "add sub mul div max min", "b": "and or xor lt le eq ne lt le"}.get(
        dtype.kind, "add sub mul div rem max min and or xor shl shr"
    )
    op = rng.choice([*ops.split(), "cast", "cast", "cast", "select"])
    if op == "cast":
        x, v = operand(source)
        return cast(x, dtype), apply_exact("cast", dtype, v)
    (a, u), (b, v) = (operand(source if op in ("lt", "le", "eq", "ne") else dtype) for _ in "ab")
    if op == "select":
        condition, holds = operand(BOOL)
        return select(condition, a, b), u if holds else v
    return apply(op, a, b), apply_exact(op, dtype, u, v)


@pytest.mark.parametrize("seed", SEEDS)
def test_payloads_keep_their_values(seed):
    rng = random.Random(seed)
    for _ in range(1500):
        point, elements = random_point(rng), {}
        x, wanted = random_scalar(rng, point, elements, rng.choice([I64, I64, *DTYPES]), 4)
        found = Rewriter(point.items(), lambda load, e=elements: const(e[load], load.dtype))(x)
        assert isinstance(found, Const)
        assert np.array_equal(found.value, wanted, equal_nan=wanted.dtype.kind == "f"), x


def test_heads_that_are_repeated_over_a_sum_of_lengths():
    length = index.symbol("past") + index.symbol("new")
    batch, head, key, depth = index.loop_vars((index.symbol("batch"), 6, length, 16))
    offset = index.flatten((batch, head, key, depth), (batch.extent, 6, length, 16))
    place = index.unflatten(offset, (batch.extent, 2, 3, length, 16))
    assert place == (batch, head // 3, head % 3, key, depth)
