"""Makes a `Foreign` node of MLIR that has no form in the graph.

The node's function takes and returns only tensors of the graph's own types. It converts them to
what the MLIR wants, and is given the weights as arguments.
"""

from collections.abc import Callable, Sequence

from occ.ir import arith, mlir
from occ.ir.graph import Foreign
from occ.ir.linalg import marks
from occ.ir.linalg.generic import create_generic
from occ.ir.linalg.reader import Reader
from occ.ir.linalg.regions import marked_sizes
from occ.ir.linalg.symbols import copy_symbols, referenced_symbols
from occ.ir.linalg.types import element_of, storage_dtype
from occ.ir.linalg.values import Item, Unsupported
from occ.ir.mlir import Module, Operation, PassManager, Type, Value, ir
from occ.ir.scalar import Tensor

_GLOBAL_LOADS = ("ml_program.global_load_const", "ml_program.global_load")
_WRAPPER = "occ.wrapper"
_MAX_INLINE_ELEMENTS = 64


def read_foreign_op(reader: Reader, op: Operation) -> list[Item] | None:
    """Raises `Unsupported` unless only tensors and scalars flow in and out."""
    if op.name == "arith.constant":
        return None  # each user gets a copy
    free = _free_values(op)
    literals = [value for value in free if _is_literal(value)]
    passed = [value for value in free if value not in literals]
    types = [value.type for value in passed]

    def body(arguments: Sequence[Value]) -> Sequence[Value]:
        copies = [value.owner.operation.clone().result for value in literals]
        replacements = dict(zip([*passed, *literals], [*arguments, *copies]))
        copy = op.clone().operation
        for inner in (copy, *mlir.walk(copy)):
            for position, operand in enumerate(inner.operands):
                inner.operands[position] = replacements.get(operand, operand)
        return list(copy.results)

    items = list(map(reader.item, passed))
    return _outline(reader, op.name, items, types, [r.type for r in op.results], body)


def read_foreign_call(reader: Reader, function: Operation, items: Sequence[Item]) -> list[Item]:
    name, type_ = function.attributes["sym_name"].value, function.attributes["function_type"].value
    if marks.FOREIGN in function.attributes:
        module = Module.create()
        copy_symbols([name], reader.constants.symbols, module)
        return list(_add_node(reader, module, name, items, type_.results))

    def body(arguments: Sequence[Value]) -> Sequence[Value]:
        return list(mlir.call(name, arguments, type_.results).results)

    return _outline(reader, f"{name}_body", items, type_.inputs, type_.results, body)


def _outline(
    reader: Reader,
    name: str,
    items: Sequence[Item],
    inputs: Sequence[Type],
    results: Sequence[Type],
    body: Callable[[Sequence[Value]], Sequence[Value]],
) -> list[Item]:
    stored_inputs, stored_results = list(map(_stored, inputs)), list(map(_stored, results))
    module = Module.create()
    with ir.InsertionPoint(module.body):
        function = mlir.function(_WRAPPER, stored_inputs, stored_results, public=True)
    with ir.InsertionPoint(block := mlir.add_block(function, stored_inputs)):
        values = body(list(map(_convert, block.arguments, inputs)))
        mlir.create("func.return", list(map(_convert, values, stored_results)))
    copy_symbols(list(referenced_symbols(function)), reader.constants.symbols, module)
    for op in module.body.operations:
        if "no_inline" in op.attributes:
            del op.attributes["no_inline"]
    PassManager.parse("builtin.module(inline{default-pipeline=cse})").run(module.operation)

    function = ir.SymbolTable(module.operation)[_WRAPPER].operation
    arguments = [*items, *_pass_weights(reader, function)]
    PassManager.parse("builtin.module(symbol-dce)").run(module.operation)
    name = name.replace(".", "_")
    while name in ir.SymbolTable(module.operation):
        name += "_"
    ir.SymbolTable.set_symbol_name(function, name)
    tensors = _add_node(reader, module, name, arguments, stored_results)
    return [t if isinstance(r, ir.ShapedType) else t[()] for t, r in zip(tensors, results)]


def _add_node(
    reader: Reader, module: Module, name: str, items: Sequence[Item], results: Sequence[Type]
) -> tuple[Tensor, ...]:
    names, sizes, outputs = marked_sizes(reader.place.op), [], []
    for position, type_ in enumerate(map(_stored, results)):
        shape = list(type_.shape)
        for axis in (axis for axis, size in enumerate(shape) if size < 0):
            sizes.append(reader.new_symbol(names.get((position, axis))))
            shape[axis] = sizes[-1]
        dtype = storage_dtype(type_.element_type)
        assert dtype is not None
        outputs.append(Tensor(dtype, tuple(shape)))
    arguments = tuple(map(reader.tensor, items))
    reader.add(Foreign(tuple(outputs), tuple(sizes), arguments, module.operation.get_asm(), name))
    return tuple(outputs)


def _pass_weights(reader: Reader, function: Operation) -> list[Item]:
    """Turns the function's globals and large constants into further arguments."""
    block, items = function.regions[0].blocks[0], []
    for op in [op for op in mlir.walk(function) if _is_weight(op)]:
        reader.read(op)
        try:
            items.append(reader.take(op.result))
        except Unsupported:
            continue
        argument = block.add_argument(_stored(op.result.type), ir.Location.unknown())
        with ir.InsertionPoint(op):
            op.result.replace_all_uses_with(_convert(argument, op.result.type))
        op.erase()
    results = function.attributes["function_type"].value.results
    type_ = ir.FunctionType.get([argument.type for argument in block.arguments], results)
    function.attributes["function_type"] = ir.TypeAttr.get(type_)
    return items


def _is_weight(op: Operation) -> bool:
    if op.name != "arith.constant" or not isinstance(op.result.type, ir.RankedTensorType):
        return op.name in _GLOBAL_LOADS
    if isinstance(op.result.type.element_type, ir.ComplexType):
        return False
    value = op.attributes["value"]
    if not isinstance(value, ir.DenseElementsAttr):
        return True
    return not value.is_splat and len(value) > _MAX_INLINE_ELEMENTS


def _is_literal(value: Value) -> bool:
    return isinstance(value, ir.OpResult) and value.owner.operation.name == "arith.constant"


def _free_values(op: Operation) -> list[Value]:
    ops = [op, *mlir.walk(op)]
    own = {result for inner in ops for result in inner.results}
    blocks = (block for inner in ops for region in inner.regions for block in region.blocks)
    own.update(argument for block in blocks for argument in block.arguments)
    used = (operand for inner in ops for operand in inner.operands if operand not in own)
    return [value.maybe_downcast() for value in dict.fromkeys(used)]


def _stored(type_: Type) -> Type:
    is_tensor = isinstance(type_, ir.RankedTensorType)
    dtype = storage_dtype(type_.element_type if is_tensor else type_)
    if dtype is None:
        raise Unsupported
    return ir.RankedTensorType.get(type_.shape if is_tensor else [], mlir.element_type(dtype))


def _convert(value: Value, type_: Type) -> Value:
    """Between a value and the tensor that stores it, either way."""
    element = element_of(type_)
    if value.type == type_:
        return value
    if not isinstance(type_, ir.ShapedType):
        return _reinterpret(mlir.value("tensor.extract", [value], value.type.element_type), type_)
    if not isinstance(value.type, ir.ShapedType):
        return mlir.value("tensor.from_elements", [_reinterpret(value, element)], type_)
    axes = [axis for axis, size in enumerate(type_.shape) if size < 0]
    index = ir.IndexType.get()
    sizes = [mlir.value("tensor.dim", [value, arith.index_constant(a)], index) for a in axes]
    identity = [ir.AffineExpr.get_dim(axis) for axis in range(type_.rank)]
    output = mlir.value("tensor.empty", sizes, type_)
    op = create_generic([value], output, [identity, identity], type_.rank)
    with ir.InsertionPoint(block := mlir.add_block(op, [value.type.element_type, element])):
        mlir.create("linalg.yield", [_reinterpret(block.arguments[0], element)])
    return op.result


def _reinterpret(value: Value, type_: Type) -> Value:
    def either(kind: type) -> bool:
        return isinstance(value.type, kind) or isinstance(type_, kind)

    if value.type == type_:
        return value
    if either(ir.IndexType):
        name = "arith.index_cast"
    elif either(ir.ComplexType):
        return _reinterpret_complex(value, type_)
    elif either(ir.FloatType):
        name = "arith.bitcast"
    elif value.type.width != type_.width:
        name = "arith.trunci" if type_.width < value.type.width else "arith.extui"
    else:
        name = "builtin.unrealized_conversion_cast"
    return mlir.value(name, [value], type_)


def _reinterpret_complex(value: Value, type_: Type) -> Value:
    """Between a complex<f32> and an i64, by way of a vector of two floats."""
    f32 = ir.F32Type.get()
    pair, single = (
        ir.VectorType.get([2], f32),
        ir.VectorType.get([1], ir.IntegerType.get_signless(64)),
    )

    def elements(vector: Value, result: Type) -> list[Value]:
        cast = mlir.value("vector.bitcast", [vector], result)
        types = [result.element_type] * result.shape[0]
        return list(mlir.create("vector.to_elements", [cast], types).results)

    if isinstance(type_, ir.ComplexType):
        parts = elements(mlir.value("vector.from_elements", [value], single), pair)
        return mlir.value("complex.create", parts, type_)
    parts = [mlir.value(name, [value], f32) for name in ("complex.re", "complex.im")]
    return elements(mlir.value("vector.from_elements", parts, pair), single)[0]
