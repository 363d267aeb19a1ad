"""Constants, weights, and the tensors that count or measure."""

import numpy as np

from occ.errors import OccError
from occ.frontends.stablehlo.op import Op, convert
from occ.frontends.stablehlo.registry import lowering
from occ.frontends.stablehlo.values import Complex, Value, element_type, is_complex
from occ.ir.linalg.constants import printed_elements
from occ.ir.linalg.values import Unsupported
from occ.ir.mlir import Type, ir
from occ.ir.scalar import Tensor, const, from_index, within
from occ.ir.weights import Weight
from occ.ops.builder import Builder


def add_weight(build: Builder, weight: Weight, type_: Type) -> Value:
    """The weight's elements have the bits of the type's."""
    dtype, held = _numpy_dtype(type_), element_type(type_).held

    def part(name: str) -> Tensor:
        def load() -> np.ndarray:
            return getattr(weight.load().view(dtype), name).astype(held, copy=False)

        return build.constant(Weight(weight.name, held, weight.shape, load))

    if is_complex(type_):
        return Complex(part("real"), part("imag"))
    return (
        build.constant(weight)
        if weight.dtype == dtype == held
        else build.stored_constant(weight, element_type(type_)).tensor
    )


@lowering("constant", "arith.constant", on_complex="whole")
def constant(op: Op) -> Value:
    type_ = op.mlir.result.type
    if not isinstance(type_, ir.ShapedType):
        return op.build.full((), op.number("value"), op.type.held)
    shape = tuple(type_.shape)
    if is_complex(type_):
        # The bindings cannot even give such an attribute.
        text = op.mlir.get_asm(use_local_scope=True, assume_verified=True)
        if (array := printed_elements(text, _numpy_dtype(type_), shape)) is not None:
            return add_weight(op.build, Weight.of("constant", array), type_)
    elif isinstance(value := op.attribute("value"), ir.DenseElementsAttr) and value.is_splat:
        number = value.get_splat_value().value
        return op.context.fill(shape, const(number, op.type.held))
    try:
        weight = op.context.constants.of_attribute("constant", op.attribute("value"), type_)
    except Unsupported:
        raise OccError("its value must be dense, or a dense_resource") from None
    return add_weight(op.build, weight, type_)


@lowering("ml_program.global_load", "ml_program.global_load_const")
def global_load(op: Op) -> Value:
    constants, name, type_ = op.context.constants, op.number("global"), op.mlir.result.type
    if "is_mutable" in constants.symbols[name].attributes:
        raise OccError(f"@{name} is mutable, and a compiled model keeps no state")
    try:
        return add_weight(op.build, constants.of_global(name, type_), type_)
    except Unsupported:
        raise OccError(f"@{name} cannot be read as a {type_}") from None


@lowering("iota", "dynamic_iota", on_complex="whole")
def iota(op: Op, sizes: Tensor | None = None) -> Value:
    shape = op.declared_shape if sizes is None else op.shape(op.dims(sizes))
    axis = op.number("iota_dimension")
    counts = op.build.compute(shape, lambda i: convert(from_index(i[axis]), op.type))
    if is_complex(op.mlir.result.type):
        return Complex(counts, op.build.full(shape, 0, counts.dtype))
    return counts


@lowering("get_dimension_size", "tensor.dim", on_complex="whole")
def dimension_size(op: Op, x: Value, axis: Tensor | None = None) -> Tensor:
    shape = (x.real if isinstance(x, Complex) else x).shape
    position = op.number("dimension") if axis is None else op.dims(axis)[0]
    if not (isinstance(position, int) and 0 <= position < len(shape)):
        raise OccError(f"there is no dimension {position}")
    return op.build.full((), shape[position], op.type.held)


@lowering("shape.shape_of")
def shape_of(op: Op, x: Tensor) -> Tensor:
    return op.build.vector(x.shape)


@lowering("constant_like")
def constant_like(op: Op, x: Tensor) -> Tensor:
    return op.context.fill(x.shape, const(op.number("value"), x.dtype))


@lowering("tensor.extract")
def extract(op: Op, x: Tensor, *given: Tensor) -> Tensor:
    place = [op.dims(subscript)[0] for subscript in given]
    for i, size in zip(place, x.shape):
        op.build.check(within(i, size), "the subscript {} is outside a size of {}", i, size)
    return op.build.compute((), lambda _: x[place])


@lowering("tensor.from_elements")
def from_elements(op: Op, *elements: Tensor) -> Tensor:
    return op.build.reshape(op.build.vector(list(map(op.item, elements))), op.declared_shape)


def _numpy_dtype(type_: Type) -> np.dtype:
    part = element_type(type_).numpy
    return np.dtype(f"c{2 * part.itemsize}") if is_complex(type_) else part
