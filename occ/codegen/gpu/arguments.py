"""A kernel's arguments as 64-bit words, which is how a run's commands hold them.

A model's buffer is its address alone. A GPU program's memref is the address of its first element,
and then those of its sizes and strides that its type does not give.
"""

from occ.codegen.common.runtime_calls import address_of
from occ.codegen.gpu import memory
from occ.codegen.gpu.building import Index, convert, index_cast, integer
from occ.codegen.gpu.calls import call
from occ.errors import OccError
from occ.ir import mlir
from occ.ir.mlir import Type, Value, ir


def sizes_and_strides(type_: ir.MemRefType) -> list[int | None]:
    numbers = [*type_.shape, *type_.get_strides_and_offset()[0]]
    return [None if number == mlir.DYNAMIC else number for number in numbers]


def host_words(value: Value, is_model: bool) -> list[Value]:
    type_, index = value.type, ir.IndexType.get()
    if not memory.is_memref(value):
        return [to_word(value)]
    if is_model:
        return [to_word(mlir.value("memref.extract_aligned_pointer_as_index", [value], index))]
    base = ir.MemRefType.get([], type_.element_type, None, type_.memory_space)
    types = [base, *[index] * (1 + 2 * type_.rank)]
    _, offset, *numbers = mlir.create("memref.extract_strided_metadata", [value], types).results
    first = address_of(value, (Index(offset) * memory.byte_size(type_.element_type)).value)
    address = call("occ_gpu_address", first, results=[integer(64)]).result
    return [
        address,
        *(to_word(x) for x, known in zip(numbers, sizes_and_strides(type_)) if known is None),
    ]


def to_word(value: Value) -> Value:
    if isinstance(value.type, ir.IndexType):
        return index_cast(value, integer(64))
    bits = convert("arith.bitcast", value, integer(_width(value.type)))
    return convert("arith.extui", bits, integer(64))


def from_word(word: Value, type_: Type) -> Value:
    if isinstance(type_, ir.IndexType):
        return index_cast(word, type_)
    return convert("arith.bitcast", convert("arith.trunci", word, integer(_width(type_))), type_)


def _width(type_: Type) -> int:
    if not isinstance(type_, ir.IntegerType | ir.FloatType) or type_.width > 64:
        raise OccError(f"a kernel for this GPU cannot take a {type_}")
    return type_.width
