"""Moves functions and globals between modules."""

from collections.abc import Callable

from occ.ir.mlir import Module, ir


def move_symbols(source: Module, destination: Module, rename: Callable[[str], str]) -> None:
    """Empties `source` into `destination`, as private symbols under new, unique names."""
    ops = list(source.body.operations)
    names = [op.attributes["sym_name"].value for op in ops]
    # In two steps, as one's new name may be another's old name.
    for new_names in ([f" {name}" for name in names], list(map(rename, names))):
        for op, name in zip(ops, new_names):
            old = op.attributes["sym_name"].value
            ir.SymbolTable.replace_all_symbol_uses(old, name, source.operation)
            ir.SymbolTable.set_symbol_name(op, name)
    for op in ops:
        op.attributes["sym_visibility"] = ir.StringAttr.get("private")
        destination.body.append(op)
