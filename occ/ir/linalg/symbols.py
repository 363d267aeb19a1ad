"""Moves and copies functions and globals between modules."""

from collections.abc import Callable, Iterator

from occ.ir import mlir
from occ.ir.mlir import Module, Operation, ir


def move_symbols(source: Module, destination: Module, rename: Callable[[str], str]) -> None:
    """Empties `source` into `destination`, as private symbols under new, unique names."""
    ops = sorted(source.body.operations, key=lambda op: op.attributes["sym_name"].value)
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


def referenced_symbols(op: Operation) -> Iterator[str]:
    """The names of the functions and globals that `op` or anything in it refers to."""
    for inner in (op, *mlir.walk(op)):
        if inner.name == "arith.constant":
            continue  # the bindings cannot give an attribute of complex numbers
        for position in range(len(inner.attributes)):
            if isinstance(attribute := inner.attributes[position].attr, ir.FlatSymbolRefAttr):
                yield attribute.value


def copy_symbols(names: list[str], table: ir.SymbolTable, destination: Module) -> None:
    """Copies those symbols, and all that they refer to, as private ones."""
    copied: set[str] = set()
    while names:
        if (name := names.pop()) in copied or name not in table:
            continue
        copied.add(name)
        copy = table[name].operation.clone(ir.InsertionPoint(destination.body)).operation
        copy.attributes["sym_visibility"] = ir.StringAttr.get("private")
        names += referenced_symbols(copy)
