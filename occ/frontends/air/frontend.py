"""From the text of a GPU program to a Program that holds it as MLIR."""

import re
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path

from occ.abi.signature import Signature
from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import move_operations, operations, refusal, resolve
from occ.codegen.gpu.building import replace as replace_op
from occ.codegen.gpu.entry import Entry
from occ.errors import OccError, UsageError
from occ.frontends.air.channels import attach_channels
from occ.frontends.air.parser import Respelt, as_written, respell
from occ.frontends.common import interface, parsing
from occ.frontends.common.protocol import Choices, Frontend, Text
from occ.ir import mlir
from occ.ir.linalg.symbols import referenced_symbols
from occ.ir.mlir import Module, Operation, PassManager, ir
from occ.ir.program import GPU_MARK, GPU_PROGRAM, Program
from occ.targets import TargetArch

_DIALECTS = {"air", "amdgpu", "gpu", "llvm", "nvgpu", "nvvm", "rocdl"}
_DIALECTS |= set(parsing.DIALECTS) - {"bufferization", "ml_program", "tensor"}
_POSITION = re.compile(r'"-":(\d+):(\d+)')


class AIRFrontend(Frontend):
    kind = GPU_PROGRAM

    def translate(self, source: Text, target: TargetArch, choices: Choices) -> Program:
        text, path = source.text, source.path
        assert isinstance(text, str), "bytecode is never taken for a GPU program"
        if choices.precision not in (None, "f32") or choices.quantize:
            raise UsageError(f"{path}: a GPU program computes in the types that it is written with")
        module = _parse(text, path)
        with module.context, ir.Location.unknown():
            _check_support(module)
            attach_channels(module)
            # While each body is still a function, in which alone its affine symbols are valid.
            PassManager.parse("builtin.module(lower-affine)").run(module.operation)
            for op in mlir.find(module.operation, air.HIERARCHY):
                _unwrap(op)
            for op in mlir.find(module.operation, {"scf.execute_region"}):
                _inline_execute(op)
            stem = path.stem.encode(errors="replace").decode()
            module.operation.attributes[GPU_MARK] = ir.StringAttr.get(stem)
            return Program(module, _signature(module, path, choices), target)


def _check_support(module: Module) -> None:
    for op in mlir.walk(module.operation):
        if (dialect := op.name.partition(".")[0]) not in _DIALECTS:
            raise refusal(op, f"a GPU program cannot use the dialect '{dialect}'")
        if op.name == "gpu.launch_func" and _is_lowered(op):
            raise refusal(op, "the kernel must be a gpu.func, and this one is already lowered")


def _signature(module: Module, path: Path, choices: Choices) -> Signature:
    """Marks the entry. A file with none has an empty signature, and cannot be linked."""
    if (function := _find_entry(module, path, choices.entry)) is None:
        return Signature((), ())
    inputs, results = interface.describe(function, path)
    inputs = interface.fix_sizes(inputs, choices.shapes, choices.dims, path)
    arguments = function.regions[0].blocks[0].arguments
    written = [i for i, argument in enumerate(arguments) if memory.may_write(argument)]
    Entry.mark(function, written)
    results = [
        replace(spec, shape=tuple(d if isinstance(d, int) else "?" for d in spec.shape))
        for spec in results
    ]
    return Signature(tuple(inputs), (*results, *(inputs[position] for position in written)))


def _is_lowered(launch: Operation) -> bool:
    module, _ = launch.attributes["kernel"].value
    is_binary = resolve(launch, ir.FlatSymbolRefAttr.get(module)).name == "gpu.binary"
    return is_binary or resolve(launch, launch.attributes["kernel"]).name != "gpu.func"


class _Places:
    """Turns MLIR's positions, in bytes of the respelt text, into those of the file."""

    def __init__(self, text: str, respelt: Respelt) -> None:
        self.respelt, self.new_text = respelt, "".join(respelt.pieces)
        self.old_lines, self.new_lines = _line_starts(text), _line_starts(self.new_text)

    def find(self, location: ir.Location) -> tuple[int, int] | None:
        if not (position := _POSITION.search(str(location))):
            return None
        line, column = int(position[1]), int(position[2])
        if not 0 < line <= len(self.new_lines):
            return None
        start = self.new_lines[line - 1]
        before = self.new_text[start : start + column].encode()[: column - 1]
        offset = self.respelt.origin(start + len(before.decode(errors="ignore")))
        line = bisect_right(self.old_lines, offset)
        return line, offset - self.old_lines[line - 1] + 1


def _line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer("\n", text))]


def _parse(text: str, path: Path) -> Module:
    places, context = _Places(text, respell(text, path)), mlir.new_context()
    context.allow_unregistered_dialects = True
    try:
        module = Module.parse(places.new_text, context)
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        place = "".join(f":{number}" for number in places.find(first.location) or ())
        raise OccError(f"{path}{place}: {as_written(first.message.splitlines()[0])}") from None
    name = str(path).encode(errors="replace").decode()
    for op in mlir.walk(module.operation):
        if position := places.find(op.location):
            op.location = ir.Location.file(name, *position, context=context)
    return module


def _unwrap(op: Operation) -> None:
    """Leaves the form that `occ.codegen.gpu.air` describes."""
    function = op.regions[0].blocks[0].operations[0].operation
    if len(function.regions[0].blocks) > 1:
        raise refusal(op, f"the body of an {op.name} must be one block", "use scf for control flow")
    body, operands = function.regions[0].blocks[0], list(op.operands)
    arguments = list(body.arguments)
    rank = len(arguments) - len(operands)
    with ir.InsertionPoint(op), op.location:
        plain = air.create(op.name, operands[:rank], function.attributes["sym_name"].value)
    for argument, value in zip(arguments, [*air.body(plain).arguments, *operands]):
        argument.replace_all_uses_with(value)
    move_operations(list(body.operations)[:-1], ir.InsertionPoint(air.body(plain)))
    op.erase()


def _inline_execute(op: Operation) -> None:
    if len(op.regions[0].blocks) == 1:
        *ops, end = operations(air.body(op))
        move_operations(ops, ir.InsertionPoint(op))
        replace_op(op, *end.operands)


def _find_entry(module: Module, path: Path, wanted: str | None) -> Operation | None:
    """@main, or else the one public function that nothing calls."""
    functions = parsing.defined_functions(module)
    if wanted or "main" in functions:
        return parsing.find_entry(module, path, wanted)
    called = {name for op in module.body.operations for name in referenced_symbols(op.operation)}
    roots = [
        function
        for name, function in functions.items()
        if name not in called and "sym_visibility" not in function.attributes
    ]
    return roots[0] if len(roots) == 1 else None
