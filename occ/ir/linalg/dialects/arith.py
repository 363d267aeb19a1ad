"""The arith and math dialects, on scalars and on tensors."""

import operator
from collections.abc import Callable
from functools import partial, reduce

from occ.ir import index
from occ.ir.conversions import decode, encode, is_explicit, to_type
from occ.ir.graph import Constant, Size
from occ.ir.index import Dim
from occ.ir.linalg import marks
from occ.ir.linalg.dialects import scalars
from occ.ir.linalg.reader import OpReader, Reader
from occ.ir.linalg.types import element_of, find_type, native_dtype, storage_dtype
from occ.ir.linalg.values import Item, Unsupported, View
from occ.ir.mlir import Operation, Type, ir
from occ.ir.scalar import Const, Scalar, Tensor, cast, const, from_index
from occ.ir.semantics import F32
from occ.ir.weights import Weight

# On the index type, these stay in the index algebra.
_ALGEBRA: dict[str, Callable[[Dim, Dim], Dim]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": index.minimum,
    "arith.maxsi": index.maximum,
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": index.ceildiv,
}
_PREDICATED = {"arith.cmpf": scalars.compare_floats, "arith.cmpi": scalars.compare_integers}


def add_constant(reader: Reader, weight: Weight) -> Tensor:
    tensor = Tensor(weight.dtype, weight.shape)
    reader.constants.tensors[tensor] = weight
    reader.add(Constant(tensor, weight))
    return tensor


def _read_constant(reader: Reader, op: Operation) -> Item:
    if isinstance(element_of(type_ := op.result.type), ir.ComplexType):
        raise Unsupported  # the bindings cannot give its attribute
    value = op.attributes["value"]
    if not isinstance(type_, ir.RankedTensorType):
        return _number(value, type_)
    if isinstance(value, ir.DenseElementsAttr) and value.is_splat:
        number = _number(value.get_splat_value(), type_.element_type)
        return View(number.dtype, tuple(type_.shape), lambda _: number)
    return add_constant(reader, reader.constants.of_attribute("constant", value, type_))


def _number(value: ir.Attribute, type_: Type) -> Const:
    if (dtype := native_dtype(type_)) is None:
        raise Unsupported
    return const(value.value, dtype)


def _read_global(reader: Reader, op: Operation) -> Tensor:
    name = op.attributes["global"].value
    if "is_mutable" in reader.constants.symbols[name].attributes:
        raise reader.error(f"@{name} is mutable, and a compiled model keeps no state")
    return add_constant(reader, reader.constants.of_global(name, op.result.type))


def _read_elementwise(reader: Reader, op: Operation) -> Item:
    compute = _payload(op)
    if not isinstance(op.result.type, ir.ShapedType):
        if op.name in _ALGEBRA and isinstance(op.result.type, ir.IndexType):
            a, b = map(reader.subscript, op.operands)
            if "div" not in op.name or marks.POSITIVE in op.attributes or index.is_nonnegative(b):
                return from_index(_ALGEBRA[op.name](a, b))
        return compute(*map(reader.scalar, op.operands))
    arrays = list(map(reader.array, op.operands))
    shapes = [array.shape for array in arrays if array.shape]
    shape = tuple(reader.settled(reduce(reader.unify, dims)) for dims in zip(*shapes))
    return reader.compute(shape, lambda i: compute(*(a[i[: len(a.shape)]] for a in arrays)))


def _payload(op: Operation) -> Callable[..., Scalar]:
    moves_bits = op.name in ("arith.select", "arith.bitcast")
    dtype_of = storage_dtype if moves_bits else native_dtype
    types = [value.type for value in (*op.operands, op.result)]
    if not any(isinstance(t, ir.VectorType) for t in types) and (convert := _narrow(op, types)):
        return convert
    dtypes = [dtype_of(element_of(type_)) for type_ in types]
    if any(d is None for d in dtypes) or any(isinstance(t, ir.VectorType) for t in types):
        raise Unsupported
    if "roundingmode" in op.attributes:
        raise Unsupported
    if op.name in _PREDICATED:
        return partial(_PREDICATED[op.name], op.attributes["predicate"].value)
    if op.name in scalars.CONVERSIONS:
        return lambda x: scalars.CONVERSIONS[op.name](x, dtypes[-1])  # type: ignore[arg-type]
    return scalars.OPERATIONS[op.name]


def _narrow(op: Operation, types: list[Type]) -> Callable[[Scalar], Scalar] | None:
    """A conversion from or to a narrow float, which the graph holds as its code."""
    if op.name not in ("arith.extf", "arith.truncf") or "roundingmode" in op.attributes:
        return None
    narrow_type, wide_type = map(element_of, types if op.name == "arith.extf" else types[::-1])
    narrow, wide = find_type(narrow_type), native_dtype(wide_type)
    if narrow is None or wide is None or not is_explicit(narrow):
        return None
    if op.name == "arith.extf":
        return lambda code: cast(decode(code, narrow), wide)
    is_exact = marks.EXACT in op.attributes and wide == F32
    return lambda x: encode(x if is_exact else to_type(x, narrow), narrow)


def _read_index_cast(reader: Reader, op: Operation) -> Item:
    item = _read_elementwise(reader, op)
    if not isinstance(item, Scalar) or reader.place.loops is not None:
        return item
    if marks.SHOWN in op.attributes:
        reader.update(shown=(*reader.place.shown, item))
    if (name := marks.text(op.attributes, marks.SIZE)) is not None:
        symbol = reader.new_symbol(name, marks.SIGNED in op.attributes)
        reader.add(Size(symbol, item))
        return from_index(symbol)
    return item


READERS: dict[str, OpReader] = {
    **dict.fromkeys((*scalars.OPERATIONS, *scalars.CONVERSIONS, *_PREDICATED), _read_elementwise),
    "arith.constant": _read_constant,
    "arith.index_cast": _read_index_cast,
    "ml_program.global_load": _read_global,
    "ml_program.global_load_const": _read_global,
}
