"""Replaces each named weight by its place in the library's weight section."""

from occ.codegen.common import runtime_calls
from occ.ir import arith, mlir
from occ.ir.mlir import Operation, Value, ir
from occ.ir.program import Program
from occ.ir.weights import section_offsets


def _section(function: Operation) -> Value:
    block = function.regions[0].blocks[0]
    with ir.InsertionPoint.at_block_begin(block):
        return runtime_calls.as_bytes(
            runtime_calls.call_runtime("occ_weights", block.arguments[0])[0]
        )


def _on_device(function: Operation, offset: int) -> Value:
    context, start = function.regions[0].blocks[0].arguments[0], arith.index_constant(offset)
    return runtime_calls.as_bytes(
        runtime_calls.call_runtime("occ_device_weight", context, start)[0]
    )


def run(program: Program) -> None:
    module, names = program.module, program.plan.weights if program.plan else ()
    offsets = dict(zip(names, section_offsets(program.weights[name] for name in names)))
    with module.context, ir.Location.unknown():
        runtime_calls.declare_runtime(module, bool(program.target.gpu))
        for top in [op.operation for op in module.body.operations]:
            if top.name == "memref.global" and top.attributes["sym_name"].value in offsets:
                top.erase()
                continue
            section = None
            for op in mlir.find(top, {"memref.get_global"}):
                if (offset := offsets.get(op.attributes["name"].value)) is not None:
                    if program.target.gpu:  # which holds the section in pieces
                        with ir.InsertionPoint(op):
                            memory, offset = _on_device(top, offset), 0
                    else:
                        memory = section = section if section is not None else _section(top)
                    with ir.InsertionPoint(op):
                        placed = runtime_calls.view(
                            memory, arith.index_constant(offset), op.result.type
                        )
                    op.result.replace_all_uses_with(placed)
                    op.erase()
