"""Branches, and the two forms of loop that a graph is written with."""

from collections.abc import Sequence

from occ.ir.graph import Graph, If, Loop, Update
from occ.ir.index import Dim, Var, leaves, var
from occ.ir.linalg import marks
from occ.ir.linalg.dialects.scalars import alike
from occ.ir.linalg.reader import OpReader, Reader
from occ.ir.linalg.regions import differences, generalise, marked_sizes
from occ.ir.linalg.values import Buffer, Item, Unsupported, retype
from occ.ir.mlir import Block, Operation, ir
from occ.ir.scalar import Scalar, Tensor, const, from_index, when
from occ.ir.semantics import BOOL


def _read_if(reader: Reader, op: Operation) -> Sequence[Item]:
    if reader.place.loops is not None:
        return _read_choice(reader, op)
    is_tensor = [isinstance(result.type, ir.ShapedType) for result in op.results]
    if is_tensor and not any(is_tensor):
        count = len(reader.place.graph.nodes)
        try:
            with reader.inside(loops=()):
                return _read_choice(reader, op)
        except Unsupported:
            del reader.place.graph.nodes[count:]
    graphs: list[Graph] = []
    for region in op.regions:
        with reader.nested() as graph:
            items = reader.read_block(region.blocks[0]) if len(region.blocks) else []
            graph.outputs = _tensors(reader, items, graphs[0].outputs if graphs else None)
        graphs.append(graph)
    first, second = (graph.outputs for graph in graphs)
    outputs, sizes = generalise(reader, first, {**differences(first, second), **marked_sizes(op)})
    reader.add(If(outputs, sizes, reader.scalar(op.operands[0]), *graphs))
    return [tensor if whole else tensor[()] for tensor, whole in zip(outputs, is_tensor)]


def _read_choice(reader: Reader, op: Operation) -> list[Scalar]:
    condition, sides = reader.scalar(op.operands[0]), []
    for region, guard in zip(op.regions, (condition, ~condition)):
        with reader.inside(guards=(*reader.place.guards, guard)):
            sides.append(reader.read_block(region.blocks[0]) if len(region.blocks) else [])
    return [when(condition, *alike(a, b)) for a, b in zip(*sides)]


def _tensors(reader: Reader, items: Sequence[Item], like: Sequence[Tensor] | None) -> list[Tensor]:
    if any(isinstance(item, Buffer) for item in items):
        raise Unsupported
    if like is None:
        return list(map(reader.tensor, items))
    tensors = [reader.tensor(item, other.dtype) for item, other in zip(items, like)]
    if any(tensor.rank != other.rank for tensor, other in zip(tensors, like)):
        raise Unsupported
    return tensors


def _read_while(reader: Reader, op: Operation) -> Sequence[Item]:
    name = marks.text(op.attributes, marks.COUNTER)
    types = [value.type for value in op.operands]
    if name is None or not types or types != [result.type for result in op.results]:
        raise Unsupported
    start, *items = map(reader.item, op.operands)
    if start is not from_index(0) or any(isinstance(item, Scalar) for item in items):
        raise Unsupported
    initial, counter = _tensors(reader, items, None), reader.new_symbol(name)
    before, after = (region.blocks[0] for region in op.regions)
    varying = marked_sizes(op)
    while True:
        carried, sizes = generalise(reader, initial, varying)
        state: list[Item] = [from_index(counter), *carried]
        with reader.nested() as body:
            count, *items = reader.read_block(after, state)
            body.outputs = _tensors(reader, items, carried)
        if (changed := differences(carried, body.outputs)).keys() <= varying.keys():
            break
        varying = {**changed, **varying}
    with reader.nested() as test, reader.inside(loops=(), trusted=True):
        condition, *forwarded = reader.read_block(before, state)
    if count is not from_index(counter + 1) or forwarded != state or test.nodes:
        raise Unsupported
    assert isinstance(condition, Scalar)
    reader.add(Loop(carried, sizes, tuple(initial), counter, condition, body))
    return state


def _read_update(reader: Reader, op: Operation) -> Tensor:
    depth = marks.find(op.attributes, marks.UPDATE, ir.IntegerAttr)
    if depth is None or len(op.results) != 1 or reader.place.loops is not None:
        raise Unsupported
    base = reader.tensor(reader.item(op.operands[3]))
    result, schedule = Tensor(base.dtype, base.shape), marks.read_schedule(op)
    extents: list[Dim] = []
    condition: Scalar = const(True, BOOL)
    with reader.nested() as inside, reader.inside(loops=(), trusted=True):
        while op.name == "scf.for":
            low, extent, step = map(reader.subscript, list(op.operands)[:3])
            if (low, step) != (0, 1) or (extents and reader.item(op.operands[3]) is not result):
                raise Unsupported
            position = from_index(var(len(extents), extent))
            extents.append(extent)
            op = _read_to_last(reader, op.regions[0].blocks[0], [position, result])
        if op.name == "scf.if":
            condition = reader.scalar(op.operands[0])
            if reader.read_block(op.regions[1].blocks[0]) != [result]:
                raise Unsupported
            op = _read_to_last(reader, op.regions[0].blocks[0], [])
    if op.name != "tensor.insert" or reader.item(op.operands[1]) is not result or inside.nodes:
        raise Unsupported
    value, _, *subscripts = op.operands
    if any(reader.size(extent) != extent or _has_loops(extent) for extent in extents):
        raise Unsupported
    target = result[list(map(reader.subscript, subscripts))]
    loops = () if (depth.value, extents) == (0, [1]) else tuple(extents)
    stored = retype(reader.scalar(value), base.dtype)
    reader.add(Update(result, base, loops, condition, target, stored, schedule=schedule))
    return result


def _has_loops(extent: Dim) -> bool:
    return any(isinstance(leaf, Var) for leaf in leaves(extent))


def _read_to_last(reader: Reader, block: Block, arguments: Sequence[Item]) -> Operation:
    """Reads the scalars of a block that ends by yielding its last operation, and returns that."""
    if len(block.operations) < 2:
        raise Unsupported
    *ops, last, terminator = (op.operation for op in block.operations)
    if list(terminator.operands) != list(last.results):
        raise Unsupported
    reader.bind(block.arguments, arguments)
    for op in ops:
        reader.read(op)
    return last


READERS: dict[str, OpReader] = {
    "scf.for": _read_update,
    "scf.if": _read_if,
    "scf.while": _read_while,
}
