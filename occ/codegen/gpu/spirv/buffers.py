"""A kernel's buffers in SPIR-V: global memory by its address, and the rest as variables."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from occ.codegen.gpu import memory
from occ.codegen.gpu.building import Index, convert, dot, index_cast, integer, number
from occ.ir import mlir
from occ.ir.mlir import Type, Value, ir

GLOBAL, WORKGROUP, PRIVATE = "PhysicalStorageBuffer", "Workgroup", "Function"


def pointer_to(pointee: Type | str, storage: str) -> Type:
    return Type.parse(f"!spirv.ptr<{pointee}, {storage}>")


def access(*flags: str) -> ir.Attribute:
    return ir.Attribute.parse(f"#spirv.memory_access<{'|'.join(flags) or 'None'}>")


@dataclass(frozen=True)
class Buffer:
    root: Value  # an address if in global memory, or else a pointer to an array
    storage: str
    element: Type
    is_shared: bool  # whether one thread may read what another has written in this kernel
    sizes: Sequence[Index] = ()
    strides: Sequence[Index] = ()
    offset: Index = field(default_factory=lambda: Index(0))

    def at(self, indices: Sequence[Value]) -> "Buffer":
        """The same memory, from that element on."""
        return replace(self, offset=self.offset + dot(list(map(Index.of, indices)), self.strides))

    def pointer(self, step: int = 0, pointee: Type | None = None) -> Value:
        place, type_ = (self.offset + step).value, pointer_to(pointee or self.element, self.storage)
        if self.storage != GLOBAL:
            return mlir.value(
                "spirv.AccessChain", [self.root, index_cast(place, integer(32))], type_
            )
        size = number(memory.byte_size(self.element), 64)
        distance = mlir.value("arith.muli", [index_cast(place, integer(64)), size], size.type)
        address = mlir.value("arith.addi", [self.root, distance], size.type)
        return mlir.value("spirv.ConvertUToPtr", [address], type_)

    def load(self, count: int, alignment: int) -> list[Value]:
        if not (words := self._words(count, alignment)):
            return [self._load(step, self.element) for step in range(count)]
        loaded, each = self._load(0, _words_type(words)), count // words
        bits, values = integer(32 // each), []
        for k in range(words):
            word = loaded if words == 1 else _extract(loaded, k)
            for shift in range(0, 32, 32 // each):
                part = mlir.value("arith.shrui", [word, number(shift, 32)], word.type)
                values.append(
                    convert("arith.bitcast", convert("arith.trunci", part, bits), self.element)
                )
        return values

    def store(self, values: Sequence[Value], alignment: int) -> None:
        if not (count := self._words(len(values), alignment)):
            for step, value in enumerate(values):
                self._store(step, value)
            return
        each, words = len(values) // count, [number(0, 32)] * count
        for k, value in enumerate(values):
            part = convert(
                "arith.extui", convert("arith.bitcast", value, integer(32 // each)), integer(32)
            )
            part = mlir.value("arith.shli", [part, number(k % each * 32 // each, 32)], part.type)
            words[k // each] = mlir.value("arith.ori", [words[k // each], part], part.type)
        whole = (
            words[0]
            if count == 1
            else mlir.value("spirv.CompositeConstruct", words, _words_type(count))
        )
        self._store(0, whole)

    def _words(self, count: int, alignment: int) -> int:
        """How many 32-bit words one access to so many elements takes, or 0 if it cannot be one."""
        size = memory.byte_size(self.element)
        is_wide = self.storage == GLOBAL and count > 1 and size <= 4 and alignment >= count * size
        return count * size // 4 if is_wide and count * size in (4, 8, 16) else 0

    def _attributes(self, type_: Type) -> dict[str, ir.Attribute]:
        flags = ["NonPrivatePointer"] * self.is_shared
        if self.storage != GLOBAL:
            return {"memory_access": access(*flags)} if flags else {}
        alignment = ir.IntegerAttr.get(integer(32), memory.byte_size(type_))
        return {"memory_access": access("Aligned", *flags), "alignment": alignment}

    def _load(self, step: int, type_: Type) -> Value:
        return mlir.value(
            "spirv.Load", [self.pointer(step, type_)], type_, **self._attributes(type_)
        )

    def _store(self, step: int, value: Value) -> None:
        operands = [self.pointer(step, value.type), value]
        mlir.create("spirv.Store", operands, [], 0, **self._attributes(value.type))


def _words_type(count: int) -> Type:
    return integer(32) if count == 1 else ir.VectorType.get([count], integer(32))


def _extract(vector: Value, position: int) -> Value:
    indices = ir.Attribute.parse(f"[{position} : i32]")
    return mlir.value("spirv.CompositeExtract", [vector], integer(32), indices=indices)
