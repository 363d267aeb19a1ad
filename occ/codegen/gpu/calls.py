"""Calls into the C of occ/runtime/c/gpu_*."""

from collections.abc import Sequence

from occ.codegen.common.runtime_calls import pointer_type
from occ.codegen.gpu.building import Index, ancestors, convert, index_cast, integer
from occ.ir import mlir
from occ.ir.mlir import Operation, Type, Value, ir


def _module() -> Operation:
    owner = ir.InsertionPoint.current.block.owner.operation
    return next(op for op in (owner, *ancestors(owner)) if op.name == "builtin.module")


def call(name: str, *arguments: Value | Index | int, results: Sequence[Type] = ()) -> Operation:
    """Declares the function if need be. Indices are passed as int64_t."""
    values = [x if isinstance(x, Value) else Index.of(x).value for x in arguments]
    values = [index_cast(x, integer(64)) if isinstance(x.type, ir.IndexType) else x for x in values]
    if name not in ir.SymbolTable(module := _module()):
        with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
            mlir.function(name, [x.type for x in values], results)
    return mlir.call(name, values, results)


def llvm_call(
    name: str, operands: Sequence[Value], results: Sequence[Type] = (), **attributes: ir.Attribute
) -> Operation:
    attributes |= {
        "callee": ir.FlatSymbolRefAttr.get(name),
        "operandSegmentSizes": mlir.segments(len(operands), 0),
        "op_bundle_sizes": mlir.segments(),
    }
    return mlir.create("llvm.call", operands, results, 0, **attributes)


def printf(format_: str, values: Sequence[Value]) -> None:
    type_ = ir.TypeAttr.get(Type.parse("!llvm.func<i32 (ptr, ...)>"))
    if "printf" not in ir.SymbolTable(module := _module()):
        with ir.InsertionPoint(module.regions[0].blocks[0]):
            name = ir.StringAttr.get("printf")
            mlir.create("llvm.func", regions=1, sym_name=name, function_type=type_)
    operands = [c_string(format_), *map(_promoted, values)]
    llvm_call("printf", operands, [integer(32)], var_callee_type=type_)


def _promoted(value: Value) -> Value:
    """As C passes it to a variadic function."""
    if isinstance(value.type, ir.FloatType):
        return convert("arith.extf", value, ir.F64Type.get())
    if isinstance(value.type, ir.IndexType):
        return index_cast(value, integer(64))
    return convert("arith.extui", value, integer(max(value.type.width, 32)))


def c_string(text: str) -> Value:
    return constant_bytes(text.encode(), alignment=1)


def constant_bytes(data: bytes, alignment: int = 16) -> Value:
    """A pointer to a new constant, which has a zero after the data."""
    module, data = _module(), data + b"\0"
    name = f"occ_text_{len(module.regions[0].blocks[0].operations)}"
    while name in ir.SymbolTable(module):
        name += "_"
    with ir.InsertionPoint(module.regions[0].blocks[0]):
        mlir.create(
            "llvm.mlir.global",
            regions=1,
            sym_name=ir.StringAttr.get(name),
            global_type=ir.TypeAttr.get(Type.parse(f"!llvm.array<{len(data)} x i8>")),
            linkage=ir.Attribute.parse("#llvm.linkage<internal>"),
            constant=ir.UnitAttr.get(),
            value=ir.StringAttr.get(data),
            alignment=mlir.i64_attr(alignment),
        )
    symbol = ir.FlatSymbolRefAttr.get(name)
    return mlir.value("llvm.mlir.addressof", [], pointer_type(), global_name=symbol)
