"""A product's tile with matrix instructions: each subgroup keeps a part of it."""

from collections.abc import Sequence
from itertools import product

from occ.abi.element_types import FLOAT16, ElementType
from occ.codegen.common.payload import shuffle
from occ.codegen.gpu.building import convert
from occ.codegen.gpu.shapes.register_tiles import Totals, collected, totals_buffer
from occ.codegen.gpu.shapes.staging import Tile
from occ.codegen.gpu.shapes.together import emit_together
from occ.codegen.gpu.shapes.workgroup import Workgroup
from occ.ir import arith, index, mlir
from occ.ir.index import Dim
from occ.ir.mlir import Type, Value, ir
from occ.ir.scalar import Load
from occ.ir.semantics import F32, U16
from occ.schedule.gpu.tilings import Tiling
from occ.targets.matrices import Layout, Matrix, Step


def stepped(number: Dim, steps: Sequence[Step]) -> tuple[Dim, Dim]:
    """The sum of the steps of a number's set bits. Bits that count together make one term."""
    sums: list[Dim] = [0, 0]
    first = 0
    while first < len(steps):
        end = first + 1
        while end < len(steps) and steps[end] == tuple(2 * x for x in steps[end - 1]):
            end += 1
        digit = number // 2**first % 2 ** (end - first)
        sums, first = [total + digit * size for total, size in zip(sums, steps[first])], end
    return sums[0], sums[1]


class _Parts:
    """The instruction-sized parts of a subgroup's share."""

    def __init__(self, code: Workgroup, tiling: Tiling, subgroup: Dim) -> None:
        assert tiling.matrix
        self._code, self._tiling, self._matrix = code, tiling, tiling.matrix
        owner = code.unflatten(subgroup, tiling.owners)
        self._rows, self._columns = (
            [place * share + start for start in range(0, share, unit)]
            for place, share, unit in zip(owner, tiling.share, self._matrix.shape)
        )
        self._origins = list(product(self._rows, self._columns))


class LaneMatrices(_Parts):
    """Where it is known which lane holds what.

    The order of a sum's terms is free, so a lane takes its terms of a whole step from one stretch
    of each row, with a single wide load.
    """

    def __init__(self, code: Workgroup, tiling: Tiling, type: ElementType) -> None:
        assert code.gpu.lanes and tiling.matrix and tiling.matrix.result
        subgroup, self._lane = code.unflatten(
            code.thread, (code.threads // code.gpu.lanes, code.gpu.lanes)
        )
        super().__init__(code, tiling, subgroup)
        self._element = ir.F16Type.get() if type is FLOAT16 else ir.BF16Type.get()
        self._result = tiling.matrix.result
        self._held = 2 ** len(self._result.position)

    def zeros(self) -> list[Value]:
        return [self._code.constant(0, F32, self._held)] * len(self._origins)

    def _fragments(self, tile: Tile, origin: Dim, layout: Layout | None) -> list[Value]:
        """One for each of the instructions that a step takes."""
        assert layout
        code, depth, unit = self._code, self._tiling.depth, self._matrix.shape[2]
        places = [stepped(k, layout.position) for k in range(2 ** len(layout.position))]
        own = sorted({k for _, k in places}, key=lambda k: index.bounds(k)[0])
        lane_steps = sorted(k for _, k in layout.lane if k)
        ranks = [(outer, k and 1 << lane_steps.index(k)) for outer, k in layout.lane]
        line, stretch = stepped(self._lane, ranks)
        first = stretch * (depth // unit * len(own))
        loads = [
            tile(origin + line + outer, first + number * len(own) + own.index(k))
            for number in range(depth // unit)
            for outer, k in places
        ]
        values, count = emit_together(code, loads), len(places)
        vectors = (
            mlir.value("vector.from_elements", values[k : k + count], arith.type_of(U16, count))
            for k in range(0, len(values), count)
        )
        return [
            convert("arith.bitcast", x, ir.VectorType.get([count], self._element)) for x in vectors
        ]

    def multiply(self, sums: Sequence[Value], left: Tile, right: Tile) -> list[Value]:
        down = [self._fragments(left, row, self._matrix.left) for row in self._rows]
        across = [self._fragments(right, column, self._matrix.right) for column in self._columns]
        for k in range(len(down[0])):
            pairs = zip(product(down, across), sums)
            sums = [_instruction(self._matrix, a[k], b[k], total) for (a, b), total in pairs]
        return list(sums)

    def totals(self, sums: Sequence[Value]) -> list[Totals]:
        run = 2 if self._result.position[0] == (0, 1) else 1
        lane, found = stepped(self._lane, self._result.lane), []
        for origin, total in zip(self._origins, sums):
            types = [arith.type_of(F32)] * self._held
            values = list(mlir.create("vector.to_elements", [total], types).results)
            for k in range(0, self._held, run):
                row, column = map(sum, zip(origin, lane, stepped(k, self._result.position)))
                found.append(Totals(row, column, values[k : k + run]))
        return found


def _instruction(matrix: Matrix, a: Value, b: Value, total: Value) -> Value:
    if matrix.name == "mfma":
        i32 = ir.IntegerType.get_signless(32)
        sizes = {name: ir.IntegerAttr.get(i32, size) for name, size in zip("mnk", matrix.shape)}
        return mlir.value("amdgpu.mfma", [a, b, total], total.type, **sizes)
    pairs = list(map(_in_pairs, (a, b, total)))
    shape = mlir.to_attribute(matrix.shape)
    result = mlir.value("nvgpu.mma.sync", pairs, pairs[2].type, mmaShape=shape)
    low, high = (
        mlir.value("vector.extract", [result], arith.type_of(F32, 2), static_position=_position(k))
        for k in range(2)
    )
    return shuffle(low, range(4), high)


def _position(number: int) -> ir.Attribute:
    return ir.DenseI64ArrayAttr.get([number])


def _in_pairs(vector: Value) -> Value:
    """As the nvgpu dialect has a lane's elements: a row for each register."""
    count = vector.type.shape[0] // 2
    rows = mlir.value("ub.poison", [], ir.VectorType.get([count, 2], vector.type.element_type))
    for k in range(count):
        pair = shuffle(vector, [2 * k, 2 * k + 1])
        rows = mlir.value("vector.insert", [pair, rows], rows.type, static_position=_position(k))
    return rows


class OpaqueMatrices(_Parts):
    """Where only the driver knows, and the totals must go through workgroup memory.

    The workgroup has threads enough for the largest subgroups. Of smaller ones, some only fetch.
    """

    def __init__(self, code: Workgroup, tiling: Tiling) -> None:
        self._subgroup = code.bound(
            mlir.value("gpu.subgroup_id", [], ir.IndexType.get()), code.threads
        )
        self._owners = tiling.owners[0] * tiling.owners[1]
        super().__init__(code, tiling, code.clamped(self._subgroup, self._owners))
        (rows, columns, depth), element = self._matrix.shape, f"f{8 * self._matrix.itemsize}"
        shapes = {
            "A": f"{rows}x{depth}x{element}",
            "B": f"{depth}x{columns}x{element}",
            "C": f"{rows}x{columns}xf32",
        }
        self._types = {k: Type.parse(f'!gpu.mma_matrix<{x}, "{k}Op">') for k, x in shapes.items()}

    def zeros(self) -> list[Value]:
        zero = self._code.constant(0, F32)
        return [mlir.value("gpu.subgroup_mma_constant_matrix", [zero], self._types["C"])] * len(
            self._origins
        )

    def _place(self, first: Load, below: Load) -> tuple[list[Value], dict[str, ir.Attribute]]:
        stride = ir.IntegerAttr.get(ir.IndexType.get(), below.offset - first.offset)
        return [self._code.values[first.tensor], self._code.index(first.offset)], {
            "leadDimension": stride
        }

    def _load(self, kind: str, tile: Tile, origin: Dim, k: Dim) -> Value:
        operands, attributes = self._place(tile(origin, k), tile(origin + 1, k))
        attributes |= {"transpose": ir.UnitAttr.get()} if kind == "B" else {}
        return mlir.value("gpu.subgroup_mma_load_matrix", operands, self._types[kind], **attributes)

    def multiply(self, sums: Sequence[Value], left: Tile, right: Tile) -> list[Value]:
        def compute() -> Sequence[Value]:
            unit = self._matrix.shape[2]
            with self._code.loop(self._tiling.depth // unit, sums, "k") as loop:
                down = [self._load("A", left, x, loop.index * unit) for x in self._rows]
                across = [self._load("B", right, x, loop.index * unit) for x in self._columns]
                loop.values = [
                    mlir.value("gpu.subgroup_mma_compute", [a, b, total], total.type)
                    for (a, b), total in zip(product(down, across), loop.values)
                ]
            return loop.values

        has_share = self._code.less(self._subgroup, self._owners)
        return self._code.branch(has_share, compute, lambda: sums, [x.type for x in sums])

    def totals(self, sums: Sequence[Value]) -> list[Totals]:
        code, width = self._code, self._tiling.columns
        buffer = totals_buffer(code, self._tiling, F32)

        def store() -> None:
            for (row, column), total in zip(self._origins, sums):
                start = row * width + column
                operands, attributes = self._place(buffer[start], buffer[start + width])
                mlir.create("gpu.subgroup_mma_store_matrix", [total, *operands], **attributes)

        code.if_less(self._subgroup, self._owners, store)
        return collected(code, self._tiling, buffer)
