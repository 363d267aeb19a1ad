"""Lowers a `Foreign` node with upstream passes, and calls it from the main function.

The code takes its memory from the context and reports failed assertions to it, so it can stop at
any point without leaking.
"""

import math

from occ.codegen.common import foreign_guards, runtime_calls
from occ.codegen.common.code import buffer_type
from occ.codegen.common.runtime_calls import (
    address_of,
    as_bytes,
    as_int64,
    call_runtime,
    pointer_type,
)
from occ.codegen.cpu.foreign_math import simplify_math
from occ.codegen.cpu.frame import Frame
from occ.errors import OccError
from occ.ir import arith, mlir
from occ.ir.graph import Foreign
from occ.ir.linalg import marks
from occ.ir.linalg.generic import create_generic
from occ.ir.linalg.symbols import move_symbols
from occ.ir.messages import template
from occ.ir.mlir import Module, Operation, PassManager, Type, Value, ir

_BUFFERIZE = (
    "convert-elementwise-to-linalg",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map}",
    "func.func(expand-realloc{emit-deallocs=false},scf-forall-to-for,affine-expand-index-ops)",
    "lower-affine",
    "canonicalize",
)
_DEALLOCATE = ("func.func(promote-buffers-to-stack)", "buffer-deallocation-pipeline")
_TO_LOOPS = (
    "func.func(convert-linalg-to-loops,lower-vector-mask)",
    "lower-affine",
    "generate-runtime-verification{verbose-level=0}",
)
_EXPAND = (
    "func.func(lower-vector-multi-reduction)",
    # Unrolled, as the other way takes more stack with each turn of a loop.
    "convert-vector-to-scf{full-unroll}",
    "memref-expand",
    "expand-strided-metadata",
    "lower-affine",
    "convert-complex-to-standard",
    "math-expand-ops{ops=roundeven,rsqrt,clampf}",
    "convert-math-to-funcs",
    "math-extend-to-supported-types",
    "canonicalize",
    "cse",
)
_LOWERED_DIALECTS = ("affine", "bufferization", "linalg", "ml_program", "tensor")
_MOVES = ("arith.bitcast", "arith.constant", "arith.select")


def emit_foreign(frame: Frame, node: Foreign) -> None:
    name, type_ = _define(frame, node)
    buffers = []
    for tensor, wanted in zip(node.arguments, type_.inputs):
        sizes = [frame.size(dim) for dim, size in zip(tensor.shape, wanted.shape) if size < 0]
        buffers.append(_as_type(frame.buffer(tensor), wanted, sizes))
    call_runtime("occ_release", frame.context, mlir.value("llvm.mlir.zero", [], pointer_type()))
    results = mlir.call(name, [*buffers, frame.context], type_.results).results
    for tensor, result in zip(node.outputs, results):
        for axis, dim in enumerate(tensor.shape):
            for symbol in (symbol for symbol in node.sizes if symbol is dim):
                frame.set_size(symbol, foreign_guards.extent(result, axis))
    for tensor, result in zip(node.outputs, results):
        flat = buffer_type(tensor)
        source = _as_type(result, flat, [] if flat.has_static_shape else [frame.size(tensor.size)])
        mlir.create("memref.copy", [source, frame.reserve(tensor)])


def _define(frame: Frame, node: Foreign) -> tuple[str, ir.FunctionType]:
    """The function takes buffers and then the context, and returns buffers."""
    place = node.sources[0] if node.sources else f"@{node.function}"
    try:
        module = _lower(node)
    except ir.MLIRError as error:
        causes = [diagnostic.message for diagnostic in error.error_diagnostics]
        raise OccError(f"{place}: cannot be lowered: {next(iter(causes), error.message)}") from None
    if (cause := _obstacle(module)) is not None:
        raise OccError(f"{place}: cannot be lowered: {cause}")
    function = ir.SymbolTable(module.operation)[node.function]
    function.attributes["no_inline"] = ir.UnitAttr.get()
    type_ = function.attributes["function_type"].value

    known, draws = ir.SymbolTable(frame.module.operation), {}
    for op in [op.operation for op in module.body.operations if op.operation.name == "func.func"]:
        if len(op.regions[0].blocks):
            continue
        if (kind := marks.text(op.attributes, marks.DRAW)) is not None:
            draws[op.attributes["sym_name"].value] = kind == "seeded"
            op.erase()
        elif op.attributes["sym_name"].value in known:  # a function of the C library
            op.erase()
        else:
            frame.module.body.append(op)
    defined = {op.attributes["sym_name"].value for op in module.body.operations}
    for op in mlir.find(module.operation, {"func.func"}):
        _use_context(frame, op, defined, draws, place)
    move_symbols(module, frame.module, lambda name: frame.names.take(f"foreign_{name}"))
    return function.attributes["sym_name"].value, type_


def _lower(node: Foreign) -> Module:
    module = Module.parse(node.module)
    function = ir.SymbolTable(module.operation)[node.function]
    function.attributes["sym_visibility"] = ir.StringAttr.get("public")
    read_only = ir.DictAttr.get({"bufferization.writable": ir.BoolAttr.get(False)})
    function.attributes["arg_attrs"] = ir.ArrayAttr.get([read_only] * len(node.arguments))
    _run(module, _BUFFERIZE)

    # Upstream decides afresh what goes on the stack, and when the rest is freed.
    for op in mlir.find(module.operation, {"memref.dealloc", "memref.alloca"}):
        if op.name == "memref.alloca":
            layout = op.attributes["operandSegmentSizes"]
            with ir.InsertionPoint(op):
                heap = mlir.value(
                    "memref.alloc", op.operands, op.result.type, operandSegmentSizes=layout
                )
            op.result.replace_all_uses_with(heap)
        op.erase()
    # It cannot do so in loops made of branches, whose memory is released after the call.
    if all(len(op.regions[0].blocks) < 2 for op in mlir.find(module.operation, {"func.func"})):
        _run(module, _DEALLOCATE)

    for op in mlir.find(module.operation, {"memref.copy"}):
        _copy_with_loops(op)
    _run(module, _TO_LOOPS)
    foreign_guards.add_guards(module)
    _run(module, _EXPAND)
    simplify_math(module)
    return module


def _run(module: Module, passes: tuple[str, ...]) -> None:
    PassManager.parse(f"builtin.module({','.join(passes)})").run(module.operation)


def _obstacle(module: Module) -> str | None:
    for op in mlir.walk(module.operation):
        if op.name.partition(".")[0] in _LOWERED_DIALECTS or op.name == "func.call_indirect":
            return f"no upstream pass turns {op.name} into loops here"
        for type_ in (value.type for value in op.results):
            element = type_.element_type if isinstance(type_, ir.ShapedType) else type_
            is_tiny_float = isinstance(element, ir.FloatType) and element.width < 16
            if is_tiny_float and op.name.startswith(("arith.", "math.")) and op.name not in _MOVES:
                return f"LLVM has no {op.name} for {element}"
    return None


def _copy_with_loops(op: Operation) -> None:
    """Upstream would call a library for a copy that is not dense."""
    source, target = op.operands
    if all(_is_dense(value.type) for value in (source, target)):
        return
    identity = [ir.AffineExpr.get_dim(axis) for axis in range(source.type.rank)]
    with ir.InsertionPoint(op):
        loops = create_generic([source], target, [identity, identity], len(identity))
    with ir.InsertionPoint(block := mlir.add_block(loops, [source.type.element_type] * 2)):
        mlir.create("linalg.yield", [block.arguments[0]])
    op.erase()


def _is_dense(type_: ir.MemRefType) -> bool:
    return type_ == ir.MemRefType.get(type_.shape, type_.element_type)


def _use_context(
    frame: Frame, function: Operation, defined: set[str], draws: dict[str, bool], place: str
) -> None:
    """`draws` says whether each function that stands for a `Draw` is seeded."""
    block, type_ = function.regions[0].blocks[0], function.attributes["function_type"].value
    context = block.add_argument(pointer_type(), ir.Location.unknown())
    extended = ir.FunctionType.get([*type_.inputs, pointer_type()], type_.results)
    function.attributes["function_type"] = ir.TypeAttr.get(extended)
    for name in ("arg_attrs", "res_attrs", "llvm.linkage"):
        if name in function.attributes:
            del function.attributes[name]
    for op in mlir.find(function, {"cf.assert", "func.call", "memref.alloc", "memref.dealloc"}):
        results: list[Value] = []
        with ir.InsertionPoint(op):
            if op.name == "cf.assert":
                _fail_unless(frame, context, op.operands[0], template(place, _cause(op)))
            elif op.name == "memref.alloc":
                results = [_allocate(context, op, block, place)]
            elif op.name == "memref.dealloc":
                call_runtime("occ_release", context, address_of(op.operands[0]))
            elif (callee := op.attributes["callee"].value) in defined:
                types = [result.type for result in op.results]
                results = list(mlir.call(callee, [*op.operands, context], types).results)
            elif callee in draws:
                results = [runtime_calls.draw(context, draws[callee])]
            else:
                continue
        for old, new in zip(op.results, results):
            old.replace_all_uses_with(new)
        op.erase()


def _cause(assertion: Operation) -> str:
    """Upstream's own messages quote the operation, and give the cause after a caret."""
    message = assertion.attributes["msg"].value
    if message.startswith("ERROR: Runtime op verification failed"):
        message = message.partition("^ ")[2].partition("\n")[0]
    return message


def _fail_unless(frame: Frame, context: Value, condition: Value, message: str) -> None:
    number = frame.message_number(message)
    branch = mlir.create("scf.if", [condition], regions=2)
    with ir.InsertionPoint(mlir.add_block(branch)):
        mlir.create("scf.yield")
    with ir.InsertionPoint(mlir.add_block(branch, region=1)):
        call_runtime("occ_fail", context, *map(arith.index_constant, (number, 0, 0)))
        mlir.create("scf.yield")


def _allocate(context: Value, op: Operation, first_block: mlir.Block, place: str) -> Value:
    type_, dynamic = op.result.type, iter(op.operands)
    if not _is_dense(type_):
        raise OccError(f"{place}: cannot allocate a {type_}, which is not dense and row-major")
    extents = [next(dynamic) if size < 0 else arith.index_constant(size) for size in type_.shape]
    with ir.InsertionPoint.at_block_begin(first_block):
        table = ir.MemRefType.get([max(type_.rank, 1)], runtime_calls.int64_type())
        shape = mlir.value("memref.alloca", [], table, operandSegmentSizes=mlir.segments(0, 0))
    for axis, extent in enumerate(extents):
        mlir.create("memref.store", [as_int64(extent), shape, arith.index_constant(axis)])
    numbers = map(arith.index_constant, (_bytes(type_.element_type), type_.rank))
    (memory,) = call_runtime("occ_allocate", context, *numbers, address_of(shape))
    return runtime_calls.view(as_bytes(memory), arith.index_constant(0), type_, list(op.operands))


def _bytes(element: Type) -> int:
    """At least the distance between elements: LLVM rounds sizes up to powers of two."""
    if isinstance(element, ir.VectorType):
        *rows, lanes = element.shape
        return math.prod(rows) * _power_of_two(lanes * _bytes(element.element_type))
    if isinstance(element, ir.ComplexType):
        return 2 * _bytes(element.element_type)
    if isinstance(element, ir.MemRefType):
        return 8 * (3 + 2 * element.rank)
    return 8 if isinstance(element, ir.IndexType) else _power_of_two(-(-element.width // 8))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _as_type(buffer: Value, type_: Type, sizes: list[Value]) -> Value:
    """The same memory, in another shape."""
    return runtime_calls.view(as_bytes(address_of(buffer)), arith.index_constant(0), type_, sizes)
