"""Flattens each air.launch, with its segments and herds, into one gpu.launch."""

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import (
    Index,
    ancestors,
    before,
    constant_of,
    loop,
    move_operations,
    operations,
    product,
    refusal,
    replace,
    resolve,
    run_passes,
    symbol_name,
    unflatten,
)
from occ.codegen.gpu.channels import lower_channels
from occ.codegen.gpu.copies import expand_copy
from occ.codegen.gpu.entry import ENTRY
from occ.codegen.gpu.loops import run_in_order
from occ.codegen.gpu.tiles import plan_tiles
from occ.codegen.gpu.workgroup import add_attribution, distribute
from occ.ir import mlir
from occ.ir.mlir import Operation, ir
from occ.ir.program import Program

_AIR_SPACES = {1: memory.WORKGROUP, 2: memory.PRIVATE}
_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_MAX_INLINED_CALLS = 4096


def _inline_calls(launch: Operation) -> None:
    """Upstream's inliner will not enter an operation that it does not know."""
    budget = _MAX_INLINED_CALLS
    while calls := mlir.find(launch, {"func.call"}):
        for call in calls:
            callee = resolve(call, call.attributes["callee"])
            name, blocks = symbol_name(callee), len(callee.regions[0].blocks)
            if not blocks:
                raise refusal(call, f"a kernel calls @{name}, which is not defined in this file")
            if blocks > 1 or mlir.find(callee, {air.LAUNCH}) or (budget := budget - 1) < 0:
                cause = "has branches, holds a launch or is recursive"
                raise refusal(call, f"a kernel calls @{name}, which {cause}")
            if ENTRY not in callee.attributes:
                callee.attributes["sym_visibility"] = ir.StringAttr.get("private")
            copy = callee.clone(ip=False).operation
            for argument, value in zip(air.body(copy).arguments, call.operands):
                argument.replace_all_uses_with(value)
            *ops, end = operations(air.body(copy))
            move_operations(ops, ir.InsertionPoint(call))
            replace(call, *end.operands)
            copy.erase()


def _wrap_in_launch(op: Operation) -> Operation:
    with before(op):
        launch = air.create(air.LAUNCH, [])
    move_operations([op], ir.InsertionPoint(air.body(launch)))
    return launch


def _grid_levels(launch: Operation) -> list[Operation]:
    """The launch, and the segments directly in it whose instances can be workgroups too."""
    levels = [launch]
    while True:
        work = [op for op in operations(air.body(levels[-1])) if not op.name.startswith("arith.")]
        if [op.name for op in work] != [air.SEGMENT] or None in map(constant_of, work[0].operands):
            return levels
        levels.append(work[0])


def _create_launch(launch: Operation) -> None:
    levels, tiling = _grid_levels(launch), plan_tiles(launch)
    sizes = [Index.of(size) for level in levels for size in level.operands]
    with before(launch):
        x, y, *rest = [*sizes, Index(1), Index(1)]
        grid = [x, y, product(rest), *map(Index, tiling.workgroup.block)]
        layout = mlir.segments(0, *[1] * 6, *[0] * 5)
        kernel = mlir.create(
            "gpu.launch", [size.value for size in grid], regions=1, operandSegmentSizes=layout
        )
        body = mlir.add_block(kernel, [ir.IndexType.get()] * 12)
        with ir.InsertionPoint(body) as place:
            x, y, z = map(Index, list(body.arguments)[:3])
            ids = [x, y, *reversed(unflatten(z, sizes[:1:-1]))]
            for argument, index in zip((a for op in levels for a in air.body(op).arguments), ids):
                argument.replace_all_uses_with(index.value)
            for level in levels:
                move_operations(operations(air.body(level)), place)
                if level != launch:
                    level.erase()
            mlir.create("gpu.terminator")
    launch.erase()
    for segment in mlir.find(kernel, {air.SEGMENT}):
        _run_in_turn(segment)
    _hoist_allocations(kernel)
    distribute(kernel, tiling)


def _run_in_turn(segment: Operation) -> None:
    body, sizes = air.body(segment), [Index.of(size) for size in segment.operands]
    with before(segment), loop(product(sizes)) as instance:
        for argument, index in zip(body.arguments, unflatten(instance, sizes)):
            argument.replace_all_uses_with(index.value)
        move_operations(operations(body), ir.InsertionPoint.current)
    segment.erase()


def _hoist_allocations(kernel: Operation) -> None:
    for op in mlir.find(kernel, {"memref.dealloc"}):
        op.erase()
    for op in mlir.find(kernel, _ALLOCATIONS):
        type_ = op.result.type
        if memory.space_of(type_) not in _AIR_SPACES.values():
            if op.name == "memref.alloca":
                continue
            raise refusal(op, "a kernel cannot allocate global memory", "memory space 1 or 2")
        if (
            len(op.operands)
            or type_.layout != ir.MemRefType.get(type_.shape, type_.element_type).layout
        ):
            raise refusal(op, "workgroup and private memory need a static shape and no layout")
        replace(op, add_attribution(kernel, type_))


def _check_host_memory(module: Operation) -> None:
    for op in mlir.find(module, _ALLOCATIONS):
        if memory.space_of(op.result.type) in _AIR_SPACES.values() and not memory.is_in_kernel(op):
            raise refusal(op, "memory in space 1 or 2 must be allocated inside an air.launch")


def run(program: Program) -> None:
    module = program.module.operation
    with module.context, ir.Location.unknown():
        if not mlir.find(module, {*air.HIERARCHY, *air.TRANSFERS, air.DMA}):
            return
        memory.renumber_spaces(module, _AIR_SPACES)
        # A function that a launch calls is gone by the time that its own herds would get one.
        for kind in air.HIERARCHY:
            for op in mlir.find(module, {kind}):
                if not any(outer.name in air.HIERARCHY for outer in ancestors(op)):
                    _inline_calls(op if kind == air.LAUNCH else _wrap_in_launch(op))
            run_passes(module, "symbol-dce")
        run_passes(module, "scf-forall-to-for")
        for launch in mlir.find(module, {air.LAUNCH}):
            for parallel in mlir.find(launch, {"scf.parallel"}):
                run_in_order(parallel)
        run_passes(module, "canonicalize")
        lower_channels(module)
        for launch in mlir.find(module, {air.LAUNCH}):
            _create_launch(launch)
        _check_host_memory(module)
        for copy in mlir.find(module, {air.DMA}):
            expand_copy(copy)
        run_passes(module, "canonicalize,cse")
