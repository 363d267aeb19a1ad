"""A kernel's signature, memory and control flow. A vector is a variable for each element."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.building import operations, refusal, symbol_name
from occ.codegen.gpu.kernels import attributions
from occ.codegen.gpu.metal.expressions import expression, literal, type_name
from occ.ir import mlir
from occ.ir.mlir import Block, Operation, Type, Value, ir

MAX_ARGUMENTS = 31
_PRELUDE = "#include <metal_stdlib>\nusing namespace metal;\n#pragma STDC FP_CONTRACT OFF\n"
_BUILT_INS = {
    "gpu.thread_id": ("uint3", "place", "thread_position_in_threadgroup"),
    "gpu.block_id": ("uint3", "group", "threadgroup_position_in_grid"),
    "gpu.subgroup_id": ("uint", "simd_group", "simdgroup_index_in_threadgroup"),
}
_MATRIX = re.compile(r"!gpu.mma_matrix<8x8x(f\d\d)")


def print_kernel(kernel: Operation) -> str:
    """A whole source file."""
    return _Printer(kernel).text()


def _elements(type_: Type) -> tuple[Type, int]:
    is_vector = isinstance(type_, ir.VectorType)
    return (type_.element_type, math.prod(type_.shape)) if is_vector else (type_, 1)


def _variable_type(type_: Type) -> str:
    if matrix := _MATRIX.match(str(type_)):
        return f"simdgroup_{type_name(Type.parse(matrix[1]))}8x8"
    return type_name(_elements(type_)[0])


def _space(buffer: Value) -> str:
    return "threadgroup" if memory.space_of(buffer.type) == memory.WORKGROUP else "device"


class _Printer:
    def __init__(self, kernel: Operation) -> None:
        self._kernel, self._serial, self._depth = kernel, count(), 1
        self._lines: list[str] = []
        self._names: dict[Value, list[str]] = {}

    def text(self) -> str:
        kernel, body = self._kernel, air.body(self._kernel)
        given = list(body.arguments)[: len(kernel.attributes["function_type"].value.inputs)]
        if len(given) > MAX_ARGUMENTS:
            raise refusal(kernel, f"a Metal kernel takes at most {MAX_ARGUMENTS} arguments")
        parameters = [self._parameter(value, slot) for slot, value in enumerate(given)]
        used = {op.name for op in mlir.walk(kernel)}
        parameters += ["{} {} [[{}]]".format(*x) for name, x in _BUILT_INS.items() if name in used]
        for number, buffer in enumerate(attributions(kernel)[0]):
            name, element = f"shared{number}", type_name(buffer.type.element_type)
            self._line(
                f"threadgroup uint4 {name}_words[{-(-memory.byte_size(buffer.type) // 16)}];"
            )
            self._line(f"threadgroup {element} *{name} = (threadgroup {element} *){name}_words;")
            self._names[buffer] = [name]
        self._block(body)
        head = f"kernel void {symbol_name(kernel)}(\n    " + ",\n    ".join(parameters) + ") {"
        return "\n".join([_PRELUDE, head, *self._lines, "}\n"])

    def _parameter(self, value: Value, slot: int) -> str:
        if memory.is_memref(value):
            self._names[value] = [name := f"tensor{slot}"]
            qualifier = "device" if memory.may_write(value) else "const device"
            return f"{qualifier} {type_name(value.type.element_type)} *{name} [[buffer({slot})]]"
        self._names[value] = [name := f"size{slot}"]  # the low bytes of a word of 64 bits
        return f"constant {type_name(value.type)} &{name} [[buffer({slot})]]"

    def _line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def _braces(self, head: str) -> Iterator[None]:
        self._line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self._line("}")

    def _let(self, type_: str, text: str | None, stem: str = "v") -> str:
        name = f"{stem}{next(self._serial)}"
        self._line(f"{type_} {name}{f' = {text}' if text else ''};")
        return name

    def _define(self, value: Value, texts: Sequence[str | None], stem: str = "v") -> None:
        self._names[value] = [self._let(_variable_type(value.type), x, stem) for x in texts]

    def _of(self, *values: Value) -> list[str]:
        return [name for value in values for name in self._names[value]]

    def _block(self, block: Block, targets: Sequence[Value] = ()) -> None:
        """What it yields goes to `targets`."""
        *ops, end = operations(block)
        for op in ops:
            self._operation(op)
        olds = self._of(*targets)
        types = [_variable_type(x.type) for x in targets for _ in self._names[x]]
        changes = [x for x in zip(olds, self._of(*end.operands), types) if x[0] != x[1]]
        news = [self._let(type_, new) if new in olds else new for _, new, type_ in changes]
        for (old, _, _), new in zip(changes, news):
            self._line(f"{old} = {new};")

    def _operation(self, op: Operation) -> None:
        values, dialect = list(op.operands), op.name.partition(".")[0]
        if op.name == "arith.constant":
            element, size = _elements(op.result.type)
            value = op.attributes["value"]
            numbers = (
                [value.value] if element == op.result.type else [value[k] for k in range(size)]
            )
            self._names[op.result] = [literal(x, element) for x in numbers]
        elif op.name == "ub.poison":
            element, size = _elements(op.result.type)
            self._names[op.result] = [literal(0, element)] * size
        elif dialect in ("arith", "math"):
            self._arithmetic(op)
        elif op.name in ("memref.load", "vector.load"):
            self._load(op, *values)
        elif op.name in ("memref.store", "vector.store"):
            self._store(op, *values)
        elif op.name == "scf.for":
            self._loop(op)
        elif op.name == "scf.if":
            for result in op.results:
                self._define(result, [None] * _elements(result.type)[1])
            for head, region in zip((f"if ({self._of(values[0])[0]})", "else"), op.regions):
                for block in region.blocks:
                    with self._braces(head):
                        self._block(block, list(op.results))
        elif dialect == "vector":
            self._rearrange(op, self._of(*values))
        else:
            self._collective(op, self._of(*values))

    def _arithmetic(self, op: Operation) -> None:
        (result, size), source = _elements(op.results[0].type), _elements(op.operands[0].type)[0]
        operands = [self._names[x] * (size // len(self._names[x])) for x in op.operands]
        texts = [expression(op, each, source, result) for each in zip(*operands)]
        if None in texts:
            raise refusal(op, f"{op.name} cannot be compiled for Metal")
        self._define(op.result, texts)

    def _rearrange(self, op: Operation, names: list[str]) -> None:
        if op.name == "vector.to_elements":
            self._names |= {result: [name] for result, name in zip(op.results, names)}
        elif op.name in ("vector.from_elements", "vector.broadcast"):
            self._names[op.result] = names * (_elements(op.result.type)[1] // len(names))
        elif op.name == "vector.shuffle":
            self._names[op.result] = [names[k] for k in op.attributes["mask"]]
        else:
            raise refusal(op, f"{op.name} cannot be compiled for Metal")

    def _loop(self, op: Operation) -> None:
        (first, end, step), body = self._of(*list(op.operands)[:3]), air.body(op)
        counter, *carried = body.arguments
        for inner, start, result in zip(carried, list(op.operands)[3:], op.results):
            self._define(inner, self._names[start], "sum")
            self._names[result] = self._names[inner]
        self._names[counter] = [name := f"i{next(self._serial)}"]
        if "loop_annotation" in op.attributes:
            self._line("#pragma clang loop unroll(full)")
        type_, signed = type_name(counter.type), type_name(counter.type, is_signed=True)
        with self._braces(
            f"for ({type_} {name} = {first}; {signed}({name}) < {signed}({end}); {name} += {step})"
        ):
            self._block(body, carried)

    def _wide(self, op: Operation, buffer: Value, size: int) -> tuple[str, int] | None:
        """The type of one access to so many elements, and how many lie in each of its parts."""
        element = buffer.type.element_type
        nbytes = size * memory.byte_size(element)
        if (
            size == 1
            or "alignment" not in op.attributes
            or op.attributes["alignment"].value < nbytes
        ):
            return None
        if size <= 4:
            return f"{type_name(element)}{size}", 1
        return f"uint{nbytes // 4}", 4 // memory.byte_size(element)

    def _load(self, op: Operation, buffer: Value, place: Value) -> None:
        (name, index), (element, size) = self._of(buffer, place), _elements(op.result.type)
        if not (wide := self._wide(op, buffer, size)):
            return self._define(
                op.result, [f"{name}[{index}{f' + {k}' * bool(k)}]" for k in range(size)]
            )
        type_, each = wide
        whole = self._let(type_, f"*(const {_space(buffer)} {type_} *)({name} + {index})")
        parts = [f"{whole}.{axis}" for axis in "xyzw"[: size // each]]
        if each > 1:
            narrow = f"as_type<{type_name(element)}{each}>"
            parts = [f"{narrow}({part}).{axis}" for part in parts for axis in "xyzw"[:each]]
        self._define(op.result, parts)

    def _store(self, op: Operation, value: Value, buffer: Value, place: Value) -> None:
        (name, index), parts = self._of(buffer, place), self._names[value]
        if not (wide := self._wide(op, buffer, len(parts))):
            for k, part in enumerate(parts):
                self._line(f"{name}[{index}{f' + {k}' * bool(k)}] = {part};")
            return
        type_, each = wide
        if each > 1:
            narrow = f"{type_name(buffer.type.element_type)}{each}"
            groups = (", ".join(parts[k : k + each]) for k in range(0, len(parts), each))
            parts = [f"as_type<uint>({narrow}{{{group}}})" for group in groups]
        self._line(
            f"*({_space(buffer)} {type_} *)({name} + {index}) = {type_}{{{', '.join(parts)}}};"
        )

    def _collective(self, op: Operation, names: list[str]) -> None:
        kind, attributes = op.name.removeprefix("gpu.").removeprefix("subgroup_mma_"), op.attributes
        if op.name in _BUILT_INS:
            axis = f".{str(attributes['dimension'])[-2]}" if "dimension" in attributes else ""
            self._names[op.result] = [_BUILT_INS[op.name][1] + axis]
        elif kind == "barrier":
            self._line("threadgroup_barrier(mem_flags::mem_threadgroup);")
        elif kind == "shuffle" and "xor" in str(attributes["mode"]):
            self._define(op.results[0], [f"simd_shuffle_xor({names[0]}, ushort({names[1]}))"])
        elif kind == "subgroup_reduce" and "add" in str(attributes["op"]):
            self._define(op.result, [f"simd_sum({names[0]})"])
        elif kind == "constant_matrix":
            self._define(op.result, [f"make_filled_simdgroup_matrix<float, 8, 8>({names[0]})"])
        elif kind == "compute":
            self._define(op.result, [None])
            self._line(f"simdgroup_multiply_accumulate({', '.join(self._of(op.result) + names)});")
        elif kind in ("load_matrix", "store_matrix"):
            for result in op.results:
                self._define(result, [None])
            matrix, buffer, index = (*self._of(*op.results), *names)
            layout = f"{attributes['leadDimension'].value}"
            layout += ", ulong2{0, 0}, true" * ("transpose" in attributes)
            self._line(
                f"simdgroup_{kind.partition('_')[0]}({matrix}, {buffer} + {index}, {layout});"
            )
        else:
            raise refusal(op, f"{op.name} cannot be compiled for Metal")
