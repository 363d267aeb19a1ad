"""Small graphs that between them hold every kind of node. Each takes its leading dimension."""

import numpy as np

from occ.abi.element_types import native_type
from occ.abi.signature import Signature, TensorSpec
from occ.ir import index
from occ.ir.graph import Foreign, Kernel
from occ.ir.graph_builder import GraphBuilder
from occ.ir.scalar import Tensor, apply, bitcast, cast, equal, less, select, when, within
from occ.ir.semantics import BOOL, F32, F64, I8, I32, I64, INEXACT, U8, U32

SAMPLES = {}


def sample(build):
    SAMPLES[build.__name__] = build
    return build


def make(build, n):
    builder = GraphBuilder()
    builder.sources = ("first", 'a "second"\nnode')
    graph = builder.graph
    graph.outputs = list(build(builder, index.symbol(n) if isinstance(n, str) else n))

    def specs(prefix, tensors):
        return tuple(
            TensorSpec(
                f"{prefix}{i}",
                native_type(t.dtype).code,
                tuple(d if isinstance(d, int) else str(d) for d in t.shape),
            )
            for i, t in enumerate(tensors)
        )

    return graph, Signature(specs("x", graph.inputs), specs("y", graph.outputs))


def fuse(builder, name, count):
    nodes = builder.graph.nodes
    nodes[-count:] = [Kernel(name, tuple(nodes[-count:]), sources=builder.sources)]


@sample
def layers(b, n):
    x = b.input(F32, (n, 8))
    for width in (8, 8, 5):
        w = b.constant(np.ones((8, width), F32), "/layer/weight:0")
        y = b.reduce((n, width), (8,), "add", lambda i, k, x=x, w=w: x[i[0], k[0]] * w[k[0], i[1]])
        x = b.compute(y.shape, lambda i, y=y: apply("max", y[i], 0))
        fuse(b, "matmul", 2)
    return [x]


@sample
def padded_pool(b, n):
    x = b.input(F32, (1, n))

    def window(i, k):
        at = 2 * i[1] + k[0] - 1
        return when(within(at, n), x[0, at], -np.inf)

    return [b.reduce((1, (n + 1) // 2), (3, 1), "max", window)]


@sample
def views(b, n):
    x = b.input(F32, (n, 3, 4))
    flat = b.compute((n * 12,), lambda i: x[index.unflatten(i[0], x.shape)])
    turned = b.compute((12, n), lambda i: flat[i[0] * n + i[1]])
    back = b.compute((12 * n,), lambda i: turned[index.unflatten(i[0], turned.shape)])
    return [back, b.compute((n, 2), lambda i: x[n - 1 - i[0], i[1], 3 - i[1]]), x]


@sample
def gather(b, n):
    table, ids = b.input(F64, (10, 4)), b.input(I32, (n,))
    bad = b.reduce((), (n,), "or", lambda _, k: ~within(ids[k], 10))
    b.check(~bad[()], "one of {} ids is not below {}", n, 10)
    return [b.compute((n, 4), lambda i: table[ids[i[0]], i[1]])]


@sample
def integers(b, n):
    x, w = b.input(U8, (n, 4)), b.input(I8, (4,))
    dot = b.reduce((n,), (4,), "add", lambda i, k: cast(x[i[0], k[0]], I32) * cast(w[k], I32))
    top = b.reduce((n,), (4,), "max", lambda i, k: x[i[0], k[0]] / 3 >> 1)
    return [dot, top, b.compute((n,), lambda i: cast(top[i], U32) < 200)]


@sample
def operations(b, n):
    x = b.input(F32, (n,))
    arity = {"atan2": 2, "powf": 2, "fma": 3, "copysign": 2, "rem": 2, "ne": 2, "le": 2}
    ops = [*sorted(INEXACT), "copysign", "rem", "ne", "le", "neg", "abs", "roundeven", "sqrt"]
    return [
        *(b.compute((n,), lambda i, op=op: apply(op, *[x[i]] * arity.get(op, 1))) for op in ops),
        b.compute((n,), lambda i: select(x[i] < 0, bitcast(x[i], I32), cast(x[i], I32))),
        b.compute((n,), lambda i: cast(i[0] * 3 + n, F64)),
    ]


@sample
def scatter(b, n):
    x, ids, keep = b.input(U8, (5,)), b.input(I64, (n, 1)), b.input(BOOL, (n,))
    y = b.update(x, (n, 1), lambda r, i: (r[ids[i]], r[ids[i]] + 1, keep[i[0]]))
    return [b.update(y, (), lambda r, _: (r[0], r[4]))]


@sample
def sized_by_data(b, n):
    x = b.input(I64, (n,))
    step, count = b.dim(x[0]), b.dim(apply("max", x[1], 0), signed=False)
    return [b.compute((count, index.maximum(n // step, 0)), lambda i: cast(i[0] + step, I64))]


@sample
def branch(b, n):
    x, flag = b.input(F32, (n,)), b.input(BOOL, ())
    y, z = b.branch(
        flag[()],
        lambda: [b.compute((2 * n,), lambda i: x[i[0] // 2]), x],
        lambda: [b.constant(np.zeros(3, F32)), b.compute((n,), lambda i: -x[i])],
    )
    return [b.compute(y.shape, lambda i: y[i] + 1), z]


@sample
def loop(b, n):
    x, limit = b.input(F32, (n,)), b.input(I64, ())

    def body(count, carried):
        grown, same = carried
        (size,) = grown.shape
        return [
            b.compute((size + 1,), lambda i: when(equal(i[0], size), cast(count, F32), grown[i])),
            b.compute((n,), lambda i: same[i] * 2),
        ]

    return b.loop([x, x], lambda count, _: less(count, limit[()]), body)


@sample
def foreign(b, n):
    x, size = b.input(F32, (n,)), b.fresh_symbol()
    y = Tensor(F32, (size,))
    module = """
        func.func private @helper(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }
        func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
          %y = call @helper(%x) : (tensor<?xf32>) -> tensor<?xf32>
          return %y : tensor<?xf32>
        }"""
    b.add(Foreign((y,), (size,), (x,), module, "f", sources=b.sources))
    return [b.compute(y.shape, lambda i: y[i] + 1)]
