"""Emits payloads, loads and stores, an element or a vector at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from occ.abi.element_types import FLOAT16
from occ.codegen.common.code import Code, storage_type
from occ.ir import arith, index, mlir
from occ.ir.conversions import Conversion
from occ.ir.index import Dim, Expr, Lookup
from occ.ir.mlir import Value, ir
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, IndexValue, Load, Op, Scalar, is_op, less
from occ.ir.semantics import BOOL, F64, I32, I64, U8
from occ.schedule.tuning import MAX_SHUFFLED_STRIDE

_LANE_POSITION = 1 << 30


@dataclass(frozen=True)
class Lanes:
    """A vector of `count` steps of a loop, told apart by the variable `lane`."""

    count: int
    active: Dim | None = None  # if set, only so many of the first lanes may touch memory
    guard: Scalar | None = None  # if set, only the lanes where it holds

    @property
    def lane(self) -> Dim:
        return index.var(_LANE_POSITION, self.count)

    def first(self, active: Dim) -> "Lanes":
        return replace(self, active=None if index.is_nonnegative(active - self.count) else active)


def emit(code: Code, x: Scalar, lanes: Lanes | None = None) -> Value:
    """The value of `x`: a vector if `lanes` is given."""
    if isinstance(x, Const):
        return code.constant(x.value, x.dtype, lanes.count if lanes else None)
    key = (x, lanes)
    if (value := code.values.get(key)) is None:
        if lanes and lanes.lane not in x.leaves and not (lanes.guard is not None and x.loads):
            value = broadcast(emit(code, x), lanes.count)
        elif isinstance(x, IndexValue):
            value = _index_value(code, x.indices[0], lanes)
        elif isinstance(x, Load):
            value = _load(code, x, lanes)
        elif isinstance(x, Conversion):
            value = _conversion(code, x, lanes)
        else:
            assert isinstance(x, Op)
            value = _when(code, x, lanes) if x.op == "when" else _operation(code, x, lanes)
        code.values[key] = value
    return value


def give(code: Code, x: Scalar, lanes: Lanes | None, value: Value) -> None:
    """Makes `value` stand for `x` in the current scope."""
    code.values[x, lanes] = value


def broadcast(value: Value, count: int) -> Value:
    return mlir.value("vector.broadcast", [value], ir.VectorType.get([count], value.type))


def shuffle(vector: Value, lanes: Sequence[int], other: Value | None = None) -> Value:
    """The lanes of `other`, if there is one, are numbered after those of `vector`."""
    result = ir.VectorType.get([len(lanes)], vector.type.element_type)
    chosen = ir.DenseI64ArrayAttr.get(list(lanes))
    return mlir.value(
        "vector.shuffle", [vector, vector if other is None else other], result, mask=chosen
    )


def store(code: Code, target: Load, value: Value, lanes: Lanes | None = None) -> None:
    buffer, offset = code.values[target.tensor], target.offset
    if target.dtype == BOOL:
        value = arith.operation("cast", BOOL, U8, [value])
    if lanes is None:
        mlir.create("memref.store", [value, buffer, code.index(offset)])
    elif index.coefficient(offset, lanes.lane) != 1:
        offsets = _index_value(code, offset, lanes)
        mlir.create("vector.scatter", [buffer, code.index(0), offsets, mask(code, lanes), value])
    elif lanes.active is None:
        mlir.create("vector.store", [value, buffer, code.index(offset - lanes.lane)])
    else:
        start = code.index(offset - lanes.lane)
        mlir.create("vector.maskedstore", [buffer, start, mask(code, lanes), value])


def prefetch(code: Code, buffer: Value, offset: Dim, locality: int, write: bool = False) -> None:
    """A hint, which may point anywhere. `locality` is 3 for the first-level cache, 2 the second."""
    mlir.create(
        "memref.prefetch",
        [buffer, code.index(offset)],
        isWrite=ir.BoolAttr.get(write),
        localityHint=ir.IntegerAttr.get(ir.IntegerType.get_signless(32), locality),
        isDataCache=ir.BoolAttr.get(True),
    )


def hidden(value: Value, register: str, in_order: bool = False) -> Value:
    """The value, through empty assembly that LLVM cannot see into.

    `register` is its constraint. Those that are `in_order` are computed as they were emitted.
    """
    text = {"asm_string": "", "constraints": f"={register},0"}
    attributes: dict[str, ir.Attribute] = {
        name: ir.StringAttr.get(part) for name, part in text.items()
    }
    attributes |= {"has_side_effects": ir.UnitAttr.get()} if in_order else {}
    return mlir.value("llvm.inline_asm", [value], value.type, **attributes)


def mask(code: Code, lanes: Lanes) -> Value:
    count, active = lanes.count, lanes.count if lanes.active is None else lanes.active
    if not isinstance(active, Expr):
        value = code.constant(np.arange(count) < active, BOOL, count)
    elif (value := code.values.get((active, count))) is None:
        clamped = code.index(index.maximum(index.minimum(active, count), 0))
        limit = broadcast(mlir.value("arith.index_cast", [clamped], arith.type_of(I32)), count)
        steps = code.constant(np.arange(count), I32, count)
        value = code.values[active, count] = arith.operation("lt", I32, BOOL, [steps, limit])
    if lanes.guard is None:
        return value
    guard = emit(code, lanes.guard, replace(lanes, guard=None))
    return arith.operation("and", BOOL, BOOL, [value, guard])


def combine(code: Code, op: str, dtype: np.dtype, a: Value, b: Value) -> Value:
    """A binary operation on values, with the meaning that `occ.ir.semantics` gives it."""
    return _Defined(code, dtype, arith.lanes_of(a)).apply(op, dtype, [a, b])


def multiply_add(code: Code, dtype: np.dtype, a: Value, b: Value, c: Value) -> Value:
    return _Defined(code, dtype, arith.lanes_of(a)).apply("fma", dtype, [a, b, c])


def _index_value(code: Code, x: Dim, lanes: Lanes | None) -> Value:
    if lanes is None:
        return code.int64(x)
    if not isinstance(x, Expr):
        return code.constant((x + 2**63) % 2**64 - 2**63, I64, lanes.count)
    if isinstance(x, Lookup):
        return emit(code, x.value, lanes)
    if lanes.lane not in x.leaves and not _is_guarded_lookup(x, lanes):
        return broadcast(_index_value(code, x, None), lanes.count)
    if (value := code.values.get((x, lanes))) is None:
        if x is lanes.lane:
            return code.constant(np.arange(lanes.count), I64, lanes.count)
        value = code.values[x, lanes] = code.arithmetic(x, lambda y: _index_value(code, y, lanes))
    return value


def _is_guarded_lookup(x: Dim, lanes: Lanes) -> bool:
    return lanes.guard is not None and isinstance(x, Expr) and bool(x.lookups)


def _load(code: Code, load: Load, lanes: Lanes | None) -> Value:
    stored = storage_type(load.dtype)
    if lanes is None:
        buffer = code.values[load.tensor]
        value = mlir.value("memref.load", [buffer, code.index(load.offset)], arith.type_of(stored))
    else:
        value = _load_vector(code, load, lanes)
    if load.dtype != BOOL:
        return value
    return arith.operation("ne", U8, BOOL, [value, code.constant(0, U8, arith.lanes_of(value))])


def _load_vector(code: Code, load: Load, lanes: Lanes) -> Value:
    buffer, offset, stored = code.values[load.tensor], load.offset, storage_type(load.dtype)
    result = arith.type_of(stored, lanes.count)
    stride = None if _is_guarded_lookup(offset, lanes) else index.coefficient(offset, lanes.lane)
    is_safe = lanes == Lanes(lanes.count) or index.is_within(offset, load.tensor.size)

    def element(at: Dim) -> Value:
        return mlir.value("memref.load", [buffer, code.index(at)], arith.type_of(stored))

    def contiguous() -> list[Value]:
        start = code.index(offset - lanes.lane * (stride if stride is not None else 0))
        if is_safe:
            return [mlir.value("vector.load", [buffer, start], result)]
        zeros, wanted = code.constant(0, stored, lanes.count), _load_mask(code, lanes, stored)
        return [mlir.value("vector.maskedload", [buffer, start, wanted, zeros], result)]

    def gathered() -> list[Value]:
        if is_safe and stride is not None:
            start = offset - lanes.lane * stride
            parts = [element(start + step * stride) for step in range(lanes.count)]
            return [mlir.value("vector.from_elements", parts, result)]
        offsets, zeros = _index_value(code, offset, lanes), code.constant(0, stored, lanes.count)
        operands = [buffer, code.index(0), offsets, mask(code, lanes), zeros]
        return [mlir.value("vector.gather", operands, result)]

    if stride not in (0, 1) and is_safe and (near := _nearby_elements(offset, lanes)):
        return _shuffled(code, load, *near)
    if isinstance(stride, int) and 1 < stride <= MAX_SHUFFLED_STRIDE and lanes.guard is None:
        return _strided(code, load, stride, Lanes(lanes.count) if is_safe else lanes)
    if stride == 0 and is_safe:
        return broadcast(element(offset), lanes.count)
    if isinstance(stride, Expr) and index.is_nonnegative(1 - stride):
        # A dimension that may turn out to be broadcast seldom is.
        return code.branch(emit(code, less(0, stride)), contiguous, gathered, [result])[0]
    return (contiguous() if stride == 1 else gathered())[0]


def _load_mask(code: Code, lanes: Lanes, dtype: np.dtype) -> Value:
    """The mask, in a form that LLVM 22 compiles rightly for AVX.

    LLVM splits a load that is wider than a register. If it then finds that one part's mask is
    constant, it loads that part whole, or aborts. So the mask is hidden from it, by an exclusive or
    with a false that comes out of empty assembly.
    """
    features = code.target.features
    is_split = "avx" in features and "avx512f" not in features and lanes.count * dtype.itemsize > 32
    if not is_split or (lanes.guard is None and not isinstance(lanes.active, Expr)):
        return mask(code, lanes)
    zero = code.constant(0, I32)
    false = broadcast(arith.operation("ne", I32, BOOL, [hidden(zero, "r"), zero]), lanes.count)
    return arith.operation("xor", BOOL, BOOL, [mask(code, lanes), false])


def _nearby_elements(offset: Dim, lanes: Lanes) -> tuple[Dim, list[int]] | None:
    """A start and each lane's fixed distance from it, if two vectors hold all the elements."""
    if lanes.guard is not None or not isinstance(offset, Expr) or offset.lookups:
        return None
    first = Rewriter([(lanes.lane, 0)]).dim(offset)
    distances = []
    for lane in range(lanes.count):
        distance = Rewriter([(lanes.lane, lane)]).dim(offset) - first
        if isinstance(distance, Expr) or abs(distance) >= 2 * lanes.count:
            return None
        distances.append(distance)
    low = min(distances)
    is_near = max(distances) - low < 2 * lanes.count
    return (first + low, [distance - low for distance in distances]) if is_near else None


def _shuffled(code: Code, load: Load, start: Dim, distances: list[int]) -> Value:
    """The two loads overlap as need be, so that neither reads past the last element."""
    span = max(distances) + 1
    count = min(len(distances), 1 << (span.bit_length() - 1))
    part = arith.type_of(storage_type(load.dtype), count)
    low, high = (
        mlir.value("vector.load", [code.values[load.tensor], code.index(start + skip)], part)
        for skip in (0, span - count)
    )
    return shuffle(low, [x if x < count else x + 2 * count - span for x in distances], high)


def _strided(code: Code, load: Load, stride: int, lanes: Lanes) -> Value:
    """Picks the lanes out of whole vectors, none of which reads past the last active lane."""
    count, start = lanes.count, load.offset - lanes.lane * stride
    flat, span = code.flat(load.tensor), (count - 1) * stride + 1
    found, done = None, 0
    while done < count:
        first = min(done * stride, span - count)
        part = Lanes(count)
        if lanes.active is not None:
            part = part.first((lanes.active - 1) * stride + 1 - first)
        vector = _load_vector(code, flat[start + first + lanes.lane], part)
        places = [lane * stride - first for lane in range(count)]
        picked = [count + at if 0 <= at < count else lane for lane, at in enumerate(places)]
        found = shuffle(vector if found is None else found, picked, vector)
        done = sum(at < count for at in places)
    return found


def _when(code: Code, x: Op, lanes: Lanes | None) -> Value:
    condition, a, b = x.args
    if lanes is None or (lanes.lane not in condition.leaves and lanes.guard is None):
        result = arith.type_of(x.dtype, lanes.count if lanes else None)
        sides = (lambda: [emit(code, a, lanes)]), (lambda: [emit(code, b, lanes)])
        return code.branch(emit(code, condition), *sides, [result])[0]
    chosen = emit(code, condition, lanes)
    values = []
    with code.scope():
        for side, holds in ((a, condition), (b, ~condition)):
            guard = holds if lanes.guard is None else lanes.guard & holds
            # The inner condition may itself read memory, so it is given, not emitted unguarded.
            allowed = emit(code, holds, lanes)
            if lanes.guard is not None:
                allowed = arith.operation("and", BOOL, BOOL, [allowed, mask(code, lanes)])
            give(code, guard, replace(lanes, guard=None), allowed)
            values.append(emit(code, side, replace(lanes, guard=guard)))
    return arith.operation("select", x.dtype, x.dtype, [chosen, *values])


def _conversion(code: Code, x: Conversion, lanes: Lanes | None) -> Value:
    if x.type is not FLOAT16 or x.args[0].dtype == F64 or not code.converts_float16:
        return emit(code, x.expanded, lanes)
    count, half = lanes.count if lanes else None, ir.F16Type.get()
    first = "arith.bitcast" if x.op == "decode" else "arith.truncf"
    narrow = mlir.value(
        first, [emit(code, x.args[0], lanes)], ir.VectorType.get([count], half) if count else half
    )
    last = "arith.bitcast" if x.op == "encode" else "arith.extf"
    return mlir.value(last, [narrow], arith.type_of(x.dtype, count))


def in_every_lane(condition: Value) -> Value:
    if not arith.lanes_of(condition):
        return condition
    kind = ir.Attribute.parse("#vector.kind<and>")
    return mlir.value("vector.reduction", [condition], arith.type_of(BOOL), kind=kind)


def _through_int64(x: Scalar) -> Scalar | None:
    """The float that `x` casts to an int64, and perhaps on to a narrower integer."""
    if is_op(x, "cast") and x.dtype.kind in "iu" and is_op(x.args[0], "cast"):
        x = x.args[0] if x.args[0].dtype == I64 else x
    return (
        x.args[0] if is_op(x, "cast") and x.dtype == I64 and x.args[0].dtype.kind == "f" else None
    )


def _operation(code: Code, x: Op, lanes: Lanes | None) -> Value:
    features = code.target.features
    is_slow = lanes and "avx" in features and "avx512dq" not in features
    if not is_slow or (source := _through_int64(x)) is None:
        return _defined_operation(code, x, lanes)

    def through_int32() -> list[Value]:
        narrow = arith.operation("cast", source.dtype, I32, [emit(code, source, lanes)])
        return [narrow if x.dtype == I32 else arith.operation("cast", I32, x.dtype, [narrow])]

    # AVX converts vectors only to int32, which holds nearly every value that a model casts.
    fits = in_every_lane(emit(code, abs(source) < 2.0**31, lanes))
    types = [arith.type_of(x.dtype, lanes.count if lanes else None)]
    return code.branch(fits, through_int32, lambda: [_defined_operation(code, x, lanes)], types)[0]


def _defined_operation(code: Code, x: Op, lanes: Lanes | None) -> Value:
    args = [emit(code, arg, lanes) for arg in x.args]
    last = x.args[-1]
    is_ordinary = isinstance(last, Const) and bool(
        last.value > 0 if x.op in ("div", "rem") else last.value == last.value
    )
    defined = _Defined(code, last.dtype, lanes.count if lanes else None)
    return defined.apply(x.op, x.dtype, args, is_ordinary)


@dataclass
class _Defined:
    """Gives a value to the cases that MLIR leaves undefined or that trap."""

    code: Code
    source: np.dtype
    lanes: int | None

    def apply(
        self, op: str, dtype: np.dtype, args: Sequence[Value], is_ordinary: bool = False
    ) -> Value:
        """`is_ordinary` says that the last operand is no NaN, and as a divisor is positive."""
        is_float = self.source.kind == "f"
        if op in ("max", "min") and is_float:
            a, b = args
            takes_b = self._test("lt", *((a, b) if op == "max" else (b, a)))
            chosen = self._raw("select", takes_b, b, a)  # one instruction on x86
            if is_ordinary:
                return chosen
            # With `b` as the NaN, LLVM would merge the two selects, and lose that instruction.
            return self._raw("select", self._test("ne", b, b), self._number(np.nan), chosen)
        if op == "fma" and not (is_float and self.code.has_fma):
            return self._raw("add", self._raw("mul", *args[:2]), args[2])
        if op in ("div", "rem") and not is_float and not is_ordinary:
            return self._divide(op, *args)
        if op in ("shl", "shr"):
            count = self._raw("and", args[1], self._number(8 * dtype.itemsize - 1))
            return self._raw(op, args[0], count)
        if op == "cast" and is_float and dtype.kind in "iu":
            return self._saturate(args[0], dtype)
        return arith.operation(op, self.source, dtype, args)

    def _divide(self, op: str, a: Value, b: Value) -> Value:
        zero = self._number(0)
        special = self._test("eq", b, zero)
        if self.source.kind == "i":  # the smallest integer over -1 overflows, and traps
            special = arith.operation(
                "or", BOOL, BOOL, [special, self._test("eq", b, self._number(-1))]
            )
        divisor = self._raw("select", special, self._number(1), b)
        if self.lanes and self.source.itemsize <= 4:
            # No vector unit divides integers, and a float64 quotient of these truncates rightly.
            wide = [arith.operation("cast", self.source, F64, [x]) for x in (a, divisor)]
            exact = arith.operation("div", F64, F64, wide)
            quotient = arith.operation("cast", F64, self.source, [exact])
            rest = self._raw("sub", a, self._raw("mul", quotient, divisor))
            plain = quotient if op == "div" else rest
        else:
            plain = self._raw(op, a, divisor)
        return self._raw("select", special, self._raw("mul", a, b) if op == "div" else zero, plain)

    def _saturate(self, x: Value, dtype: np.dtype) -> Value:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x = self._raw("select", self._test("ne", x, x), self._number(0), x)
        x = self.apply("max", self.source, [x, self._number(low)], is_ordinary=True)
        if dtype.itemsize < 4:
            x = self.apply("min", self.source, [x, self._number(high)], is_ordinary=True)
            return arith.operation(
                "cast", I32, dtype, [arith.operation("cast", self.source, I32, [x])]
            )
        over = self._test("le", self._number(float(high + 1)), x)
        inside = arith.operation("cast", self.source, dtype, [x])
        return arith.operation(
            "select", dtype, dtype, [over, self.code.constant(high, dtype, self.lanes), inside]
        )

    def _number(self, number: float) -> Value:
        return self.code.constant(number, self.source, self.lanes)

    def _raw(self, op: str, *args: Value) -> Value:
        return arith.operation(op, self.source, self.source, args)

    def _test(self, op: str, a: Value, b: Value) -> Value:
        return arith.operation(op, self.source, BOOL, [a, b])
