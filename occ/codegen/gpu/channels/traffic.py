"""A dry run of a launch, which follows only how many elements each channel holds."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import product

from occ.codegen.gpu import air
from occ.codegen.gpu.building import ancestors, constant_of, defining_op, operations, refusal
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Value

Number = Callable[[], int]
Step = Callable[[], None]
Queue = tuple[str, tuple[int, ...]]  # a channel, and the place of one of its receivers

_MAX_STEPS = 2_000_000
_COMPARISONS = (operator.eq, operator.ne, *[operator.lt, operator.le, operator.gt, operator.ge] * 2)
_FUNCTIONS: dict[str, Callable[..., int]] = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul},
    **{"andi": operator.and_, "ori": operator.or_, "xori": operator.xor},
    **{"minsi": min, "minui": min, "maxsi": max, "maxui": max},
    **{"divui": operator.floordiv, "floordivsi": operator.floordiv, "remui": operator.mod},
    **dict.fromkeys(("index_cast", "index_castui", "extsi", "extui"), int),
    "divsi": lambda a, b: math.trunc(a / b),
    "remsi": lambda a, b: int(math.fmod(a, b)),
    "ceildivsi": lambda a, b: -(-a // b),
    "select": lambda condition, a, b: a if condition else b,
}


@dataclass
class Starved(Exception):
    get: Operation


@dataclass
class Traffic:
    is_descending: bool  # the order of the tiles that take turns
    capacities: Counter[str] = field(default_factory=Counter)  # a queue starts afresh when empty
    in_turns: dict[Operation, None] = field(default_factory=dict)  # herds whose tiles share a queue


def follow(launch: Operation, is_descending: bool = False) -> Traffic:
    run = _DryRun(launch, Traffic(is_descending))
    run.start()
    return run.traffic


class _DryRun:
    """The code is first turned into closures, since reading the IR at every step would be slow."""

    def __init__(self, launch: Operation, traffic: Traffic) -> None:
        self.traffic, self._launch = traffic, launch
        transfers = mlir.find(launch, air.TRANSFERS)
        self._relevant = {outer for op in transfers for outer in (op, *ancestors(op))}
        self._counters: dict[Value, list[int]] = {x: [0] for x in air.body(launch).arguments}
        self._numbers: dict[Value, Number] = {}
        self._heads, self._tails = Counter[Queue](), Counter[Queue]()
        self._tile: tuple[Operation, tuple[int, ...]] | None = None
        self._users: dict[Queue, tuple[int, ...]] = {}  # within this run of a herd
        self._steps = 0

    def start(self) -> None:
        body, ids = self._block(air.body(self._launch)), air.body(self._launch).arguments
        matter = [(x, size) for x, size in zip(ids, self._launch.operands) if x in self._numbers]
        sizes = [range(self._number(size, self._launch)()) for _, size in matter]
        for point in product(*sizes):
            self._set([self._counters[x] for x, _ in matter], point)
            self._heads, self._tails = Counter(), Counter()
            body()

    def _block(self, block: Block) -> Step:
        steps = [self._step(op) for op in operations(block) if op in self._relevant]

        def run() -> None:
            for step in steps:
                step()

        return run

    def _step(self, op: Operation) -> Step:
        if op.name in air.TRANSFERS:
            return self._transfer(op)
        if op.name == "scf.if":
            holds = self._number(op.operands[0], op)
            sides = [self._block(region.blocks[0]) for region in op.regions if len(region.blocks)]
            return lambda: sides[0]() if holds() else sides[1]() if len(sides) > 1 else None
        if op.name not in ("scf.for", air.SEGMENT, air.HERD):
            raise refusal(op, f"a channel cannot be used inside {op.name}")
        ids = list(air.body(op).arguments)[: 1 if op.name == "scf.for" else None]
        cells = [self._counters.setdefault(x, [0]) for x in ids]
        bounds = [
            self._number(x, op) for x in list(op.operands)[: 3 if op.name == "scf.for" else None]
        ]
        body, kind = self._block(air.body(op)), op.name

        def run() -> None:
            numbers = [bound() for bound in bounds]
            ranges = [range(*numbers)] if kind == "scf.for" else list(map(range, numbers))
            if kind == air.HERD:  # whose first index varies fastest
                self._users.clear()
                points = [point[::-1] for point in product(*ranges[::-1])]
                for point in points[:: -1 if self.traffic.is_descending else 1]:
                    self._set(cells, point)
                    self._tile = op, point
                    body()
                self._tile = None
                return
            for point in zip(*ranges) if kind == "scf.for" else product(*ranges):
                self._set(cells, point)
                body()

        return run

    def _set(self, cells: Iterable[list[int]], numbers: Iterable[int]) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            cause = f"this launch takes over {_MAX_STEPS:,} steps around its channels"
            raise refusal(self._launch, f"{cause}, which is too many to pair them up")
        for cell, number in zip(cells, numbers):
            cell[0] = number

    def _transfer(self, op: Operation) -> Step:
        end, is_put = air.End.of(op), op.name == air.PUT
        indices = [self._number(x, op) for x in end.indices]
        sizes = [self._number(x, op) for x in end.lists[1]]
        if not sizes and not end.memref.type.has_static_shape:
            raise refusal(op, f"{op.name} of a memref of unknown size needs its sizes")
        whole = 1 if sizes else math.prod(end.memref.type.shape)

        def run() -> None:
            place, count = (
                [index() for index in indices],
                math.prod((x() for x in sizes), start=whole),
            )
            if not all(0 <= x < size for x, size in zip(place, end.extents)):
                raise refusal(op, f"@{end.channel} has no index {place}")
            ranges = [
                range(n) if is_all else [x] for x, n, is_all in zip(place, end.shape, end.spreads)
            ]
            for receiver in product(*ranges):
                self._move(op, (end.channel, receiver), count, is_put)

        return run

    def _move(self, op: Operation, queue: Queue, count: int, is_put: bool) -> None:
        if self._tile and self._users.setdefault(queue, self._tile[1]) != self._tile[1]:
            self.traffic.in_turns[self._tile[0]] = None
        (self._tails if is_put else self._heads)[queue] += count
        capacities, head, tail = self.traffic.capacities, self._heads[queue], self._tails[queue]
        capacities[queue[0]] = max(capacities[queue[0]], tail)
        if head > tail:
            raise Starved(op)
        if head == tail:
            self._heads[queue] = self._tails[queue] = 0

    def _number(self, value: Value, user: Operation) -> Number:
        if value not in self._numbers:
            self._numbers[value] = self._computed(value, user)
        return self._numbers[value]

    def _computed(self, value: Value, user: Operation) -> Number:
        if (cell := self._counters.get(value)) is not None:
            return lambda: cell[0]
        if (constant := constant_of(value)) is not None:
            return lambda: constant
        op = defining_op(value)
        name = op.name.removeprefix("arith.") if op else ""
        if not op or name not in (*_FUNCTIONS, "cmpi"):
            cause = "which channels are used, how often and for how much must follow from constants"
            raise refusal(user, f"{cause} and indices, and here it depends on more")
        function = _FUNCTIONS.get(name) or _COMPARISONS[op.attributes["predicate"].value]
        operands, known = [self._number(x, user) for x in op.operands], [-1, 0]

        def compute() -> int:
            if known[0] != self._steps:  # or shared parts would take exponential time
                try:
                    known[:] = self._steps, function(*(operand() for operand in operands))
                except (ZeroDivisionError, ValueError):
                    raise refusal(op, "this divides by zero") from None
            return known[1]

        return compute
