"""Memory spaces, and who reads and writes a buffer."""

import math
from collections.abc import Iterator, Mapping

from occ.codegen.gpu import air
from occ.codegen.gpu.building import ancestors, defining_op, resolve, symbol_name
from occ.ir import mlir
from occ.ir.mlir import Operation, Type, Value, ir

GLOBAL, WORKGROUP, PRIVATE = 0, 3, 5

_NAMED_SPACES = {"global": GLOBAL, "workgroup": WORKGROUP, "private": PRIVATE}
_READS = {"memref.load", "memref.prefetch", "vector.load", "vector.maskedload", "vector.gather"}
_READS |= {"vector.expandload", "vector.transfer_read", "gpu.subgroup_mma_load_matrix", air.PUT}
_VIEWS = {
    f"memref.{name}"
    for name in (
        *("assume_alignment", "cast", "collapse_shape", "expand_shape", "memory_space_cast"),
        *(
            "extract_strided_metadata",
            "reinterpret_cast",
            "reshape",
            "subview",
            "transpose",
            "view",
        ),
    )
} | {"arith.select", "vector.type_cast"}
_HANDS_ON = {"scf.for", "scf.while", "scf.yield", "scf.condition", "cf.br", "cf.cond_br"}
_HANDS_ON |= {"func.return", "gpu.launch_func"} | _VIEWS
_NO_ACCESS = {"memref.dim", "memref.rank", "memref.dealloc", "gpu.dealloc"} | _HANDS_ON
_NO_ACCESS |= {"gpu.host_register", "gpu.host_unregister"}


def is_memref(value: Value) -> bool:
    return isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)


def space_of(type_: Type) -> int:
    space = type_.memory_space
    if space is None or isinstance(space, ir.IntegerAttr):
        return 0 if space is None else space.value
    return next((number for name, number in _NAMED_SPACES.items() if name in str(space)), GLOBAL)


def in_space(type_: Type, space: int) -> Type:
    attribute = mlir.i64_attr(space) if space else None
    if isinstance(type_, ir.UnrankedMemRefType):
        return ir.UnrankedMemRefType.get(type_.element_type, attribute)
    return ir.MemRefType.get(type_.shape, type_.element_type, type_.layout, attribute)


def renumber_spaces(root: Operation, spaces: Mapping[int, int]) -> None:
    def renumbered(type_: Type) -> Type:
        if isinstance(type_, ir.FunctionType):
            inputs, results = ([*map(renumbered, t)] for t in (type_.inputs, type_.results))
            return ir.FunctionType.get(inputs, results)
        is_buffer = isinstance(type_, ir.MemRefType | ir.UnrankedMemRefType)
        if is_buffer and space_of(type_) in spaces:
            return in_space(type_, spaces[space_of(type_)])
        return type_

    for op in mlir.walk(root):
        blocks = [block for region in op.regions for block in region.blocks]
        for value in (*op.results, *(argument for b in blocks for argument in b.arguments)):
            value.set_type(renumbered(value.type))
        for name in ("function_type", "type"):
            if name in op.attributes and isinstance(op.attributes[name], ir.TypeAttr):
                op.attributes[name] = ir.TypeAttr.get(renumbered(op.attributes[name].value))


def byte_size(type_: Type) -> int:
    """Of a static memref, or of one element. LLVM rounds sizes up to powers of two."""
    if isinstance(type_, ir.MemRefType):
        return math.prod(type_.shape) * byte_size(type_.element_type)
    if isinstance(type_, ir.VectorType):
        *rows, lanes = type_.shape or [1]
        return math.prod(rows) << (lanes * byte_size(type_.element_type) - 1).bit_length()
    if isinstance(type_, ir.ComplexType):
        return 2 * byte_size(type_.element_type)
    return 1 << ((getattr(type_, "width", 64) - 1) // 8).bit_length()


def access(op: Operation, operand: int) -> str | None:
    """What `op` itself does to the buffer that it is given: "read", "write" or nothing."""
    if op.name in _NO_ACCESS or (op.name == "func.call" and _callee_arguments(op)):
        return None
    if op.name in (air.DMA, "gpu.memcpy"):
        written = [i for i, value in enumerate(op.operands) if is_memref(value)][:1]
        return "write" if operand in written else "read"
    if op.name.startswith("linalg.") and len(op.regions):
        outputs = len(list(air.body(op).operations)[-1].operands)
        return "read" if operand < len(op.operands) - outputs else "write"
    return "read" if op.name in _READS or (op.name, operand) == ("memref.copy", 0) else "write"


def uses(buffer: Value) -> Iterator[tuple[Operation, int]]:
    """Each operation and operand that may be the buffer, or a view of it, in any function."""
    pending, seen = [buffer], {buffer}
    while pending:
        for use in pending.pop().uses:
            op = use.owner.operation
            yield op, use.operand_number
            fresh = {x for x in _handed_on(op, use.operand_number) if is_memref(x)} - seen
            pending += fresh
            seen |= fresh


def source_of(view: Value) -> Value:
    """The buffer that it is a view of, as far back as that is evident."""
    while (op := defining_op(view)) is not None and not len(op.regions):
        sources = [value for value in op.operands if is_memref(value)]
        if len(sources) != 1:
            break
        view = sources[0]
    return view


def may_write(value: Value) -> bool:
    return is_memref(value) and any(access(*use) == "write" for use in uses(value))


def is_in_kernel(op: Operation) -> bool:
    return any(outer.name in ("gpu.module", "gpu.launch") for outer in ancestors(op))


def _handed_on(op: Operation, operand: int) -> list[Value]:
    if op.name == "func.call":
        return _callee_arguments(op)[operand : operand + 1]
    if op.name == "gpu.launch_func":
        counts = list(op.attributes["operandSegmentSizes"])
        kernel = resolve(op, op.attributes["kernel"])
        return [air.body(kernel).arguments[operand - sum(counts[:-2])]]
    if op.name == "func.return":
        calls = mlir.find(op.parent.parent, {"func.call"})
        name = symbol_name(op.parent)
        return [call.results[operand] for call in calls if call.attributes["callee"].value == name]
    if op.name not in _HANDS_ON:
        return []
    # Whichever of them it is that control flow hands the buffer to.
    owner = op.parent if op.name in ("scf.yield", "scf.condition") else op
    blocks = [*owner.successors, *(block for region in owner.regions for block in region.blocks)]
    return [*owner.results, *(argument for block in blocks for argument in block.arguments)]


def _callee_arguments(call: Operation) -> list[Value]:
    blocks = resolve(call, call.attributes["callee"]).regions[0].blocks
    return list(blocks[0].arguments) if len(blocks) else []
