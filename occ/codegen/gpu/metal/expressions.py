"""Types, constants and arithmetic. Integers are unsigned, and are cast where the sign matters."""

import math
import struct
from collections.abc import Sequence

from occ.errors import OccError
from occ.ir.mlir import Operation, Type, ir

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOATS = {"f16": "half", "f32": "float"}

_INFIX = {"addi": "+", "subi": "-", "muli": "*", "andi": "&", "ori": "|", "xori": "^"}
_INFIX |= {"shli": "<<", "shrui": ">>", "divui": "/", "remui": "%"}
_INFIX |= {"addf": "+", "subf": "-", "mulf": "*", "divf": "/"}
_SIGNED_INFIX = {"shrsi": ">>", "divsi": "/", "remsi": "%"}
_CALLS = {"minui": "min", "maxui": "max", "fma": "fma", "absf": "fabs", "roundeven": "rint"}
_CALLS |= {name: name for name in ("sqrt", "floor", "ceil", "trunc", "copysign")}
_CALLS |= {"maxnumf": "fmax", "minnumf": "fmin", "ctlz": "clz"}
_SIGNED_CALLS = {"minsi": "min", "maxsi": "max", "absi": "abs"}
_CASTS = {"extui", "index_castui", "uitofp", "fptoui", "extf", "truncf", "trunci"}
_SIGNED_CASTS = {"extsi", "index_cast", "sitofp"}
_INTEGER_TESTS = ("==", "!=", *("<", "<=", ">", ">=") * 2)  # the third to the sixth are signed
_FLOAT_TESTS = (  # by arith.cmpf's numbers
    *("false", "{0} == {1}", "{0} > {1}", "{0} >= {1}", "{0} < {1}", "{0} <= {1}"),
    *("{0} < {1} || {0} > {1}", "{0} == {0} && {1} == {1}", "!({0} < {1} || {0} > {1})"),
    *("!({0} <= {1})", "!({0} < {1})", "!({0} >= {1})", "!({0} > {1})"),
    *("{0} != {1}", "{0} != {0} || {1} != {1}", "true"),
)


def width_of(type_: Type) -> int:
    return 32 if isinstance(type_, ir.IndexType) else type_.width


def type_name(type_: Type, is_signed: bool = False) -> str:
    if isinstance(type_, ir.IndexType | ir.IntegerType):
        width = width_of(type_)
        return "bool" if width == 1 else "u" * (not is_signed) + _INTEGERS[width]
    if str(type_) not in _FLOATS:
        raise OccError(f"Metal has no type {type_}")
    return _FLOATS[str(type_)]


def literal(value: float, type_: Type) -> str:
    name = type_name(type_)
    if name == "bool":
        return str(bool(value)).lower()
    if isinstance(type_, ir.FloatType):
        bits = struct.unpack("<I", struct.pack("<f", value))[0]
        is_plain = math.isfinite(value) and (bits & 0x7F800000 or not value)
        text = f"{value:.9g}" if is_plain else f"as_type<float>({bits:#x}u)"
        text += (".0f" if text.lstrip("-").isdigit() else "f") * bool(is_plain)
        return f"half({text})" if name == "half" else f"({text})" if text[0] == "-" else text
    number = int(value) % 2 ** width_of(type_)
    return {"uint": f"{number}u", "ulong": f"{number}ul"}.get(name, f"{name}({number})")


def expression(op: Operation, operands: Sequence[str], source: Type, result: Type) -> str | None:
    """For one element. None if it is no arithmetic that Metal has."""
    name, wanted = op.name.partition(".")[2], type_name(result)
    if name == "select":
        return "{} ? {} : {}".format(*operands)
    if name == "cmpf":
        return _FLOAT_TESTS[op.attributes["predicate"].value].format(*operands)
    if name == "negf":
        return f"-{operands[0]}"
    if name == "bitcast":
        return f"as_type<{wanted}>({operands[0]})"
    if name == "fptosi":
        return f"{wanted}({type_name(result, is_signed=True)}({operands[0]}))"
    if name in _CASTS:
        return f"({operands[0]} & 1) != 0" if wanted == "bool" else f"{wanted}({operands[0]})"
    if name in _CALLS:
        return f"{_CALLS[name]}({', '.join(operands)})"
    if name in _INFIX:
        # C++ would widen a narrow operand to an int, whose product may overflow.
        is_narrow = isinstance(source, ir.IntegerType) and source.width < 32
        if is_narrow and name in ("muli", "shli", "addi", "subi"):
            wide = f"uint({operands[0]}) {_INFIX[name]} {operands[1]}"
            return f"(({wide}) & 1) != 0" if wanted == "bool" else f"{wanted}({wide})"
        return f"{operands[0]} {_INFIX[name]} {operands[1]}"
    if isinstance(source, ir.FloatType):
        return None
    is_bit = width_of(source) == 1
    signed = [f"-int({x})" if is_bit else f"{type_name(source, True)}({x})" for x in operands]
    if name == "cmpi":
        number = op.attributes["predicate"].value
        return f" {_INTEGER_TESTS[number]} ".join(signed if 2 <= number < 6 else operands)
    if name in _SIGNED_INFIX:
        return f"{wanted}({signed[0]} {_SIGNED_INFIX[name]} {signed[1]})"
    if name in _SIGNED_CALLS:
        return f"{wanted}({_SIGNED_CALLS[name]}({', '.join(signed)}))"
    return f"{wanted}({signed[0]})" if name in _SIGNED_CASTS else None
