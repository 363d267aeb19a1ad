"""Refuses the operations of upstream's dialects that a compiled model cannot have."""

from pathlib import Path

from occ.errors import OccError
from occ.frontends.common.parsing import DIALECT_HINT, DIALECTS, NO_PASS
from occ.frontends.mlir.buffers import may_write
from occ.ir import mlir
from occ.ir.linalg.locations import line_and_column
from occ.ir.linalg.symbols import referenced_symbols
from occ.ir.mlir import Module, Operation, ir

_STATE = "a compiled model keeps no state between runs"


def check_supported(module: Module, entry: Operation, path: Path) -> None:
    """Looks only at what the entry can reach."""
    symbols, pending, seen = ir.SymbolTable(module.operation), [entry], set[str]()
    while pending:
        for op in mlir.walk(function := pending.pop()):
            if refusal := _refusal(op, symbols):
                raise OccError(f"{path}{line_and_column(op.location)}: {refusal[0]}", refusal[1])
        names = {name for name in referenced_symbols(function) if name in symbols} - seen
        pending += [symbols[name].operation for name in sorted(names)]
        seen |= names


def _refusal(op: Operation, symbols: ir.SymbolTable) -> tuple[str, str | None] | None:
    if (dialect := op.name.partition(".")[0]) in ("stablehlo", "tosa"):
        return f"{op.name} {NO_PASS}", None
    if dialect not in DIALECTS:
        return f"occ does not read the dialect '{dialect}'", DIALECT_HINT
    if op.name == "vector.print":
        return "vector.print: a compiled model cannot print", "return the value"
    if op.name.startswith("ml_program.global_store"):
        return f"{op.name}: {_STATE}", "pass the value in and return it"
    if op.name in ("func.call", "func.constant"):
        name = op.attributes["callee" if op.name == "func.call" else "value"].value
        if not len(symbols[name].regions[0].blocks):
            return f"@{name} is declared but not defined", "give it a body in this file"
    if op.name == "memref.get_global":
        name = op.attributes["name"].value
        if may_write(op.result, symbols):
            return f"@{name} may be written, and {_STATE}", "make it an argument"
        if "initial_value" not in symbols[name].attributes:
            return f"@{name} is declared but not defined", "give it a value in this file"
    return None
