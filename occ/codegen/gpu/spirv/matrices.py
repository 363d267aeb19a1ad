"""The gpu dialect's matrix operations as cooperative matrices."""

import re
from collections.abc import Mapping, Sequence

from occ.codegen.gpu.building import number
from occ.codegen.gpu.spirv.buffers import Buffer, access
from occ.ir import mlir
from occ.ir.mlir import Operation, Type, Value, ir

_USES = {"A": "MatrixA", "B": "MatrixB", "C": "MatrixAcc"}


def retype(ops: Sequence[Operation]) -> None:
    """Loops and branches carry matrices too, so the values change their types where they stand."""
    if not any(op.name.startswith("gpu.subgroup_mma") for op in ops):
        return
    for op in ops:
        arguments = [x for region in op.regions for block in region.blocks for x in block.arguments]
        for value in *op.results, *arguments:
            if found := re.fullmatch(r'!gpu.mma_matrix<(\w+), "(.)Op">', str(value.type)):
                value.set_type(
                    Type.parse(f"!spirv.coopmatrix<{found[1]}, Subgroup, {_USES[found[2]]}>")
                )


def rewritten(op: Operation, buffers: Mapping[Value, Buffer]) -> Sequence[Value]:
    values, types = list(op.operands), [result.type for result in op.results]
    if op.name == "gpu.subgroup_mma_constant_matrix":
        return mlir.create("spirv.CompositeConstruct", values, types).results
    if op.name == "gpu.subgroup_mma_compute":
        return mlir.create("spirv.KHR.CooperativeMatrixMulAdd", values, types).results
    stored, (buffer, *indices) = values[: 1 - len(types)], values[1 - len(types) :]
    order = "ColumnMajor" if "transpose" in op.attributes else "RowMajor"
    return mlir.create(
        "spirv.KHR.CooperativeMatrixLoad" if types else "spirv.KHR.CooperativeMatrixStore",
        [
            buffers[buffer].at(indices).pointer(),
            *stored,
            number(op.attributes["leadDimension"].value, 32),
        ],
        types,
        matrix_layout=ir.Attribute.parse(f"#spirv.coop_matrix_layout_khr<{order}>"),
        memory_operand=access("NonPrivatePointer"),
    ).results
