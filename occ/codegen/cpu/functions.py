"""The function of each kernel, emitted once however many nodes compute the same thing."""

from occ.codegen.common import payload
from occ.codegen.common.code import Code, buffer_type
from occ.codegen.common.runtime_calls import pointer_type
from occ.codegen.cpu.kernel import emit_kernel
from occ.codegen.cpu.plain import emit_plain
from occ.codegen.cpu.updates import emit_update
from occ.errors import OccError
from occ.ir import mlir
from occ.ir.graph import Compute, Kernel, Update
from occ.ir.mlir import Module, ir
from occ.ir.names import UniqueNames
from occ.ir.outline import Outline, outline
from occ.schedule.kernels import scheduled
from occ.schedule.nest import Nest
from occ.targets import TargetArch


class KernelFunctions:
    """A function takes the context, the operands' buffers, the result's, and then the symbols."""

    def __init__(
        self, module: Module, names: UniqueNames, target: TargetArch, vectorize: bool
    ) -> None:
        self._module, self._names, self._target, self._vectorize = module, names, target, vectorize
        self._emitted: dict[tuple, str] = {}

    @property
    def count(self) -> int:
        return len(self._emitted)

    def function_for(self, node: Kernel | Compute | Update) -> tuple[str, Outline]:
        outlined = outline(node)
        if outlined.key not in self._emitted:
            kind = "update" if isinstance(node, Update) else "loops"
            name = self._names.take(node.name if isinstance(node, Kernel) else kind)
            self._emitted[outlined.key] = name
            if self._vectorize and isinstance(node, Compute) and not node.schedule:
                node = scheduled(node, self._target)  # a copy that the memory plan needs
            self._emit(name, node, outlined)
        return self._emitted[outlined.key], outlined

    def _emit(self, name: str, node: Kernel | Compute | Update, outlined: Outline) -> None:
        tensors = (*outlined.operands, *node.results)
        types = [
            pointer_type(),
            *map(buffer_type, tensors),
            *[ir.IndexType.get()] * len(outlined.symbols),
        ]
        with ir.InsertionPoint(self._module.body):
            op = mlir.function(name, types)
        op.attributes["no_inline"] = ir.UnitAttr.get()
        with ir.InsertionPoint(block := mlir.add_block(op, types)):
            code = Code(self._target, payload.emit)
            code.values.update(zip((*tensors, *outlined.symbols), list(block.arguments)[1:]))
            names = ["context", *["operand"] * len(outlined.operands), "result"]
            for value, label in zip(block.arguments, [*names, *map(str, outlined.symbols)]):
                mlir.named(value, label)
            if isinstance(node, Update):
                emit_update(code, node, **node.schedule if self._vectorize else {"kind": "plain"})
            elif self._vectorize:
                emit_kernel(code, node)
            elif isinstance(node, Compute):
                emit_plain(code, Nest.of(node))
            else:
                raise OccError(f"kernel '{node.name}' is fused, so it needs vectorize = true")
            mlir.create("func.return")
