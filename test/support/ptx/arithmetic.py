"""The instructions that work within one thread. Operands are arrays, with an element a thread."""

import operator

import ml_dtypes
import numpy as np

TYPES = {f"{k}{8 * n}": np.dtype(f"{c}{n}") for k, c in ("bu", "uu", "si") for n in (1, 2, 4, 8)}
TYPES |= {"f16": np.dtype("f2"), "f32": np.dtype("f4"), "f64": np.dtype("f8")}
TYPES |= {"bf16": np.dtype(ml_dtypes.bfloat16), "pred": np.dtype(bool)}

_SIMPLE = {"add": np.add, "sub": np.subtract, "neg": np.negative, "abs": np.abs, "mov": np.array}
_SIMPLE |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert}
_SIMPLE |= {"sqrt": np.sqrt, "rcp": np.reciprocal, "cvta": np.array, "rem": np.fmod}
_SIMPLE |= {"copysign": lambda sign, size: np.copysign(size, sign)}
_ROUNDINGS = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def compute(name, modifiers, read):
    """`read(position, dtype)` gives a source operand."""
    if name == "cvt":
        return _convert(modifiers, read)
    dtype = TYPES[modifiers[-1]]
    a = read(0, dtype)
    if name in ("neg", "abs", "mov", "not", "sqrt", "rcp", "cvta"):
        return _SIMPLE[name](a)
    if name in ("shl", "shr", "bfe"):
        return _shift(name, a, read)
    if name in ("clz", "popc"):
        count = int.bit_count if name == "popc" else lambda x: 8 * dtype.itemsize - x.bit_length()
        return np.array([count(x) for x in a.tolist()], np.uint32)
    b = read(1, dtype)
    if name in _SIMPLE:
        return _SIMPLE[name](a, b)
    if name in ("mul", "mad"):
        product = _multiply(modifiers, a, b)
        return product + read(2, product.dtype) if name == "mad" else product
    if name == "fma":  # the product is exact in the wider type
        wide = np.longdouble if dtype.itemsize == 8 else np.float64
        return (a.astype(wide) * b.astype(wide) + read(2, dtype).astype(wide)).astype(dtype)
    if name == "div":
        return a / b if dtype.kind == "f" else (a - np.fmod(a, b)) // b
    if name in ("min", "max"):
        return getattr(np, f"{name}imum" if "NaN" in modifiers else f"f{name}")(a, b)
    if name == "setp":
        return _compare(modifiers[0], a, b)
    if name == "selp":
        return np.where(read(2, TYPES["pred"]), a, b)
    if name == "prmt" and len(modifiers) == 1:
        return _permute(a, b, read(2, dtype))
    if name == "shf" and modifiers[1] == "wrap":
        both, count = b.astype("u8") << 32 | a, read(2, dtype) & 31
        return (both << count >> 32 if modifiers[0] == "l" else both >> count).astype(dtype)
    raise NotImplementedError(".".join([name, *modifiers]))


def _multiply(modifiers, a, b):
    if modifiers[0] not in ("wide", "hi"):
        return a * b
    wide = object if a.itemsize == 8 else f"{a.dtype.kind}{2 * a.itemsize}"
    product = a.astype(wide) * b.astype(wide)
    return product if modifiers[0] == "wide" else (product >> 8 * a.itemsize).astype(a.dtype)


def _shift(name, a, read):
    width, count = 8 * a.itemsize, np.minimum(read(1, TYPES["u32"]), 64).astype(a.dtype)
    if name == "bfe":
        length = read(2, TYPES["u32"]).astype(a.dtype)
        return a << (width - count - length) >> (width - length)
    return a << count if name == "shl" else a >> count


def _compare(test, a, b):
    is_unordered = (a != a) | (b != b)
    if test in ("nan", "num"):
        return is_unordered == (test == "nan")
    return np.where(is_unordered, test[2:] == "u", getattr(operator, test[:2])(a, b))


def _permute(a, b, selectors):
    both, result = b.astype("u8") << 32 | a, np.zeros_like(a)
    for place in range(4):
        selector = selectors >> 4 * place
        byte = (both >> 8 * (selector & 7)).astype(a.dtype) & 255
        result |= np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * place
    return result


def _convert(modifiers, read):
    *flags, target, source = modifiers
    x = read(0, TYPES[source])
    if target.endswith("x2"):
        high, low = (y.astype(TYPES[target[:-2]]).view("u2") for y in (x, read(1, x.dtype)))
        return high.astype("u4") << 16 | low
    if unknown := set(flags) - {"rn", *_ROUNDINGS}:
        raise NotImplementedError(f"cvt.{unknown}")
    dtype = TYPES[target]
    if flags and flags[0] in _ROUNDINGS:
        x = _ROUNDINGS[flags[0]](x)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            x = np.nan_to_num(x.astype(np.longdouble)).clip(limits.min, limits.max)
    return x.astype(dtype)
