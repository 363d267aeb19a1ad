"""Calls a Core ML program, with the table of tensors that occ/runtime/c/core_ml_model.c reads."""

from occ.codegen.common import payload
from occ.codegen.common.runtime_calls import address_of, call_runtime, int64_type
from occ.codegen.cpu.frame import Frame
from occ.ir import mlir
from occ.ir.graph import Prediction
from occ.ir.scalar import Tensor, from_index
from occ.ir.semantics import I64
from occ.targets.neural_engine import MAX_RANK

_FILES = 3


def emit_prediction(frame: Frame, node: Prediction) -> None:
    code, tensors = frame.code, (*node.arguments, *node.outputs)
    buffers = [*map(frame.buffer, node.arguments), *map(frame.reserve, node.outputs)]
    table = Tensor(I64, (len(tensors), 2 + MAX_RANK))
    code.values[table] = code.stack_buffer(table)
    for row, (tensor, buffer) in enumerate(zip(tensors, buffers)):
        address, shape = (
            mlir.value("llvm.ptrtoint", [address_of(buffer)], int64_type()),
            tensor.shape or (1,),
        )
        sizes = (frame.evaluate(from_index(size)) for size in (len(shape), *shape))
        for column, word in enumerate((address, *sizes)):
            payload.store(code, table[row, column], word)
    counts = map(code.index, (len(node.arguments) - _FILES, len(node.outputs)))
    call_runtime("occ_predict", frame.context, address_of(code.values[table]), *counts)
