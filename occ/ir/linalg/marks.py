"""The attributes that carry what upstream MLIR has no words for. Stored dumps rely on them."""

from collections.abc import Iterable
from typing import Any

from occ.errors import OccError
from occ.ir.graph import Schedule
from occ.ir.mlir import Operation, from_attribute, ir, to_attribute

# On the entry's arguments and results.
NAME = "occ.name"
DIMS = "occ.dims"  # a name for each `?`
DTYPE = "occ.dtype"  # ONNX's number, where the signless type does not imply it

# On functions.
KERNEL = "occ.kernel"  # holds the kernel's name if the function could not have it
FOREIGN = "occ.foreign"
CORE_ML = "occ.core_ml"  # a declaration whose calls stand for `Prediction` nodes
DRAW = "occ.draw"  # "seeded" or "unseeded": a declaration whose calls stand for `Draw` nodes

# On operations.
SOURCES = "occ.sources"
SCHEDULE = "occ.schedule"  # also on a kernel's function
ROLE = "occ.role"
MAY_ROUND = "occ.may_round"
UNSIGNED = "occ.unsigned"  # the result's elements are unsigned
SIZE = "occ.size"  # names the symbol that an index_cast or a draw defines
SIGNED = "occ.signed"  # that symbol may be negative
SIZES = "occ.sizes"  # {symbol = [tensor, axis]}: the dimensions known once a region has run
COUNTER = "occ.counter"  # names the first value that an scf.while carries
UPDATE = "occ.update"  # the depth of an scf.for nest that only stores elements
SHOWN = "occ.shown"  # the value fills a `{}` in the message of the next cf.assert
EXACT = "occ.exact"  # an arith.truncf whose operand needs no rounding
POSITIVE = "occ.positive"  # a division whose divisor is taken to be positive


def strings(texts: Iterable[str]) -> ir.Attribute:
    return ir.ArrayAttr.get([ir.StringAttr.get(text) for text in texts])


def write_schedule(op: Operation, schedule: Schedule) -> None:
    if schedule:
        op.attributes[SCHEDULE] = to_attribute(schedule)


def read_schedule(op: Operation) -> Schedule:
    if SCHEDULE not in op.attributes:
        return {}
    if not isinstance(schedule := from_attribute(op.attributes[SCHEDULE]), dict):
        raise OccError(f"{SCHEDULE} must be a dictionary, not {op.attributes[SCHEDULE]}")
    return schedule


def flag(op: Operation, name: str) -> None:
    op.attributes[name] = ir.UnitAttr.get()


def find(attributes: Any, name: str, kind: type) -> Any:
    """The attribute of that name, or None if it is missing or of another kind."""
    return found if name in attributes and isinstance(found := attributes[name], kind) else None


def text(attributes: Any, name: str) -> str | None:
    found = find(attributes, name, ir.StringAttr)
    return None if found is None else found.value


def texts(attributes: Any, name: str) -> tuple[str, ...]:
    found = find(attributes, name, ir.ArrayAttr) or ()
    return tuple(item.value for item in found if isinstance(item, ir.StringAttr))
