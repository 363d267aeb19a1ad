"""Operators that make a tensor from attributes or shapes, or pass one on."""

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Result, operator
from occ.frontends.onnx.values import AnyValue
from occ.ir import index
from occ.ir.scalar import Const, Tensor, apply, cast, equal, select
from occ.ir.semantics import BOOL, F32, F64, I64

_LITERALS = {"value_float": F32, "value_floats": F32, "value_int": I64, "value_ints": I64}


@operator("Constant")
def constant(node: Node) -> Result:
    if len(node.proto.attribute) != 1:
        raise OccError("it must have exactly one attribute")
    name = node.proto.attribute[0].name
    if name in _LITERALS:
        return node.build.constant(np.array(node.attribute(name), _LITERALS[name]))
    if name not in ("value", "sparse_value"):
        raise OccError("the element type string is not supported")
    return node.tensor(name)


@operator("ConstantOfShape")
def constant_of_shape(node: Node, sizes: Tensor) -> Result:
    build = node.build
    shape = build.shape(build.dims(sizes, "the shape"))
    if not node.has("value"):
        return build.full(shape, 0, F32)
    value = node.tensor("value")
    return build.exact(build.full(shape, build.item(value.tensor, "the value")), value.type)


@operator("EyeLike")
def eye_like(node: Node, x: Tensor) -> Result:
    if x.rank != 2:
        raise OccError(f"its input must have rank 2, not {x.rank}")
    offset, type = node.integer("k"), node.element_type("dtype", node.input_type(0))
    ones = node.build.compute(x.shape, lambda i: cast(equal(i[1] - i[0], offset), type.held))
    return node.build.exact(ones, type)


@operator("Shape")
def shape(node: Node, x: Tensor) -> Tensor:
    return node.build.vector(x.shape[node.integer("start", 0) : node.integer("end", x.rank)])


@operator("Size")
def size(node: Node, x: Tensor) -> Tensor:
    return node.build.full((), x.size)


@operator("Identity")
def identity(node: Node, _: object) -> list[AnyValue | None]:
    return [node.inputs[0]]


@operator("Dropout", since=7)
def dropout(
    node: Node, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    build = node.build
    node.ignore("ratio", "seed")
    if training is not None:
        keeps_all = ~build.item(training, "training_mode")
        if ratio is not None:
            keeps_all |= equal(build.item(ratio, "the ratio"), 0)
        build.check(keeps_all, "random dropout, in training mode, is not supported")
    return x, build.full(x.shape, True, BOOL) if node.wants(1) else None


@operator("Range")
def number_range(node: Node, *operands: Tensor) -> Tensor:
    build = node.build
    node.ignore("stash_type")  # narrow floats are always computed as float32
    start, limit, step = (build.item(x, "each input") for x in operands)
    build.check(~equal(step, 0), "the step is 0")
    if start.dtype.kind == "f":
        steps = cast(apply("ceil", cast(limit - start, F64) / cast(step, F64)), I64)
        count = build.dim(steps)
    else:
        start, limit, step = (cast(x, I64) for x in (start, limit, step))
        span = build.dim(select(step > 0, limit - start, start - limit))
        stride = abs(int(step.value)) if isinstance(step, Const) else build.dim(abs(step))
        count = (span - 1) // index.maximum(stride, 1) + 1
    count = index.maximum(count, 0)
    build.check(apply("le", count, index.MAX_SIZE), "the range is too long: {}", count)
    return build.compute((count,), lambda i: start + cast(i[0], start.dtype) * step)
