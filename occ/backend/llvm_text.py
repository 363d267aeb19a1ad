"""Rewrites the IR that MLIR's LLVM 24 prints into what LLVM 22 parses."""

import re
import struct
from functools import lru_cache

_FRACTION_BITS = {"half": 10, "bfloat": 7, "float": 23, "double": 52}
_WIDTHS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_PACKING = {"half": "<e", "float": "<f", "double": "<d"}

# Strings and quoted names match too, so that what they hold is passed over.
_LITERAL = re.compile(
    r'"[^"\n]*"| (f0x[0-9A-F]+|[-+](?:inf|qnan|s?nan\(0x\w+\))|[-+]?\d+\.\d*(?:[eE][-+]?\d+)?)'
)
_TYPE = re.compile(r'"[^"\n]*"|(?<![\w.%@$-])(half|bfloat|float|double) ')
_TYPE_AT_END = re.compile(r"(half|bfloat|float|double)$")
_ATTRIBUTE_GROUP = re.compile(r"\nattributes #.*")
_DENORMAL_MODE = re.compile(r"denormal_fpenv\((\w+)\)")
_LLVM22_MODES = {"preservesign": "preserve-sign", "positivezero": "positive-zero"}


def to_llvm22(text: str) -> str:
    """IR that is already in LLVM 22's syntax keeps its meaning."""
    text = _LITERAL.sub(_rewrite_literal, text)
    text = _ATTRIBUTE_GROUP.sub(_rewrite_attributes, text)
    return text.replace(
        '!"llvm.loop.vectorize.disable"', '!"llvm.loop.vectorize.enable", i1 false'
    ).replace('!{!"llvm.loop.vectorize.enable"}', '!{!"llvm.loop.vectorize.enable", i1 true}')


def quoted(data: str | bytes) -> str:
    """An LLVM string that holds exactly these bytes."""
    raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%02X" % match[0][0], raw)
    return f'"{escaped.decode()}"'


def _rewrite_attributes(group: re.Match[str]) -> str:
    def denormal_mode(match: re.Match[str]) -> str:
        mode = _LLVM22_MODES.get(match[1], match[1])
        return f'"denormal-fp-math"="{mode},{mode}"'

    text = re.sub(r"target_mem: (\w+)", r"target_mem0: \1, target_mem1: \1", group[0])
    return _DENORMAL_MODE.sub(denormal_mode, text)


def _rewrite_literal(match: re.Match[str]) -> str:
    kind = match[1] and _type_of_literal(match.string, match.start())
    return f" {_spell(kind, match[1])}" if kind else match[0]


def _type_of_literal(text: str, position: int) -> str | None:
    """The type just before a literal or, as in `fadd float %x, 1.0`, the first on its line."""
    if adjacent := _TYPE_AT_END.search(text, max(position - len("bfloat"), 0), position):
        return adjacent[1]
    on_line = _TYPE.finditer(text, text.rfind("\n", 0, position) + 1, position)
    return next((match[1] for match in on_line if match[1]), None)


@lru_cache(maxsize=4096)
def _spell(kind: str, literal: str) -> str:
    bits = _bits(kind, literal)
    if kind in ("half", "bfloat"):
        return f"0x{'H' if kind == 'half' else 'R'}{bits:04X}"
    if kind == "float" and bits >> 23 & 0xFF == 0xFF:  # a conversion would quieten a NaN
        bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    elif kind == "float":
        bits = _pack("double", struct.unpack("<f", struct.pack("<I", bits))[0])
    return f"0x{bits:016X}"


def _bits(kind: str, literal: str) -> int:
    if literal.startswith("f0x"):
        return int(literal[1:], 16)
    if "n" not in literal:
        return _pack(kind, float(literal))
    sign_bit, quiet_bit = 1 << _WIDTHS[kind] - 1, 1 << _FRACTION_BITS[kind] - 1
    name, _, payload = literal[1:].rstrip(")").partition("(")
    bits = sign_bit - 2 * quiet_bit  # infinity
    bits |= quiet_bit if name in ("qnan", "nan") else 0
    bits |= sign_bit if literal.startswith("-") else 0
    return bits | int(payload or "0", 16)


def _pack(kind: str, value: float) -> int:
    if kind == "bfloat":
        bits = _pack("float", value)
        return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return int.from_bytes(struct.pack(_PACKING[kind], value), "little")
