"""Prepares generated code for LLVM: tied to its CPU, private, and split for parallel compiling.

This works on the text, where it takes milliseconds. Everything about the target is in function
attributes, so the result needs no compiler flags and can share a module with baseline code.
"""

import re
from dataclasses import dataclass

from occ.backend.llvm_text import to_llvm22
from occ.targets import TargetArch

PART_BYTES = 100_000  # below this, a part does not pay for starting a compiler
MAX_PARTS = 8  # fixed, so that a library's bytes do not depend on the machine that built it
HELPER_BYTES = 4_000  # a function this small is copied into each part, where it can be inlined

_NAME = r'@(?:[-\w.$]+|"[^"]*")'
_REFERENCE = re.compile(rf'({_NAME})|"[^"\n]*"')
_LINKAGE = r"(?:(?:private|internal|(?:weak|linkonce)(?:_odr)?|dso_local|hidden|protected) )*"
_DEFINITION = re.compile(
    rf"\ndefine {_LINKAGE}(?P<prototype>[^@\n]*(?P<name>{_NAME})\(.*\))"
    r"(?P<address> (?:local_)?unnamed_addr)?(?P<attributes>[^()\n]*)\{\n"
)
_VARIABLE = re.compile(
    rf"^({_NAME} = ){_LINKAGE}(?=(?:\w*unnamed_addr )?(?:global|constant) )", re.MULTILINE
)
_MUTABLE_VARIABLE = re.compile(rf"^{_NAME} = [\w ]*\bglobal ", re.MULTILINE)
_MAIN = "@occ_main"


@dataclass(frozen=True)
class _Function:
    prototype: str
    rest: str

    def definition(self, linkage: str) -> str:
        return f"define {linkage} {self.prototype}{self.rest}"

    @property
    def is_helper(self) -> bool:
        return len(self.rest) <= HELPER_BYTES


def main_symbol(variant: int) -> str:
    return _renamed(_MAIN, variant)


def kernel_modules(llvm_ir: str, target: TargetArch, variant: int, split: bool) -> list[str]:
    """Modules that together define `main_symbol(variant)`, and export nothing."""
    text = to_llvm22(llvm_ir)
    if variant:
        defined = {match["name"] for match in _DEFINITION.finditer(f"\n{text}")}
        text = _REFERENCE.sub(lambda m: _renamed(m[0], variant) if m[1] in defined else m[0], text)
    shared, functions = _separate(text, _attributes(target))
    main = main_symbol(variant)

    count = min(MAX_PARTS, len(text) // PART_BYTES) if split else 1
    if count <= 1 or _MUTABLE_VARIABLE.search(shared) or _mentions(shared) & functions.keys():
        return [_module(shared, functions, set(functions), {main})]

    # Each large function goes in one part, with copies of the helpers that it needs.
    entries = {name for name, function in functions.items() if not function.is_helper} | {main}
    helpers = functions.keys() - entries
    calls = {name: _mentions(function.rest) & helpers for name, function in functions.items()}
    groups = [_reachable(name, calls) for name in functions if name in entries]
    return [
        _module(shared, functions, part, entries) for part in _balance(groups, functions, count)
    ]


def _attributes(target: TargetArch) -> str:
    settings = {
        "target-cpu": "x86-64" if target.arch == "x86_64" else "generic",
        "tune-cpu": "generic" if target.name in ("x86-64", "aarch64") else target.name,
        "target-features": ",".join(f"+{feature}" for feature in sorted(target.features)),
    }
    attributes = ["nounwind", "uwtable"]
    if target.arch == "x86_64":
        # Or LLVM splits 512-bit vectors in two for the CPUs that it thinks prefer 256.
        bits = str(8 * target.vector_bytes)
        settings |= {"prefer-vector-width": bits, "min-legal-vector-width": bits}
    elif "sve" in target.features:
        # No upper bound is assumed, so the code is right on any machine with vectors this long.
        attributes.append(f"vscale_range({target.vector_bytes // 16},16)")
        # Or, for Neoverse V1, LLVM loads and then broadcasts, on the pipes that the FMAs need.
        settings["target-features"] += ",-no-sve-fp-ld1r"
    if target.os == "macos":
        settings["frame-pointer"] = "non-leaf"  # Apple's ABI requires it
    return " ".join([*attributes, *(f'"{key}"="{value}"' for key, value in settings.items())])


def _renamed(name: str, variant: int) -> str:
    return re.sub(r'("?)$', rf".v{variant}\1", name, count=1) if variant else name


def _separate(text: str, attributes: str) -> tuple[str, dict[str, _Function]]:
    """The function definitions by name, and everything else."""
    text = f"\n{text}"
    others, functions, position = [], {}, 0
    while match := _DEFINITION.search(text, position):
        others.append(text[position : match.start()])
        position = text.index("\n}", match.end() - 1) + 2
        body = text[match.end() : position]
        rest = f"{match['address'] or ''} {attributes}{match['attributes']}{{\n{body}"
        functions[match["name"]] = _Function(match["prototype"], rest)
    others.append(text[position:])
    return _VARIABLE.sub(r"\1internal ", "".join(others)), functions


def _mentions(text: str) -> set[str]:
    return set(re.findall(_NAME, text))


def _reachable(root: str, calls: dict[str, set[str]]) -> set[str]:
    found, pending = set(), [root]
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending.extend(calls[name])
    return found


def _balance(groups: list[set[str]], functions: dict[str, _Function], count: int) -> list[set[str]]:
    def size(names: set[str]) -> int:
        return sum(len(functions[name].rest) for name in names)

    parts: list[set[str]] = [set() for _ in range(min(count, len(groups)))]
    for group in sorted(groups, key=size, reverse=True):
        min(parts, key=size).update(group)
    return sorted(parts, key=size, reverse=True)


def _module(shared: str, functions: dict[str, _Function], own: set[str], entries: set[str]) -> str:
    pieces = [shared]
    for name, function in functions.items():
        if name in own:
            pieces.append(function.definition("hidden" if name in entries else "internal"))
        elif name in entries:
            pieces.append(f"declare hidden {function.prototype}")
    return "\n".join(pieces) + "\n"
